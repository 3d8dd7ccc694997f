/* Where tensors lie between steps, and moving them from one such layout to another. */
#ifndef RUNTIME_EXECUTE_LAYOUT_H
#define RUNTIME_EXECUTE_LAYOUT_H

#include "runtime/devices/device.h"

/* Offsets, or NO_OFFSET. Only constant state can lie in both spaces, and then both copies are valid. */
typedef struct {
    int64_t arena_at;
    int64_t host_at;
} tensor_home;

/* Copy part of a tensor. Writing reaches every copy of it. */
trainrt_status home_write(device *target, tensor_home home, int64_t offset, const void *data, int64_t bytes,
                          trainrt_error *error);
trainrt_status home_read(device *target, tensor_home home, int64_t offset, void *data, int64_t bytes,
                         trainrt_error *error);

/* Moves the first `count` tensors of the trace from their homes in `from` to those in `to`. It needs no room
 * on the device or the host beyond what the two layouts span. If it runs out of memory or the device fails,
 * the tensors' contents are lost. */
trainrt_status layout_migrate(device *target, const trainrt_trace *trace, const tensor_home *from,
                              const tensor_home *to, int32_t count, trainrt_error *error);

#endif
