/* The ref device, the oracle: an arena and a host in RAM, a file for its disk, plain kernels, one thread. It
 * poisons bytes as they die, so that reading them shows. */
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/random.h"
#include "ops/kernels/ref/kernels.h"
#include "runtime/devices/builtin.h"

/* As f32, bf16 or f64 these bytes are a NaN. */
enum { POISON_BYTE = 0xff };

typedef struct {
    builtin_device builtin;
    bool scrambles;
    random_stream order;
} ref_device;

static void destroy(device *self)
{
    builtin_release_tiers((builtin_device *)self);
    memory_free(self);
}

static trainrt_status resize(device *self, memory_tier tier, int64_t bytes, int64_t input_bytes,
                             trainrt_error *error)
{
    (void)input_bytes;
    tier_memory *memory = &((builtin_device *)self)->tiers[tier];
    return tier == TIER_DISK ? tier_memory_resize_file(memory, bytes, error)
                             : tier_memory_resize_ram(memory, bytes, error);
}

static trainrt_status do_task(device *self, const device_task *task, trainrt_error *error)
{
    trainrt_status status = builtin_do_task((builtin_device *)self, task, error);
    if (status != TRAINRT_OK && task_kind_copies(task->kind)) {
        error_add_context(error, "%s", task->name);
    }
    TRY(status);
    for (int32_t i = 0; i < task->dead_count; i++) {
        memset(self->arena + task->dead[i].at, POISON_BYTE, (size_t)task->dead[i].bytes);
    }
    return TRAINRT_OK;
}

static int32_t next_on_queue(const task_list *list, int32_t from, int queue)
{
    while (from < list->task_count && (int)task_kind_queue(list->tasks[from].kind) != queue) {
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
    for (int other = 0; other < QUEUE_COUNT; other++) {
        if (list->tasks[heads[queue]].waits.on[other] >= heads[other]) {
            return false;
        }
    }
    return true;
}

/* The ready queue of the lowest rank. The earliest head is always ready, since waits point backwards. */
static int choose_queue(const task_list *list, const int32_t *heads, const int32_t *ranks)
{
    int chosen = -1;
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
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
    int32_t heads[QUEUE_COUNT];
    int32_t ranks[QUEUE_COUNT] = {0};
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        heads[queue] = next_on_queue(list, 0, queue);
    }
    for (int32_t done = 0; done < list->task_count; done++) {
        /* Ranks hold for a while, so one queue runs as far ahead, and another lags as far, as waits allow. */
        if (ref->scrambles && (done == 0 || random_below(&ref->order, 16) == 0)) {
            for (int queue = 0; queue < QUEUE_COUNT; queue++) {
                ranks[queue] = (int32_t)random_below(&ref->order, INT32_MAX);
            }
        }
        int queue = choose_queue(list, heads, ref->scrambles ? ranks : heads);
        if (queue < 0) {
            return FAIL(error, TRAINRT_INTERNAL_ERROR, "the queues wait for each other");
        }
        double start = clock_seconds();
        TRY(do_task(self, &list->tasks[heads[queue]], error));
        if (task_seconds != NULL) {
            task_seconds[heads[queue]] = clock_seconds() - start;
            list->tasks[heads[queue]].timed = (task_times){start, start + task_seconds[heads[queue]]};
        }
        heads[queue] = next_on_queue(list, heads[queue] + 1, queue);
    }
    return TRAINRT_OK;
}

static const device_methods METHODS = {
    .destroy = destroy,
    .find_kernel = ref_find_kernel,
    .allocate_arena = builtin_allocate_arena,
    .resize = resize,
    .write = builtin_write,
    .read = builtin_read,
    .load = device_load_as_is,
    .unload = device_unload_as_is,
    .execute = execute,
};

trainrt_status ref_device_open(const trainrt_device_options *options, int32_t ordinal, device **opened,
                               trainrt_error *error)
{
    (void)ordinal;
    ref_device *ref = NEW(ref_device);
    if (ref == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    device *self = &ref->builtin.base;
    self->methods = &METHODS;
    self->facts = (device_facts){
        .name = "ref",
        .description = "the reference kernels, on one thread",
        .alignment = 256,
        .f32_flops_per_s = 2e9,
        .bf16_flops_per_s = 2e9,
        .memory_bytes_per_s = 1e9,
        .launch_seconds = 1e-6,
        .link = {.present = true, .duplex = true, .bytes_per_s[TASK_OUT] = 5e9, .bytes_per_s[TASK_IN] = 5e9},
    };
    device_measure_free_ram(&self->facts);
    self->facts.tiers[TIER_HOST] =
        (tier_facts){.description = "RAM", .free_bytes = self->facts.tiers[TIER_DEVICE].free_bytes};
    trainrt_status status =
        tier_memory_choose_disk(&ref->builtin.tiers[TIER_DISK], options, &self->facts, error);
    if (status != TRAINRT_OK) {
        destroy(self);
        return status;
    }
    *opened = self;
    return TRAINRT_OK;
}

void ref_device_scramble(device *self, uint64_t seed)
{
    ref_device *ref = (ref_device *)self;
    ref->scrambles = true;
    ref->order = random_start(seed);
}
