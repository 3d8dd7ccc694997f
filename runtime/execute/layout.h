/* Reading and writing tensors where they lie between steps, and moving them from one layout to another. */
#ifndef RUNTIME_EXECUTE_LAYOUT_H
#define RUNTIME_EXECUTE_LAYOUT_H

#include "runtime/devices/device.h"

/* Copy part of a tensor. Writing reaches all its copies, and is refused for a tensor that is read in place.
 */
trainrt_status location_write(device *target, tensor_location location, int64_t offset, const void *data,
                              int64_t bytes, trainrt_error *error);
trainrt_status location_read(device *target, tensor_location location, int64_t offset, void *data,
                             int64_t bytes, trainrt_error *error);

/* Reads the files of the `in_file` tensors, among the trace's first `count`, into their faster places. */
trainrt_status layout_load_files(device *target, const trainrt_trace *trace, const tensor_location *locations,
                                 int32_t count, trainrt_error *error);

/* Moves the first `count` tensors of the trace from their locations in `from` to those in `to`. It needs no
 * room in any tier beyond what the two layouts span. If it runs out of memory or the device fails, the
 * tensors' contents are lost. */
trainrt_status layout_migrate(device *target, const trainrt_trace *trace, const tensor_location *from,
                              const tensor_location *to, int32_t count, trainrt_error *error);

#endif
