/* Chooses what the backward pass makes again, given a price for each byte that is saved for it. */
#ifndef PLANNER_SEARCH_CONSTRUCT_REPLAYS_H
#define PLANNER_SEARCH_CONSTRUCT_REPLAYS_H

#include "planner/schedule/schedule.h"
#include "planner/search/construct/min_cut.h"

typedef struct {
    const planning_problem *problem;
    int32_t forward_count; /* the ops before this one may be replayed for those from it on */
    /* Prices, in seconds a byte: below the first hardly anything is replayed, and above the second hardly
     * anything more. Both are 0 if nothing may be. */
    double least_price;
    double most_price;

    int32_t *eager_order; /* of the ops, as in schedule_eagerly */
    double *weights;      /* by tensor: the factor on its price; 0 if it cannot be dropped */
    bool *needed_late;    /* by tensor */
    bool *dropped;        /* by tensor */
    flow_network network;
} replay_chooser;

/* Its arrays come from `pool`, and it is unusable if that fails. */
replay_chooser replays_prepare(const planning_problem *problem, array_pool *pool);
/* The trace's order or the eager one, with the replays for which the sum of their time and of the saved
 * bytes' price is least. */
void schedule_with_replays(replay_chooser *chooser, double price, bool is_eager, run_schedule *schedule,
                           int64_t *work);

#endif
