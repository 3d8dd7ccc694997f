/* Divides a host that is too small. From the bottom it holds the inputs, the homes of some state, the stays
 * that are kept, and a ring through which all else streams to and from the disk. */
#ifndef PLANNER_LOWER_DISK_HOMES_H
#define PLANNER_LOWER_DISK_HOMES_H

#include "planner/lower/disk/traffic.h"

typedef struct {
    int64_t *home_offsets; /* by tensor; NO_OFFSET if it has no home, or has it on the disk */
    int64_t *stay_offsets; /* by stay; NO_OFFSET if it streams */
    int64_t homes_end;     /* the stays begin here */
    int64_t ring_end;
    int64_t
        least_bytes; /* the host that this traffic needs. If that is over the budget, nothing else is set */
} host_division;

/* A large tensor is put at a multiple of this, in the ring and on the disk, so that direct I/O can move it
 * without a copy through a buffer. */
static inline int64_t disk_alignment(const planning_problem *problem, int64_t bytes)
{
    enum { BLOCK_BYTES = 4096, LARGE_BYTES = 64 * BLOCK_BYTES };
    int64_t alignment = problem->trace->alignment;
    return bytes >= LARGE_BYTES && BLOCK_BYTES % alignment == 0 ? BLOCK_BYTES : alignment;
}

/* NO_OFFSET if the copy streams. */
static inline int64_t division_kept_offset(const host_division *division, const host_copy *copy)
{
    return copy->stay == NONE ? division->home_offsets[copy->tensor] : division->stay_offsets[copy->stay];
}

/* The arrays come from `pool`, and the result is unusable if that fails. */
host_division divide_host(const host_traffic *traffic, array_pool *pool, int64_t *work);

#endif
