/* SuperNeurons. The results of heavy layers are checkpoints, which an LRU cache swaps when memory is short.
 * Light layers are replayed from them: once for each segment if that fits, and otherwise for each use. */
#include "base/error.h"
#include "planner/policies/policy.h"

static bool offload_and_replay(plan_selector *selector, void *context, int64_t limit_bytes,
                               run_schedule *schedule)
{
    (void)selector;
    /* If neither way fits, it goes back to the faster one, and swaps more. */
    static const bool replays_for_each_use[] = {false, true, false};
    const network_labels *labels = context;
    for (size_t i = 0; i < COUNT_OF(replays_for_each_use); i++) {
        schedule_with_drops(schedule, labels, labels->marks, replays_for_each_use[i]);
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
