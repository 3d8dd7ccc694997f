/* Paging, as unified memory does it: evict what was used least recently, and fetch a tensor when
 * an op needs it. */
#include "planner/policies/policy.h"

static double recency_of(const eviction_facts *victim)
{
    return (double)victim->bytes / (1.0 + victim->idle_runs);
}

void policy_on_demand(plan_selector *selector)
{
    run_schedule schedule = {0};
    schedule_in_order(&schedule, selector->problem, NULL);
    leave_room_for_ops(&schedule);
    lower_unpacked(selector, &schedule, &(allocator_options){.cost = recency_of});
    schedule_release(&schedule);
}
