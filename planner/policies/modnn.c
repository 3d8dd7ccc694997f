/* moDNN. Go through the ops, and when an allocation fails, copy out the adjacent blocks that delay least. A
 * second pass knows what the first evicted, and fetches each tensor back early enough to hide its copy. */
#include "planner/policies/policy.h"

/* The longer a tensor has been idle, the more of its copy out is hidden; likewise ahead for its copy in. */
static double delay_of(const eviction_facts *victim)
{
    double out_share = victim->dirty ? 1 / (1.0 + victim->idle_runs) : 0;
    return (double)victim->bytes * (out_share + 1 / (1.0 + victim->runs_to_next_use));
}

static void adopt_evictions(run_schedule *schedule, const trainrt_plan *plan, bool *fetched)
{
    for (int32_t i = 0, run = 1; i < plan->task_count; i++) {
        const plan_task *task = &plan->tasks[i];
        if (task->kind != TASK_RUN) {
            fetched[task->index] |= task->kind == TASK_IN;
            continue;
        }
        for (int32_t use = schedule->runs[run].first_use; use < schedule_uses_end(schedule, run); use++) {
            tensor_use *used = &schedule->uses[use];
            used->swapped |= fetched[used->tensor] && used->previous != NONE;
            fetched[used->tensor] = false;
        }
        run++;
    }
}

void policy_modnn(plan_selector *selector)
{
    const planning_problem *problem = selector->problem;
    run_schedule schedule = {0};
    array_pool pool = {0};
    allocator_options allocation = {.cost = delay_of};
    schedule_in_order(&schedule, problem, NULL);
    leave_room_for_ops(&schedule);
    bool *fetched = TAKE(&pool, bool, problem->tensor_count);
    schedule_timer *timer = schedule_timer_create(problem, schedule.run_count, schedule.use_count, &pool);
    selector->out_of_memory |= pool.failed;
    lower_unpacked(selector, &schedule, &allocation);
    if (selector->best && !selector->out_of_memory && fetched) {
        adopt_evictions(&schedule, selector->best, fetched);
        allocation.fetch_runs =
            time_schedule(timer, &schedule, problem->budget_bytes[TIER_DEVICE], 1)->fetch_runs;
        lower_unpacked(selector, &schedule, &allocation);
    }
    pool_release(&pool);
    schedule_release(&schedule);
}
