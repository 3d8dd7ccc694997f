/* A schedule is a plan without offsets or times. It lists the runs in order, a run being one execution of
 * an op, and marks each gap between two uses of a tensor that is spent on the host. A tensor that a later
 * run creates again is dropped in between, which is recomputation. The search and every policy make
 * schedules, and planner/lower/ turns them into plans. */
#ifndef PLANNER_SCHEDULE_SCHEDULE_H
#define PLANNER_SCHEDULE_SCHEDULE_H

#include "planner/schedule/problem.h"

typedef struct {
    int32_t tensor;
    int32_t run;
    int32_t earlier;  /* the tensor's use before this one, whatever its contents; or NONE */
    int32_t previous; /* the same, but NONE if this use creates the tensor */
    int32_t next;     /* NONE if nothing needs these contents again */
    bool changes;     /* it creates or updates the tensor */
    bool swapped;     /* in the gap before this use */
} tensor_use;

typedef struct {
    int32_t op;
    int32_t first_use; /* its uses follow each other as the op's operands do */
} scheduled_run;

typedef struct {
    const planning_problem *problem;
    scheduled_run *runs; /* from the opening op to the closing op */
    tensor_use *uses;
    int32_t *last_uses; /* by tensor */
    bool *resident;     /* by tensor: it is state, and on the device between steps */
    int32_t run_count;
    int32_t use_count;
    int32_t run_capacity;
    int32_t use_capacity;
    bool failed; /* memory ran short; calls that add to it then do nothing */
} run_schedule;

/* Empties a schedule, which may be all zero, and adds the opening op. State is resident where it may be. */
void schedule_open(run_schedule *schedule, const planning_problem *problem);
void schedule_add(run_schedule *schedule, int32_t op);
/* Adds the closing op, and swaps what is not resident in its first and last gaps. */
void schedule_close(run_schedule *schedule);
/* Each op once, in the order given, or in the trace's if that is NULL. */
void schedule_in_order(run_schedule *schedule, const planning_problem *problem, const int32_t *order);
void schedule_copy(run_schedule *to, const run_schedule *from);
void schedule_release(run_schedule *schedule);

/* In a closed schedule, makes state live on the host between steps. */
void schedule_offload_state(run_schedule *schedule, int32_t tensor);

/* The bytes that each run needs if copies take no time. `levels` may be NULL. Returns the highest. */
int64_t schedule_levels(const run_schedule *schedule, int64_t *levels);

/* For a use that creates a tensor: the operand of the same run that donates its buffer, or NONE. A donor
 * is an inplace partner of the same size whose contents nothing needs afterwards. */
int32_t schedule_donor(const run_schedule *schedule, int32_t use);

static inline const op_facts *schedule_op(const run_schedule *schedule, int32_t run)
{
    return &schedule->problem->ops[schedule->runs[run].op];
}

static inline int32_t schedule_uses_end(const run_schedule *schedule, int32_t run)
{
    return run + 1 < schedule->run_count ? schedule->runs[run + 1].first_use : schedule->use_count;
}

static inline int64_t schedule_bytes(const run_schedule *schedule, int32_t use)
{
    return schedule->problem->tensors[schedule->uses[use].tensor].bytes;
}

/* False for the opening and closing ops' uses of a tensor that begins or ends the step on the host. */
static inline bool schedule_on_device(const run_schedule *schedule, int32_t index)
{
    const tensor_use *use = &schedule->uses[index];
    return schedule->resident[use->tensor] ||
           (use->run > 0 && !(use->swapped && use->run == schedule->run_count - 1));
}

static inline bool schedule_leaves_after(const run_schedule *schedule, int32_t use)
{
    int32_t next = schedule->uses[use].next;
    return next == NONE || schedule->uses[next].swapped;
}

#endif
