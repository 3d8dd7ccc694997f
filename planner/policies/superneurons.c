/* SuperNeurons. The results of heavy layers are checkpoints, which an LRU cache swaps when memory is short.
 * Light layers are replayed from them: once for each segment if that fits, and otherwise for each use. */
#include "planner/policies/policy.h"

static bool offload_and_replay(plan_selector *selector, void *context, int64_t limit_bytes,
                               run_schedule *schedule)
{
    (void)selector;
    const network_labels *labels = context;
    for (int32_t attempt = 0; attempt < 3; attempt++) {
        /* If neither way fits, the faster one does with more swapping. */
        schedule_with_drops(schedule, labels, labels->marks, attempt == 1);
        swap_like_a_cache(schedule, limit_bytes, EVICT_LEAST_RECENT, labels->other_marks);
        if (schedule->failed || schedule_levels(schedule, NULL) <= limit_bytes) {
            return true;
        }
    }
    swap_like_a_cache(schedule, limit_bytes, EVICT_LEAST_RECENT, NULL);
    return true;
}

static void run(plan_selector *selector, network_labels *labels)
{
    bool *dropped = labels->marks;
    bool *checkpoints = labels->other_marks;
    for (int32_t tensor = 0; tensor < labels->problem->tensor_count; tensor++) {
        if (is_made_forward(labels, tensor)) {
            dropped[tensor] =
                labels->classes[labels->problem->tensors[tensor].producers[0]] == TRACE_CLASS_LIGHT;
            checkpoints[tensor] = !dropped[tensor];
        }
    }
    fit_by_tightening(selector, offload_and_replay, labels);
}

void policy_superneurons(plan_selector *selector)
{
    with_labels(selector, run);
}
