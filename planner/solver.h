/* A solver plans one trace by one policy, within the budgets that its problem has at the time. A refusal
 * changes those budgets and asks again. */
#ifndef PLANNER_SOLVER_H
#define PLANNER_SOLVER_H

#include "planner/search/search.h"

typedef struct {
    planning_problem problem;
    const planning_policy *policy;
} plan_solver;

/* `solver` needs solver_release whether or not this succeeds. The trace and the request outlive it. */
trainrt_status solver_prepare(plan_solver *solver, const trainrt_trace *trace, const planner_request *request,
                              trainrt_error *error);
void solver_release(plan_solver *solver);

/* The budget from which there is no need to swap or replay, but by an override. False if memory is short. */
bool solver_measure_plain_plan(const plan_solver *solver, int64_t *bytes);

/* Looks for the best plan. The caller owns the selector's `best`. */
plan_selector solver_find_best_plan(const plan_solver *solver);
/* Finds a plan exactly when solver_find_best_plan would, but takes a slow one if that saves the search. */
plan_selector solver_find_any_plan(const plan_solver *solver);

#endif
