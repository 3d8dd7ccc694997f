/* The cpu device: an arena in RAM, and a swap file that two threads read and write while the others compute.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/processors.h"
#include "base/size.h"
#include "base/text.h"
#include "ops/kernels/cpu/kernels.h"
#include "runtime/devices/builtin.h"
#include "runtime/devices/cpu/swap_file.h"
#include "runtime/devices/queues.h"
#include "runtime/devices/system.h"

/* Inputs up to this size wait in RAM, so that a job that fits never touches the disk. */
#define LARGEST_FRONT_BYTES (24 * MIB)

typedef struct {
    device base;
    trainrt_device_options options;
    char *swap_folder;
    bool swap_folder_in_ram;
    queues *queues;
    int64_t arena_bytes;
    /* The slow tier is the front, followed by the file. */
    char *front;
    int64_t front_bytes;
    swap_file *file;
    int64_t file_bytes;
} cpu_device;

static void destroy(device *self)
{
    cpu_device *cpu = (cpu_device *)self;
    queues_destroy(cpu->queues);
    swap_file_destroy(cpu->file);
    system_unmap(cpu->front, cpu->front_bytes);
    system_unmap(self->arena, cpu->arena_bytes);
    cpu_context_destroy(self->kernel_context);
    memory_free(cpu->swap_folder);
    memory_free(cpu);
}

/* Touches every page now, which keeps page faults out of the steps that are profiled. */
static trainrt_status allocate_arena(device *self, int64_t bytes, trainrt_error *error)
{
    TRY(system_map(bytes, &self->arena, error));
    ((cpu_device *)self)->arena_bytes = bytes;
    cpu_touch_pages(self->kernel_context, self->arena, bytes);
    return TRAINRT_OK;
}

static trainrt_status create_swap_file(cpu_device *cpu, trainrt_error *error)
{
    TRY(swap_file_create(cpu->swap_folder, true, &cpu->file, error));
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
static trainrt_status check_ram_for_file(const cpu_device *cpu, int64_t bytes, trainrt_error *error)
{
    int64_t free_bytes = system_free_ram_bytes() - cpu->base.facts.headroom_bytes / 2;
    int64_t room_bytes = cpu->file_bytes + size_max(free_bytes, 0);
    if (bytes > room_bytes) {
        return FAIL(
            error, TRAINRT_OUT_OF_MEMORY,
            "swapping needs %s in %s, which is itself in RAM, and only %s of RAM is free; choose a swap "
            "folder on a disk",
            size_format(bytes).text, cpu->swap_folder, size_format(room_bytes).text);
    }
    return TRAINRT_OK;
}

static trainrt_status resize_host(device *self, int64_t bytes, int64_t input_bytes, trainrt_error *error)
{
    cpu_device *cpu = (cpu_device *)self;
    if (cpu->front == NULL) {
        int64_t front_bytes = size_min(size_round_up(input_bytes, SWAP_BLOCK_BYTES), LARGEST_FRONT_BYTES);
        TRY(system_map(front_bytes, &cpu->front, error));
        cpu->front_bytes = front_bytes;
    }
    int64_t file_bytes = size_max(bytes - cpu->front_bytes, 0);
    if (cpu->file == NULL && file_bytes > 0) {
        TRY(create_swap_file(cpu, error));
    }
    if (cpu->file == NULL) {
        return TRAINRT_OK;
    }
    if (cpu->swap_folder_in_ram) {
        TRY(check_ram_for_file(cpu, file_bytes, error));
    }
    TRY(swap_file_resize(cpu->file, file_bytes, error));
    cpu->file_bytes = file_bytes;
    return TRAINRT_OK;
}

/* How much of a range of the slow tier lies in its front. */
static int64_t front_part(const cpu_device *cpu, int64_t at, int64_t bytes)
{
    return size_min(size_max(cpu->front_bytes - at, 0), bytes);
}

static trainrt_status write_bytes(device *self, memory_space space, int64_t at, const void *data,
                                  int64_t bytes, trainrt_error *error)
{
    cpu_device *cpu = (cpu_device *)self;
    int64_t in_ram = space == SPACE_ARENA ? bytes : front_part(cpu, at, bytes);
    if (in_ram > 0) {
        memcpy((space == SPACE_ARENA ? self->arena : cpu->front) + at, data, (size_t)in_ram);
    }
    if (in_ram == bytes) {
        return TRAINRT_OK;
    }
    return swap_file_write(cpu->file, at + in_ram - cpu->front_bytes, (const char *)data + in_ram,
                           bytes - in_ram, error);
}

static trainrt_status read_bytes(device *self, memory_space space, int64_t at, void *data, int64_t bytes,
                                 trainrt_error *error)
{
    cpu_device *cpu = (cpu_device *)self;
    int64_t in_ram = space == SPACE_ARENA ? bytes : front_part(cpu, at, bytes);
    if (in_ram > 0) {
        memcpy(data, (space == SPACE_ARENA ? self->arena : cpu->front) + at, (size_t)in_ram);
    }
    if (in_ram == bytes) {
        return TRAINRT_OK;
    }
    return swap_file_read(cpu->file, at + in_ram - cpu->front_bytes, (char *)data + in_ram, bytes - in_ram,
                          error);
}

static trainrt_status run_task(void *context, const device_task *task, trainrt_error *error)
{
    cpu_device *cpu = context;
    if (task->kind == TASK_RUN) {
        return task->kernel->run(&task->call, error);
    }
    double start = clock_seconds();
    char *data = cpu->base.arena + task->arena_at;
    if (task->kind == TASK_OUT) {
        TRY(write_bytes(&cpu->base, SPACE_HOST, task->host_at, data, task->bytes, error));
    } else {
        TRY(read_bytes(&cpu->base, SPACE_HOST, task->host_at, data, task->bytes, error));
    }
    if (cpu->options.link_bytes_per_s > 0) {
        clock_sleep_until(start + (double)task->bytes / cpu->options.link_bytes_per_s);
    }
    return TRAINRT_OK;
}

static trainrt_status execute(device *self, void *loaded, double *task_seconds, trainrt_error *error)
{
    return queues_execute(((cpu_device *)self)->queues, loaded, task_seconds, error);
}

static const device_methods METHODS = {
    .destroy = destroy,
    .find_kernel = cpu_find_kernel,
    .allocate_arena = allocate_arena,
    .resize_host = resize_host,
    .write = write_bytes,
    .read = read_bytes,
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

    device_facts *facts = &cpu->base.facts;
    snprintf(facts->host_description, sizeof facts->host_description, "a file in %s", cpu->swap_folder);
    facts->host_is_disk = !folder.in_ram;
    facts->host_free_bytes =
        folder.free_bytes == TRAINRT_UNLIMITED ? TRAINRT_UNLIMITED : folder.free_bytes / 20 * 19;
    if (folder.in_ram) {
        facts->host_free_bytes = size_min(facts->host_free_bytes, system_free_ram_bytes());
    }
    return chosen != NULL ? status : TRAINRT_OK;
}

static void estimate_speeds(cpu_device *cpu, int32_t threads)
{
    const double typical_disk_bytes_per_s = 1.5e9;
    device_facts *facts = &cpu->base.facts;
    cpu_abilities abilities = cpu_context_abilities(cpu->base.kernel_context);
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
    cpu->base.kernel_context = context;
    estimate_speeds(cpu, threads);
    device_measure_free_ram(&cpu->base.facts);
    TRY(choose_swap_folder(cpu, options->swap_folder, error));
    return queues_create(run_task, cpu, &cpu->queues, error);
}

trainrt_status cpu_device_open(const trainrt_device_options *options, int32_t ordinal, device **opened,
                               trainrt_error *error)
{
    (void)ordinal;
    cpu_device *cpu = NEW(cpu_device);
    if (cpu == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    cpu->base = (device){.methods = &METHODS, .facts = {.name = "cpu", .alignment = SWAP_BLOCK_BYTES}};
    cpu->options = (trainrt_device_options){.link_bytes_per_s = options->link_bytes_per_s,
                                            .log = options->log,
                                            .log_context = options->log_context};
    trainrt_status status = set_up(cpu, options, error);
    if (status != TRAINRT_OK) {
        destroy(&cpu->base);
        return status;
    }
    *opened = &cpu->base;
    return TRAINRT_OK;
}
