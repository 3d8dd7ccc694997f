/* An order of the ops for the search to start from. */
#ifndef PLANNER_SEARCH_ORDER_H
#define PLANNER_SEARCH_ORDER_H

#include "planner/schedule/schedule.h"

/* The trace's order, except that an op which frees more than it takes runs as soon as it can. So an update
 * follows its gradient. */
void schedule_eagerly(run_schedule *schedule, const planning_problem *problem);

#endif
