/* What to say when there is no plan: the cause, and budgets that work. */
#ifndef PLANNER_REFUSAL_H
#define PLANNER_REFUSAL_H

#include "planner/solver.h"

/* `failed` is the solver's selector, which has no plan. The call changes the solver's budgets, and
 * returns TRAINRT_DOES_NOT_FIT unless something else fails. */
trainrt_status refuse_budgets(plan_solver *solver, const plan_selector *failed, trainrt_error *error);

#endif
