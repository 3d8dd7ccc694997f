/* What to say when there is no plan: the cause, and budgets that work. */
#ifndef PLANNER_REFUSAL_H
#define PLANNER_REFUSAL_H

#include "planner/task.h"

/* `lost` is the task's contest, which found no plan. It changes the task's budgets, and returns
 * TRAINRT_DOES_NOT_FIT unless something else fails. */
trainrt_status refuse_budgets(planning_task *task, const plan_contest *lost, trainrt_error *error);

#endif
