/* vDNN++. vDNN's choice of tensors, with copies that run on past the end of their layer, and addresses chosen
 * so that they do not get in the way. */
#include "planner/policies/policy.h"

static bool offload(plan_selector *selector, void *labels, int64_t limit_bytes, run_schedule *schedule)
{
    (void)selector;
    vdnn_offload(schedule, labels, true);
    if (!schedule->failed && schedule_levels(schedule, NULL) > limit_bytes) {
        vdnn_offload(schedule, labels, false);
    }
    swap_like_a_cache(schedule, limit_bytes, EVICT_LEAST_RECENT, NULL);
    return true;
}

static void run(plan_selector *selector, network_labels *labels)
{
    fit_by_tightening(selector, offload, labels);
}

void policy_vdnn_plus(plan_selector *selector)
{
    with_labels(selector, run);
}
