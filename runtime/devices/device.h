/* A device has kernels, a memory for each tier of base/queues.h, and a thread or stream for each queue. It
 * decides nothing. One thread at a time calls it. */
#ifndef RUNTIME_DEVICES_DEVICE_H
#define RUNTIME_DEVICES_DEVICE_H

#include "runtime/devices/file_tensors.h"
#include "runtime/devices/task.h"

/* All zero for a tier that the device lacks. */
typedef struct {
    char description[320]; /* for people, of a tier that is swapped to: "a file in /var/tmp" */
    bool is_disk;
    int64_t free_bytes; /* the most that is safe to take now */
} tier_facts;

typedef struct {
    char name[16];
    char description[160];
    int64_t alignment; /* divides the offsets and the size of every copy */
    tier_facts tiers[TIER_COUNT];
    int64_t headroom_bytes; /* device memory that is left to the driver and libraries, and so is not free */
    bool reads_in_place;    /* its slowest tier is a disk, so a trace for it may have `in_file` tensors */

    /* A bit for each dtype T in which linear and linear_backward_input take their weight as it is stored. */
    uint32_t widening_dtypes;

    /* Rough figures for the first plan, which measurements then replace. */
    double f32_flops_per_s;
    double bf16_flops_per_s;
    double memory_bytes_per_s;
    double launch_seconds;
    trace_link link;
    const struct trainrt_machine *machine; /* whose timings correct the estimates of ops, or NULL */
} device_facts;

static inline bool device_widens(const device_facts *facts, trainrt_dtype dtype)
{
    return (facts->widening_dtypes >> dtype & 1U) != 0;
}

typedef struct device device;

typedef struct {
    void (*destroy)(device *self);
    /* NULL if the device lacks the op. */
    const op_kernel *(*find_kernel)(const char *op);

    /* Allocates TIER_DEVICE, and sets `arena`. It is called once. */
    trainrt_status (*allocate_arena)(device *self, int64_t bytes, trainrt_error *error);
    /* Makes any tier but TIER_DEVICE this large, and keeps the contents that still fit. A failure changes
     * nothing. The tier's first `input_bytes`, the same in every call, hold inputs, which are written anew
     * for every step. */
    trainrt_status (*resize)(device *self, memory_tier tier, int64_t bytes, int64_t input_bytes,
                             trainrt_error *error);

    /* Between steps, these copy any range of a tier from or to any memory of the caller's. The copy has ended
     * when they return. */
    trainrt_status (*write)(device *self, memory_tier tier, int64_t at, const void *data, int64_t bytes,
                            trainrt_error *error);
    trainrt_status (*read)(device *self, memory_tier tier, int64_t at, void *data, int64_t bytes,
                           trainrt_error *error);

    /* Makes all that executing a list needs, such as events. The list outlives `*loaded`, and tiers may be
     * resized meanwhile. `unload` takes NULL. */
    trainrt_status (*load)(device *self, const task_list *list, void **loaded, trainrt_error *error);
    void (*unload)(device *self, void *loaded);
    /* Runs every task and returns when all queues are idle, after a failure too. It allocates nothing. If
     * `task_seconds` is not NULL, it gets the time of each task without its waiting, and a run's without what
     * copies took from it. Each task's `timed` is set as well. */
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
    /* The trace's `in_file` tensors. The device's owner adds them, and device_destroy destroys them. */
    file_tensors *files;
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
