/* Lowering turns a schedule into a plan: it times the schedule, packs its tensors into the arena,
 * writes the tasks, reorders the copies and gives them host offsets. The plan is then simulated and
 * offered to a selector. */
#ifndef PLANNER_LOWER_LOWER_H
#define PLANNER_LOWER_LOWER_H

#include "planner/lower/allocator.h"
#include "planner/lower/selector.h"

typedef struct {
    int64_t limit_bytes; /* for the timing; what lies between it and the budget is left for fragmentation */
    double copy_time_factor; /* as for time_schedule; 0 means 1 */
    int64_t pack_work;       /* the most work that packing may take */
    bool only_if_packed;     /* otherwise the allocator evicts to make up for a packing that is too high */
    bool tightly;            /* pack as low as possible, rather than just within the budget */
} lowering_options;

typedef struct {
    double timed_seconds; /* of the schedule, before it had offsets */
    double seconds;       /* of the plan; infinite if there is none within the budgets */
    int64_t packed_bytes; /* the height of the packing, which may be over the budget */
    int64_t
        host_bytes; /* what the plan would need on the host without a disk, which may be over that budget */
} lowering_result;

lowering_result lower_packed(plan_selector *selector, const run_schedule *schedule, lowering_options options);
/* Skips timing and packing, so the allocator chooses each offset as it goes. */
lowering_result lower_unpacked(plan_selector *selector, const run_schedule *schedule,
                               const allocator_options *allocation);

#endif
