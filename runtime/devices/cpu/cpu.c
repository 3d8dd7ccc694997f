/* The cpu device: an arena in RAM, and a swap file that the copy queues read and write during compute. */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/processors.h"
#include "base/size.h"
#include "ops/kernels/cpu/kernels.h"
#include "runtime/devices/builtin.h"
#include "runtime/devices/queue_threads.h"

/* Inputs up to this size are kept in RAM, so that a job that fits never touches the disk. */
#define MOST_INPUT_BYTES_IN_RAM (24 * MIB)

/* A guess at the processor time of direct I/O and its checksums, which measurements then replace. */
#define TYPICAL_COPY_SECONDS_PER_BYTE 2e-10

typedef struct {
    builtin_device builtin;
    double link_bytes_per_s; /* a cap, or 0 */
    double copy_cost_share;  /* the seconds that compute loses for each second of a copy's processor time */
    queue_threads *threads;
    device_task *timed_tasks; /* of the list that is running, if it is timed */
} cpu_device;

static void destroy(device *self)
{
    cpu_device *cpu = (cpu_device *)self;
    queue_threads_destroy(cpu->threads);
    builtin_release_tiers(&cpu->builtin);
    cpu_context_destroy(self->kernel_context);
    memory_free(cpu);
}

/* Touches every page now, which keeps page faults out of the steps that are profiled. */
static trainrt_status allocate_arena(device *self, int64_t bytes, trainrt_error *error)
{
    TRY(builtin_allocate_arena(self, bytes, error));
    cpu_touch_pages(self->kernel_context, self->arena, bytes);
    return TRAINRT_OK;
}

static trainrt_status resize(device *self, memory_tier tier, int64_t bytes, int64_t input_bytes,
                             trainrt_error *error)
{
    cpu_device *cpu = (cpu_device *)self;
    if (tier != TIER_HOST) {
        return bytes == 0 ? TRAINRT_OK : FAIL(error, TRAINRT_INVALID, "the cpu has no third tier");
    }
    tier_memory *memory = &cpu->builtin.tiers[tier];
    if (memory->ram == NULL) {
        int64_t ram_bytes = size_min(size_round_up(input_bytes, DISK_BLOCK_BYTES), MOST_INPUT_BYTES_IN_RAM);
        TRY(tier_memory_resize_ram(memory, ram_bytes, error));
    }
    return tier_memory_resize_file(memory, size_max(bytes - memory->ram_bytes, 0), error);
}

/* The processor time that has been spent so far by the calling thread, and by the helpers of its queue. */
static double processor_seconds(const cpu_device *cpu, task_kind kind)
{
    double seconds = clock_thread_seconds() +
                     swap_file_helper_seconds(cpu->builtin.tiers[TIER_HOST].file, kind == TASK_OUT);
    return kind == TASK_IN ? seconds + file_tensors_helper_seconds(cpu->builtin.base.files) : seconds;
}

/* A cap on the link's speed makes each copy last as long as it would at that speed. */
static trainrt_status do_copy(const cpu_device *cpu, const device_task *task, trainrt_error *error)
{
    if (cpu->link_bytes_per_s <= 0) {
        return builtin_do_task(&cpu->builtin, task, error);
    }
    double start = clock_seconds();
    TRY(builtin_do_task(&cpu->builtin, task, error));
    clock_sleep_until(start + (double)task->bytes / cpu->link_bytes_per_s);
    return TRAINRT_OK;
}

static trainrt_status do_task(void *context, const device_task *task, trainrt_error *error)
{
    const cpu_device *cpu = context;
    if (!task_kind_copies(task->kind)) {
        return builtin_do_task(&cpu->builtin, task, error);
    }
    if (cpu->timed_tasks == NULL) {
        return do_copy(cpu, task, error);
    }
    double before = processor_seconds(cpu, task->kind);
    TRY(do_copy(cpu, task, error));
    cpu->timed_tasks[task - cpu->timed_tasks].taken_seconds =
        cpu->copy_cost_share * (processor_seconds(cpu, task->kind) - before);
    return TRAINRT_OK;
}

static trainrt_status execute(device *self, void *loaded, double *task_seconds, trainrt_error *error)
{
    cpu_device *cpu = (cpu_device *)self;
    const task_list *list = loaded;
    cpu->timed_tasks = task_seconds != NULL ? list->tasks : NULL;
    TRY(queue_threads_execute(cpu->threads, list, task_seconds, error));
    if (task_seconds != NULL) {
        task_list_discount_copies(list, task_seconds);
    }
    return TRAINRT_OK;
}

static const device_methods METHODS = {
    .destroy = destroy,
    .find_kernel = cpu_find_kernel,
    .allocate_arena = allocate_arena,
    .resize = resize,
    .write = builtin_write,
    .read = builtin_read,
    .load = device_load_as_is,
    .unload = device_unload_as_is,
    .execute = execute,
};

static void estimate_speeds(cpu_device *cpu, int32_t threads)
{
    device_facts *facts = &cpu->builtin.base.facts;
    cpu_abilities abilities = cpu_context_abilities(cpu->builtin.base.kernel_context);
    snprintf(facts->description, sizeof facts->description, "%d thread%s, %s", threads,
             threads == 1 ? "" : "s", abilities.instructions);
    facts->f32_flops_per_s = abilities.f32_flops_per_s;
    facts->bf16_flops_per_s = abilities.bf16_flops_per_s;
    facts->widening_dtypes = abilities.widening_dtypes;
    facts->memory_bytes_per_s = 10e9 * fmin(threads, 8);
    facts->launch_seconds = 3e-6;

    double cap = cpu->link_bytes_per_s;
    double speed = cap > 0 ? fmin(cap, TYPICAL_DISK_BYTES_PER_S) : TYPICAL_DISK_BYTES_PER_S;
    /* Kernels share out their work as they go, so the team loses what one of its threads does. */
    cpu->copy_cost_share = threads < processors_usable_count() ? 0 : 1.0 / threads;
    facts->link =
        (trace_link){.present = true,
                     .duplex = true,
                     .bytes_per_s[TASK_OUT] = speed,
                     .bytes_per_s[TASK_IN] = speed,
                     .latency_s = 1e-4,
                     .compute_seconds_per_byte = cpu->copy_cost_share * TYPICAL_COPY_SECONDS_PER_BYTE};
}

static int32_t choose_thread_count(const trainrt_device_options *options)
{
    int32_t threads = options->threads > 0 ? options->threads : processors_thread_count();
    if (threads > 1 && cpu_threads_were_lost_in_fork()) {
        device_log(
            options, TRAINRT_WARNING,
            "computing on one thread, since OpenMP's threads do not survive a fork; to use more, start "
            "this process by exec or by multiprocessing's method \"spawn\"");
        return 1;
    }
    return threads;
}

static trainrt_status set_up(cpu_device *cpu, const trainrt_device_options *options, trainrt_error *error)
{
    int32_t threads = choose_thread_count(options);
    cpu_context *context;
    TRY(cpu_context_create(threads, &context, error));
    cpu->builtin.base.kernel_context = context;
    estimate_speeds(cpu, threads);
    device_measure_free_ram(&cpu->builtin.base.facts);
    TRY(tier_memory_choose_folder(&cpu->builtin.tiers[TIER_HOST], options,
                                  &cpu->builtin.base.facts.tiers[TIER_HOST], error));
    cpu->builtin.base.facts.link.host_is_disk = cpu->builtin.base.facts.tiers[TIER_HOST].is_disk;
    return queue_threads_create(do_task, cpu, &cpu->threads, error);
}

trainrt_status cpu_device_open(const trainrt_device_options *options, int32_t ordinal, device **opened,
                               trainrt_error *error)
{
    (void)ordinal;
    cpu_device *cpu = NEW(cpu_device);
    if (cpu == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    cpu->builtin.base = (device){
        .methods = &METHODS, .facts = {.name = "cpu", .alignment = DISK_BLOCK_BYTES, .reads_in_place = true}};
    cpu->link_bytes_per_s = options->link_bytes_per_s;
    trainrt_status status = set_up(cpu, options, error);
    if (status != TRAINRT_OK) {
        destroy(&cpu->builtin.base);
        return status;
    }
    *opened = &cpu->builtin.base;
    return TRAINRT_OK;
}
