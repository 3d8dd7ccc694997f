/* Running a job: the training loop with its validations and checkpoints, and the summary. */
#ifndef JOB_RUN_H
#define JOB_RUN_H

#include "cli/output/overview.h"
#include "job/store/checkpoint_manager.h"
#include "study/history.h"
#include "study/meter.h"

typedef struct {
    run_position position;
    bool is_cut_short; /* by an interrupt, before the last step or its validation */
    /* The median of the latest thousand steps that followed profiling, or else the time of the last. 0 if a
     * resumed run had no step left. */
    double step_seconds;
    char state_hash[TRAINRT_HASH_TEXT_BYTES];
    path_text checkpoint;    /* the newest; empty if the run is not kept */
    const char *exported_to; /* for the caller to set */
    overview facts;          /* at the end of the run */
    energy_meter meter;      /* closed; it ran during the steps that followed profiling */
    history steps;
} run_result;

typedef struct {
    bool prints_events;
    double *losses;  /* room for one of each step, or NULL */
    keeper *keeping; /* or NULL */
} run_options;

/* Prints the overview, starts the job, then trains and shows progress, on standard error. If the job
 * evaluates, it validates before the first step and after the last. An interrupt ends it early and is no
 * failure. A loss that is not finite is one. */
trainrt_status run_job(job *work, run_options wanted, run_result *result, trainrt_error *error);
/* Whether the latest validation is of the present weights. */
bool run_is_validated(const run_position *position);

/* Begins the summary event and adds the fields of the run and of its plan. */
void run_begin_summary(const job *work, const run_result *result);
/* Saves what the flags ask for, and prints the summary as text or JSON. */
trainrt_status run_finish(const job *work, const run_result *result, trainrt_error *error);

#endif
