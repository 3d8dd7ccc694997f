/* Creating and describing machines, and scaling their clock and power. */
#include "runtime/estimate/machine.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/growable.h"
#include "base/memory.h"
#include "base/processors.h"
#include "base/size.h"
#include "base/text.h"

#define LOWEST_CLOCK_SHARE 0.01
#define HIGHEST_CLOCK_SHARE 2.0
/* The voltage falls with the clock, but no further than this share of its full value. */
#define LOWEST_VOLTAGE_SHARE 0.7

static trainrt_status find_or_read(const char *name, trainrt_machine *machine, trainrt_error *error)
{
    if (machine_find(name, machine)) {
        return TRAINRT_OK;
    }
    if (strpbrk(name, "/.") != NULL || access(name, F_OK) == 0) {
        return machine_read_file(name, machine, error);
    }
    char names[256] = "";
    for (int32_t i = 0; trainrt_machine_name(i) != NULL; i++) {
        text_append_item(names, sizeof names, trainrt_machine_name(i));
    }
    return FAIL(error, TRAINRT_INVALID, "there is no machine or file \"%.100s\"; the machines are %s", name,
                names);
}

static trainrt_status hand_over(trainrt_status status, trainrt_machine *made, trainrt_machine **machine)
{
    if (status == TRAINRT_OK) {
        *machine = made;
    } else {
        trainrt_machine_destroy(made);
    }
    return status;
}

trainrt_status trainrt_machine_load(const char *name, trainrt_machine **machine, trainrt_error *error)
{
    REQUIRE_ARGUMENT(name, error);
    REQUIRE_ARGUMENT(machine, error);
    trainrt_machine *made = NEW(trainrt_machine);
    return made == NULL ? FAIL_OUT_OF_MEMORY(error)
                        : hand_over(find_or_read(name, made, error), made, machine);
}

static trainrt_status copy_device(const trainrt_device_options *theirs, trainrt_machine *machine,
                                  trainrt_error *error)
{
    trainrt_device_options options;
    device *target;
    TRY(growable_read(theirs, &options, sizeof options, "trainrt_device_options", error));
    TRY(device_open(&options, &target, error));
    const device_facts *facts = &target->facts;
    *machine = (trainrt_machine){.memory_bytes = size_max(facts->tiers[TIER_DEVICE].free_bytes, 1),
                                 .f32_flops_per_s = facts->f32_flops_per_s,
                                 .bf16_flops_per_s = facts->bf16_flops_per_s,
                                 .memory_bytes_per_s = facts->memory_bytes_per_s,
                                 .compute_efficiency = 1,
                                 .memory_efficiency = 1,
                                 .launch_seconds = facts->launch_seconds,
                                 .link = facts->link,
                                 .clock_share = 1};
    if (text_equal(facts->name, "cpu")) {
        machine->threads = options.threads > 0 ? options.threads : processors_thread_count();
    }
    snprintf(machine->name, sizeof machine->name, "%s", facts->name);
    snprintf(machine->device, sizeof machine->device, "%s", facts->name);
    snprintf(machine->description, sizeof machine->description, "%s", facts->description);
    device_destroy(target);
    return TRAINRT_OK;
}

trainrt_status trainrt_machine_create(const trainrt_device_options *options, trainrt_machine **machine,
                                      trainrt_error *error)
{
    REQUIRE_ARGUMENT(machine, error);
    trainrt_machine *made = NEW(trainrt_machine);
    return made == NULL ? FAIL_OUT_OF_MEMORY(error)
                        : hand_over(copy_device(options, made, error), made, machine);
}

void trainrt_machine_destroy(trainrt_machine *machine)
{
    if (machine != NULL) {
        memory_free(machine->timings);
        memory_free(machine);
    }
}

trainrt_status machine_add_timing(trainrt_machine *machine, const op_timing *timing, trainrt_error *error)
{
    if (machine->timing_count == MOST_TIMINGS) {
        return FAIL(error, TRAINRT_INVALID, "a machine holds at most %d timings", MOST_TIMINGS);
    }
    if (!RESERVE(machine->timings, machine->timing_capacity, machine->timing_count + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    machine->timings[machine->timing_count++] = *timing;
    return TRAINRT_OK;
}

trainrt_status trainrt_machine_set_clock(trainrt_machine *machine, double share, trainrt_error *error)
{
    REQUIRE_ARGUMENT(machine, error);
    if (!(share >= LOWEST_CLOCK_SHARE && share <= HIGHEST_CLOCK_SHARE)) {
        return FAIL(error, TRAINRT_INVALID, "a clock of %g%% of the full one is not between %g%% and %g%%",
                    100 * share, 100 * LOWEST_CLOCK_SHARE, 100 * HIGHEST_CLOCK_SHARE);
    }
    machine->clock_share = share;
    return TRAINRT_OK;
}

/* The power of switching transistors goes with the clock and with the square of the voltage. */
static double busy_watts_at_clock(const trainrt_machine *machine)
{
    double voltage = fmax(machine->clock_share, LOWEST_VOLTAGE_SHARE);
    double switching_watts = machine->busy_watts - machine->idle_watts;
    return machine->idle_watts + switching_watts * machine->clock_share * voltage * voltage;
}

trainrt_status trainrt_machine_describe(const trainrt_machine *machine, trainrt_machine_report *report,
                                        trainrt_error *error)
{
    REQUIRE_ARGUMENT(machine, error);
    trainrt_machine_report full = {.name = machine->name,
                                   .description = machine->description,
                                   .memory_bytes = machine->memory_bytes,
                                   .f32_flops_per_s = machine->clock_share * machine->f32_flops_per_s,
                                   .tf32_flops_per_s = machine->clock_share * machine->tf32_flops_per_s,
                                   .bf16_flops_per_s = machine->clock_share * machine->bf16_flops_per_s,
                                   .memory_bytes_per_s = machine->memory_bytes_per_s,
                                   .out_bytes_per_s = machine->link.bytes_per_s[TASK_OUT],
                                   .in_bytes_per_s = machine->link.bytes_per_s[TASK_IN],
                                   .full_clock_hz = machine->clock_hz,
                                   .idle_watts = machine->idle_watts,
                                   .busy_watts = busy_watts_at_clock(machine),
                                   .timing_count = machine->timing_count,
                                   .host_bytes = machine->host_bytes,
                                   .host_memory_bytes_per_s = machine->host_memory_bytes_per_s,
                                   .disk_bytes = machine->disk_bytes,
                                   .disk_read_bytes_per_s = machine->link.bytes_per_s[TASK_READ],
                                   .disk_write_bytes_per_s = machine->link.bytes_per_s[TASK_WRITE]};
    return growable_write(report, &full, sizeof full, "trainrt_machine_report", error);
}
