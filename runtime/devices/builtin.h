/* The devices that are linked in. `cuda` is a module that is loaded on demand. */
#ifndef RUNTIME_DEVICES_BUILTIN_H
#define RUNTIME_DEVICES_BUILTIN_H

#include "runtime/devices/device.h"

device_opener ref_device_open;
device_opener cpu_device_open;

/* From now on a ref device takes its tasks in orders drawn from `seed`, bound only by queues and waits. */
void ref_device_scramble(device *self, uint64_t seed);

/* `load` and `unload` for a device that needs nothing but the list, which becomes `*loaded`. */
trainrt_status device_load_as_is(device *self, const task_list *list, void **loaded, trainrt_error *error);
void device_unload_as_is(device *self, void *loaded);

/* Sets `free_bytes` and `headroom_bytes` for an arena in RAM. */
void device_measure_free_ram(device_facts *facts);

#endif
