/* One trace to be planned by one policy, within whatever budgets its problem has at the time. */
#ifndef PLANNER_TASK_H
#define PLANNER_TASK_H

#include "planner/policies/policy.h"

typedef struct {
    planning_problem problem;
    const planning_policy *policy;
} planning_task;

/* `task` needs task_release whether or not this succeeds. The trace and the request outlive it. */
trainrt_status task_prepare(planning_task *task, const trainrt_trace *trace, const planner_request *request,
                            trainrt_error *error);
void task_release(planning_task *task);

/* The smallest budget that is not ruled out at a glance. */
int64_t task_least_budget(const planning_task *task);
/* The budget from which there is no need to swap or replay, but by an override. False if memory is short. */
bool task_measure_plain_plan(const planning_task *task, int64_t *bytes);

/* Looks for the best plan. The caller owns the contest's `best`. */
plan_contest task_hold_contest(const planning_task *task);
/* Finds a plan exactly when task_hold_contest would, but takes a slow one if that saves the search. */
plan_contest task_find_any_plan(const planning_task *task);

#endif
