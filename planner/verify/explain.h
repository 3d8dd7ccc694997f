/* The reasons for a plan's choices. */
#ifndef PLANNER_VERIFY_EXPLAIN_H
#define PLANNER_VERIFY_EXPLAIN_H

#include "planner/schedule/problem.h"

/* Fills in the choices of a plan that is right. `rule` is the name of the baseline policy that made it, or
 * NULL. Returns false if memory is short. */
bool explain_plan(const planning_problem *problem, const char *rule, trainrt_plan *plan);

#endif
