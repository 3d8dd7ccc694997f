/* The third tier: what does not fit on the host is spilled to the disk. It is decided after the tasks of the
 * device, so every policy has it. */
#ifndef PLANNER_LOWER_DISK_SPILL_H
#define PLANNER_LOWER_DISK_SPILL_H

#include "planner/lower/timing.h"

/* Gives a plan offsets on the host and the disk, in place of any that it had, and adds its reads and writes.
 * Its budgets for those tiers become what it needs. If the host's is over the problem's, the plan is
 * unfinished. Returns false if memory is short. */
bool spill_to_disk(const planning_problem *problem, trainrt_plan *plan, int64_t *work);

/* What a timed schedule would come to, once it had a place on the host or the disk for all that it swaps. */
typedef struct {
    double seconds;        /* with the waits for the disk, and what its homes cost other programs */
    int64_t written_bytes; /* to a disk, which the host may be */
    int64_t excess_bytes;  /* over the budgets of host and disk */
} spill_estimate;

/* Returns false if memory is short. */
bool estimate_spill(const run_schedule *schedule, const schedule_timing *timed, spill_estimate *estimate,
                    int64_t *work);

#endif
