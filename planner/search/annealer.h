/* What the ways of annealing share: a timeline, its moves and its estimate. */
#ifndef PLANNER_SEARCH_ANNEALER_H
#define PLANNER_SEARCH_ANNEALER_H

#include "planner/search/anneal.h"
#include "planner/search/estimate.h"
#include "planner/search/moves.h"

struct annealer {
    plan_selector *selector;
    timeline line;
    mover moves;
    estimator costs;
    run_schedule scratch;
    growing_timer timer;
    int32_t bucket_count;
    int64_t limit_bytes;
    double cost; /* of the timeline as last committed */
    double best_seconds;
    double typical_seconds; /* the mean time of an op, which is the unit of temperatures */
    double typical_price;   /* the step's seconds for each byte of all its tensors; the unit of prices */
    array_pool pool;
};

/* These frame a call: the second hands its work and any lack of memory to the selector. */
void annealer_begin(annealer *self, const run_schedule *schedule, anneal_options options);
void annealer_end(annealer *self, const run_schedule *schedule);

void annealer_load(annealer *self, const run_schedule *schedule);
void annealer_store(annealer *self, run_schedule *schedule);
/* Stores the timeline in `scratch`, and times that. NULL if memory is short. */
const schedule_timing *annealer_time(annealer *self);
/* Copies `scratch` to `best` if it takes less than any before. */
void annealer_keep(annealer *self, run_schedule *best, double seconds);

/* How much worse the next move may be. This is Metropolis's rule, drawn ahead so that an estimate can stop as
 * soon as it is too high. */
double annealer_allowance(annealer *self, double temperature);
/* Makes a move and returns the cost, or infinity if that is over the ceiling. */
double annealer_try_move(annealer *self, double ceiling);
/* Commits the changes at this cost, or undoes them if it is infinite. */
void annealer_settle(annealer *self, double cost);

#endif
