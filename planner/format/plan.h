/* A plan is a list of run, out and in steps with offsets, which means what it would mean if done in order.
 * docs/formats.md gives the rules. */
#ifndef PLANNER_FORMAT_PLAN_H
#define PLANNER_FORMAT_PLAN_H

#include "planner/format/trace.h"

/* Each kind of step has its own queue. */
typedef enum { STEP_RUN, STEP_OUT, STEP_IN, STEP_KIND_COUNT } step_kind;

/* The `at` of a run without a workspace, and of an `out` in a plan without host addresses. */
#define NO_OFFSET INT64_C(-1)

typedef struct {
    step_kind kind;
    int32_t index;        /* of the op that is run, or of the tensor that is copied */
    int64_t at;           /* in: the device offset; out: the host offset; run: the workspace's offset */
    int32_t first_offset; /* run: where the offsets of the op's writes begin in the plan's `offsets` */
    int32_t offset_count;
} plan_step;

typedef struct {
    int32_t tensor;
    int64_t at;
} plan_place;

/* Where state and inputs lie between steps. */
typedef struct {
    plan_place *resident;
    plan_place *hosted;
    int32_t resident_count;
    int32_t hosted_count;
} plan_layout;

/* What the checker and the simulator find. */
typedef struct {
    double seconds;
    int64_t device_peak_bytes;
    int64_t host_peak_bytes;
    int64_t out_bytes;
    int64_t in_bytes;
    int64_t replays;
} plan_cost;

/* What becomes of a tensor between two of its uses. */
typedef enum { DECISION_KEEP, DECISION_SWAP, DECISION_RECOMPUTE, DECISION_COUNT } planner_decision;

/* "keep", "swap" and "recompute". */
extern const char *const decision_names[DECISION_COUNT];

/* Explains the steps, and has no effect on them. Each time that a tensor leaves the device is one choice; so
 * is a tensor that never leaves, though it is idle at times. */
typedef struct {
    int32_t tensor;
    planner_decision decision;
    int32_t step; /* that brings the tensor back, or else that copies it out; -1 if it is kept */
    char *reason; /* a sentence without the tensor's name */
} plan_choice;

typedef struct trainrt_plan {
    int64_t budget_bytes;
    bool has_host_addresses;
    int64_t host_budget_bytes;
    plan_layout layout;
    plan_step *steps;
    int64_t *offsets;
    int32_t step_count;
    int32_t offset_count;
    int32_t step_capacity;
    int32_t offset_capacity;

    /* Set by planner_run. */
    plan_cost cost;
    double bound_seconds; /* no plan with this order of first runs is faster */
    plan_choice *choices; /* in the order in which the tensors are needed, those that keep last */
    int32_t choice_count;
    int32_t choice_capacity;
} trainrt_plan;

/* An empty plan is NEW(trainrt_plan). */
void plan_destroy(trainrt_plan *plan);

/* These append, and return false if memory is short. An offset belongs to the last step, which is a run. */
bool plan_add_step(trainrt_plan *plan, step_kind kind, int32_t index, int64_t at);
bool plan_add_offset(trainrt_plan *plan, int64_t at);
bool plan_add_choice(trainrt_plan *plan, int32_t tensor, planner_decision decision, int32_t step,
                     const char *reason);

/* Checks every rule, with no logic in common with the search. TRAINRT_INVALID names the step that breaks one.
 */
trainrt_status plan_check(const trainrt_trace *trace, const trainrt_plan *plan, trainrt_error *error);

/* Times a plan that is right. */
trainrt_status plan_simulate(const trainrt_trace *trace, const trainrt_plan *plan, plan_cost *cost,
                             trainrt_error *error);

typedef struct {
    double start;
    double end;
} step_times;

/* The same, which also fills in the times of each step. */
trainrt_status plan_time_steps(const trainrt_trace *trace, const trainrt_plan *plan, step_times *times,
                               plan_cost *cost, trainrt_error *error);

/* Loading reads the form only; plan_check judges the plan against a trace. */
trainrt_status plan_load(const char *path, trainrt_plan **plan, trainrt_error *error);
trainrt_status plan_save(const trainrt_plan *plan, const char *path, trainrt_error *error);

#endif
