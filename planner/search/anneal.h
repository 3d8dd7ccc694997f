/* Simulated annealing of a schedule under a limit on bytes. */
#ifndef PLANNER_SEARCH_ANNEAL_H
#define PLANNER_SEARCH_ANNEAL_H

#include "planner/lower/lower.h"

typedef struct {
    int64_t limit_bytes;
    int64_t host_limit_bytes;
    int64_t work;
    double heat;        /* a factor on the temperature: 1 to start afresh, less to adjust a good schedule */
    double write_price; /* seconds for each byte copied out */
    bool minimizes_traffic; /* raises the price on copying, for when no more time can be gained */
} anneal_options;

/* It remembers the prices that it has learnt from one call to the next. */
typedef struct annealer annealer;

/* NULL if memory is short. */
annealer *annealer_create(plan_selector *selector, int32_t bucket_count, uint64_t seed);
void annealer_destroy(annealer *self);

/* Replaces the schedule by the fastest found within the limits. If none is within them, it leaves the
 * last that it reached. */
void anneal(annealer *self, run_schedule *schedule, anneal_options options);

/* Like anneal, but each move that the estimate does not rule out is judged by time_schedule, which is
 * exact and slow. */
void polish(annealer *self, run_schedule *schedule, anneal_options options);

/* For tiny traces: makes a whole plan for each move, and offers it to the selector. */
void anneal_whole_plans(annealer *self, const run_schedule *schedule, anneal_options options);

#endif
