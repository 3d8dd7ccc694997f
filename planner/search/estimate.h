/* The quick estimate by which annealing scores a move: the timeline's compute, its waits for copies, and
 * a penalty for bytes over the limits. */
#ifndef PLANNER_SEARCH_ESTIMATE_H
#define PLANNER_SEARCH_ESTIMATE_H

#include "planner/search/timeline.h"

typedef struct {
    double limit_bytes;
    double host_limit_bytes; /* infinite if there is none */
    double price;            /* seconds for each byte over the limit */
    double host_price;
    double holding_price; /* for each byte of the mean in use, since tensors that linger are hard to pack */
    double traffic_price; /* seconds for each byte copied, beyond the stalls that it causes */
    double write_price;   /* more for each byte copied out, to a host that is a disk */
    double copy_price;    /* for each copy */

    /* Of the last timeline that was estimated in full. */
    double *room_bytes; /* by bucket; negative where it is over the limit */
    double excess_bytes;
    double mean_bytes;
    double host_excess_bytes;
    double penalty_seconds;
    double stall_seconds;
} estimator;

/* Returns seconds with penalties, or infinity as soon as they are known to be above `ceiling`. */
double estimate_cost(estimator *self, timeline *line, double ceiling);

#endif
