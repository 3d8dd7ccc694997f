/* The policies, and the machinery that they share. A policy enters one or more plans in a contest. */
#ifndef PLANNER_POLICIES_POLICY_H
#define PLANNER_POLICIES_POLICY_H

#include "planner/realize.h"

typedef void policy_function(plan_contest *contest);

typedef struct {
    policy_description description;
    policy_function *run;
    allowed_means means;
    bool is_classic;
} planning_policy;

/* NULL past the last. */
const planning_policy *policy_at(int32_t index);

policy_function policy_search;
policy_function policy_dtr;

typedef enum { EVICT_FARTHEST_USE, EVICT_LEAST_RECENT } eviction_rule;

/* Goes through a closed schedule as a cache of `limit_bytes` would, and swaps a gap whenever it is full.
 * State that it evicts lives on the host from then on. If `candidates` is not NULL, only those tensors are
 * evicted. */
void swap_like_a_cache(run_schedule *schedule, int64_t limit_bytes, eviction_rule rule,
                       const bool *candidates);

/* Makes a schedule that counts bytes against a limit. Returns false if it gives up. */
typedef bool schedule_maker(plan_contest *contest, const void *context, int64_t limit_bytes,
                            run_schedule *schedule);

/* Lowers the limit from the budget until the schedule can be packed in the budget. */
void fit_by_tightening(plan_contest *contest, schedule_maker *make, const void *context);

#endif
