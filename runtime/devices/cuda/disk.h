/* Copies between pinned memory and the disk, as host functions in the disk queue's stream. Events order them
 * with the other streams as they do any work, and a CUDA graph captures them.
 *
 * A host function cannot fail, so the first failure is kept here until the step has ended. */
#ifndef RUNTIME_DEVICES_CUDA_DISK_H
#define RUNTIME_DEVICES_CUDA_DISK_H

#include <stdatomic.h>

#include "runtime/devices/cuda/pinned.h"
#include "runtime/devices/tier_memory.h"

typedef struct {
    tier_memory memory;
    const pinned_memory *host;
    file_tensors *const *files;
    atomic_bool has_failed; /* set after `failure` is */
    trainrt_error failure;
} cuda_disk;

/* The argument of the host function, which must last as long as a stream or a graph holds it. */
typedef struct {
    cuda_disk *disk;
    const device_task *task;
} cuda_disk_copy;

/* The host function. It runs on a thread of the driver's, and makes no CUDA call. */
void cuda_disk_run_copy(void *copy);

/* Returns the failure of a copy, if there was one, and forgets it. No copy may be under way. */
trainrt_status cuda_disk_take_failure(cuda_disk *disk, trainrt_error *error);

#endif
