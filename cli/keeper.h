/* A keeper holds a run's work in its output folder: the metrics and the two newest checkpoints. */
#ifndef CLI_KEEPER_H
#define CLI_KEEPER_H

#include "cli/metrics.h"
#include "cli/out_folder.h"
#include "cli/record.h"

typedef struct {
    out_folder folder;
    metrics_file metrics;
    json_t *settings;
    run_position saved; /* in the newest good checkpoint; all zero without one */
    double due_at_seconds;
} keeper;

/* In this order. After any failure, release the keeper. */

/* Claims the folder, before any long work. */
trainrt_status keeper_claim(const options *given, keeper *self, trainrt_error *error);
/* Refuses a resume with other settings, before the job is planned. */
trainrt_status keeper_check(keeper *self, const job *work, trainrt_error *error);
/* Starts the job: from the newest good checkpoint if it resumes and there is one, and else from the model. */
trainrt_status keeper_start(keeper *self, job *work, run_position *position, trainrt_error *error);

/* Whether --save-every or the time since the last checkpoint calls for another. */
bool keeper_is_due(const keeper *self, const options *given, const run_position *position);
/* Does nothing if that position is saved already. State that is not finite is a failure, and is not saved. */
trainrt_status keeper_save(keeper *self, const job *work, const run_position *position, trainrt_error *error);
void keeper_release(keeper *self);

#endif
