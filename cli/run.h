/* Running a job: the training loop, the test and the summary. */
#ifndef CLI_RUN_H
#define CLI_RUN_H

#include "cli/overview.h"

typedef struct {
    int64_t steps; /* fewer than the job's after an interrupt */
    double loss;   /* of the last step */
    /* The median of the latest thousand steps that followed profiling, or else the time of the last. */
    double step_seconds;
    char state_hash[TRAINRT_HASH_TEXT_BYTES];
    bool is_tested;
    double test_loss;
    double accuracy;
    overview facts; /* at the end of the run */
} run_result;

typedef struct {
    bool prints_events;
    double *losses; /* room for one of each step, or NULL */
} run_options;

/* Prints the overview, then trains and shows progress, on standard error. It tests if the job evaluates. An
 * interrupt ends it early and is no failure. A loss that is not finite is one. */
trainrt_status run_job(job *work, run_options wanted, run_result *result, trainrt_error *error);

/* Begins the summary event and adds the fields of the run and of its plan. */
void run_begin_summary(const run_result *result);
/* Saves what the flags ask for, and prints the summary as text or JSON. */
trainrt_status run_finish(const job *work, const run_result *result, trainrt_error *error);

#endif
