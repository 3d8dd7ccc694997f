/* What state would cost in copies if it lay in a slower tier, by which it is ranked for the faster ones. */
#ifndef PLANNER_SCHEDULE_USAGE_H
#define PLANNER_SCHEDULE_USAGE_H

#include <math.h>

#include "planner/format/plan_request.h"

/* For the state among the first `count` tensors, adds `runs` times a read for each pass that uses it, and a
 * write if it changes. Returns false if memory is short. */
bool add_state_traffic(const trainrt_trace *trace, double runs, int32_t count, state_traffic *traffic);

/* A factor a little over 1 that tells tensors of equal worth apart. The multiples of the golden ratio fill an
 * interval evenly, so those that are chosen lie in all layers, and the others' copies are spread over the
 * step. */
static inline double spread_over_layers(int32_t tensor)
{
    const double most_share = 0.05;
    return 1 + most_share * fmod(0.6180339887498949 * tensor, 1);
}

#endif
