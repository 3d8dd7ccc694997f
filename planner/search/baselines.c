/* Each baseline gets a problem with only the techniques that it may use, and a selector of its own, whose
 * best plan is then offered to the search's. */
#include "planner/search/baselines.h"

#include "planner/policies/policy.h"
#include "planner/search/order.h"

/* A baseline's schedule is still packed if it is slower than the best plan by no more than this share,
 * since it may win by copying less. Not tuned. */
#define CLOSE_SHARE 1e-4
/* Up to this many operands, every baseline runs in full. Not tuned. */
enum { SMALL_OPERAND_COUNT = 500 };

/* SwapAdvisor's rule of eviction, on the search's starting order instead of one from a genetic search. */
static bool swap_farthest(plan_selector *selector, void *context, int64_t limit_bytes, run_schedule *schedule)
{
    (void)context;
    schedule_eagerly(schedule, selector->problem);
    swap_like_a_cache(schedule, limit_bytes, EVICT_FARTHEST_USE, NULL);
    return true;
}

static void policy_farthest(plan_selector *selector)
{
    fit_by_tightening(selector, swap_farthest, NULL);
}

static void run_baseline(plan_selector *selector, policy_function *run, allowed_techniques techniques,
                         int64_t work_limit)
{
    const planning_problem *whole = selector->problem;
    if (((techniques & ALLOW_SWAP) && !whole->may_swap) ||
        ((techniques & ALLOW_REPLAY) && !whole->may_replay) || selector->out_of_memory ||
        (work_limit != INT64_MAX && run != policy_farthest && selector_is_satisfied(selector))) {
        return;
    }
    planning_problem problem;
    selector->out_of_memory =
        problem_prepare(&problem, whole->trace, whole->request, techniques, NULL) != TRAINRT_OK;
    problem.budget_bytes[TIER_DEVICE] = whole->budget_bytes[TIER_DEVICE];
    plan_selector own = selector_start(&problem, selector->effort);
    if (work_limit != INT64_MAX && selector->best) {
        own.work_limit = work_limit;
        own.seconds_to_beat = selector->best->cost.seconds * (1 + CLOSE_SHARE);
    }
    if (!selector->out_of_memory) {
        run(&own);
    }
    selector_merge(selector, &own);
    problem_release(&problem);
}

void run_baselines(plan_selector *selector, int64_t work)
{
    bool in_full = selector->effort == EFFORT_HIGH || selector->problem->operand_count <= SMALL_OPERAND_COUNT;
    int64_t work_limit = in_full ? INT64_MAX : work;
    run_baseline(selector, policy_farthest, ALLOW_SWAP, in_full ? INT64_MAX : 2 * work);
    const planning_policy *policy;
    for (int32_t i = 0; (policy = baseline_at(i)) != NULL; i++) {
        if (policy->family == POLICY_QUICK_BASELINE || (in_full && policy->family == POLICY_BASELINE)) {
            run_baseline(selector, policy->run, policy->techniques, work_limit);
        }
    }
}
