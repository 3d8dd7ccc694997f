/* What to say when there is no plan: the cause, and budgets that work. */
#ifndef PLANNER_REFUSAL_H
#define PLANNER_REFUSAL_H

#include "planner/solver.h"

/* `failed` is the solver's selector, which has no plan. The call changes the solver's budgets, and
 * returns TRAINRT_DOES_NOT_FIT unless something else fails. */
trainrt_status refuse_budgets(plan_solver *solver, const plan_selector *failed, trainrt_error *error);

/* For when plans fit, but the leanest writes `least_bytes` to a disk, which is over the request's limit. */
trainrt_status refuse_writes(const planner_request *request, int64_t least_bytes, trainrt_error *error);

#endif
