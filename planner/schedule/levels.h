/* The bytes in use at each position of a step, in a form that is quick to lower and to search; and the choice
 * of gaps that brings them under a limit. The device and the host both use it. */
#ifndef PLANNER_SCHEDULE_LEVELS_H
#define PLANNER_SCHEDULE_LEVELS_H

#include "base/pool.h"

/* A segment tree. */
typedef struct {
    int64_t *highest; /* under each node, with what was added at the node but not above it */
    int64_t *added;
    int32_t leaf_count; /* a power of two */
} level_tree;

/* Its arrays come from `pool`, and it is unusable if that fails. */
level_tree levels_create(const int64_t *bytes, int32_t position_count, array_pool *pool);
/* Over the positions from `first` up to, but not at, `past`. It is 0 if there are none. */
int64_t levels_highest(const level_tree *levels, int32_t first, int32_t past);

/* A time in which a tensor is idle, and could leave the tier. */
typedef struct {
    int32_t first;
    int32_t past;
    int32_t id; /* the caller's */
    bool is_chosen;
    int64_t bytes;
    double merit; /* what leaving gains, over what it costs */
} idle_gap;

/* Chooses gaps, the best first, until no level is over the limit or no gap would help. Then it takes back
 * those that later choices made needless. Returns false if memory is short. */
bool levels_choose_gaps(level_tree *levels, idle_gap *gaps, int32_t gap_count, int64_t limit_bytes);

#endif
