/* Reordering a plan's copies, once addresses show which of them hold up compute. */
#ifndef PLANNER_LOWER_REORDER_H
#define PLANNER_LOWER_REORDER_H

#include "planner/format/plan.h"

/* The plan is right and has no host addresses yet. Its runs and offsets stay as they are, and it gets no
 * slower. Returns false if memory is short. */
bool reorder_copies(const trainrt_trace *trace, trainrt_plan *plan, int64_t *work);

#endif
