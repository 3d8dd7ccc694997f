/* Fitting a policy that counts bytes, and ignores addresses, into a budget. */
#include "planner/policies/policy.h"

#include "base/size.h"

/* After a packing that is too high, the limit falls by what stuck out, but by between 1/512 and 1/16 of the
 * budget; the least cut grows by half each round. None of these is tuned. */
enum { MOST_ROUNDS = 10, SMALLEST_CUT_DIVISOR = 512, LARGEST_CUT_DIVISOR = 16 };
/* The work that each packing may take. Not tuned. */
enum { PACK_WORK_PER_USE = 2000 };

static lowering_result pack_under(plan_selector *selector, const run_schedule *schedule, int64_t limit_bytes)
{
    lowering_options options = {
        .limit_bytes = limit_bytes,
        .pack_work = (int64_t)PACK_WORK_PER_USE * schedule->use_count,
    };
    return lower_packed(selector, schedule, options);
}

bool fit_as_it_is(plan_selector *selector, const run_schedule *schedule)
{
    int64_t budget_bytes = selector->problem->budget_bytes[TIER_DEVICE];
    selector->out_of_memory |= schedule->failed;
    return !selector->out_of_memory && schedule_levels(schedule, NULL) <= budget_bytes &&
           pack_under(selector, schedule, budget_bytes).packed_bytes <= budget_bytes;
}

void fit_by_tightening(plan_selector *selector, schedule_maker *make, void *context)
{
    int64_t budget_bytes = selector->problem->budget_bytes[TIER_DEVICE];
    int64_t limit_bytes = budget_bytes;
    int64_t least_cut_bytes = budget_bytes / SMALLEST_CUT_DIVISOR + 1;
    run_schedule schedule = {0};
    for (int32_t round = 0; round < MOST_ROUNDS && limit_bytes >= 0 && selector_has_work_left(selector);
         round++) {
        if (!make(selector, context, limit_bytes, &schedule) || schedule.failed) {
            break;
        }
        int64_t over_bytes = pack_under(selector, &schedule, limit_bytes).packed_bytes - budget_bytes;
        if (over_bytes <= 0) {
            break;
        }
        limit_bytes -= size_max(size_min(over_bytes, budget_bytes / LARGEST_CUT_DIVISOR), least_cut_bytes);
        least_cut_bytes += least_cut_bytes / 2;
    }
    selector->out_of_memory |= schedule.failed;
    schedule_release(&schedule);
}
