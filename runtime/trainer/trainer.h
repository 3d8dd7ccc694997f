/* The inside of a trainer, which trainer.c and the trainer_*.c files share. `error` is never NULL in
 * the functions here that only a started trainer calls. */
#ifndef RUNTIME_TRAINER_TRAINER_H
#define RUNTIME_TRAINER_TRAINER_H

#include <sys/types.h>

#include "planner/request.h"
#include "runtime/execute/executor.h"
#include "runtime/trainer/learning_rate.h"
#include "runtime/trainer/profiler.h"

typedef struct {
    compiled_program compiled;
    trainrt_plan *plan;
    executor *executor; /* NULL until the trainer starts */
    bool is_stale;      /* it was planned round an earlier layout of the state */
} trainer_program;

/* What has been accumulated since the last step. */
typedef struct {
    int64_t count;
    double share;
    double loss;
    double seconds;
} batch_parts;

struct trainrt_trainer {
    pid_t process; /* that made it; a forked child has neither its threads nor its tensors */
    device *device;
    trainrt_device_options logging; /* only its log is set */
    trainrt_progress_handler *progress;
    void *progress_context;
    bool is_in_callback; /* or running kernels, which may be the caller's */
    optimizer optimizer;
    rate_schedule schedule;
    uint64_t seed;
    int64_t steps;
    batch_parts parts;
    bool evaluates_only;
    trainrt_error failure; /* once set, the state cannot be trusted */

    /* The first is profiled, and decides where the state lies. In a trainer that only evaluates, it does
     * that. */
    trainer_program training;
    trainer_program accumulation; /* all zero unless it was asked for, as is the next */
    trainer_program evaluation;
    int32_t lasting_count;   /* of the controls, inputs and state, which are every program's first tensors */
    const executor *current; /* whose layout those are in; NULL until the trainer starts */
    executor *retired;       /* of a replaced plan, while it is still the current one */
    const trainer_program *last_run; /* whose outputs can be read, or NULL */
    int32_t *by_name;                /* the indices of the named tensors, sorted */
    bool *was_written;               /* by named tensor */

    stored_request planning;
    bool plan_is_given;

    int64_t arena_bytes;
    int64_t host_bytes;
    int64_t input_bytes;

    bool measures_link;
    bool profiled;
    bool times_next_step;
    int32_t timed_steps; /* while below PROFILED_STEPS, steps are timed task by task */
    double *task_seconds;
    double planning_seconds;
    drift_watch drift;
};

/* Whether it swaps or replays, and so may be bettered once times are known. */
static inline bool plan_is_constrained(const trainrt_plan *plan)
{
    return plan->cost.copied_bytes[TASK_OUT] > 0 || plan->cost.replays > 0;
}

/* Plans every program from estimates, or takes the plan in the file, and sizes the arena. */
trainrt_status trainer_make_plans(trainrt_trainer *trainer, const char *plan_path, trainrt_error *error);
/* Plans one program by itself. The budgets that a refusal names work for all of the trainer's programs. */
trainrt_status trainer_plan_program(const trainrt_trainer *trainer, const trainer_program *program,
                                    int64_t budget_bytes, trainrt_plan **plan, trainrt_error *error);
/* Plans the accumulation or the evaluation, so that it leaves the state where training wants it if that
 * leaves it room. */
trainrt_status trainer_plan_follower(const trainrt_trainer *trainer, const trainer_program *program,
                                     int64_t budget_bytes, trainrt_plan **plan, trainrt_error *error);

/* Allocates both tiers, for the training plan. */
trainrt_status trainer_allocate(trainrt_trainer *trainer, trainrt_error *error);
/* Moves the state to where the program's plan wants it. */
trainrt_status trainer_switch_to(trainrt_trainer *trainer, trainer_program *program, trainrt_error *error);
/* Takes in the times of the profiled steps, and plans again. Only a failure that loses state is returned. */
trainrt_status trainer_replan(trainrt_trainer *trainer, bool *replanned, trainrt_error *error);

/* Sorts the names, and refuses one that is used twice. */
trainrt_status trainer_index_names(trainrt_trainer *trainer, trainrt_error *error);
trainrt_status trainer_check_inputs(const trainrt_trainer *trainer, trainrt_error *error);

void trainer_tell_progress(trainrt_trainer *trainer, const char *stage, int64_t done, int64_t total);

/* Passes `status` on. If it is a failure, every later call fails with it too. */
trainrt_status trainer_break_on(trainrt_trainer *trainer, trainrt_status status, const trainrt_error *cause,
                                trainrt_error *error);

#endif
