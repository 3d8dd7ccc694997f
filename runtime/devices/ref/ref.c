/* The ref device, the oracle: both tiers in RAM, plain kernels, one thread. It poisons bytes as they die, so
 * that reading them shows. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"
#include "ops/kernels/ref/kernels.h"
#include "runtime/devices/builtin.h"
#include "runtime/devices/system.h"

/* As f32, bf16 or f64 these bytes are a NaN. */
enum { POISON_BYTE = 0xff };

typedef struct {
    device base;
    int64_t arena_bytes;
    char *host;
    int64_t host_bytes;
    bool scrambles;
    random_stream order;
} ref_device;

static void destroy(device *self)
{
    ref_device *ref = (ref_device *)self;
    system_unmap(self->arena, ref->arena_bytes);
    system_unmap(ref->host, ref->host_bytes);
    memory_free(ref);
}

static trainrt_status allocate_arena(device *self, int64_t bytes, trainrt_error *error)
{
    TRY(system_map(bytes, &self->arena, error));
    ((ref_device *)self)->arena_bytes = bytes;
    return TRAINRT_OK;
}

static trainrt_status resize_host(device *self, int64_t bytes, int64_t input_bytes, trainrt_error *error)
{
    (void)input_bytes;
    ref_device *ref = (ref_device *)self;
    char *resized;
    TRY(system_map(bytes, &resized, error));
    if (ref->host != NULL) {
        memcpy(resized, ref->host, (size_t)size_min(bytes, ref->host_bytes));
    }
    system_unmap(ref->host, ref->host_bytes);
    ref->host = resized;
    ref->host_bytes = bytes;
    return TRAINRT_OK;
}

static char *address_of(device *self, memory_space space, int64_t at)
{
    return (space == SPACE_ARENA ? self->arena : ((ref_device *)self)->host) + at;
}

static trainrt_status write_bytes(device *self, memory_space space, int64_t at, const void *data,
                                  int64_t bytes, trainrt_error *error)
{
    (void)error;
    memcpy(address_of(self, space, at), data, (size_t)bytes);
    return TRAINRT_OK;
}

static trainrt_status read_bytes(device *self, memory_space space, int64_t at, void *data, int64_t bytes,
                                 trainrt_error *error)
{
    (void)error;
    memcpy(data, address_of(self, space, at), (size_t)bytes);
    return TRAINRT_OK;
}

static trainrt_status run_task(device *self, const device_task *task, trainrt_error *error)
{
    if (task->kind == TASK_RUN) {
        TRY(task->kernel->run(&task->call, error));
    } else if (task->kind == TASK_OUT) {
        TRY(write_bytes(self, SPACE_HOST, task->host_at, self->arena + task->arena_at, task->bytes, error));
    } else {
        TRY(read_bytes(self, SPACE_HOST, task->host_at, self->arena + task->arena_at, task->bytes, error));
    }
    for (int32_t i = 0; i < task->dead_count; i++) {
        memset(self->arena + task->dead[i].at, POISON_BYTE, (size_t)task->dead[i].bytes);
    }
    return TRAINRT_OK;
}

static int32_t next_of_kind(const task_list *list, int32_t from, int kind)
{
    while (from < list->task_count && (int)list->tasks[from].kind != kind) {
        from++;
    }
    return from;
}

/* `heads` holds each queue's next task, so all of its earlier ones have ended. */
static bool is_ready(const task_list *list, const int32_t *heads, int queue)
{
    if (heads[queue] == list->task_count) {
        return false;
    }
    for (int other = 0; other < TASK_KIND_COUNT; other++) {
        if (list->tasks[heads[queue]].waits[other] >= heads[other]) {
            return false;
        }
    }
    return true;
}

/* The ready queue of the lowest rank. The earliest head is always ready, since waits point backwards. */
static int choose_queue(const task_list *list, const int32_t *heads, const int32_t *ranks)
{
    int chosen = -1;
    for (int queue = 0; queue < TASK_KIND_COUNT; queue++) {
        if (is_ready(list, heads, queue) && (chosen < 0 || ranks[queue] < ranks[chosen])) {
            chosen = queue;
        }
    }
    return chosen;
}

static trainrt_status execute(device *self, void *loaded, double *task_seconds, trainrt_error *error)
{
    ref_device *ref = (ref_device *)self;
    const task_list *list = loaded;
    int32_t heads[TASK_KIND_COUNT];
    int32_t ranks[TASK_KIND_COUNT] = {0};
    for (int queue = 0; queue < TASK_KIND_COUNT; queue++) {
        heads[queue] = next_of_kind(list, 0, queue);
    }
    for (int32_t done = 0; done < list->task_count; done++) {
        /* Ranks hold for a while, so one queue runs as far ahead, and another lags as far, as waits allow. */
        if (ref->scrambles && (done == 0 || random_below(&ref->order, 16) == 0)) {
            for (int queue = 0; queue < TASK_KIND_COUNT; queue++) {
                ranks[queue] = (int32_t)random_below(&ref->order, INT32_MAX);
            }
        }
        int queue = choose_queue(list, heads, ref->scrambles ? ranks : heads);
        if (queue < 0) {
            return FAIL(error, TRAINRT_INTERNAL_ERROR, "the queues wait for each other");
        }
        double start = clock_seconds();
        TRY(run_task(self, &list->tasks[heads[queue]], error));
        if (task_seconds != NULL) {
            task_seconds[heads[queue]] = clock_seconds() - start;
            list->tasks[heads[queue]].timed = (task_times){start, start + task_seconds[heads[queue]]};
        }
        heads[queue] = next_of_kind(list, heads[queue] + 1, queue);
    }
    return TRAINRT_OK;
}

static const device_methods METHODS = {
    .destroy = destroy,
    .find_kernel = ref_find_kernel,
    .allocate_arena = allocate_arena,
    .resize_host = resize_host,
    .write = write_bytes,
    .read = read_bytes,
    .load = device_load_as_is,
    .unload = device_unload_as_is,
    .execute = execute,
};

trainrt_status ref_device_open(const trainrt_device_options *options, int32_t ordinal, device **opened,
                               trainrt_error *error)
{
    (void)options;
    (void)ordinal;
    ref_device *ref = NEW(ref_device);
    if (ref == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    ref->base.methods = &METHODS;
    ref->base.facts = (device_facts){
        .name = "ref",
        .description = "the reference kernels, on one thread",
        .host_description = "RAM",
        .alignment = 256,
        .f32_flops_per_s = 2e9,
        .bf16_flops_per_s = 2e9,
        .memory_bytes_per_s = 1e9,
        .launch_seconds = 1e-6,
        .link = {.present = true, .duplex = true, .bytes_per_s[TASK_OUT] = 5e9, .bytes_per_s[TASK_IN] = 5e9},
    };
    device_measure_free_ram(&ref->base.facts);
    ref->base.facts.host_free_bytes = ref->base.facts.free_bytes;
    *opened = &ref->base;
    return TRAINRT_OK;
}

void ref_device_scramble(device *self, uint64_t seed)
{
    ref_device *ref = (ref_device *)self;
    ref->scrambles = true;
    ref->order = random_start(seed);
}
