/* Makes jobs through the public API, from the same flags as the tests of the command use. */
#ifndef TESTS_JOB_JOBS_H
#define TESTS_JOB_JOBS_H

#include "tests/cli/program.h"
#include "trainrt_job.h"

/* One layer on the reference device, so that a run takes milliseconds. */
#define SMALL_GPT                                                                                            \
    "--model gpt2 --set layers=1 --set width=8 --set heads=1 --set vocab=256 --set context=16 --device ref"
#define SMALL_RUN SMALL_GPT " --data rows.jsonl --validation 20% --batch 2 --steps 4"

/* A group's set-up. It moves into the scratch folder, and writes rows.jsonl there. */
int enter_scratch_folder(void **state);

/* `flags` are words, separated by spaces and without quotes. */
trainrt_job *job_with_handler(const char *command, const char *flags, trainrt_event_handler *handler,
                              void *context);
trainrt_job *job_with(const char *command, const char *flags);

typedef struct {
    char text[TRAINRT_HASH_TEXT_BYTES];
} hash_text;

/* Runs a "train" job, destroys it and gives its state_hash. */
hash_text finish_job(trainrt_job *job);

#endif
