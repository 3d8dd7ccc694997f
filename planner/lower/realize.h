/* From schedules to plans, of which a contest keeps the best. */
#ifndef PLANNER_LOWER_REALIZE_H
#define PLANNER_LOWER_REALIZE_H

#include "planner/lower/walk.h"

typedef struct {
    const planning_problem *problem;
    planner_effort effort;
    trainrt_plan *best;         /* NULL until one fits both budgets */
    int64_t least_device_bytes; /* of any packing so far, whether or not it fitted */
    int64_t least_host_bytes;   /* of any plan so far that fitted on the device */
    int64_t work;       /* done so far, roughly in nanoseconds; effort is limited by this, never by a clock */
    int64_t work_limit; /* for a classic policy that is one rival among many */
    double seconds_to_beat; /* a schedule that is paced no faster is not packed, and counts as fitting */
    int32_t pack_method;
    bool out_of_memory;
} plan_contest;

plan_contest contest_start(const planning_problem *problem, planner_effort effort);
/* Takes the plan and the records of another contest for the same trace and budgets. At high effort, the
 * faster plan wins however much more it copies. */
void contest_merge(plan_contest *contest, plan_contest *other);
bool contest_goes_on(const plan_contest *contest);
/* Whether there is no point in more plans: the best loses next to nothing, or memory is short. */
bool contest_is_won(const plan_contest *contest);

typedef struct {
    int64_t limit_bytes; /* for pacing; under the budget, it leaves the packing room to waste */
    double caution;      /* as in pace.h; 0 means 1 */
    int64_t pack_work;
    bool only_if_packed; /* otherwise the allocator evicts to make up for a packing that is too high */
    bool tightly;        /* pack as low as possible, rather than just within the budget */
} realize_options;

typedef struct {
    double paced_seconds;
    double seconds; /* infinite if there is no plan */
    int64_t packed_bytes;
    int64_t host_bytes;
} realize_outcome;

/* Paces, packs and walks a schedule, and enters the plan in the contest. */
realize_outcome realize_packed(plan_contest *contest, const run_schedule *schedule, realize_options options);
/* Leaves all addresses to the allocator. */
realize_outcome realize_walked(plan_contest *contest, const run_schedule *schedule, const walk_guide *guide);

#endif
