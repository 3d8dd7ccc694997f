/* What a trainrt_job holds, and the stages that it goes through. api.c has the public functions, except
 * trainrt_job_run, which also needs the studies and so is in study/. */
#ifndef JOB_HANDLE_H
#define JOB_HANDLE_H

#include <sys/types.h>

#include "job/options/commands.h"
#include "job/run/run.h"

struct trainrt_job {
    pid_t process; /* that created it, and has its threads and its lock */
    job_command command;
    job_options options;
    char **values; /* the texts that the options point into */
    int32_t value_count;
    int32_t value_capacity;
    char command_line[2048];
    char template_time[32];
    event_sink events;

    bool is_in_call;
    bool has_fixed_options;
    bool has_failed;
    bool has_run;

    bool has_manager; /* the run is saved, and `manager` needs releasing */
    checkpoint_manager manager;
    job_state *state; /* NULL until the job is opened */
    training_run run;

    /* What the latest call lent to the caller. */
    trainrt_fields fields;
    overview facts;
    void *batch_elements;
};

typedef trainrt_status handle_action(trainrt_job *handle, void *argument, trainrt_error *error);

/* Every public call goes through this. It refuses a NULL job, a call from the job's own handler and a call
 * after a fork. It runs the action in the C locale, with an `error` that is not NULL. */
trainrt_status handle_call(trainrt_job *handle, handle_action *action, void *argument, trainrt_error *error);
/* Returns `status`, and if that is a failure, refuses all further work on the job. */
trainrt_status handle_fail_on(trainrt_job *handle, trainrt_status status);

/* The stages. Each goes through those before it, and does nothing if it is done already. */

/* Checks the options against each other. They cannot be set afterwards. */
trainrt_status handle_fix_options(trainrt_job *handle, trainrt_error *error);
/* Claims the folder of a run that is saved, and opens the model and the data. */
trainrt_status handle_open(trainrt_job *handle, trainrt_error *error);
trainrt_status handle_plan(trainrt_job *handle, trainrt_error *error);
/* Takes a "train" job to its end and exports the model. `exported_to` is NULL without an export. */
trainrt_status handle_train(trainrt_job *handle, const char **exported_to, trainrt_error *error);

#endif
