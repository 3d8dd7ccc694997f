/* Estimates a schedule's time with the disk, without packing the device. The runs keep their timing, but are
 * all put off whenever a copy has to wait for the disk. */
#include "planner/lower/disk/ring.h"
#include "planner/lower/disk/spill.h"

/* The share of the host that packing the stays is taken to waste. Not tuned. */
#define PACKING_WASTE 0.03

typedef struct {
    const run_schedule *schedule;
    const schedule_timing *timed;
    host_traffic traffic;
    array_pool pool;
    spill_estimate result;
} spill_estimator;

/* The host that would hold everything, or INT64_MAX if the request's layout has homes on the disk. */
static int64_t bytes_without_disk(spill_estimator *self)
{
    const planning_problem *problem = self->traffic.problem;
    const int64_t *levels = traffic_stay_levels(&self->traffic, &self->pool);
    int64_t bytes = 0;
    for (int32_t i = 0; levels != NULL && i < self->traffic.copy_count; i++) {
        bytes = size_max(bytes, levels[i]);
    }
    bytes += (int64_t)(PACKING_WASTE * (double)bytes);
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        if (self->traffic.has_home[tensor] && problem_fixes_on_disk(problem, tensor)) {
            return INT64_MAX;
        }
        bytes += self->traffic.has_home[tensor] ? problem_host_bytes(problem, tensor) : 0;
    }
    return bytes;
}

static double delay_by_disk(spill_estimator *self, const disk_traffic *disk)
{
    const run_schedule *schedule = self->schedule;
    double *run_times = TAKE(&self->pool, double, schedule->run_count + 1);
    double *copy_times = TAKE(&self->pool, double, self->traffic.copy_count);
    if (self->pool.failed) {
        return 0;
    }
    for (int32_t run = 0; run < schedule->run_count; run++) {
        run_times[run + 1] =
            run_times[run] + self->timed->stall_seconds[run] + schedule_op(schedule, run)->seconds;
    }
    double delay = 0;
    double disk_free_at = 0;
    const disk_task *task = disk->tasks;
    for (int32_t i = 0; i <= self->traffic.copy_count; i++) {
        bool is_end = i == self->traffic.copy_count;
        double due_at = is_end ? self->timed->seconds : run_times[self->traffic.copies[i].position];
        for (; task < disk->tasks + disk->task_count && task->before == i; task++) {
            disk_free_at = later(disk_free_at, task->after == NONE ? 0 : copy_times[task->after]) +
                           problem_copy_seconds(schedule->problem, task->kind, task->tensor);
            delay = later(delay, disk_free_at - due_at);
            self->result.written_bytes +=
                task->kind == TASK_WRITE ? schedule->problem->tensors[task->tensor].bytes : 0;
        }
        if (!is_end) {
            copy_times[i] = due_at + delay;
        }
    }
    return delay;
}

static void estimate_with_disk(spill_estimator *self, int64_t *work)
{
    const planning_problem *problem = self->traffic.problem;
    host_division division = divide_host(&self->traffic, &self->pool, work);
    self->result.excess_bytes = size_max(division.least_bytes - problem->budget_bytes[TIER_HOST], 0);
    if (self->pool.failed || self->result.excess_bytes > 0) {
        return;
    }
    disk_traffic disk = stream_through_ring(&self->traffic, &division, &self->pool);
    self->result.seconds += delay_by_disk(self, &disk);
    int64_t disk_bytes = 0;
    for (int32_t i = 0; !self->pool.failed && i < disk.task_count; i++) {
        const disk_task *task = &disk.tasks[i];
        bool writes_stay = task->kind == TASK_WRITE && self->traffic.copies[task->after].stay != NONE;
        disk_bytes += writes_stay ? problem->tensors[task->tensor].bytes : 0;
    }
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        if (self->traffic.has_home[tensor] && division.home_offsets[tensor] == NO_OFFSET) {
            disk_bytes += problem->tensors[tensor].in_file ? 0 : problem->tensors[tensor].bytes;
            self->result.seconds += problem_disk_home_seconds(problem, tensor);
        }
    }
    self->result.excess_bytes = size_max(disk_bytes - problem->budget_bytes[TIER_DISK], 0);
}

bool estimate_spill(const run_schedule *schedule, const schedule_timing *timed, spill_estimate *estimate,
                    int64_t *work)
{
    const planning_problem *problem = schedule->problem;
    spill_estimator self = {.schedule = schedule, .timed = timed, .result.seconds = timed->seconds};
    self.traffic = traffic_of_schedule(schedule, &self.pool);
    int64_t host_bytes = self.pool.failed ? 0 : bytes_without_disk(&self);
    for (int32_t i = 0; problem->trace->link.host_is_disk && i < self.traffic.copy_count; i++) {
        host_copy copy = self.traffic.copies[i];
        self.result.written_bytes += copy.is_out ? problem->tensors[copy.tensor].bytes : 0;
    }
    self.result.excess_bytes = size_max(host_bytes - problem->budget_bytes[TIER_HOST], 0);
    if (self.result.excess_bytes > 0 && link_has_disk(&problem->trace->link)) {
        estimate_with_disk(&self, work);
    }
    *estimate = self.result;
    bool failed = self.pool.failed;
    pool_release(&self.pool);
    return !failed;
}
