/* Walking a schedule with an allocator, which writes the plan's steps. Tensors go where a packing put them.
 * One that has no such place takes the best free one, or else the place of the neighbours that are cheapest
 * to evict. So if every tensor may be swapped, any schedule becomes a plan in any budget that holds its
 * largest op. */
#ifndef PLANNER_LOWER_ALLOCATOR_H
#define PLANNER_LOWER_ALLOCATOR_H

#include "planner/lower/timing.h"

typedef struct {
    int64_t bytes;
    bool dirty;
    int32_t idle_runs; /* since its last use */
    int32_t runs_to_next_use;
} eviction_facts;

/* The allocator evicts the adjacent tensors whose costs have the least sum. */
typedef double eviction_cost(const eviction_facts *victim);

typedef struct {
    const schedule_timing *packed; /* or NULL; blocks that end above the budget have no place */
    const int32_t
        *fetch_runs;      /* or NULL; by swapped use, the run before which to fetch it if there is room */
    eviction_cost *cost;  /* or NULL, for the bytes to copy over the distance to the next use */
    bool reorders_copies; /* asks realize.h to reorder the copies afterwards */
} allocator_options;

/* The plan has no host addresses, and is NULL if the walk finds no room. Returns false if memory is short. */
bool allocate_schedule(const run_schedule *schedule, const allocator_options *options, trainrt_plan **plan,
                       int64_t *work);

#endif
