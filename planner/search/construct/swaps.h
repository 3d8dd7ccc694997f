/* Chooses the state that stays on the device, and the gaps to spend off it. */
#ifndef PLANNER_SEARCH_CONSTRUCT_SWAPS_H
#define PLANNER_SEARCH_CONSTRUCT_SWAPS_H

#include "base/ranking.h"
#include "planner/schedule/schedule.h"

/* The state that may leave the device, with that which saves the most copying for its bytes first. */
typedef struct {
    ranked *tensors;
    int32_t count;
    int64_t bytes;
} state_ranking;

/* Its array comes from `pool`, and it is unusable if that fails. */
state_ranking rank_state_for_device(const planning_problem *problem, array_pool *pool);

/* The schedule is closed, and swaps only what it must. The first `kept_bytes` of the ranking never leave the
 * device, and other state lies off it between steps where it may. Then the gaps that are longest for what
 * their copies cost are swapped, until the rest is within the limit. */
void choose_swaps(run_schedule *schedule, const state_ranking *ranking, int64_t kept_bytes,
                  int64_t limit_bytes);

#endif
