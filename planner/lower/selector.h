/* A selector keeps the best of the plans that are offered to it, and counts the work that went into them. */
#ifndef PLANNER_LOWER_SELECTOR_H
#define PLANNER_LOWER_SELECTOR_H

#include "planner/schedule/problem.h"

typedef struct {
    const planning_problem *problem;
    planner_effort effort;
    trainrt_plan *best; /* NULL until one fits every budget; the selector's user destroys it */
    /* For a refusal to start from, or INT64_MAX: the lowest packing so far on the device, and the least that
     * a plan which fitted there needed in each other tier. */
    int64_t least_bytes[TIER_COUNT];
    int64_t work;           /* done so far, in the units of work.h */
    int64_t work_limit;     /* at which a baseline policy gives up */
    double seconds_to_beat; /* a schedule that is timed no faster is not packed, and counts as fitting */
    int32_t pack_method;    /* the greedy order that packed best last time, to try first next time */
    bool out_of_memory;
} plan_selector;

plan_selector selector_start(const planning_problem *problem, planner_effort effort);
/* Takes a simulated plan that fits, and keeps or destroys it. */
void selector_offer(plan_selector *selector, trainrt_plan *plan);
/* Takes the plan and the records of another selector for the same trace and budgets. At high effort, the
 * faster plan wins however much more it copies. */
void selector_merge(plan_selector *selector, plan_selector *other);
bool selector_has_work_left(const plan_selector *selector);
/* Whether there is no point in more plans: the best takes hardly longer than its ops, or memory is short. */
bool selector_is_satisfied(const plan_selector *selector);

#endif
