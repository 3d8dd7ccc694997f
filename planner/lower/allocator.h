/* The allocator goes through a schedule run by run, and writes the plan's tasks. A tensor goes where the
 * packing put it. One that has no such place takes the best-fitting hole, or else evicts the neighbours
 * that cost least. So if every tensor may be swapped, any schedule becomes a plan in any budget that
 * holds its largest op. */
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
    const schedule_timing *packed; /* or NULL; a block that ends above the budget counts as not placed */
    /* By swapped use, the run before which to prefetch it if there is room. NULL fetches on demand. */
    const int32_t *fetch_runs;
    eviction_cost *cost;  /* NULL weighs the bytes to copy against the distance to the next use */
    bool reorders_copies; /* for lower_unpacked, which then calls reorder_copies on the plan */
} allocator_options;

/* The plan has no host addresses, and is NULL if there is no room. Returns false if memory is short. */
bool allocate_schedule(const run_schedule *schedule, const allocator_options *options, trainrt_plan **plan,
                       int64_t *work);

#endif
