/* The result of a run that has ended, for people and as fields. */
#ifndef JOB_RUN_SUMMARY_H
#define JOB_RUN_SUMMARY_H

#include "job/run/run.h"

/* It must not move, since its fields point into it. */
typedef struct {
    trainrt_fields fields;
    path_text checkpoint;
} run_summary;

/* `exported_to` is NULL if the model was not exported. */
void summary_make(const training_run *run, const char *exported_to, run_summary *summary);
/* Sends the lines of "result", and then "summary". */
trainrt_status summary_send(const training_run *run, const char *exported_to, trainrt_error *error);

#endif
