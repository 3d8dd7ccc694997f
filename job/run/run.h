/* A run: a job's training loop, with its validations and checkpoints. */
#ifndef JOB_RUN_RUN_H
#define JOB_RUN_RUN_H

#include "job/run/history.h"
#include "job/run/meter.h"
#include "job/setup/overview.h"
#include "job/store/checkpoint_manager.h"

#define RECENT_STEPS 1000

/* Set the first four and leave the rest zero. It must not move once it has begun. */
typedef struct {
    job_state *job;              /* planned */
    checkpoint_manager *manager; /* NULL if the run is not saved */
    double *losses;              /* room for the loss of each step, or NULL */
    bool sends_steps;            /* as the event "step" */

    bool has_begun;
    bool times_next_step; /* task by task, for the exports */
    run_position position;
    /* A ring of the times of the latest steps that followed profiling. */
    double recent_seconds[RECENT_STEPS];
    int64_t recent_count;
    energy_meter meter; /* it runs during those steps */
    history steps;

    /* What run_to_end finds. */
    bool is_cut_short; /* by a stop, before the last step or its validation */
    /* The median of `recent_seconds`, or else the time of the last step. 0 if a resumed run had none left. */
    double step_seconds;
    char state_hash[TRAINRT_HASH_TEXT_BYTES];
    overview facts;
} training_run;

/* Sends the overview, loads the weights or the checkpoint, and validates before the first step. If the job is
 * stopped meanwhile, it succeeds with `has_begun` false and has saved nothing. */
trainrt_status run_begin(training_run *run, trainrt_error *error);

/* These need a run that has begun. A loss that is not finite is TRAINRT_DIVERGED. After another failure, a
 * run that is still sound has been saved. */

/* One update, and then the validation and the checkpoint that are due. */
trainrt_status run_step(training_run *run, trainrt_step_report *step, trainrt_error *error);
/* Unless run_is_validated already. A stop ends it early. */
trainrt_status run_validate(training_run *run, trainrt_error *error);
/* After a step. Without a manager it only checks that the last update did not diverge. */
trainrt_status run_save(training_run *run, trainrt_error *error);

/* Begins if need be, takes the remaining steps and saves. A stop ends it early and is no failure. */
trainrt_status run_to_end(training_run *run, trainrt_error *error);
/* Sends "resumable", for a run with a checkpoint. */
trainrt_status run_tell_resumable(const training_run *run, trainrt_error *error);
/* Closes the meter. The rest can still be read. */
void run_release(training_run *run);

/* Those that the run had taken at the checkpoint from which it resumes, or 0. */
int64_t run_stored_steps(const training_run *run);
/* Whether the latest validation is of the present weights, after a step. */
bool run_is_validated(const run_position *position);
/* The fields of the event "validation". */
trainrt_fields run_validation_fields(const job_state *job, const evaluation *validation);

#endif
