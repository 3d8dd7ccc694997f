/* The checker, which decides whether a plan is right for a trace. */
#ifndef PLANNER_VERIFY_CHECK_H
#define PLANNER_VERIFY_CHECK_H

#include "planner/format/plan.h"

/* Checks every rule of docs/formats.md. TRAINRT_INVALID names the task that breaks one. */
trainrt_status plan_check(const trainrt_trace *trace, const trainrt_plan *plan, trainrt_error *error);

#endif
