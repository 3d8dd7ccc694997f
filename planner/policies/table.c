/* Every policy, by name. */
#include "base/error.h"
#include "planner/policies/policy.h"

static const planning_policy policies[] = {
    {{"auto", "keep, swap or recompute each tensor, whichever is fastest"},
     policy_search,
     {true, true},
     false},
    {{"swap", "as auto, but never replay an op"}, policy_search, {true, false}, false},
    {{"recompute", "as auto, but copy only inputs"}, policy_search, {false, true}, false},
    {{"dtr", "DTR: drop what is cheap, large and stale; replay on demand"}, policy_dtr, {false, true}, true},
};

const planning_policy *policy_at(int32_t index)
{
    return index >= 0 && (size_t)index < COUNT_OF(policies) ? &policies[index] : NULL;
}

const policy_description *planner_policy_at(int32_t index)
{
    const planning_policy *policy = policy_at(index);
    return policy ? &policy->description : NULL;
}
