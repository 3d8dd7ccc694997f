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
    /* Once it spares the disk: the seconds that a written byte counts for, and the longest step that saving
     * writes may lead to unless their limit forces it. Both are 0 before. */
    double write_price;
    double most_seconds;
    bool out_of_memory;
} plan_selector;

/* What plans, and estimates of plans, are compared by. */
typedef struct {
    double seconds;
    int64_t written_bytes;
} plan_merit;

/* Its seconds include what its homes on the disk cost other programs. */
plan_merit selector_merit_of(const plan_selector *selector, const trainrt_plan *plan);
/* Negative if `a` is the better, and 0 if they are equally good. */
int selector_compare(const plan_selector *selector, plan_merit a, plan_merit b);
/* Takes the best plan so far as the fastest there is, and from now on gives up a little of its speed to write
 * much less to a disk, or any speed to obey the limit on writes. Returns false, and changes nothing, if there
 * is no plan or it writes nothing. */
bool selector_spare_disk(plan_selector *selector);
bool selector_obeys_write_limit(const plan_selector *selector);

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
