/* Takes medians of the few times that each op and copy was measured. */
#include "runtime/trainer/profiler.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/size.h"

/* The time of a copy up to this size is taken for latency. */
#define SMALL_COPY_BYTES (16 * KIB)
#define SHORTEST_SECONDS 1e-8

typedef struct {
    int32_t group;
    double seconds;
} sample;

static int compare_samples(const void *left, const void *right)
{
    const sample *a = left;
    const sample *b = right;
    return a->group != b->group ? a->group - b->group : (a->seconds > b->seconds) - (a->seconds < b->seconds);
}

/* Sets each group's median. Noise only ever adds time, so of two middle values this takes the lower. A group
 * without samples keeps the median that it had. */
static void find_medians(sample *samples, int64_t count, double *medians)
{
    qsort(samples, (size_t)count, sizeof *samples, compare_samples);
    for (int64_t begin = 0, end = 0; begin < count; begin = end) {
        while (end < count && samples[end].group == samples[begin].group) {
            end++;
        }
        medians[samples[begin].group] =
            fmax(samples[begin + (end - begin - 1) / 2].seconds, SHORTEST_SECONDS);
    }
}

typedef struct {
    double bytes[TASK_KIND_COUNT];
    double seconds[TASK_KIND_COUNT];
} copy_totals;

static void count_copy(copy_totals *totals, task_kind kind, int64_t bytes, double seconds, double latency_s)
{
    totals->bytes[kind] += (double)bytes;
    totals->seconds[kind] += fmax(fmax(seconds - latency_s, seconds / 2), SHORTEST_SECONDS);
}

/* A kind of copy that was not timed keeps its speed. */
static void set_speeds(trace_link *link, const copy_totals *totals)
{
    for (task_kind kind = 0; kind < TASK_KIND_COUNT; kind++) {
        if (totals->bytes[kind] > 0) {
            link->bytes_per_s[kind] = totals->bytes[kind] / totals->seconds[kind];
        }
    }
}

/* The bytes that a task swaps, or 0. Inputs do not count, as a device may hold them somewhere faster. */
static int64_t swapped_bytes(const trainrt_trace *trace, const plan_task *task)
{
    bool swaps = task_kind_copies(task->kind) && trace->tensors[task->index].kind != TRAINRT_INPUT;
    return swaps ? trace->tensors[task->index].bytes : 0;
}

/* Only the last step counts: the first write to each block of a file is slower than later ones. */
static copy_totals time_copies(trainrt_trace *trace, const trainrt_plan *plan, const double *task_seconds)
{
    const double *last_seconds = task_seconds + (int64_t)(PROFILED_STEPS - 1) * plan->task_count;
    copy_totals totals = {0};
    for (int32_t i = 0; i < plan->task_count; i++) {
        const plan_task *task = &plan->tasks[i];
        if (swapped_bytes(trace, task) > SMALL_COPY_BYTES) {
            count_copy(&totals, task->kind, swapped_bytes(trace, task), last_seconds[i],
                       trace->link.latency_s);
        }
    }
    set_speeds(&trace->link, &totals);
    return totals;
}

double *profiler_allocate_times(const trainrt_plan *plan)
{
    return NEW_ARRAY(double, (int64_t)PROFILED_STEPS * plan->task_count);
}

trainrt_status profiler_apply(compiled_program *program, const trainrt_plan *plan, const double *task_seconds,
                              bool *link_measured, trainrt_error *error)
{
    trainrt_trace *trace = program->trace;
    int64_t time_count = (int64_t)PROFILED_STEPS * plan->task_count;
    /* Nodes that share a kernel do the same work, so their samples form one group. The small copies between
     * device and host form one more, whose median is the link's latency. */
    int32_t latency_group = program->kernel_count;
    sample *samples = NEW_ARRAY(sample, time_count);
    double *medians = NEW_ARRAY(double, latency_group + 1);
    if (samples == NULL || medians == NULL) {
        memory_free(samples);
        memory_free(medians);
        return FAIL_OUT_OF_MEMORY(error);
    }
    int64_t count = 0;
    for (int64_t i = 0; i < time_count; i++) {
        const plan_task *task = &plan->tasks[i % plan->task_count];
        int64_t bytes = swapped_bytes(trace, task);
        if (!task_kind_copies(task->kind)) {
            samples[count++] = (sample){program->kernel_of[task->index], task_seconds[i]};
        } else if (bytes > 0 && bytes <= SMALL_COPY_BYTES && task_kind_queue(task->kind) != QUEUE_DISK) {
            samples[count++] = (sample){latency_group, task_seconds[i]};
        }
    }
    medians[latency_group] = trace->link.latency_s;
    find_medians(samples, count, medians);
    for (int32_t op = 0; op < trace->op_count; op++) {
        trace->ops[op].seconds = medians[program->kernel_of[op]];
    }
    trace->link.latency_s = medians[latency_group];
    memory_free(samples);
    memory_free(medians);

    copy_totals totals = time_copies(trace, plan, task_seconds);
    *link_measured = totals.bytes[TASK_OUT] > 0 && totals.bytes[TASK_IN] > 0;
    return TRAINRT_OK;
}

static void measure_copy_cost(const task_list *timed, trace_link *link)
{
    double bytes = 0;
    double seconds = 0;
    for (int32_t i = 0; i < timed->task_count; i++) {
        const device_task *task = &timed->tasks[i];
        if (task_kind_copies(task->kind) && task->bytes > SMALL_COPY_BYTES) {
            bytes += (double)task->bytes;
            seconds += task->taken_seconds;
        }
    }
    if (seconds > 0) {
        link->compute_seconds_per_byte = seconds / bytes;
    }
}

void profiler_measure_copies(trainrt_trace *trace, const trainrt_plan *plan, const task_list *timed,
                             const double *task_seconds)
{
    time_copies(trace, plan, task_seconds);
    measure_copy_cost(timed, &trace->link);
}

/* Copies the first `bytes` of the tier above `tier` to free room at `at`, and back. */
static trainrt_status probe(device *target, memory_tier tier, int64_t at, int64_t bytes, trace_link *link,
                            trainrt_error *error)
{
    task_kind out = task_kind_between(tier - 1, tier);
    task_kind back = task_kind_between(tier, tier - 1);
    enum { WARM_UP, OUT, BACK, TASK_COUNT };
    device_task tasks[TASK_COUNT] = {[WARM_UP] = device_task_copy(out, "probe", 0, at, bytes),
                                     [OUT] = device_task_copy(out, "probe", 0, at, bytes),
                                     [BACK] = device_task_copy(back, "probe", at, 0, bytes)};
    task_list list = {tasks, TASK_COUNT};
    task_list_add_wait(&list, BACK, OUT);

    double seconds[TASK_COUNT];
    void *loaded = NULL;
    TRY(target->methods->load(target, &list, &loaded, error));
    trainrt_status status = target->methods->execute(target, loaded, seconds, error);
    target->methods->unload(target, loaded);
    if (status == TRAINRT_OK) {
        copy_totals totals = {0};
        count_copy(&totals, out, bytes, seconds[OUT], link->latency_s);
        count_copy(&totals, back, bytes, seconds[BACK], link->latency_s);
        set_speeds(link, &totals);
        measure_copy_cost(&list, link);
    }
    return status;
}

trainrt_status profiler_probe_link(device *target, int64_t host_at, int64_t bytes, trace_link *link,
                                   trainrt_error *error)
{
    return probe(target, TIER_HOST, host_at, bytes, link, error);
}

trainrt_status profiler_probe_disk(device *target, int64_t disk_at, int64_t bytes, trace_link *link,
                                   trainrt_error *error)
{
    return probe(target, TIER_DISK, disk_at, bytes, link, error);
}

bool drift_observe(drift_watch *watch, double step_seconds, double predicted_seconds, double planning_seconds)
{
    const double tolerance = 1.25;
    bool far = step_seconds > tolerance * predicted_seconds || tolerance * step_seconds < predicted_seconds;
    watch->steps = far ? watch->steps + 1 : 0;
    watch->seconds = far ? watch->seconds + step_seconds : 0;
    double patience = ldexp(1, watch->alarms);
    if ((double)watch->steps < 4 * patience || watch->seconds < (5 + 20 * planning_seconds) * patience) {
        return false;
    }
    *watch = (drift_watch){.alarms = watch->alarms + 1};
    return true;
}
