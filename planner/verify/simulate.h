/* The simulator, which predicts how long a plan takes. */
#ifndef PLANNER_VERIFY_SIMULATE_H
#define PLANNER_VERIFY_SIMULATE_H

#include "planner/format/plan.h"

/* Predicts the time, peaks and traffic of a plan that passes plan_check. */
trainrt_status plan_simulate(const trainrt_trace *trace, const trainrt_plan *plan, plan_cost *cost,
                             trainrt_error *error);

/* As plan_simulate, and also fills in when each task starts and ends, in seconds. */
trainrt_status plan_time_tasks(const trainrt_trace *trace, const trainrt_plan *plan, task_times *times,
                               plan_cost *cost, trainrt_error *error);

#endif
