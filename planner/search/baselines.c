/* Each rival gets a problem with its own means and a contest of its own, whose winner goes on. */
#include "planner/search/baselines.h"

#include "planner/policies/policy.h"
#include "planner/search/order.h"

/* A rival that comes this close may yet win by copying less. */
#define CLOSE_SHARE 1e-4

enum { SMALL_OPERAND_COUNT = 500 };

/* SwapAdvisor's rule, on a good order rather than a bred one. */
static bool swap_farthest(plan_contest *contest, void *context, int64_t limit_bytes, run_schedule *schedule)
{
    (void)context;
    schedule_eagerly(schedule, contest->problem);
    swap_like_a_cache(schedule, limit_bytes, EVICT_FARTHEST_USE, NULL);
    return true;
}

static void policy_farthest(plan_contest *contest)
{
    fit_by_tightening(contest, swap_farthest, NULL);
}

static void enter_rival(plan_contest *contest, policy_function *run, allowed_means means, int64_t work_limit)
{
    const planning_problem *whole = contest->problem;
    if (((means & MEANS_SWAP) && !whole->may_swap) || ((means & MEANS_REPLAY) && !whole->may_replay) ||
        contest->out_of_memory ||
        (work_limit != INT64_MAX && run != policy_farthest && contest_is_won(contest))) {
        return;
    }
    planning_problem problem;
    contest->out_of_memory =
        problem_prepare(&problem, whole->trace, whole->request, means, NULL) != TRAINRT_OK;
    problem.budget_bytes[TIER_DEVICE] = whole->budget_bytes[TIER_DEVICE];
    plan_contest heat = contest_start(&problem, contest->effort);
    if (work_limit != INT64_MAX && contest->best) {
        heat.work_limit = work_limit;
        heat.seconds_to_beat = contest->best->cost.seconds * (1 + CLOSE_SHARE);
    }
    if (!contest->out_of_memory) {
        run(&heat);
    }
    contest_merge(contest, &heat);
    problem_release(&problem);
}

void enter_rivals(plan_contest *contest, int64_t work)
{
    bool in_full = contest->effort == EFFORT_HIGH || contest->problem->operand_count <= SMALL_OPERAND_COUNT;
    int64_t work_limit = in_full ? INT64_MAX : work;
    enter_rival(contest, policy_farthest, MEANS_SWAP, in_full ? INT64_MAX : 2 * work);
    const planning_policy *policy;
    for (int32_t i = 0; (policy = policy_at(i)) != NULL; i++) {
        if (policy->family == POLICY_QUICK_CLASSIC || (in_full && policy->family == POLICY_CLASSIC)) {
            enter_rival(contest, policy->run, policy->means, work_limit);
        }
    }
}
