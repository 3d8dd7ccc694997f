/* The planner's entry: checks the request, runs a policy, and finishes the plan or explains
 * why there is none. */
#include "planner/planner.h"

#include <string.h>

#include "base/error.h"
#include "base/size.h"
#include "planner/refusal.h"
#include "planner/verify/bound.h"
#include "planner/verify/explain.h"

static trainrt_status finish(const planning_problem *problem, const planning_policy *policy,
                             trainrt_plan *plan, trainrt_error *error)
{
    const planner_request *request = problem->request;
    plan->budget_bytes[TIER_DEVICE] =
        request->budget_bytes[TIER_DEVICE] != TRAINRT_UNLIMITED
            ? request->budget_bytes[TIER_DEVICE]
            : size_round_up(plan->cost.peak_bytes[TIER_DEVICE], problem->trace->alignment);
    trainrt_status status = plan_check(problem->trace, plan, error);
    if (status == TRAINRT_INVALID) {
        /* A layout whose places overlap is the caller's mistake; anything else is ours. */
        status = request->state_layout ? TRAINRT_INVALID : TRAINRT_INTERNAL_ERROR;
        error_add_context(error, request->state_layout ? "the plan for this state layout is wrong"
                                                       : "the planner made a wrong plan");
        if (error) {
            error->status = status;
        }
    }
    TRY(status);
    memcpy(plan->allowed_bytes, request->budget_bytes, sizeof plan->allowed_bytes);
    const char *rule = policy->family == POLICY_SEARCH ? NULL : policy->description.name;
    if (!bound_plan(problem, plan, plan->budget_bytes[TIER_DEVICE], &plan->bound_seconds) ||
        !explain_plan(problem, rule, plan)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    return TRAINRT_OK;
}

static trainrt_status conclude(plan_solver *solver, const plan_selector *selector, trainrt_error *error)
{
    const planner_request *request = solver->problem.request;
    if (selector->out_of_memory) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    if (selector->best == NULL) {
        return refuse_budgets(solver, selector, error);
    }
    if (request->takes_any_plan) {
        return TRAINRT_OK;
    }
    if (!request->may_exceed_writes && !selector_obeys_write_limit(selector)) {
        return refuse_writes(request, selector_merit_of(selector, selector->best).written_bytes, error);
    }
    return finish(&solver->problem, solver->policy, selector->best, error);
}

static trainrt_status solve(plan_solver *solver, trainrt_plan **plan, trainrt_error *error)
{
    plan_selector selector = solver->problem.request->takes_any_plan ? solver_find_any_plan(solver)
                                                                     : solver_find_best_plan(solver);
    trainrt_status status = conclude(solver, &selector, error);
    if (status != TRAINRT_OK) {
        plan_destroy(selector.best);
        return status;
    }
    *plan = selector.best;
    return TRAINRT_OK;
}

trainrt_status planner_run(const trainrt_trace *trace, const planner_request *request, trainrt_plan **plan,
                           trainrt_error *error)
{
    *plan = NULL;
    plan_solver solver;
    trainrt_status status = solver_prepare(&solver, trace, request, error);
    if (status == TRAINRT_OK) {
        status = solve(&solver, plan, error);
    }
    solver_release(&solver);
    return status;
}

trainrt_status planner_refresh_bound(const trainrt_trace *trace, trainrt_plan *plan, trainrt_error *error)
{
    planner_request request = {0}; /* the bound takes its budget from the plan */
    planning_problem problem;
    trainrt_status status = problem_prepare(&problem, trace, &request, ALLOW_BOTH, error);
    if (status == TRAINRT_OK &&
        !bound_plan(&problem, plan, plan->budget_bytes[TIER_DEVICE], &plan->bound_seconds)) {
        status = FAIL_OUT_OF_MEMORY(error);
    }
    problem_release(&problem);
    return status;
}

const policy_description *planner_policy_at(int32_t index)
{
    const planning_policy *policy = policy_at(index);
    return policy ? &policy->description : NULL;
}
