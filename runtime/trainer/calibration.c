/* Calibrates a machine: adds the times that a trainer has measured to those that the cost model goes by. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "runtime/estimate/machine.h"
#include "runtime/trainer/trainer.h"

/* Ops shorter than this say more of the clock's noise than of a peak. */
#define LEAST_PEAK_SECONDS 2e-4
/* An op on fewer bytes may have found them in a cache. */
#define LEAST_STREAMED_BYTES 32e6
/* A step that took longer than this many times its profile was disturbed. */
#define MOST_USUAL_DELAY 1.25

/* The peaks of a measured machine are its fastest matrix products and its fastest pass over memory. */
static void find_peaks(trainrt_machine *machine)
{
    double flops_per_s[2] = {0};
    double bytes_per_s = 0;
    for (int32_t i = 0; i < machine->timing_count; i++) {
        const op_work *work = &machine->timings[i].work;
        double seconds = machine->timings[i].seconds;
        if (seconds >= LEAST_PEAK_SECONDS && strncmp(work->kernel, "linear", strlen("linear")) == 0) {
            flops_per_s[work->is_bf16] = fmax(flops_per_s[work->is_bf16], work->flops / seconds);
        }
        /* A lookup reads little of its table. */
        if (work->bytes >= LEAST_STREAMED_BYTES && !text_equal(work->kernel, "embedding")) {
            bytes_per_s = fmax(bytes_per_s, work->bytes / seconds);
        }
    }
    machine->f32_flops_per_s = flops_per_s[false] > 0 ? flops_per_s[false] : machine->f32_flops_per_s;
    machine->bf16_flops_per_s = flops_per_s[true] > 0 ? flops_per_s[true] : machine->bf16_flops_per_s;
    machine->memory_bytes_per_s = bytes_per_s > 0 ? bytes_per_s : machine->memory_bytes_per_s;
}

/* It averages the times of copies, which is the harmonic mean of their speeds. */
static void average_link(trainrt_machine *machine, const trace_link *measured)
{
    trace_link *link = &machine->link;
    double share = 1.0 / ++machine->link_count;
    for (task_kind kind = 0; kind < TASK_KIND_COUNT; kind++) {
        if (measured->bytes_per_s[kind] > 0) {
            link->bytes_per_s[kind] =
                1 / (share / measured->bytes_per_s[kind] + (1 - share) / link->bytes_per_s[kind]);
        }
    }
    link->latency_s = share * measured->latency_s + (1 - share) * link->latency_s;
    link->compute_seconds_per_byte =
        share * measured->compute_seconds_per_byte + (1 - share) * link->compute_seconds_per_byte;
}

/* The profiler takes the quicker of its timings, but a real step has its share of the slower ones. */
static double usual_delay(const trainer_program *program)
{
    double profiled_seconds = 0;
    double timed_seconds = 0;
    for (int32_t i = 0; i < program->plan->task_count; i++) {
        const plan_task *task = &program->plan->tasks[i];
        const device_task *ran = &program->executor->resolved.list.tasks[i];
        if (!task_kind_copies(task->kind)) {
            profiled_seconds += program->compiled.trace->ops[task->index].seconds;
            timed_seconds += ran->timed.end - ran->timed.start - ran->taken_seconds;
        }
    }
    return fmin(fmax(timed_seconds / profiled_seconds, 1), MOST_USUAL_DELAY);
}

/* Nodes that share a kernel have one time, so the first speaks for them all. */
static trainrt_status add_timings(trainrt_machine *machine, const compiled_program *program, double delay,
                                  bool *is_added, trainrt_error *error)
{
    for (int32_t node = 0; node < program->graph->node_count; node++) {
        if (!is_added[program->kernel_of[node]]) {
            is_added[program->kernel_of[node]] = true;
            op_timing timing = {work_of_node(program->graph->nodes[node]),
                                delay * program->trace->ops[node].seconds};
            TRY(machine_add_timing(machine, &timing, error));
        }
    }
    return TRAINRT_OK;
}

trainrt_status trainrt_machine_calibrate(trainrt_machine *machine, const trainrt_trainer *trainer,
                                         trainrt_error *error)
{
    REQUIRE_ARGUMENT(machine, error);
    REQUIRE_ARGUMENT(trainer, error);
    if (!trainer->profiled) {
        return FAIL(error, TRAINRT_INVALID, "the trainer has no measured times until it has taken %d steps",
                    PROFILED_STEPS);
    }
    if (!text_equal(machine->device, trainer->device->facts.name)) {
        return FAIL(error, TRAINRT_INVALID, "the machine %s was not made from the trainer's device, %s",
                    machine->name, trainer->device->facts.name);
    }
    const compiled_program *program = &trainer->training.compiled;
    bool *is_added = NEW_ARRAY(bool, program->kernel_count);
    int32_t earlier_count = machine->timing_count;
    trainrt_status status =
        is_added != NULL ? add_timings(machine, program, usual_delay(&trainer->training), is_added, error)
                         : FAIL_OUT_OF_MEMORY(error);
    memory_free(is_added);
    if (status != TRAINRT_OK) {
        machine->timing_count = earlier_count;
        return status;
    }
    find_peaks(machine);
    if (trainer->measures_link) {
        average_link(machine, &program->trace->link);
    }
    return TRAINRT_OK;
}
