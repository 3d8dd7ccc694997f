/* Going on with a stored run: finding its checkpoints, taking over its settings, and loading it. */
#ifndef JOB_STORE_RESUME_H
#define JOB_STORE_RESUME_H

#include <limits.h>

#include "job/store/record.h"

#define MOST_CANDIDATES 16

/* All zero: there is nothing to resume. */
typedef struct {
    const char *folder;                        /* of the checkpoints */
    char names[MOST_CANDIDATES][NAME_MAX + 1]; /* of the newest, oldest first */
    int32_t count;
    run_record newest; /* of those that can be read; its `document` is NULL if none can */
} stored_run;

/* In this order. `folder` outlives the stored run, which needs releasing after a failure too. */
trainrt_status resume_find(const char *folder, stored_run *stored, trainrt_error *error);
/* Fills in what the options leave open as the stored run had it, whatever the defaults are now. The options
 * then point into the stored run. */
void resume_adopt_settings(const stored_run *stored, job_options *options);
/* Refuses a job that is not the stored run. `settings` are the job's, and it needs no trainer yet. */
trainrt_status resume_check(const stored_run *stored, const job_state *job, const json_t *settings,
                            trainrt_error *error);
/* Whether the stored validations are known to be of other data than the job's, or there were none. */
bool resume_has_other_validation(const stored_run *stored, const job_state *job);
/* Loads the newest checkpoint that is sound. `position` keeps only the validations that hold for this job. */
trainrt_status resume_load(const stored_run *stored, job_state *job, const json_t *settings,
                           run_position *position, int64_t *metrics_bytes, trainrt_error *error);
void resume_release(stored_run *stored);

#endif
