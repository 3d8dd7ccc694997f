/* The planner as the rest of the library sees it: from a trace and budgets to a checked plan, with the
 * checker and the simulator for plans that come from elsewhere. docs/planner.md follows an example
 * through it.
 *
 * Its rooms include each other in one direction:
 *
 *     search > policies > lower > verify > schedule > format */
#ifndef PLANNER_PLANNER_H
#define PLANNER_PLANNER_H

#include "planner/format/plan_request.h"
#include "planner/schedule/needs.h"
#include "planner/verify/check.h"
#include "planner/verify/simulate.h"

/* Makes a plan, checks it and fills in its cost and bound. The same request always gives the same plan.
 *
 * - The plan has host addresses, and its host budget is what it uses. Inputs lie first on the host, in the
 *   order of their indices, and are never written over. State keeps that order on both sides too, unless it
 *   has to give way, so that going from one plan to the next moves little.
 * - If everything fits, nothing but inputs is copied, nothing is replayed, and the plan is packed tightly
 *   however large the budget is. Without a limit, the plan's budget is what it uses.
 * - TRAINRT_DOES_NOT_FIT names the cause and budgets that work, both to the byte and as they are rounded for
 *   print. If a larger device budget is enough, it is also in the error's `working_budget_bytes`. It is the
 *   smallest, when swapping is allowed and the host has room. */
trainrt_status planner_run(const trainrt_trace *trace, const planner_request *request, trainrt_plan **plan,
                           trainrt_error *error);

/* The same, with the state where another plan's layout has it. */
trainrt_status planner_run_round_layout(const trainrt_trace *trace, const plan_layout *layout,
                                        planner_request request, trainrt_plan **plan, trainrt_error *error);

/* One of the programs that make up an update. */
typedef struct {
    const trainrt_trace *trace;
    int64_t runs;       /* how often it runs in one update; at least 1 */
    trainrt_plan *plan; /* the result */
} planned_program;

/* Plans programs that have the same inputs and state as their first tensors, so that the sum of their times
 * over an update is least. The plans share one layout. The request's limit on writes is for the whole update.
 * A failure leaves no plan. */
trainrt_status planner_run_update(planned_program *programs, int32_t count, const planner_request *request,
                                  trainrt_error *error);

/* Works out a plan's bound again, after the trace's times have changed. */
trainrt_status planner_refresh_bound(const trainrt_trace *trace, trainrt_plan *plan, trainrt_error *error);

/* The policies, for help texts; NULL past the last. */
const policy_description *planner_policy_at(int32_t index);

#endif
