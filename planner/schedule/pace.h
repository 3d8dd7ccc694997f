/* Pacing: timing a schedule under a limit on bytes, without addresses. Copies go out as early as they can and
 * come back as late as costs no time. The result is the blocks to pack, each of which lasts while its copies
 * are in flight, so that a packing which fits loses nothing of the time found here. */
#ifndef PLANNER_SCHEDULE_PACE_H
#define PLANNER_SCHEDULE_PACE_H

#include "planner/lower/pack/pack.h"
#include "planner/schedule/schedule.h"

typedef struct pacer pacer;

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
} pacing;

/* For schedules of up to this many runs and uses. Its arrays come from `pool`. */
pacer *pacer_create(const planning_problem *problem, int32_t run_count, int32_t use_count, array_pool *pool);

/* Copies are taken to last `caution` times as long as they do. The result is the pacer's, until its next
 * call. */
pacing *pace_schedule(pacer *self, const run_schedule *schedule, int64_t limit_bytes, double caution);

/* A pacer that grows with its schedules. Zero is ready. */
typedef struct {
    pacer *current;
    int32_t most_runs;
    int32_t most_uses;
    array_pool pool;
} schedule_timer;

/* NULL if memory is or was short. */
pacing *timer_pace(schedule_timer *timer, const run_schedule *schedule, int64_t limit_bytes);
void timer_release(schedule_timer *timer);

#endif
