/* A device: one arena, a slow tier that is called the host, kernels, and three queues. It decides nothing.
 * One thread at a time calls it. */
#ifndef RUNTIME_DEVICES_DEVICE_H
#define RUNTIME_DEVICES_DEVICE_H

#include "ops/kernels/kernel.h"
#include "planner/format/plan.h"

typedef enum { SPACE_ARENA, SPACE_HOST } memory_space;

typedef struct {
    int64_t at;
    int64_t bytes;
} arena_range;

/* One step of a plan, ready to be issued. */
typedef struct {
    task_kind kind;
    /* By queue, the latest earlier task that must have ended before this one starts, or -1. Waits that the
     * queues' own order or other waits imply are left out. */
    int32_t waits[TASK_KIND_COUNT];
    const char *name; /* of the op or the tensor */

    /* out and in: all are multiples of the alignment */
    int64_t arena_at;
    int64_t host_at;
    int64_t bytes;

    /* run */
    const op_kernel *kernel;
    op_call call;

    /* Arena bytes that no later task reads before they are written again. A device may poison them. */
    const arena_range *dead;
    int32_t dead_count;
    bool awaited; /* some later task waits for this one */

    task_times timed; /* in the latest run that was timed, by any one clock; the device sets it */
} device_task;

typedef struct {
    device_task *tasks;
    int32_t task_count;
} task_list;

typedef struct {
    char name[16];
    char description[160];
    char host_description[320];
    bool host_is_disk;
    int64_t alignment;
    int64_t free_bytes;      /* the largest arena that is safe to take now */
    int64_t host_free_bytes; /* likewise for the slow tier */
    int64_t headroom_bytes;  /* device memory that `free_bytes` leaves to the driver and libraries */

    /* Rough figures for the first plan, which measurements then replace. */
    double f32_flops_per_s;
    double bf16_flops_per_s;
    double memory_bytes_per_s;
    double launch_seconds;
    trace_link link;
    const struct trainrt_machine *machine; /* whose timings correct them while compiling, or NULL */
} device_facts;

typedef struct device device;

typedef struct {
    void (*destroy)(device *self);
    /* NULL if the device lacks the op. */
    const op_kernel *(*find_kernel)(const char *op);

    /* Called once. Sets `arena`. */
    trainrt_status (*allocate_arena)(device *self, int64_t bytes, trainrt_error *error);
    /* Makes the slow tier this large, and keeps the contents that still fit. Its first `input_bytes`, the
     * same in every call, hold the inputs, which are written anew for every step. A failure changes nothing.
     */
    trainrt_status (*resize_host)(device *self, int64_t bytes, int64_t input_bytes, trainrt_error *error);

    /* Between steps, for any range and any memory of the caller's. They have ended when they return. */
    trainrt_status (*write)(device *self, memory_space space, int64_t at, const void *data, int64_t bytes,
                            trainrt_error *error);
    trainrt_status (*read)(device *self, memory_space space, int64_t at, void *data, int64_t bytes,
                           trainrt_error *error);

    /* Makes all that executing a list needs, such as events. The list outlives `*loaded`, and the host may be
     * resized meanwhile. `unload` takes NULL. */
    trainrt_status (*load)(device *self, const task_list *list, void **loaded, trainrt_error *error);
    void (*unload)(device *self, void *loaded);
    /* Runs every task and returns when all queues are idle, after a failure too. It allocates nothing. If
     * `task_seconds` is not NULL, it gets the time of each task, without that spent waiting, and each
     * task its `timed`. */
    trainrt_status (*execute)(device *self, void *loaded, double *task_seconds, trainrt_error *error);
} device_methods;

/* The first member of each device's own struct. */
struct device {
    const device_methods *methods;
    device_facts facts;
    void *kernel_context;
    char *arena;  /* a device address */
    void *stream; /* a GPU's, on which kernels run; NULL if they run on the host */
    int32_t gpu;  /* the N of "cuda:N" */
};

/* How each device is opened. `options` is whole and not NULL, and its strings last only for the call.
 * `ordinal` is the N of "cuda:N". */
typedef trainrt_status device_opener(const trainrt_device_options *options, int32_t ordinal, device **opened,
                                     trainrt_error *error);

/* Opens a device by name. */
trainrt_status device_open(const trainrt_device_options *options, device **opened, trainrt_error *error);
void device_destroy(device *self);

/* Sends a sentence to the options' log, if there is one. */
static inline void device_log(const trainrt_device_options *options, trainrt_log_level level,
                              const char *message)
{
    if (options->log != NULL) {
        options->log(options->log_context, level, message);
    }
}

#endif
