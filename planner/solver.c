/* A solver first tries the plain plan, which keeps everything on the device. If that does not fit it runs
 * the policy, and if that finds nothing, a slow fallback plan that always exists when swapping is allowed. */
#include "planner/solver.h"

#include "base/size.h"
#include "base/text.h"
#include "planner/search/overrides.h"

/* The plain plan's packing sets the arena's size, so it gets this much work to become tight. Not tuned. */
enum { PLAIN_PACK_WORK_PER_USE = 3000 };

static trainrt_status find_policy(const char *name, const planning_policy **policy, trainrt_error *error)
{
    char known[512] = "";
    for (int32_t i = 0; (*policy = policy_at(i)) != NULL; i++) {
        if (text_equal((*policy)->description.name, name ? name : "auto")) {
            return TRAINRT_OK;
        }
        text_append_item(known, sizeof known, (*policy)->description.name);
    }
    return FAIL(error, TRAINRT_INVALID, "there is no policy \"%.60s\"; the policies are %s", name, known);
}

static trainrt_status check_link(const planning_problem *problem, trainrt_error *error)
{
    for (int32_t op = 0; !problem->trace->link.present && op < problem->op_count; op++) {
        for (int32_t i = 0; i < problem->ops[op].operand_count; i++) {
            int32_t tensor = problem->ops[op].operands[i].tensor;
            if (problem->tensors[tensor].residency == RESIDENCY_HOST) {
                return FAIL(error, TRAINRT_INVALID,
                            "%s starts on the host, but the trace has no link to copy it over",
                            problem->trace->tensors[tensor].name);
            }
        }
    }
    return TRAINRT_OK;
}

trainrt_status solver_prepare(plan_solver *solver, const trainrt_trace *trace, const planner_request *request,
                              trainrt_error *error)
{
    *solver = (plan_solver){0};
    TRY(find_policy(request->policy, &solver->policy, error));
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        if (request->budget_bytes[tier] < 0) {
            return FAIL(error, TRAINRT_INVALID, "a budget is negative");
        }
    }
    TRY(problem_prepare(&solver->problem, trace, request, solver->policy->techniques, error));
    TRY(check_link(&solver->problem, error));
    if (request->override_count && solver->policy->family != POLICY_SEARCH) {
        return FAIL(error, TRAINRT_INVALID, "policy %s follows its own rule, so it takes no overrides",
                    solver->policy->description.name);
    }
    return request->override_count ? apply_overrides(&solver->problem, error) : TRAINRT_OK;
}

void solver_release(plan_solver *solver)
{
    problem_release(&solver->problem);
}

/* Every op once, in the trace's order, with nothing swapped or replayed but by an override. It does not
 * depend on the budget, so it fits in every budget from the one that it returns. */
static int64_t offer_plain_plan(plan_selector *selector, bool even_if_hopeless)
{
    run_schedule schedule = {0};
    schedule_as_overridden(&schedule, selector->problem);
    selector->out_of_memory |= schedule.failed;
    int64_t bytes = schedule.failed ? 0 : schedule_levels(&schedule, NULL);
    if (bytes <= selector->problem->budget_bytes[TIER_DEVICE] || even_if_hopeless) {
        lowering_options options = {
            .limit_bytes = UNLIMITED_BYTES,
            .pack_work = (int64_t)PLAIN_PACK_WORK_PER_USE * schedule.use_count,
            .only_if_packed = true,
            .tightly = true,
        };
        bytes = lower_packed(selector, &schedule, options).packed_bytes;
    }
    schedule_release(&schedule);
    return bytes;
}

/* With all state on the host, the allocator alone finds a plan in every budget that holds the largest op. */
static void offer_fallback_plan(plan_selector *selector)
{
    run_schedule schedule = {0};
    schedule_as_overridden(&schedule, selector->problem);
    for (int32_t tensor = 0; !schedule.failed && tensor < selector->problem->tensor_count; tensor++) {
        if (selector->problem->tensors[tensor].residency == RESIDENCY_EITHER) {
            schedule_offload_state(&schedule, tensor);
        }
    }
    lower_unpacked(selector, &schedule, &(allocator_options){0});
    schedule_release(&schedule);
}

/* Whether the state alone is more than all tiers hold together. */
static bool is_hopeless(const planning_problem *problem)
{
    double room_bytes = 0;
    for (memory_tier tier = 0; tier <= link_slowest_tier(&problem->trace->link); tier++) {
        room_bytes += (double)problem->budget_bytes[tier];
    }
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        const tensor_facts *facts = &problem->tensors[tensor];
        room_bytes -= facts->is_state && !facts->in_file ? (double)problem->trace->tensors[tensor].bytes : 0;
    }
    return room_bytes < 0;
}

plan_selector solver_find_best_plan(const plan_solver *solver)
{
    const planning_problem *problem = &solver->problem;
    plan_selector selector = selector_start(problem, problem->request->effort);
    if (problem->budget_bytes[TIER_DEVICE] < problem_least_budget(problem)) {
        return selector;
    }
    offer_plain_plan(&selector, false);
    if (!selector.best && !selector.out_of_memory && !(problem->may_swap && is_hopeless(problem))) {
        solver->policy->run(&selector);
    }
    if (!selector.best && !selector.out_of_memory && problem->may_swap) {
        offer_fallback_plan(&selector);
    }
    return selector;
}

plan_selector solver_find_any_plan(const plan_solver *solver)
{
    const planning_problem *problem = &solver->problem;
    plan_selector selector = selector_start(problem, problem->request->effort);
    if (problem->may_swap && problem->budget_bytes[TIER_DEVICE] >= problem_least_budget(problem)) {
        offer_fallback_plan(&selector);
    }
    return selector.best || selector.out_of_memory ? selector : solver_find_best_plan(solver);
}

bool solver_measure_plain_plan(const plan_solver *solver, int64_t *bytes)
{
    plan_selector selector = selector_start(&solver->problem, solver->problem.request->effort);
    *bytes = offer_plain_plan(&selector, true);
    plan_destroy(selector.best);
    return !selector.out_of_memory;
}
