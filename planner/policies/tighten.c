/* Fitting a policy that counts bytes, and ignores addresses, into a budget. */
#include "planner/policies/policy.h"

#include "base/size.h"

enum { MOST_ROUNDS = 10, PACK_WORK_PER_USE = 2000, SMALLEST_STEP_DIVISOR = 512 };

void fit_by_tightening(plan_contest *contest, schedule_maker *make, const void *context)
{
    const planning_problem *problem = contest->problem;
    run_schedule schedule = {0};
    int64_t limit_bytes = problem->budget_bytes;
    int64_t least_step_bytes = problem->budget_bytes / SMALLEST_STEP_DIVISOR + 1;
    for (int32_t round = 0; round < MOST_ROUNDS && limit_bytes >= 0 && !contest->out_of_memory; round++) {
        if (!make(contest, context, limit_bytes, &schedule) || schedule.failed) {
            break;
        }
        realize_options options = {
            .limit_bytes = limit_bytes,
            .pack_work = (int64_t)PACK_WORK_PER_USE * schedule.use_count,
        };
        int64_t over_bytes = realize_packed(contest, &schedule, options).packed_bytes - problem->budget_bytes;
        if (over_bytes <= 0) {
            break;
        }
        limit_bytes -= size_max(size_min(over_bytes, problem->budget_bytes / 16), least_step_bytes);
        least_step_bytes += least_step_bytes / 2;
    }
    contest->out_of_memory |= schedule.failed;
    schedule_release(&schedule);
}
