/* What the planner is asked for, beside the trace: budgets, a policy, an effort and overrides. */
#ifndef PLANNER_FORMAT_PLAN_REQUEST_H
#define PLANNER_FORMAT_PLAN_REQUEST_H

#include "planner/format/plan.h"

typedef enum { EFFORT_NORMAL, EFFORT_HIGH, EFFORT_LOW } planner_effort;

/* Fixes what becomes of the tensors whose names match. A kept tensor never leaves the device and is made
 * once. The other two decisions apply to the longest gap between a tensor's uses, and rule each other out in
 * its other gaps. State that is swapped lies on the host between steps. */
typedef struct {
    const char *pattern; /* as in the shell: `*`, `?` and `[a-z]` */
    planner_decision decision;
} planner_override;

/* How often a piece of state is fetched from the tier where it lies, and stored there. */
typedef struct {
    double reads;
    double writes;
} state_traffic;

typedef struct planner_request planner_request;

/* Another program that must run within the same budgets. Its request's own budgets do not count. */
typedef struct {
    const trainrt_trace *trace;
    const planner_request *request;
} planner_companion;

struct planner_request {
    int64_t budget_bytes[TIER_COUNT]; /* each may be TRAINRT_UNLIMITED */
    const char *policy;               /* NULL means "auto" */
    int64_t most_written_bytes;       /* to a disk, by one step; 0 for no limit */
    /* If not NULL, state must lie exactly here between steps, so that two programs can share it. It lists
     * state only. The plan's inputs still begin at host offset 0, where the layout leaves room for them. */
    const plan_layout *state_layout;
    /* NULL, or by tensor: the copies of it that other programs, which will share the layout, make for each
     * run of this one. */
    const state_traffic *other_traffic;
    /* For `auto`, `swap` and `recompute`. Where several match, the last counts. One that matches nothing or
     * can never hold is TRAINRT_INVALID; one that cannot hold within the budget is TRAINRT_DOES_NOT_FIT. */
    const planner_override *overrides;
    /* The budgets that a refusal names work for these too. */
    const planner_companion *companions;
    int32_t override_count;
    int32_t companion_count;
    planner_effort effort;
    bool may_exceed_writes; /* if no plan obeys the limit on writes, the leanest is no failure */
    bool names_no_budgets;  /* a refusal then skips its slow search for budgets that work */
    bool takes_any_plan; /* the first that is found will do, however slow, and it has no bound or reasons */
};

/* For help texts. */
typedef struct {
    const char *name;
    const char *summary;
} policy_description;

#endif
