/* Robust statistics on few samples. */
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

/* Noise only ever adds time, so of two middle values this takes the lower. A group without samples keeps its
 * entry. */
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

/* Returns whether both directions had copies. */
static bool set_speeds(trace_link *link, const copy_totals *totals)
{
    if (totals->bytes[TASK_OUT] > 0) {
        link->bytes_per_s[TASK_OUT] = totals->bytes[TASK_OUT] / totals->seconds[TASK_OUT];
    }
    if (totals->bytes[TASK_IN] > 0) {
        link->bytes_per_s[TASK_IN] = totals->bytes[TASK_IN] / totals->seconds[TASK_IN];
    }
    return totals->bytes[TASK_OUT] > 0 && totals->bytes[TASK_IN] > 0;
}

/* The bytes that a step swaps, or 0. Inputs do not count, as a device may hold them somewhere faster. */
static int64_t swapped_bytes(const trainrt_trace *trace, const plan_task *step)
{
    bool swaps = step->kind != TASK_RUN && trace->tensors[step->index].kind != TRAINRT_INPUT;
    return swaps ? trace->tensors[step->index].bytes : 0;
}

trainrt_status profiler_apply(compiled_program *program, const trainrt_plan *plan, const double *task_seconds,
                              bool *link_measured, trainrt_error *error)
{
    trainrt_trace *trace = program->trace;
    int64_t time_count = (int64_t)PROFILED_STEPS * plan->task_count;
    /* Nodes that share a kernel do the same work, so their samples are pooled. Small copies are one more
     * group. */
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
        const plan_task *step = &plan->tasks[i % plan->task_count];
        int64_t bytes = swapped_bytes(trace, step);
        if (step->kind == TASK_RUN) {
            samples[count++] = (sample){program->kernel_of[step->index], task_seconds[i]};
        } else if (bytes > 0 && bytes <= SMALL_COPY_BYTES) {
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

    /* Only the last step counts: the first write to each block of a file is slower than later ones. */
    copy_totals totals = {0};
    for (int64_t i = time_count - plan->task_count; i < time_count; i++) {
        const plan_task *step = &plan->tasks[i % plan->task_count];
        if (swapped_bytes(trace, step) > SMALL_COPY_BYTES) {
            count_copy(&totals, step->kind, swapped_bytes(trace, step), task_seconds[i],
                       trace->link.latency_s);
        }
    }
    *link_measured = set_speeds(&trace->link, &totals);
    return TRAINRT_OK;
}

trainrt_status profiler_probe_link(device *target, int64_t host_at, int64_t bytes, trace_link *link,
                                   trainrt_error *error)
{
    enum { WARM_UP, OUT, BACK, TASK_COUNT };
    device_task copy = {
        .kind = TASK_OUT, .waits = {-1, -1, -1}, .name = "probe", .host_at = host_at, .bytes = bytes};
    device_task tasks[TASK_COUNT] = {copy, copy, copy};
    tasks[OUT].awaited = true;
    tasks[BACK].kind = TASK_IN;
    tasks[BACK].waits[TASK_OUT] = OUT;

    task_list list = {tasks, TASK_COUNT};
    double seconds[TASK_COUNT];
    void *loaded = NULL;
    TRY(target->methods->load(target, &list, &loaded, error));
    trainrt_status status = target->methods->execute(target, loaded, seconds, error);
    target->methods->unload(target, loaded);
    if (status == TRAINRT_OK) {
        copy_totals totals = {0};
        count_copy(&totals, TASK_OUT, bytes, seconds[OUT], link->latency_s);
        count_copy(&totals, TASK_IN, bytes, seconds[BACK], link->latency_s);
        set_speeds(link, &totals);
    }
    return status;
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
