/* The search behind `auto`, `swap` and `recompute`. */
#include "planner/policies/policy.h"

static bool swap_farthest(plan_contest *contest, const void *context, int64_t limit_bytes,
                          run_schedule *schedule)
{
    (void)context;
    schedule_plainly(schedule, contest->problem, NULL);
    swap_like_a_cache(schedule, limit_bytes, EVICT_FARTHEST_USE, NULL);
    return true;
}

void policy_search(plan_contest *contest)
{
    if (contest->problem->may_swap) {
        fit_by_tightening(contest, swap_farthest, NULL);
    }
    if (contest->problem->may_replay) {
        policy_dtr(contest);
    }
}
