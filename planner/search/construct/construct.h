/* Construction makes a schedule outright from three numbers: the price of a saved byte, which decides the
 * replays; how much state stays on the device; and the room that is kept for copies in flight, which decides
 * the swaps. It searches only those, so it takes near-linear time, and each trial is judged with the host and
 * the disk. */
#ifndef PLANNER_SEARCH_CONSTRUCT_CONSTRUCT_H
#define PLANNER_SEARCH_CONSTRUCT_CONSTRUCT_H

#include "planner/lower/lower.h"

/* It remembers its trials. */
typedef struct constructor constructor;

/* NULL if memory is short. */
constructor *constructor_create(const planning_problem *problem);
void constructor_destroy(constructor *self);

/* Offers the selector a plan of the trial that it prefers. It may be called again once the selector spares
 * the disk. */
void construct_plan(constructor *self, plan_selector *selector);

/* The schedule that was lowered last, and the limit on bytes that it was made for. */
const run_schedule *constructed_schedule(const constructor *self, int64_t *limit_bytes);

#endif
