/* Fitting a policy that counts bytes, and ignores addresses, into a budget. */
#include "planner/policies/policy.h"

#include "base/size.h"

enum { MOST_ROUNDS = 10, PACK_WORK_PER_USE = 2000, SMALLEST_STEP_DIVISOR = 512, LARGEST_STEP_DIVISOR = 16 };

static realize_outcome pack_under(plan_contest *contest, const run_schedule *schedule, int64_t limit_bytes)
{
    realize_options options = {
        .limit_bytes = limit_bytes,
        .pack_work = (int64_t)PACK_WORK_PER_USE * schedule->use_count,
    };
    return realize_packed(contest, schedule, options);
}

bool fit_as_it_is(plan_contest *contest, const run_schedule *schedule)
{
    int64_t budget_bytes = contest->problem->budget_bytes[TIER_DEVICE];
    contest->out_of_memory |= schedule->failed;
    return !contest->out_of_memory && schedule_levels(schedule, NULL) <= budget_bytes &&
           pack_under(contest, schedule, budget_bytes).packed_bytes <= budget_bytes;
}

void fit_by_tightening(plan_contest *contest, schedule_maker *make, void *context)
{
    int64_t budget_bytes = contest->problem->budget_bytes[TIER_DEVICE];
    int64_t limit_bytes = budget_bytes;
    int64_t least_step_bytes = budget_bytes / SMALLEST_STEP_DIVISOR + 1;
    run_schedule schedule = {0};
    for (int32_t round = 0; round < MOST_ROUNDS && limit_bytes >= 0 && contest_goes_on(contest); round++) {
        if (!make(contest, context, limit_bytes, &schedule) || schedule.failed) {
            break;
        }
        int64_t over_bytes = pack_under(contest, &schedule, limit_bytes).packed_bytes - budget_bytes;
        if (over_bytes <= 0) {
            break;
        }
        limit_bytes -= size_max(size_min(over_bytes, budget_bytes / LARGEST_STEP_DIVISOR), least_step_bytes);
        least_step_bytes += least_step_bytes / 2;
    }
    contest->out_of_memory |= schedule.failed;
    schedule_release(&schedule);
}
