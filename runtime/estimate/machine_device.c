/* A device that stands in for a machine: programs can be compiled and planned for it, and it runs nothing.
 *
 * A machine that was measured lends the kernels of the real device, if that is here. So workspaces and
 * alignment are those of a real run, and the plan can be saved for one. */
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "runtime/estimate/machine.h"

#define CARD_ALIGNMENT_BYTES 256

typedef struct {
    device base;
    device_methods methods;
    device *real; /* may be NULL */
} stand_in;

static void destroy(device *self)
{
    device_destroy(((stand_in *)self)->real);
    memory_free(self);
}

static const op_kernel *find_any_kernel(const char *op)
{
    static const op_kernel without_workspace = {.op = "any"};
    (void)op;
    return &without_workspace;
}

static trainrt_status refuse_arena(device *self, int64_t bytes, trainrt_error *error)
{
    (void)self;
    (void)bytes;
    return FAIL(error, TRAINRT_INVALID, "a trainer for a machine only plans; create one without it to train");
}

static void borrow_real_device(stand_in *self, const trainrt_machine *machine, trainrt_device_options options)
{
    options.name = machine->device;
    options.threads = machine->threads;
    options.link_bytes_per_s = 0; /* it only prepares kernels */
    if (device_open(&options, &self->real, NULL) != TRAINRT_OK) {
        self->real = NULL;
        device_log(&options, TRAINRT_NOTE,
                   "the machine's device is not here, so the plan leaves out its libraries' workspaces");
        return;
    }
    self->methods.find_kernel = self->real->methods->find_kernel;
    self->base.kernel_context = self->real->kernel_context;
    self->base.facts = self->real->facts;
    self->base.facts.headroom_bytes = 0;
}

/* Every copy passes through the host's memory. Where that cannot feed all queues at once, each is given the
 * speed that it keeps while the others work. The disk, being the slowest, is served first. */
static void share_host_memory(trace_link *link, double host_bytes_per_s)
{
    if (host_bytes_per_s <= 0) {
        return;
    }
    double *speeds = link->bytes_per_s;
    double directions = link->duplex ? 2 : 1;
    speeds[TASK_READ] = fmin(speeds[TASK_READ], host_bytes_per_s / (directions + 1));
    speeds[TASK_WRITE] = fmin(speeds[TASK_WRITE], host_bytes_per_s / (directions + 1));
    double left = host_bytes_per_s - fmax(speeds[TASK_READ], speeds[TASK_WRITE]);
    double out = speeds[TASK_OUT];
    double in = speeds[TASK_IN];
    speeds[TASK_OUT] = fmin(out, link->duplex ? fmax(left / 2, left - in) : left);
    speeds[TASK_IN] = fmin(in, link->duplex ? fmax(left / 2, left - out) : left);
}

static void take_slower_tiers(device_facts *facts, const trainrt_machine *machine)
{
    bool is_cpu = text_equal(machine->device, "cpu");
    facts->reads_in_place = is_cpu || link_has_disk(&machine->link);
    facts->link.host_is_disk = facts->tiers[TIER_HOST].is_disk = is_cpu;
    facts->tiers[TIER_HOST].free_bytes = machine->host_bytes > 0 ? machine->host_bytes : TRAINRT_UNLIMITED;
    facts->tiers[TIER_DISK] = (tier_facts){0};
    if (link_has_disk(&machine->link)) {
        facts->tiers[TIER_DISK] =
            (tier_facts){"the disk", true, machine->disk_bytes > 0 ? machine->disk_bytes : TRAINRT_UNLIMITED};
    }
}

/* A type that the machine lacks is taken to run as fast as f32. */
static void take_figures(device_facts *facts, const trainrt_machine *machine,
                         const trainrt_device_options *options)
{
    double share = machine->compute_efficiency * machine->clock_share;
    bool uses_tf32 = options->allow_tf32 != 0 && machine->tf32_flops_per_s > 0;
    snprintf(facts->name, sizeof facts->name, "%.15s", machine->name);
    snprintf(facts->description, sizeof facts->description, "%s", machine->description);
    facts->tiers[TIER_DEVICE].free_bytes = machine->memory_bytes;
    facts->f32_flops_per_s = share * (uses_tf32 ? machine->tf32_flops_per_s : machine->f32_flops_per_s);
    facts->bf16_flops_per_s =
        share * (machine->bf16_flops_per_s > 0 ? machine->bf16_flops_per_s : machine->f32_flops_per_s);
    facts->memory_bytes_per_s = machine->memory_efficiency * machine->memory_bytes_per_s;
    facts->launch_seconds = machine->launch_seconds;
    facts->link = machine->link;
    share_host_memory(&facts->link, machine->host_memory_bytes_per_s);
    take_slower_tiers(facts, machine);
    if (options->link_bytes_per_s > 0) {
        facts->link.bytes_per_s[TASK_OUT] = options->link_bytes_per_s;
        facts->link.bytes_per_s[TASK_IN] = options->link_bytes_per_s;
    }
    facts->machine = machine;
}

trainrt_status machine_open_device(const trainrt_machine *machine, const trainrt_device_options *options,
                                   device **opened, trainrt_error *error)
{
    if (options->link_bytes_per_s != 0 && !(options->link_bytes_per_s >= 1)) {
        return FAIL(error, TRAINRT_INVALID, "the link's speed must be at least one byte a second");
    }
    stand_in *self = NEW(stand_in);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    self->methods =
        (device_methods){.destroy = destroy, .find_kernel = find_any_kernel, .allocate_arena = refuse_arena};
    self->base =
        (device){.methods = &self->methods,
                 .facts = {.tiers[TIER_HOST].description = "host memory", .alignment = CARD_ALIGNMENT_BYTES}};
    if (machine->device[0] != '\0') {
        borrow_real_device(self, machine, *options);
    }
    take_figures(&self->base.facts, machine, options);
    *opened = &self->base;
    return TRAINRT_OK;
}
