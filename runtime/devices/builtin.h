/* The devices that are linked in, and what they share: they run their kernels on the processor, which reaches
 * all of their tiers itself. `cuda` is a module that is loaded on demand. */
#ifndef RUNTIME_DEVICES_BUILTIN_H
#define RUNTIME_DEVICES_BUILTIN_H

#include "runtime/devices/device.h"
#include "runtime/devices/tier_memory.h"

device_opener ref_device_open;
device_opener cpu_device_open;

/* From now on a ref device takes its tasks in orders drawn from `seed`, bound only by queues and waits. */
void ref_device_scramble(device *self, uint64_t seed);

/* The first member of each such device's own struct. */
typedef struct {
    device base;
    tier_memory tiers[TIER_COUNT];
} builtin_device;

/* The methods of these names, for a builtin_device. */
trainrt_status builtin_allocate_arena(device *self, int64_t bytes, trainrt_error *error);
trainrt_status builtin_write(device *self, memory_tier tier, int64_t at, const void *data, int64_t bytes,
                             trainrt_error *error);
trainrt_status builtin_read(device *self, memory_tier tier, int64_t at, void *data, int64_t bytes,
                            trainrt_error *error);
void builtin_release_tiers(builtin_device *self);

/* Runs the task's kernel or makes its copy, on the calling thread. */
trainrt_status builtin_do_task(const builtin_device *self, const device_task *task, trainrt_error *error);

/* `load` and `unload` for a device that needs nothing but the list, which becomes `*loaded`. */
trainrt_status device_load_as_is(device *self, const task_list *list, void **loaded, trainrt_error *error);
void device_unload_as_is(device *self, void *loaded);

/* Sets the free bytes and the headroom of an arena in RAM. */
void device_measure_free_ram(device_facts *facts);

#endif
