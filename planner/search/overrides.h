/* Overrides: what the user has decided for tensors by name. */
#ifndef PLANNER_SEARCH_OVERRIDES_H
#define PLANNER_SEARCH_OVERRIDES_H

#include "planner/schedule/schedule.h"

/* Narrows what the problem allows for each tensor that an override matches. TRAINRT_INVALID says why an
 * override can never hold. */
trainrt_status apply_overrides(planning_problem *problem, trainrt_error *error);

/* The trace's order, with only the swaps and replays that the overrides ask for. Returns a tensor that cannot
 * be made again where it is needed, or NONE. */
int32_t schedule_as_overridden(run_schedule *schedule, const planning_problem *problem);

#endif
