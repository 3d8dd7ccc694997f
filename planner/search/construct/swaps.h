/* Chooses the gaps to spend off the device: the longest for what their copies cost, until the rest fits. */
#ifndef PLANNER_SEARCH_CONSTRUCT_SWAPS_H
#define PLANNER_SEARCH_CONSTRUCT_SWAPS_H

#include "planner/schedule/schedule.h"

/* The schedule is closed, and swaps only what it must. The step is taken as a circle, so that the time from
 * the last use of state to its first is one gap, which decides where it lies between steps. */
void swap_longest_gaps(run_schedule *schedule, int64_t limit_bytes);

#endif
