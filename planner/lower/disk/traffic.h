/* What the host sees of a step: the copies between it and the device, in order. Spilling to the disk is
 * decided from these alone, so it serves a finished plan and the estimate of a schedule alike. */
#ifndef PLANNER_LOWER_DISK_TRAFFIC_H
#define PLANNER_LOWER_DISK_TRAFFIC_H

#include "planner/lower/pack/pack.h"
#include "planner/schedule/schedule.h"

typedef struct {
    int32_t tensor;
    int32_t position; /* its task in a plan; in a schedule, the run that it precedes */
    int32_t stay;     /* NONE for a tensor that has a home */
    bool is_out;
    bool is_read_later; /* the tensor's next copy is a copy in */
    bool is_final;      /* the tensor has no later copy */
} host_copy;

typedef struct {
    const planning_problem *problem;
    host_copy *copies;
    /* A stay lasts from a copy out to the last copy in of those contents. Its times are indices of copies. */
    pack_block *stays;
    /* By tensor: it has a place below the device between steps. Inputs have, and state that is not resident,
     * and constant state that is fetched. */
    bool *has_home;
    int32_t copy_count;
    int32_t stay_count;
} host_traffic;

/* The arrays come from `pool`, and the result is unusable if that fails. */
host_traffic traffic_of_plan(const planning_problem *problem, const trainrt_plan *plan, array_pool *pool);
host_traffic traffic_of_schedule(const run_schedule *schedule, array_pool *pool);

/* By copy, the bytes of the stays that include it. NULL if `pool` fails. */
int64_t *traffic_stay_levels(const host_traffic *traffic, array_pool *pool);

#endif
