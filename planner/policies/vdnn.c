/* vDNN. A layer's saved inputs go out as it runs, and come back one layer ahead in the backward pass.
 * Addresses come from an allocator that hands out bytes as soon as their copy has been issued, so the next
 * layer waits for that copy as vDNN's does. */
#include "planner/policies/policy.h"

void vdnn_offload(run_schedule *schedule, network_labels *labels, bool only_convolutions)
{
    const planning_problem *problem = labels->problem;
    bool *chosen = labels->marks;
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        chosen[tensor] = labels->saved[tensor] && !only_convolutions;
    }
    for (int32_t op = 0; op < labels->forward_count; op++) {
        for (int32_t i = 0; labels->classes[op] == TRACE_CLASS_CONV && i < problem->ops[op].operand_count;
             i++) {
            tensor_access used = problem->ops[op].operands[i];
            chosen[used.tensor] |= labels->saved[used.tensor] && used.needs != NONE;
        }
    }
    schedule_in_order(schedule, problem, NULL);
    swap_across_passes(schedule, labels, chosen);
}

static void lower_with_prefetch(plan_selector *selector, network_labels *labels, run_schedule *schedule)
{
    swap_like_a_cache(schedule, selector->problem->budget_bytes[TIER_DEVICE], EVICT_LEAST_RECENT, NULL);
    int32_t *fetch_runs = TAKE(&labels->pool, int32_t, schedule->use_count);
    int32_t layer_run = 0;
    for (int32_t run = 1; fetch_runs && !schedule->failed && run < schedule->run_count; run++) {
        for (int32_t use = schedule->runs[run].first_use; use < schedule_uses_end(schedule, run); use++) {
            fetch_runs[use] = layer_run ? layer_run : run - 1;
        }
        bool is_layer =
            run < schedule->run_count - 1 && labels->classes[schedule->runs[run].op] != TRACE_CLASS_LIGHT;
        layer_run = is_layer ? run : layer_run;
    }
    lower_unpacked(selector, schedule, &(allocator_options){.fetch_runs = fetch_runs});
    schedule_release(schedule);
}

static void offload_all(plan_selector *selector, network_labels *labels)
{
    run_schedule schedule = {0};
    vdnn_offload(&schedule, labels, false);
    lower_with_prefetch(selector, labels, &schedule);
}

static void offload_convolutions(plan_selector *selector, network_labels *labels)
{
    run_schedule schedule = {0};
    vdnn_offload(&schedule, labels, true);
    lower_with_prefetch(selector, labels, &schedule);
}

/* No policy is asked when the plan without offloading fits. */
static void offload_what_is_needed(plan_selector *selector, network_labels *labels)
{
    run_schedule schedule = {0};
    vdnn_offload(&schedule, labels, true);
    if (!schedule.failed && schedule_levels(&schedule, NULL) > selector->problem->budget_bytes[TIER_DEVICE]) {
        vdnn_offload(&schedule, labels, false);
    }
    lower_with_prefetch(selector, labels, &schedule);
}

void policy_vdnn_all(plan_selector *selector)
{
    with_labels(selector, offload_all);
}

void policy_vdnn_conv(plan_selector *selector)
{
    with_labels(selector, offload_convolutions);
}

void policy_vdnn_dyn(plan_selector *selector)
{
    with_labels(selector, offload_what_is_needed);
}
