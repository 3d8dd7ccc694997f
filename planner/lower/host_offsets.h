/* Giving a plan its host addresses. */
#ifndef PLANNER_LOWER_HOST_OFFSETS_H
#define PLANNER_LOWER_HOST_OFFSETS_H

#include "planner/schedule/problem.h"

/* Inputs come first, then state, then the copies that last less than a step. The plan's host budget becomes
 * what it uses, which may be more than the problem's. Returns false if memory is short. */
bool assign_host_offsets(const planning_problem *problem, trainrt_plan *plan, int64_t *work);

/* Gives the tensors that are read in place their nominal places, above all else in the slowest tier, and
 * raises that tier's budget over them. Returns false if memory is short. */
bool place_own_files(const planning_problem *problem, trainrt_plan *plan);

#endif
