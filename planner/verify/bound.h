/* A time that no plan beats if it first runs the ops in the same order as a given one. */
#ifndef PLANNER_VERIFY_BOUND_H
#define PLANNER_VERIFY_BOUND_H

#include "planner/schedule/problem.h"

/* It holds under every policy, so it takes from the problem only what the trace says. The host has the
 * plan's `allowed_bytes`, or no limit if that is 0. Returns false if memory is short. */
bool bound_plan(const planning_problem *problem, const trainrt_plan *plan, int64_t budget_bytes,
                double *seconds);

#endif
