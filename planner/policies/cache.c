/* Choosing swaps as a cache does. */
#include "planner/policies/policy.h"

#include "base/ranking.h"

typedef struct {
    run_schedule *schedule;
    eviction_rule rule;
    const bool *candidates;
    ranked_heap gaps; /* named by the use that ends them; some have ended */
    int64_t used_bytes;
} cache;

static void evict_down_to(cache *self, int32_t run, int64_t limit_bytes)
{
    run_schedule *schedule = self->schedule;
    while (self->used_bytes > limit_bytes && self->gaps.count > 0) {
        int32_t use = heap_pop(&self->gaps).id;
        tensor_use *used = &schedule->uses[use];
        if (used->run <= run) {
            continue;
        }
        used->swapped = true;
        self->used_bytes -= schedule_bytes(schedule, use);
        if (schedule->resident[used->tensor] &&
            schedule->problem->tensors[used->tensor].residency == RESIDENCY_EITHER) {
            schedule_offload_state(schedule, used->tensor);
        }
    }
}

static void pass_run(cache *self, int32_t run, int64_t limit_bytes)
{
    const run_schedule *schedule = self->schedule;
    int64_t passing_bytes = schedule_op(schedule, run)->workspace_bytes;
    int32_t past = schedule_uses_end(schedule, run);
    for (int32_t use = schedule->runs[run].first_use; use < past; use++) {
        int64_t bytes = schedule_on_device(schedule, use) ? schedule_bytes(schedule, use) : 0;
        bool creates = schedule->uses[use].previous == NONE;
        self->used_bytes += creates || schedule->uses[use].swapped ? bytes : 0;
        passing_bytes -= creates && schedule_donor(schedule, use) != NONE ? bytes : 0;
    }
    evict_down_to(self, run, limit_bytes - passing_bytes);
    for (int32_t use = schedule->runs[run].first_use; use < past; use++) {
        const tensor_use *used = &schedule->uses[use];
        if (schedule_leaves_after(schedule, use)) {
            self->used_bytes -= schedule_on_device(schedule, use) ? schedule_bytes(schedule, use) : 0;
        } else if (schedule->problem->tensors[used->tensor].may_swap &&
                   (!self->candidates || self->candidates[used->tensor])) {
            heap_push(&self->gaps, self->rule == EVICT_LEAST_RECENT ? run : -schedule->uses[used->next].run,
                      used->next);
        }
    }
}

void swap_like_a_cache(run_schedule *schedule, int64_t limit_bytes, eviction_rule rule,
                       const bool *candidates)
{
    array_pool pool = {0};
    cache self = {schedule, rule, candidates, .gaps.entries = TAKE(&pool, ranked, schedule->use_count)};
    schedule->failed |= pool.failed;
    for (int32_t run = 0; !schedule->failed && run < schedule->run_count - 1; run++) {
        pass_run(&self, run, limit_bytes);
    }
    pool_release(&pool);
}
