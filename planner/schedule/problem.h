/* A trace and a request in the form that the search uses: sizes rounded up to the alignment, each op's
 * operands in one list with their versions, and what may be done with each tensor.
 *
 * A gap is the time between two uses of a tensor. Two ops are added, so that the time before the first
 * use and after the last is a gap like any other: the opening op creates all state and inputs, and the
 * closing op reads all state and outputs. */
#ifndef PLANNER_SCHEDULE_PROBLEM_H
#define PLANNER_SCHEDULE_PROBLEM_H

#include "base/pool.h"
#include "base/size.h"
#include "planner/format/plan_request.h"
#include "planner/schedule/work.h"

enum { NONE = -1 };

/* More than any trace can use, yet small enough to add to without overflow. */
#define UNLIMITED_BYTES (2 * LARGEST_TOTAL_BYTES)

/* How an op uses one tensor. The op changes the tensor exactly when `needs` and `leaves` differ. */
typedef struct {
    int32_t tensor;
    int32_t needs;  /* the version that the op must see; NONE if it creates the tensor */
    int32_t leaves; /* the version after the op */
    /* A list of the operands whose place a created one may take. The created operand holds the first, each of
     * those the next, and the last NONE. All are indices into the op's operands. */
    int32_t partner;
} tensor_access;

typedef struct {
    const tensor_access *operands; /* each tensor once: updates, then reads, then writes */
    int32_t operand_count;
    bool may_replay;
    bool has_partners;
    bool pinned; /* it is some tensor's `away_op`, so the search does not move it */
    double seconds;
    int64_t workspace_bytes;
    int64_t least_bytes; /* to run it with nothing else on the device */
} op_facts;

/* Where a tensor lies between training steps. Activations, gradients and outputs are transient, and
 * inputs are on the host. State is on the device or the host, or on either if the search may choose. */
typedef enum { RESIDENCY_TRANSIENT, RESIDENCY_EITHER, RESIDENCY_DEVICE, RESIDENCY_HOST } tensor_residency;

typedef struct {
    int64_t bytes;
    tensor_location fixed; /* the offsets that the request's state layout prescribes */
    int32_t *producers;    /* the op that makes each version */
    int32_t final_version;
    int32_t away_op; /* an override wants it off the device while this op runs; or NONE */
    tensor_residency residency;
    bool is_state;
    bool has_host_copy; /* even when resident, it has a copy below the device that stays good */
    bool in_file;
    bool may_swap;
    bool may_replay;
    bool overridden;
} tensor_facts;

typedef struct {
    const trainrt_trace *trace;
    const planner_request *request;
    int64_t budget_bytes[TIER_COUNT]; /* the device's is rounded down to the alignment */
    op_facts *ops;
    tensor_facts *tensors;
    int32_t op_count; /* without the two that are added */
    int32_t tensor_count;
    int32_t opening_op;
    int32_t closing_op;
    int32_t largest_op;
    int32_t operand_count;
    bool may_swap; /* whether anything but inputs may be copied */
    bool may_replay;
    double compute_seconds;
    array_pool pool;
} planning_problem;

/* How a policy may save memory, as bits. */
typedef enum { ALLOW_NEITHER, ALLOW_SWAP, ALLOW_REPLAY, ALLOW_BOTH } allowed_techniques;

/* `problem` needs problem_release whether or not this succeeds. */
trainrt_status problem_prepare(planning_problem *problem, const trainrt_trace *trace,
                               const planner_request *request, allowed_techniques techniques,
                               trainrt_error *error);
void problem_set_budgets(planning_problem *problem, const int64_t budget_bytes[TIER_COUNT]);
void problem_release(planning_problem *problem);

/* No smaller device budget can work: this one just holds the largest op beside the state
 * that may not leave. */
int64_t problem_least_budget(const planning_problem *problem);

/* Of the operands whose place a created one may take, the one that saves most; or NONE. */
int32_t problem_best_partner(const planning_problem *problem, const op_facts *op, int32_t created);

static inline double problem_copy_seconds(const planning_problem *problem, task_kind kind, int32_t tensor)
{
    return link_seconds(&problem->trace->link, kind, problem->trace->tensors[tensor].bytes);
}

/* What a tensor takes of the host's budget, if it lies there between steps. */
static inline int64_t problem_host_bytes(const planning_problem *problem, int32_t tensor)
{
    return trace_is_own_file(problem->trace, tensor, TIER_HOST) ? 0 : problem->tensors[tensor].bytes;
}

static inline state_traffic problem_other_traffic(const planning_problem *problem, int32_t tensor)
{
    return problem->request->other_traffic ? problem->request->other_traffic[tensor] : (state_traffic){0};
}

/* The time that other programs lose, for each run of this one, if the tensor lies on the disk between steps.
 */
static inline double problem_disk_home_seconds(const planning_problem *problem, int32_t tensor)
{
    state_traffic others = problem_other_traffic(problem, tensor);
    return others.reads * problem_copy_seconds(problem, TASK_READ, tensor) +
           others.writes * problem_copy_seconds(problem, TASK_WRITE, tensor);
}

/* Whether the request's layout leaves state no place below the device but on the disk. */
static inline bool problem_fixes_on_disk(const planning_problem *problem, int32_t tensor)
{
    return problem->request->state_layout != NULL && link_has_disk(&problem->trace->link) &&
           problem->tensors[tensor].is_state && problem->tensors[tensor].fixed.at[TIER_HOST] == NO_OFFSET;
}

static inline double later(double a, double b)
{
    return a > b ? a : b;
}

static inline double earlier(double a, double b)
{
    return a < b ? a : b;
}

#endif
