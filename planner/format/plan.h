/* A plan is a list of tasks: runs of ops, and copies of tensors between tiers, each with its offsets. The
 * queues may overlap the tasks, but the result is that of doing them one by one. docs/formats.md gives
 * the rules; its files call the tasks "steps". */
#ifndef PLANNER_FORMAT_PLAN_H
#define PLANNER_FORMAT_PLAN_H

#include "planner/format/reason.h"
#include "planner/format/trace.h"

typedef struct {
    task_kind kind; /* its row in `task_kinds` gives the action, the queue and the tiers */
    int32_t index;  /* of the op that is run, or of the tensor that is copied */
    /* For a copy, the offset in the tier that it writes, or NO_OFFSET if that tier has no offsets in this
     * plan. For a run, the offset of the workspace, or NO_OFFSET if it has none. */
    int64_t at;
    int32_t first_offset; /* run: where the offsets of the op's writes begin in the plan's `offsets` */
    int32_t offset_count;
} plan_task;

typedef struct {
    int32_t tensor;
    int64_t at;
} plan_place;

/* Where state and inputs lie between training steps: a list of places for each tier. */
typedef struct {
    plan_place *places[TIER_COUNT];
    int32_t counts[TIER_COUNT];
} plan_layout;

/* What one training step costs under a plan, as the simulator finds it. */
typedef struct {
    double seconds;
    int64_t peak_bytes[TIER_COUNT];        /* without the places of tensors that lie in their own files */
    int64_t copied_bytes[TASK_KIND_COUNT]; /* 0 for a kind that does not copy */
    int64_t replays;                       /* runs beyond the first of each op */
} plan_cost;

/* When a task runs, in seconds. */
typedef struct {
    double start;
    double end;
} task_times;

/* What becomes of a tensor between two of its uses. */
typedef enum { DECISION_KEEP, DECISION_SWAP, DECISION_RECOMPUTE, DECISION_COUNT } planner_decision;

/* "keep", "swap" and "recompute". */
extern const char *const decision_names[DECISION_COUNT];

/* A reason, for people to read; it has no effect on the tasks. There is one for each time that a tensor
 * leaves the device, and one for each tensor that is idle at times but never leaves. */
typedef struct {
    int32_t tensor;
    planner_decision decision;
    int32_t task; /* that brings the tensor back, or else that copies it out; -1 if it is kept */
    reason_figures figures;
    char *sentence; /* as a file gave it, or as plan_choice_reason has worded the figures; or NULL */
} plan_choice;

typedef struct trainrt_plan {
    int64_t budget_bytes[TIER_COUNT];
    bool has_host_addresses; /* false while the tiers below the device have no offsets, and so no budgets */
    plan_layout layout;
    plan_task *tasks;
    int64_t *offsets;
    int32_t task_count;
    int32_t offset_count;
    int32_t task_capacity;
    int32_t offset_capacity;

    /* Set by planner_run. */
    plan_cost cost;
    /* The request's budgets. Below the device, the plan's own are only the parts of them that it uses. */
    int64_t allowed_bytes[TIER_COUNT];
    double bound_seconds; /* no plan with this order of first runs is faster */
    plan_choice *choices; /* in the order in which the tensors are needed, those that keep last */
    int32_t choice_count;
    int32_t choice_capacity;
    char *names; /* that the choices' figures refer to, each with a zero at its end */
    int32_t name_bytes;
    int32_t name_capacity;
} trainrt_plan;

/* The list that holds each tier's part of the layout in a plan file, by which messages name it too. */
extern const char *const layout_keys[TIER_COUNT];

/* In a tier without offsets, every tensor has room of its own. Such a plan can be checked and
 * timed, but not run. */
static inline bool plan_has_offsets(const trainrt_plan *plan, memory_tier tier)
{
    return tier == TIER_DEVICE || plan->has_host_addresses;
}

/* Whether it has a place or a task on the disk. In such a plan every place of the layout is up to date when a
 * step begins. In any other, resident state has a good copy on the host at the start only if it is constant.
 */
bool plan_uses_disk(const trainrt_plan *plan);

/* The bytes that a step writes to a disk, which may be the host tier. */
int64_t plan_written_bytes(const trace_link *link, const plan_cost *cost);

/* An empty plan is NEW(trainrt_plan). */
void plan_destroy(trainrt_plan *plan);

/* These append, and return false if memory is short. An offset belongs to the last task, which is a run. */
bool plan_add_task(trainrt_plan *plan, task_kind kind, int32_t index, int64_t at);
bool plan_add_offset(trainrt_plan *plan, int64_t at);
/* It takes the choice's sentence, even if it fails. */
bool plan_add_choice(trainrt_plan *plan, plan_choice choice);

/* A choice's reason, as a sentence that lasts as long as the plan. NULL if memory is short. */
const char *plan_choice_reason(const trainrt_plan *plan, int32_t index);

/* Loading reads the form only; plan_check judges the plan against a trace. */
trainrt_status plan_load(const char *path, trainrt_plan **plan, trainrt_error *error);
trainrt_status plan_save(const trainrt_plan *plan, const char *path, trainrt_error *error);

#endif
