/* The cpu device: an arena in RAM, and a swap file that the copy queues read and write during compute. */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/processors.h"
#include "base/size.h"
#include "base/text.h"
#include "ops/kernels/cpu/kernels.h"
#include "runtime/devices/builtin.h"
#include "runtime/devices/queue_threads.h"
#include "runtime/devices/system.h"

/* Inputs up to this size are kept in RAM, so that a job that fits never touches the disk. */
#define MOST_INPUT_BYTES_IN_RAM (24 * MIB)

typedef struct {
    builtin_device builtin;
    trainrt_device_options options;
    char *swap_folder;
    bool swap_folder_in_ram;
    queue_threads *threads;
} cpu_device;

static void destroy(device *self)
{
    cpu_device *cpu = (cpu_device *)self;
    queue_threads_destroy(cpu->threads);
    builtin_release_tiers(&cpu->builtin);
    cpu_context_destroy(self->kernel_context);
    memory_free(cpu->swap_folder);
    memory_free(cpu);
}

/* Touches every page now, which keeps page faults out of the steps that are profiled. */
static trainrt_status allocate_arena(device *self, int64_t bytes, trainrt_error *error)
{
    TRY(builtin_allocate_arena(self, bytes, error));
    cpu_touch_pages(self->kernel_context, self->arena, bytes);
    return TRAINRT_OK;
}

static trainrt_status create_swap_file(const cpu_device *cpu, swap_file **file, trainrt_error *error)
{
    TRY(swap_file_create(cpu->swap_folder, true, file, error));
    if (cpu->swap_folder_in_ram) {
        char message[512];
        snprintf(message, sizeof message,
                 "the swap folder %s is itself in RAM, so swapping saves no memory; choose one on a disk",
                 cpu->swap_folder);
        device_log(&cpu->options, TRAINRT_WARNING, message);
    }
    return TRAINRT_OK;
}

/* A folder in RAM may promise more room than there is, and to take it would get a process killed. */
static trainrt_status check_ram_for_file(const cpu_device *cpu, int64_t present_bytes, int64_t bytes,
                                         trainrt_error *error)
{
    int64_t free_bytes = system_free_ram_bytes() - cpu->builtin.base.facts.headroom_bytes / 2;
    int64_t room_bytes = present_bytes + size_max(free_bytes, 0);
    if (bytes > room_bytes) {
        return FAIL(
            error, TRAINRT_OUT_OF_MEMORY,
            "swapping needs %s in %s, which is itself in RAM, and only %s of RAM is free; choose a swap "
            "folder on a disk",
            size_format(bytes).text, cpu->swap_folder, size_format(room_bytes).text);
    }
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
        int64_t ram_bytes = size_min(size_round_up(input_bytes, SWAP_BLOCK_BYTES), MOST_INPUT_BYTES_IN_RAM);
        TRY(tier_memory_resize_ram(memory, ram_bytes, error));
    }
    int64_t file_bytes = size_max(bytes - memory->ram_bytes, 0);
    if (memory->file == NULL && file_bytes > 0) {
        TRY(create_swap_file(cpu, &memory->file, error));
    }
    if (memory->file == NULL) {
        return TRAINRT_OK;
    }
    if (cpu->swap_folder_in_ram) {
        TRY(check_ram_for_file(cpu, memory->file_bytes, file_bytes, error));
    }
    TRY(swap_file_resize(memory->file, file_bytes, error));
    memory->file_bytes = file_bytes;
    return TRAINRT_OK;
}

/* A cap on the link's speed makes each copy last as long as it would at that speed. */
static trainrt_status do_task(void *context, const device_task *task, trainrt_error *error)
{
    const cpu_device *cpu = context;
    if (cpu->options.link_bytes_per_s <= 0 || !task_kind_copies(task->kind)) {
        return builtin_do_task(&cpu->builtin, task, error);
    }
    double start = clock_seconds();
    TRY(builtin_do_task(&cpu->builtin, task, error));
    clock_sleep_until(start + (double)task->bytes / cpu->options.link_bytes_per_s);
    return TRAINRT_OK;
}

static trainrt_status execute(device *self, void *loaded, double *task_seconds, trainrt_error *error)
{
    return queue_threads_execute(((cpu_device *)self)->threads, loaded, task_seconds, error);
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

/* A folder that the user chose must work. The default one matters only if the plan swaps, and then creating
 * the file reports what is wrong with it. */
static trainrt_status choose_swap_folder(cpu_device *cpu, const char *chosen, trainrt_error *error)
{
    cpu->swap_folder = text_duplicate(chosen != NULL ? chosen : file_scratch_folder());
    if (cpu->swap_folder == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    swap_folder_facts folder = {.free_bytes = TRAINRT_UNLIMITED};
    trainrt_status status = swap_folder_inspect(cpu->swap_folder, &folder, chosen != NULL ? error : NULL);
    cpu->swap_folder_in_ram = folder.in_ram;

    tier_facts *host = &cpu->builtin.base.facts.tiers[TIER_HOST];
    snprintf(host->description, sizeof host->description, "a file in %s", cpu->swap_folder);
    host->is_disk = !folder.in_ram;
    host->free_bytes =
        folder.free_bytes == TRAINRT_UNLIMITED ? TRAINRT_UNLIMITED : folder.free_bytes / 20 * 19;
    if (folder.in_ram) {
        host->free_bytes = size_min(host->free_bytes, system_free_ram_bytes());
    }
    return chosen != NULL ? status : TRAINRT_OK;
}

static void estimate_speeds(cpu_device *cpu, int32_t threads)
{
    const double typical_disk_bytes_per_s = 1.5e9;
    device_facts *facts = &cpu->builtin.base.facts;
    cpu_abilities abilities = cpu_context_abilities(cpu->builtin.base.kernel_context);
    snprintf(facts->description, sizeof facts->description, "%d thread%s, %s", threads,
             threads == 1 ? "" : "s", abilities.instructions);
    facts->f32_flops_per_s = abilities.f32_flops_per_s;
    facts->bf16_flops_per_s = abilities.bf16_flops_per_s;
    facts->memory_bytes_per_s = 10e9 * fmin(threads, 8);
    facts->launch_seconds = 3e-6;

    double cap = cpu->options.link_bytes_per_s;
    double speed = cap > 0 ? fmin(cap, typical_disk_bytes_per_s) : typical_disk_bytes_per_s;
    facts->link = (trace_link){.present = true,
                               .duplex = true,
                               .bytes_per_s[TASK_OUT] = speed,
                               .bytes_per_s[TASK_IN] = speed,
                               .latency_s = 1e-4};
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
    TRY(choose_swap_folder(cpu, options->swap_folder, error));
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
        .methods = &METHODS, .facts = {.name = "cpu", .alignment = SWAP_BLOCK_BYTES, .reads_in_place = true}};
    cpu->options = (trainrt_device_options){.link_bytes_per_s = options->link_bytes_per_s,
                                            .log = options->log,
                                            .log_context = options->log_context};
    trainrt_status status = set_up(cpu, options, error);
    if (status != TRAINRT_OK) {
        destroy(&cpu->builtin.base);
        return status;
    }
    *opened = &cpu->builtin.base;
    return TRAINRT_OK;
}
