/* The stages from a schedule to a simulated plan, in their order. */
#include "planner/lower/lower.h"

#include <math.h>

#include "base/ranking.h"
#include "base/size.h"
#include "planner/lower/disk/spill.h"
#include "planner/lower/host_offsets.h"
#include "planner/lower/reorder.h"
#include "planner/verify/simulate.h"

/* Gives the plan its offsets below the device, on the disk too if the host is too small. Returns whether it
 * is then within all budgets. */
static bool place_below_device(plan_selector *selector, trainrt_plan *plan, lowering_result *outcome)
{
    const planning_problem *problem = selector->problem;
    selector->out_of_memory |= !assign_host_offsets(problem, plan, &selector->work);
    outcome->host_bytes = plan->budget_bytes[TIER_HOST];
    if (!selector->out_of_memory && outcome->host_bytes > problem->budget_bytes[TIER_HOST] &&
        link_has_disk(&problem->trace->link)) {
        selector->out_of_memory |= !spill_to_disk(problem, plan, &selector->work);
    }
    int64_t *least_bytes = selector->least_bytes;
    if (plan->budget_bytes[TIER_DISK] > problem->budget_bytes[TIER_DISK]) {
        least_bytes[TIER_DISK] = size_min(least_bytes[TIER_DISK], plan->budget_bytes[TIER_DISK]);
        least_bytes[TIER_HOST] =
            size_min(least_bytes[TIER_HOST], outcome->host_bytes - problem->budget_bytes[TIER_DISK]);
        return false;
    }
    least_bytes[TIER_HOST] = size_min(least_bytes[TIER_HOST], plan->budget_bytes[TIER_HOST]);
    if (plan->budget_bytes[TIER_HOST] > problem->budget_bytes[TIER_HOST]) {
        return false;
    }
    selector->out_of_memory = selector->out_of_memory || !place_own_files(problem, plan);
    return !selector->out_of_memory;
}

lowering_result lower_unpacked(plan_selector *selector, const run_schedule *schedule,
                               const allocator_options *allocation)
{
    const planning_problem *problem = selector->problem;
    lowering_result outcome = {.seconds = HUGE_VAL};
    trainrt_plan *plan = NULL;
    selector->out_of_memory =
        selector->out_of_memory || schedule->failed ||
        !allocate_schedule(schedule, allocation, &plan, &selector->work) ||
        (plan && allocation->reorders_copies && !reorder_copies(problem->trace, plan, &selector->work));
    if (plan && !selector->out_of_memory) {
        bool fits = place_below_device(selector, plan, &outcome);
        selector->work += WORK_SIMULATE + WORK_SIMULATE_TASK * (int64_t)plan->task_count;
        selector->out_of_memory |=
            fits && plan_simulate(problem->trace, plan, &plan->cost, NULL) != TRAINRT_OK;
        if (fits && !selector->out_of_memory) {
            outcome.seconds = selector_merit_of(selector, plan).seconds;
            selector_offer(selector, plan);
            return outcome;
        }
    }
    plan_destroy(plan);
    return outcome;
}

/* Resident state must end the step at the offset where it began. So its first and last blocks become one
 * block that wraps round the end of the step. State that never leaves is fixed at the bottom of the
 * arena. The rest is suggested to the packer above it, the longest away on top, so that the room it frees
 * is one stretch. */
static void stack_resident_state(const run_schedule *schedule, schedule_timing *timed, ranked *order)
{
    int32_t count = 0;
    for (int32_t use = 0; use < schedule_uses_end(schedule, 0); use++) {
        int32_t tensor = schedule->uses[use].tensor;
        if (schedule->resident[tensor]) {
            const pack_block *first = &timed->blocks[timed->use_blocks[use]];
            const pack_block *last = &timed->blocks[timed->use_blocks[schedule->last_uses[tensor]]];
            order[count++] = (ranked){first == last ? -HUGE_VAL : last->start - first->end, use};
        }
    }
    ranking_sort(order, count);
    int64_t top = 0;
    for (int32_t i = 0; i < count; i++) {
        int32_t tensor = schedule->uses[order[i].id].tensor;
        const tensor_facts *facts = &schedule->problem->tensors[tensor];
        pack_block *first = &timed->blocks[timed->use_blocks[order[i].id]];
        int32_t last_use = schedule->last_uses[tensor];
        pack_block *last = &timed->blocks[timed->use_blocks[last_use]];
        first->at = facts->fixed.at[TIER_DEVICE] != NO_OFFSET ? facts->fixed.at[TIER_DEVICE] : top;
        first->fixed = first == last || facts->fixed.at[TIER_DEVICE] != NO_OFFSET;
        if (first != last) {
            int32_t merged = timed->use_blocks[last_use];
            for (int32_t use = last_use; timed->use_blocks[use] == merged;
                 use = schedule->uses[use].previous) {
                timed->use_blocks[use] = timed->use_blocks[order[i].id];
            }
            bool is_away = last->start > first->end;
            first->start = is_away ? last->start : 0;
            first->end = is_away ? first->end : last->end;
            last->bytes = 0;
        }
        top += facts->bytes;
    }
}

static lowering_result pack_and_allocate(plan_selector *selector, const run_schedule *schedule,
                                         schedule_timing *timed, lowering_options options)
{
    int64_t budget_bytes = selector->problem->budget_bytes[TIER_DEVICE];
    lowering_result outcome = {.seconds = HUGE_VAL};
    pack_job job = {
        .blocks = timed->blocks,
        .block_count = timed->block_count,
        .capacity_bytes = options.tightly ? 0 : budget_bytes,
        .work_limit = options.pack_work,
        .seed = (uint64_t)selector->work,
        .alignment = selector->problem->trace->alignment,
        .method = selector->pack_method,
    };
    if (!pack_blocks(&job)) {
        selector->out_of_memory = true;
        return outcome;
    }
    selector->work += job.work;
    selector->pack_method = job.method;
    selector->least_bytes[TIER_DEVICE] = size_min(selector->least_bytes[TIER_DEVICE], job.height_bytes);
    if (job.height_bytes <= budget_bytes || !options.only_if_packed) {
        allocator_options allocation = {
            .packed = timed,
            .fetch_runs = selector->problem->trace->link.duplex ? NULL : timed->fetch_runs,
            .reorders_copies = timed->moved_bytes > 0 || job.height_bytes > budget_bytes};
        outcome = lower_unpacked(selector, schedule, &allocation);
    }
    outcome.timed_seconds = timed->seconds;
    outcome.packed_bytes = job.height_bytes;
    return outcome;
}

lowering_result lower_packed(plan_selector *selector, const run_schedule *schedule, lowering_options options)
{
    lowering_result outcome = {.seconds = HUGE_VAL};
    array_pool pool = {0};
    schedule_timer *timer =
        schedule_timer_create(selector->problem, schedule->run_count, schedule->use_count, &pool);
    ranked *order = TAKE(&pool, ranked, selector->problem->tensor_count);
    selector->out_of_memory |= pool.failed || schedule->failed;
    if (!selector->out_of_memory) {
        schedule_timing *timed =
            time_schedule(timer, schedule, options.limit_bytes, later(options.copy_time_factor, 1));
        selector->work += WORK_LOWER_USE * (int64_t)schedule->use_count;
        if (timed->seconds < selector->seconds_to_beat) {
            stack_resident_state(schedule, timed, order);
            outcome = pack_and_allocate(selector, schedule, timed, options);
        }
    }
    pool_release(&pool);
    return outcome;
}
