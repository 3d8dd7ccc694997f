/* What device.c, which owns the GPU's resources, shares with tasks.c, which runs steps on them. */
#ifndef RUNTIME_DEVICES_CUDA_CUDA_DEVICE_H
#define RUNTIME_DEVICES_CUDA_CUDA_DEVICE_H

#include "ops/kernels/cuda/kernels.h"
#include "runtime/devices/cuda/disk.h"
#include "runtime/devices/cuda/pinned.h"
#include "runtime/devices/device.h"

typedef struct {
    device base;
    int32_t ordinal;
    cudaStream_t streams[QUEUE_COUNT];
    cudaEvent_t junction; /* where streams fork and join in a graph */
    bool makes_graphs;
    trainrt_device_options logging;
    pinned_memory pinned; /* TIER_HOST */
    cuda_disk disk;
    int64_t resize_count; /* each resize may move pinned memory */
    char *staging;        /* pinned, for the caller's memory on its way to and from the arena */
    int64_t arena_bytes;
    int64_t reserve_bytes;
} cuda_device;

/* The back end's only export. */
TRAINRT_API device_opener trainrt_cuda_open;

/* The current GPU belongs to a thread, and the device may be called from any. */
trainrt_status cuda_device_select(const cuda_device *self, trainrt_error *error);
/* Brings the facts about free memory up to date. */
trainrt_status cuda_device_measure(cuda_device *self, trainrt_error *error);

/* The address of a range of the arena or the host, and as many of its bytes as lie in one piece. */
memory_span cuda_device_span(const cuda_device *self, memory_tier tier, int64_t at, int64_t bytes);
/* Starts a copy on the stream of its kind's queue. */
cudaError_t cuda_device_start_copy(const cuda_device *self, task_kind kind, void *to, const void *from,
                                   int64_t bytes);

/* The methods of these names. */
trainrt_status cuda_load(device *base, const task_list *list, void **loaded, trainrt_error *error);
void cuda_unload(device *base, void *loaded);
trainrt_status cuda_execute(device *base, void *loaded, double *task_seconds, trainrt_error *error);

#endif
