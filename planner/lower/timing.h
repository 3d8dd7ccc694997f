/* Times a schedule under a limit on bytes, before it has offsets. A copy out starts as early as it can,
 * and a copy in as late as it can without making compute wait longer. The result includes the blocks to
 * pack. Each lasts while its copies are in flight, so a packing that fits keeps the time found here. */
#ifndef PLANNER_LOWER_TIMING_H
#define PLANNER_LOWER_TIMING_H

#include "planner/lower/pack/pack.h"
#include "planner/schedule/schedule.h"

typedef struct schedule_timer schedule_timer;

typedef struct {
    double seconds;
    int64_t excess_bytes; /* over the limit even with no copy in flight */
    int64_t moved_bytes;
    pack_block *blocks;
    int32_t block_count;
    int32_t *use_blocks;       /* NONE for a use that is not on the device */
    int32_t *workspace_blocks; /* by run */
    double *stall_seconds;     /* by run: the wait before it */
    int32_t *fetch_runs;       /* by swapped use: the first run that starts after its copy does */
} schedule_timing;

/* For schedules of up to this many runs and uses. Its arrays come from `pool`. */
schedule_timer *schedule_timer_create(const planning_problem *problem, int32_t run_count, int32_t use_count,
                                      array_pool *pool);

/* Copies are taken to last `copy_time_factor` times as long as they do. The result belongs to the timer,
 * until its next call. */
schedule_timing *time_schedule(schedule_timer *self, const run_schedule *schedule, int64_t limit_bytes,
                               double copy_time_factor);

/* A timer that grows to hold whichever schedule it is given. Start it as all zeros. */
typedef struct {
    schedule_timer *current;
    int32_t most_runs;
    int32_t most_uses;
    array_pool pool;
} growing_timer;

/* NULL if memory is or was short. */
schedule_timing *growing_timer_time(growing_timer *timer, const run_schedule *schedule, int64_t limit_bytes);
void growing_timer_release(growing_timer *timer);

#endif
