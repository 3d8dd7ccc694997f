/* State either stays throughout or has its home elsewhere. Lending its bytes out in the middle of the step
 * could save copies, but it must then come back to the same offset, which wastes much room in a packing. */
#include "planner/search/construct/swaps.h"

#include "planner/schedule/levels.h"
#include "planner/schedule/usage.h"

/* A copy out to a disk counts this many times its time, since it also wears the disk. Not tuned. */
#define WEAR_FACTOR 3.0

typedef struct {
    const run_schedule *schedule;
    double *start_times;  /* by run, and one more for the end */
    int32_t *over_counts; /* by run: how many before it are over the limit */
    bool *is_kept;        /* by tensor */
    idle_gap *gaps;
    int32_t gap_count;
} gap_lister;

static double seconds_per_byte(const planning_problem *problem, int32_t tensor, state_traffic copies)
{
    double wear = problem->trace->link.host_is_disk ? WEAR_FACTOR : 1;
    return (copies.reads * problem_copy_seconds(problem, TASK_IN, tensor) +
            copies.writes * wear * problem_copy_seconds(problem, TASK_OUT, tensor)) /
           (double)problem->tensors[tensor].bytes;
}

state_ranking rank_state_for_device(const planning_problem *problem, array_pool *pool)
{
    state_ranking ranking = {.tensors = TAKE(pool, ranked, problem->tensor_count)};
    state_traffic *copies = TAKE(pool, state_traffic, problem->tensor_count);
    pool->failed = pool->failed || !add_state_traffic(problem->trace, 1, problem->tensor_count, copies);
    for (int32_t tensor = 0; !pool->failed && tensor < problem->tensor_count; tensor++) {
        const tensor_facts *facts = &problem->tensors[tensor];
        if (!facts->is_state || !facts->may_swap || facts->residency == RESIDENCY_HOST) {
            continue;
        }
        double worth = seconds_per_byte(problem, tensor, copies[tensor]) +
                       seconds_per_byte(problem, tensor, problem_other_traffic(problem, tensor));
        /* Where offsets are prescribed, the lowest stay, so that the free room is one stretch. */
        double key = facts->residency == RESIDENCY_DEVICE ? (double)facts->fixed.at[TIER_DEVICE]
                                                          : -worth * spread_over_layers(tensor);
        ranking.tensors[ranking.count++] = (ranked){key, tensor};
        ranking.bytes += facts->bytes;
    }
    ranking_sort(ranking.tensors, ranking.count);
    return ranking;
}

static void keep_state(run_schedule *schedule, const state_ranking *ranking, int64_t kept_bytes,
                       bool *is_kept)
{
    for (int32_t i = 0; i < ranking->count; i++) {
        int32_t tensor = ranking->tensors[i].id;
        const tensor_facts *facts = &schedule->problem->tensors[tensor];
        is_kept[tensor] = facts->bytes <= kept_bytes;
        kept_bytes -= is_kept[tensor] ? facts->bytes : 0;
        if (!is_kept[tensor] && facts->residency == RESIDENCY_EITHER) {
            schedule_offload_state(schedule, tensor);
        }
    }
}

/* A gap is known by the use that ends it. */
static void list_gaps(gap_lister *self)
{
    const run_schedule *schedule = self->schedule;
    for (int32_t use = 0; use < schedule->use_count; use++) {
        const tensor_use *used = &schedule->uses[use];
        const tensor_facts *facts = &schedule->problem->tensors[used->tensor];
        if (used->previous == NONE || used->swapped || !facts->may_swap || self->is_kept[used->tensor]) {
            continue;
        }
        int32_t first = schedule->uses[used->previous].run + 1;
        bool is_clean =
            facts->has_host_copy || (facts->residency != RESIDENCY_TRANSIENT &&
                                     !schedule->resident[used->tensor] && facts->final_version == 0);
        if (self->over_counts[used->run] > self->over_counts[first]) {
            double cost = seconds_per_byte(schedule->problem, used->tensor, (state_traffic){1, !is_clean});
            self->gaps[self->gap_count++] =
                (idle_gap){.first = first,
                           .past = used->run,
                           .id = use,
                           .bytes = facts->bytes,
                           .merit = (self->start_times[used->run] - self->start_times[first]) / cost};
        }
    }
}

void choose_swaps(run_schedule *schedule, const state_ranking *ranking, int64_t kept_bytes,
                  int64_t limit_bytes)
{
    array_pool pool = {.failed = schedule->failed};
    int64_t *bytes = TAKE(&pool, int64_t, schedule->run_count);
    gap_lister self = {.schedule = schedule,
                       .start_times = TAKE(&pool, double, schedule->run_count + 1),
                       .over_counts = TAKE(&pool, int32_t, schedule->run_count + 1),
                       .is_kept = TAKE(&pool, bool, schedule->problem->tensor_count),
                       .gaps = TAKE(&pool, idle_gap, schedule->use_count)};
    if (!pool.failed) {
        keep_state(schedule, ranking, kept_bytes, self.is_kept);
        schedule_levels(schedule, bytes);
        for (int32_t run = 0; run < schedule->run_count; run++) {
            self.start_times[run + 1] = self.start_times[run] + schedule_op(schedule, run)->seconds;
            self.over_counts[run + 1] = self.over_counts[run] + (bytes[run] > limit_bytes);
        }
        list_gaps(&self);
    }
    level_tree levels = levels_create(bytes, schedule->run_count, &pool);
    schedule->failed = pool.failed || !levels_choose_gaps(&levels, self.gaps, self.gap_count, limit_bytes);
    for (int32_t i = 0; !schedule->failed && i < self.gap_count; i++) {
        schedule->uses[self.gaps[i].id].swapped = self.gaps[i].is_chosen;
    }
    pool_release(&pool);
}
