/* The planner's entry: checks the request, runs a policy, and finishes the plan or explains
 * why there is none. */
#include "planner/planner.h"

#include "base/error.h"
#include "base/memory.h"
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
    const char *rule = policy->family == POLICY_SEARCH ? NULL : policy->description.name;
    if (!bound_plan(problem, plan, plan->budget_bytes[TIER_DEVICE], &plan->bound_seconds) ||
        !explain_plan(problem, rule, plan)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    return TRAINRT_OK;
}

static trainrt_status solve(plan_solver *solver, trainrt_plan **plan, trainrt_error *error)
{
    plan_selector selector = solver_find_best_plan(solver);
    trainrt_status status = selector.out_of_memory ? FAIL_OUT_OF_MEMORY(error)
                            : selector.best ? finish(&solver->problem, solver->policy, selector.best, error)
                                            : refuse_budgets(solver, &selector, error);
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

/* A request gives the layout of the state alone, so the inputs are taken out of it. */
trainrt_status planner_run_round_layout(const trainrt_trace *trace, const plan_layout *layout,
                                        planner_request request, trainrt_plan **plan, trainrt_error *error)
{
    plan_layout state = *layout;
    state.places[TIER_HOST] = NEW_ARRAY(plan_place, layout->counts[TIER_HOST]);
    if (state.places[TIER_HOST] == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    state.counts[TIER_HOST] = 0;
    for (int32_t i = 0; i < layout->counts[TIER_HOST]; i++) {
        if (trace->tensors[layout->places[TIER_HOST][i].tensor].kind != TRAINRT_INPUT) {
            state.places[TIER_HOST][state.counts[TIER_HOST]++] = layout->places[TIER_HOST][i];
        }
    }
    request.state_layout = &state;
    trainrt_status status = planner_run(trace, &request, plan, error);
    memory_free(state.places[TIER_HOST]);
    return status;
}

trainrt_status planner_run_update(planned_program *programs, int32_t count, const planner_request *request,
                                  trainrt_error *error)
{
    TRY(planner_run(programs[0].trace, request, &programs[0].plan, error));
    for (int32_t i = 1; i < count; i++) {
        trainrt_status status = planner_run_round_layout(programs[i].trace, &programs[0].plan->layout,
                                                         *request, &programs[i].plan, error);
        for (int32_t made = 0; status != TRAINRT_OK && made < i; made++) {
            plan_destroy(programs[made].plan);
            programs[made].plan = NULL;
        }
        TRY(status);
    }
    return TRAINRT_OK;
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
