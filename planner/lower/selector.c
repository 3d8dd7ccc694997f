/* Comparing plans: by time, then by traffic, then by replays. */
#include "planner/lower/selector.h"

#include <math.h>

#include "base/size.h"

/* Plans whose times differ by less than this share are equally fast: summing 100,000 times in another order
 * can round by as much. */
#define SAME_TIME 1e-11
/* A plan that copies less may be slower by this share of the time that those copies would take. It only
 * breaks near ties. Not tuned. */
#define TRAFFIC_SHARE 2e-4
/* The search stops once a plan is within this share of the ops' own time, since no more than that can be
 * gained. Not tuned. */
#define NEGLIGIBLE_LOSS 1e-4

plan_selector selector_start(const planning_problem *problem, planner_effort effort)
{
    plan_selector selector = {
        .problem = problem,
        .effort = effort,

        .work_limit = INT64_MAX,
        .seconds_to_beat = HUGE_VAL,
    };
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        selector.least_bytes[tier] = INT64_MAX;
    }
    return selector;
}

/* If two plans are equal in time and traffic, the newer wins unless it replays more. So a caller can
 * replace the best plan by one with more slack. */
static bool beats(const plan_cost *newer, const plan_cost *older, double seconds_per_byte)
{
    int64_t more_bytes = 0;
    for (task_kind kind = 0; kind < TASK_KIND_COUNT; kind++) {
        more_bytes += newer->copied_bytes[kind] - older->copied_bytes[kind];
    }
    double more_seconds = newer->seconds - older->seconds + seconds_per_byte * (double)more_bytes;
    if (fabs(more_seconds) > SAME_TIME * older->seconds) {
        return more_seconds < 0;
    }
    return more_bytes ? more_bytes < 0 : newer->replays <= older->replays;
}

static void keep_better(plan_selector *selector, trainrt_plan *plan, bool by_time_alone)
{
    const trace_link *link = &selector->problem->trace->link;
    double seconds_per_byte =
        link->present && !by_time_alone ? TRAFFIC_SHARE / link->bytes_per_s[TASK_IN] : 0;
    bool wins = plan && (!selector->best || beats(&plan->cost, &selector->best->cost, seconds_per_byte));
    plan_destroy(wins ? selector->best : plan);
    selector->best = wins ? plan : selector->best;
}

void selector_offer(plan_selector *selector, trainrt_plan *plan)
{
    keep_better(selector, plan, false);
}

void selector_merge(plan_selector *selector, plan_selector *other)
{
    trainrt_plan *holder = selector->best;
    selector->best = other->best;
    other->best = NULL;
    keep_better(selector, holder, selector->effort == EFFORT_HIGH);
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        selector->least_bytes[tier] = size_min(selector->least_bytes[tier], other->least_bytes[tier]);
    }
    selector->work += other->work;
    selector->out_of_memory |= other->out_of_memory;
}

bool selector_has_work_left(const plan_selector *selector)
{
    return !selector->out_of_memory && selector->work < selector->work_limit;
}

bool selector_is_satisfied(const plan_selector *selector)
{
    return selector->out_of_memory ||
           (selector->best &&
            selector->best->cost.seconds <= selector->problem->compute_seconds * (1 + NEGLIGIBLE_LOSS));
}
