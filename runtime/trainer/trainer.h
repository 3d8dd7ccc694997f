/* The inside of a trainer, which the files of this folder share. `error` is never NULL in the functions here
 * that only a started trainer calls. */
#ifndef RUNTIME_TRAINER_TRAINER_H
#define RUNTIME_TRAINER_TRAINER_H

#include <sys/types.h>

#include "ops/graph/controls.h"
#include "planner/request.h"
#include "runtime/execute/executor.h"
#include "runtime/trainer/learning_rate.h"
#include "runtime/trainer/profiler.h"
#include "runtime/trainer/state/state.h"

typedef struct {
    compiled_program compiled;
    trainrt_plan *plan;
    executor *executor; /* NULL until the trainer starts */
    bool is_stale;      /* its plan is for an earlier layout of the state, or for earlier times */
} trainer_program;

/* The sums over the micro-batches that have been given since the last update. */
typedef struct {
    int64_t count;
    double share;
    double loss; /* this and the rest are of the groups that have run */
    double seconds;
    double predicted_seconds;
} micro_batch_totals;

/* An update whose gradients are summed, and that runs late. */
typedef struct {
    bool is_pending;
    step_controls controls;
    double squared_norm;
} late_update;

struct trainrt_trainer {
    pid_t process; /* that made it; a forked child has neither its threads nor its tensors */
    device *device;
    trainrt_device_options logging; /* only its log is set */
    trainrt_progress_handler *progress;
    void *progress_context;
    bool is_in_callback; /* also while kernels run, since they may be the caller's */
    optimizer optimizer;
    learning_rate_schedule learning_rates;
    uint64_t seed;
    int64_t steps;
    int64_t update_size; /* the option `micro_batches` */
    micro_batch_totals micro_batches;
    double *group_shares; /* of the micro-batches of the group that is being filled */
    void *input_buffer;   /* through which their inputs are copied; NULL if a group has one */
    late_update late;
    bool evaluates_only;
    trainrt_error failure; /* once set, the state cannot be trusted */

    program_options program; /* of the primary program; the others differ only in their kind */
    /* The primary program is profiled, and its plan decides where the state lies. In a trainer that only
     * evaluates, it is the evaluation. */
    trainer_program training;
    /* The secondary programs are planned round that layout. Each is all zero unless it is needed. */
    trainer_program accumulation;
    trainer_program finishing; /* a late update by itself */
    trainer_program evaluation;

    int32_t persistent_count; /* the controls, inputs and state, which are every program's first tensors */
    const executor *current;  /* whose layout they lie in now; NULL until the trainer starts */
    executor *retired;        /* of a replaced plan, while it is still the current one */
    const trainer_program *last_run; /* whose outputs can be read, or NULL */
    int32_t *by_name;                /* the indices of the named tensors, sorted */
    struct tensor_record *records;   /* by named tensor */

    stored_request planning;
    trace_needs needs; /* of the primary program for one micro-batch, to which a budget's share refers */
    bool plan_is_from_file;

    int64_t tier_bytes[TIER_COUNT]; /* as allocated, or before the start as planned */
    int64_t input_bytes;            /* at the start of TIER_HOST */

    bool measures_link;
    bool profiled;
    bool times_next_step;
    int32_t timed_steps; /* while below PROFILED_STEPS, steps are timed task by task */
    double *task_seconds;
    double planning_seconds;
    drift_watch drift;
};

/* The started trainer's tensors, where they lie now. */
static inline tensor_access trainer_tensors(const trainrt_trainer *trainer)
{
    return (tensor_access){trainer->device, trainer->current->resolved.locations};
}

/* Whether the plan swaps or replays, so that a better one may be found once times are measured. */
static inline bool plan_is_constrained(const trainrt_plan *plan)
{
    return plan->cost.copied_bytes[TASK_OUT] > 0 || plan->cost.replays > 0;
}

/* Weights that are read in place can stream in with no copy out. */
static inline bool update_is_constrained(const trainrt_trainer *trainer)
{
    const trainrt_plan *accumulation = trainer->accumulation.plan;
    return plan_is_constrained(trainer->training.plan) ||
           trainer->training.plan->cost.copied_bytes[TASK_IN] > trainer->input_bytes ||
           (accumulation != NULL && plan_is_constrained(accumulation));
}

/* Succeeds if trainrt_trainer_create would find plans within the budgets, whatever they write to a disk. It
 * is much quicker, since it seeks no good ones, and its TRAINRT_DOES_NOT_FIT names no budgets. */
trainrt_status trainer_check_fit(const trainrt_graph *graph, const trainrt_trainer_options *options,
                                 trainrt_error *error);

/* Compiles those of the programs that `trainer->program` calls for and the trainer lacks. */
trainrt_status trainer_compile_programs(trainrt_trainer *trainer, const trainrt_graph *graph, bool evaluates,
                                        trainrt_error *error);
/* Leaves it all zero. */
void trainer_release_program(trainer_program *program);

/* Chooses the form of an update and plans every program from estimates, or takes the plan in the file. Then
 * it sizes the arena. */
trainrt_status trainer_make_plans(trainrt_trainer *trainer, const trainrt_graph *graph, const char *plan_path,
                                  trainrt_error *error);
/* Only finds out whether each program has a plan. A refusal names no budgets. */
trainrt_status trainer_find_any_plans(trainrt_trainer *trainer, trainrt_error *error);
/* Plans the programs of an update together. `accumulation` may be all zero. A refusal names no budgets. */
trainrt_status trainer_plan_update(const program_options *options, const trainer_program *training,
                                   const trainer_program *accumulation, planner_request request,
                                   trainrt_plan **training_plan, trainrt_plan **accumulation_plan,
                                   trainrt_error *error);
/* The predicted time of a whole update under these plans, of which the second may be NULL. */
double trainer_update_seconds(const trainrt_trainer *trainer, const trainrt_plan *training,
                              const trainrt_plan *accumulation);
/* Plans one program by itself. The budgets that a refusal names work for all of the trainer's programs. */
trainrt_status trainer_plan_program(const trainrt_trainer *trainer, const trainer_program *program,
                                    int64_t budget_bytes, trainrt_plan **plan, trainrt_error *error);
/* Plans a secondary program with the state where the training plan keeps it. If that leaves too little room,
 * the plan has a layout of its own. */
trainrt_status trainer_plan_secondary(const trainrt_trainer *trainer, const trainer_program *program,
                                      int64_t budget_bytes, trainrt_plan **plan, trainrt_error *error);

/* Allocates every tier, with room for all programs, and makes their executors. */
trainrt_status trainer_allocate(trainrt_trainer *trainer, trainrt_error *error);
/* For any tier but the arena. A failure changes nothing. */
trainrt_status trainer_resize_tier(trainrt_trainer *trainer, memory_tier tier, int64_t bytes,
                                   trainrt_error *error);
/* Sets the link's speeds of the disk by a copy to spare room there. Without such room the estimates stay. */
trainrt_status trainer_probe_disk(trainrt_trainer *trainer, trace_link *link, trainrt_error *error);
/* Makes `*plan` the program's, and hands back the one that it had. The state stays where it is, and the
 * outputs readable, until the next switch. After a failure the program keeps its plan. */
trainrt_status trainer_adopt_plan(trainrt_trainer *trainer, trainer_program *program, trainrt_plan **plan,
                                  trainrt_error *error);
/* Moves the state to where the program's plan wants it. */
trainrt_status trainer_switch_to(trainrt_trainer *trainer, trainer_program *program, trainrt_error *error);
/* Takes in the times of the profiled steps, and plans again. Only a failure that loses state is returned. */
trainrt_status trainer_replan(trainrt_trainer *trainer, bool *replanned, trainrt_error *error);

/* Makes the room in which a group is collected. */
trainrt_status trainer_prepare_groups(trainrt_trainer *trainer, trainrt_error *error);
/* Brings the state up to date, and must come before any use of it from outside. It does nothing in a trainer
 * that has not started. It is refused in the middle of an update that is planned as a whole, and any other
 * failure breaks the trainer. `error` may be NULL. */
trainrt_status trainer_finish_update(trainrt_trainer *trainer, trainrt_error *error);

/* Sorts the names, and refuses one that is used twice. */
trainrt_status trainer_index_names(trainrt_trainer *trainer, trainrt_error *error);
trainrt_status trainer_check_inputs(const trainrt_trainer *trainer, trainrt_error *error);

void trainer_tell_progress(trainrt_trainer *trainer, const char *stage, int64_t done, int64_t total);

/* Passes `status` on. If it is a failure, every later call fails with it too. */
trainrt_status trainer_break_on(trainrt_trainer *trainer, trainrt_status status, const trainrt_error *cause,
                                trainrt_error *error);

#endif
