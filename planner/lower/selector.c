/* Comparing plans: by time and writes to a disk, then by traffic, then by replays. */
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
/* A step may be slower by this share, if that saves at least that share of its writes to a disk. */
#define SPARING_SLOWDOWN 0.02
#define SPARED_SHARE 0.25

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

plan_merit selector_merit_of(const plan_selector *selector, const trainrt_plan *plan)
{
    plan_merit merit = {plan->cost.seconds, plan_written_bytes(&selector->problem->trace->link, &plan->cost)};
    for (int32_t i = 0; i < plan->layout.counts[TIER_DISK]; i++) {
        merit.seconds +=
            problem_disk_home_seconds(selector->problem, plan->layout.places[TIER_DISK][i].tensor);
    }
    return merit;
}

static int64_t excess_writes(const plan_selector *selector, plan_merit merit)
{
    int64_t limit_bytes = selector->problem->request->most_written_bytes;
    return limit_bytes > 0 ? size_max(merit.written_bytes - limit_bytes, 0) : 0;
}

int selector_compare(const plan_selector *selector, plan_merit a, plan_merit b)
{
    if (selector->most_seconds > 0 && excess_writes(selector, a) != excess_writes(selector, b)) {
        return excess_writes(selector, a) < excess_writes(selector, b) ? -1 : 1;
    }
    if ((a.seconds > selector->most_seconds) != (b.seconds > selector->most_seconds)) {
        return a.seconds < b.seconds ? -1 : 1;
    }
    double more_seconds =
        a.seconds - b.seconds + selector->write_price * (double)(a.written_bytes - b.written_bytes);
    return fabs(more_seconds) <= SAME_TIME * b.seconds ? 0 : (more_seconds < 0 ? -1 : 1);
}

bool selector_spare_disk(plan_selector *selector)
{
    plan_merit fastest = selector->best ? selector_merit_of(selector, selector->best) : (plan_merit){0};
    if (fastest.written_bytes == 0 || selector->out_of_memory) {
        return false;
    }
    selector->most_seconds = (1 + SPARING_SLOWDOWN) * fastest.seconds;
    selector->write_price =
        SPARING_SLOWDOWN * fastest.seconds / (SPARED_SHARE * (double)fastest.written_bytes);
    return true;
}

bool selector_obeys_write_limit(const plan_selector *selector)
{
    return selector->best == NULL ||
           excess_writes(selector, selector_merit_of(selector, selector->best)) == 0;
}

/* If two plans are equal in merit and traffic, the newer wins unless it replays more. So a caller can
 * replace the best plan by one with more slack. */
static bool beats(const plan_selector *selector, const trainrt_plan *newer, double seconds_per_byte)
{
    const trainrt_plan *older = selector->best;
    int64_t more_bytes = 0;
    for (task_kind kind = 0; kind < TASK_KIND_COUNT; kind++) {
        more_bytes += newer->cost.copied_bytes[kind] - older->cost.copied_bytes[kind];
    }
    plan_merit merit = selector_merit_of(selector, newer);
    merit.seconds += seconds_per_byte * (double)more_bytes;
    int order = selector_compare(selector, merit, selector_merit_of(selector, older));
    if (order != 0) {
        return order < 0;
    }
    return more_bytes ? more_bytes < 0 : newer->cost.replays <= older->cost.replays;
}

static void keep_better(plan_selector *selector, trainrt_plan *plan, bool by_time_alone)
{
    const trace_link *link = &selector->problem->trace->link;
    double seconds_per_byte =
        link->present && !by_time_alone ? TRAFFIC_SHARE / link->bytes_per_s[TASK_IN] : 0;
    bool wins = plan && (!selector->best || beats(selector, plan, seconds_per_byte));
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
    return selector->out_of_memory || (selector->best && selector->most_seconds == 0 &&
                                       selector_merit_of(selector, selector->best).seconds <=
                                           selector->problem->compute_seconds * (1 + NEGLIGIBLE_LOSS));
}
