/* Streams tensors between the disk and the device through the host's ring.
 *
 * Tasks are listed as late as they can be: a read just before the copy in that needs it, and a write just
 * before its bytes are used again. But a task starts as soon as its queue and its bytes are free, and the
 * ring hands out the bytes that have been idle longest. So the disk works up to a whole ring ahead of the
 * device. */
#ifndef PLANNER_LOWER_DISK_RING_H
#define PLANNER_LOWER_DISK_RING_H

#include "planner/lower/disk/homes.h"

typedef struct {
    task_kind kind; /* TASK_READ or TASK_WRITE */
    int32_t tensor;
    int32_t before; /* the copy that waits for it, or the count of copies for a write at the step's end */
    int32_t after;  /* the last copy that it waits for, or NONE */
    int64_t at;     /* of a read, on the host */
} disk_task;

typedef struct {
    disk_task *tasks; /* in order */
    int64_t *offsets; /* by copy: where on the host it goes or comes from */
    int32_t task_count;
} disk_traffic;

/* The arrays come from `pool`, and the result is unusable if that fails. */
disk_traffic stream_through_ring(const host_traffic *traffic, const host_division *division,
                                 array_pool *pool);

#endif
