/* A policy makes schedules, lowers them, and leaves the best plan in a selector. This room has the
 * baselines, which are published policies to compare the search with, and the helpers that they share. */
#ifndef PLANNER_POLICIES_POLICY_H
#define PLANNER_POLICIES_POLICY_H

#include "planner/lower/lower.h"

typedef void policy_function(plan_selector *selector);

/* `auto` also runs the baselines and takes the best plan of all. It runs a quick one always, and the
 * others only at high effort or on a small trace. */
typedef enum { POLICY_SEARCH, POLICY_BASELINE, POLICY_QUICK_BASELINE } policy_family;

typedef struct {
    policy_description description;
    policy_function *run;
    allowed_techniques techniques;
    policy_family family;
} planning_policy;

/* The rows of table.c, from index 0; NULL past the last. */
const planning_policy *baseline_at(int32_t index);

policy_function policy_vdnn_all;
policy_function policy_vdnn_conv;
policy_function policy_vdnn_dyn;
policy_function policy_vdnn_plus;
policy_function policy_modnn;
policy_function policy_superneurons;
policy_function policy_capuchin;
policy_function policy_swapadvisor;
policy_function policy_chen;
policy_function policy_echo;
policy_function policy_dtr;
policy_function policy_on_demand;

/* Replays within replays can grow without end, so the baselines stop at this many runs for each op of the
 * trace, and at this depth, which also limits the stack. Not tuned. */
enum { MOST_RUNS_PER_OP = 12, DEEPEST_REPLAY = 2000 };

/* ---- labels.c: a trace as the layers of a network ---- */

/* What the trace says, or else a guess from names and times. */
typedef struct {
    const planning_problem *problem;
    trace_class *classes;  /* by op; without any convolution, matrix products count as such */
    int32_t forward_count; /* the ops before this one are the forward pass */
    const int32_t *order;  /* of the ops, for schedule_with_drops; NULL for the trace's */
    bool *saved;           /* by tensor: not state, used in the forward pass and read after it */
    bool *marks; /* this and the next are scratch for the policy: by tensor, and all false at first */
    bool *other_marks;
    array_pool pool;
} network_labels;

/* Labels the selector's trace, runs a policy that needs that, and frees them. */
void with_labels(plan_selector *selector, void (*run)(plan_selector *selector, network_labels *labels));

/* Whether an op of the forward pass creates the tensor. */
bool is_made_forward(const network_labels *labels, int32_t tensor);

/* ---- rewrite.c: rules applied to a schedule ---- */

/* The labels' order, with each `dropped` tensor made again when it is first needed after the forward pass, or
 * with `every_time` for each op that needs it. One that cannot be made again by then is kept. */
void schedule_with_drops(run_schedule *schedule, const network_labels *labels, const bool *dropped,
                         bool every_time);

/* Swaps the `chosen` tensors in the gap that spans the end of the forward pass. */
void swap_across_passes(run_schedule *schedule, const network_labels *labels, const bool *chosen);

/* Moves state to the host, that with the latest first use first, until the rest leaves room for any op. */
void leave_room_for_ops(run_schedule *schedule);

/* ---- cache.c ---- */

typedef enum { EVICT_FARTHEST_USE, EVICT_LEAST_RECENT } eviction_rule;

/* Goes through a closed schedule as a cache of `limit_bytes` would, and swaps a gap whenever it is
 * full. State that it evicts lives on the host from then on. If `candidates` is not NULL, only
 * those tensors are evicted. */
void swap_like_a_cache(run_schedule *schedule, int64_t limit_bytes, eviction_rule rule,
                       const bool *candidates);

/* ---- tighten.c ---- */

/* Makes a schedule that counts bytes against a limit. Returns false if it gives up. */
typedef bool schedule_maker(plan_selector *selector, void *context, int64_t limit_bytes,
                            run_schedule *schedule);

/* Lowers the limit from the budget until the schedule can be packed in the budget. */
void fit_by_tightening(plan_selector *selector, schedule_maker *make, void *context);

/* Packs a schedule that does not depend on a limit. Returns whether it fits. */
bool fit_as_it_is(plan_selector *selector, const run_schedule *schedule);

/* ---- vdnn.c ---- */

/* The trace's order, with the saved inputs of all layers swapped, or only those of convolutions. */
void vdnn_offload(run_schedule *schedule, network_labels *labels, bool only_convolutions);

#endif
