/* The search, and the list of all policies: the search's own three, and then the baselines. */
#ifndef PLANNER_SEARCH_SEARCH_H
#define PLANNER_SEARCH_SEARCH_H

#include "planner/policies/policy.h"

/* From index 0; NULL past the last. */
const planning_policy *policy_at(int32_t index);

#endif
