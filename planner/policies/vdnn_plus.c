/* vDNN++. vDNN's choice of tensors, with copies that run on past the end of their layer, and addresses chosen
 * so that they do not get in the way. */
#include "planner/policies/policy.h"

static bool offload(plan_contest *contest, void *labels, int64_t limit_bytes, run_schedule *schedule)
{
    (void)contest;
    vdnn_offload(schedule, labels, true);
    if (!schedule->failed && schedule_levels(schedule, NULL) > limit_bytes) {
        vdnn_offload(schedule, labels, false);
    }
    swap_like_a_cache(schedule, limit_bytes, EVICT_LEAST_RECENT, NULL);
    return true;
}

static void run(plan_contest *contest, network_labels *labels)
{
    fit_by_tightening(contest, offload, labels);
}

void policy_vdnn_plus(plan_contest *contest)
{
    with_labels(contest, run);
}
