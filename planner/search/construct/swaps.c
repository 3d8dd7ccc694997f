/* Lists a schedule's gaps for levels_choose_gaps, and marks those that it chooses. */
#include "planner/search/construct/swaps.h"

#include "planner/schedule/levels.h"

/* A copy out to a disk counts this many times its time, since it also wears the disk. Not tuned. */
#define WEAR_FACTOR 3.0
/* State that the step leaves unchanged is copied out only if it is resident, and then once for all its gaps.
 * So a gap is charged this share of the copy. Not tuned. */
#define UNCHANGED_SHARE 0.3

typedef struct {
    const run_schedule *schedule;
    double *start_times;  /* by run, and one more for the end */
    int32_t *over_counts; /* by run: how many before it are over the limit */
    idle_gap *gaps;
    int32_t gap_count;
} gap_lister;

static double seconds_per_byte(const planning_problem *problem, int32_t tensor)
{
    const tensor_facts *facts = &problem->tensors[tensor];
    double out_share = facts->is_state && facts->final_version == 0 ? UNCHANGED_SHARE : 1;
    out_share *= facts->has_host_copy ? 0 : (problem->trace->link.host_is_disk ? WEAR_FACTOR : 1);
    return (problem_copy_seconds(problem, TASK_IN, tensor) +
            out_share * problem_copy_seconds(problem, TASK_OUT, tensor)) /
           (double)facts->bytes;
}

/* The gap between two runs, which wraps if the second is not later. */
static void add_gap(gap_lister *self, int32_t use, int32_t after_run, int32_t before_run)
{
    const run_schedule *schedule = self->schedule;
    bool wraps = before_run <= after_run;
    int32_t over_count = self->over_counts[before_run] - self->over_counts[after_run + 1] +
                         (wraps ? self->over_counts[schedule->run_count] : 0);
    double seconds = self->start_times[before_run] - self->start_times[after_run + 1] +
                     (wraps ? self->start_times[schedule->run_count] : 0);
    if (over_count > 0) {
        self->gaps[self->gap_count++] =
            (idle_gap){.first = after_run + 1,
                       .past = before_run,
                       .id = use,
                       .bytes = schedule_bytes(schedule, use),
                       .merit = seconds / seconds_per_byte(schedule->problem, schedule->uses[use].tensor)};
    }
}

/* A gap is known by the use that ends it. */
static void list_gaps(gap_lister *self)
{
    const run_schedule *schedule = self->schedule;
    int32_t closing_run = schedule->run_count - 1;
    for (int32_t use = 0; use < schedule->use_count; use++) {
        const tensor_use *used = &schedule->uses[use];
        const tensor_facts *facts = &schedule->problem->tensors[used->tensor];
        if (used->previous == NONE || used->swapped || !facts->may_swap) {
            continue;
        }
        int32_t after_run = schedule->uses[used->previous].run;
        if (facts->residency != RESIDENCY_EITHER || (after_run > 0 && used->run < closing_run)) {
            add_gap(self, use, after_run, used->run);
        } else if (after_run == 0 && used->run == closing_run) {
            add_gap(self, use, -1, schedule->run_count);
        } else if (after_run == 0) {
            const tensor_use *closing = &schedule->uses[schedule->last_uses[used->tensor]];
            add_gap(self, use, schedule->uses[closing->previous].run, used->run);
        }
    }
}

void swap_longest_gaps(run_schedule *schedule, int64_t limit_bytes)
{
    array_pool pool = {.failed = schedule->failed};
    int64_t *bytes = TAKE(&pool, int64_t, schedule->run_count);
    gap_lister self = {.schedule = schedule,
                       .start_times = TAKE(&pool, double, schedule->run_count + 1),
                       .over_counts = TAKE(&pool, int32_t, schedule->run_count + 1),
                       .gaps = TAKE(&pool, idle_gap, schedule->use_count)};
    if (!pool.failed) {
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
        tensor_use *used = &schedule->uses[self.gaps[i].id];
        bool is_between_steps = schedule->problem->tensors[used->tensor].residency == RESIDENCY_EITHER &&
                                schedule->uses[used->previous].run == 0;
        if (self.gaps[i].is_chosen && is_between_steps) {
            schedule_offload_state(schedule, used->tensor);
        }
        used->swapped |= self.gaps[i].is_chosen;
    }
    pool_release(&pool);
}
