/* The planner's entry: checks the request, runs a policy, and finishes the plan or explains why there is
 * none. */
#include "planner/planner.h"

#include <inttypes.h>

#include "base/size.h"
#include "base/text.h"
#include "planner/bound.h"
#include "planner/explain.h"
#include "planner/overrides.h"
#include "planner/policies/policy.h"

enum { PLAIN_PACK_WORK_PER_USE = 3000, MOST_BUDGET_TRIALS = 3 };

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
            if (problem->tensors[tensor].home == HOME_HOST) {
                return FAIL(error, TRAINRT_INVALID,
                            "%s starts on the host, but the trace has no link to copy it over",
                            problem->trace->tensors[tensor].name);
            }
        }
    }
    return TRAINRT_OK;
}

/* State that may not leave, and beside it the largest op. */
static int64_t least_with_fixed_state(const planning_problem *problem)
{
    int64_t state_bytes = 0;
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        const tensor_facts *facts = &problem->tensors[tensor];
        state_bytes += facts->home == HOME_DEVICE && !facts->may_swap ? facts->bytes : 0;
    }
    int64_t most_bytes = 0;
    for (int32_t op = 0; op < problem->op_count; op++) {
        int64_t bytes = problem->ops[op].least_bytes;
        for (int32_t i = 0; i < problem->ops[op].operand_count; i++) {
            const tensor_facts *facts = &problem->tensors[problem->ops[op].operands[i].tensor];
            bytes -= facts->home == HOME_DEVICE && !facts->may_swap ? facts->bytes : 0;
        }
        most_bytes = size_max(most_bytes, bytes);
    }
    return state_bytes + most_bytes;
}

/* The smallest budget that is not ruled out at a glance. */
static int64_t least_budget(const planning_problem *problem)
{
    int64_t bytes = size_max(problem->ops[problem->largest_op].least_bytes, least_with_fixed_state(problem));
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        const tensor_facts *facts = &problem->tensors[tensor];
        bytes = facts->device_at == NO_OFFSET ? bytes : size_max(bytes, facts->device_at + facts->bytes);
    }
    return bytes;
}

/* Every op once, in the trace's order, with nothing swapped or replayed but by an override. It does not
 * depend on the budget, so it fits in every budget from the one that it returns. */
static int64_t enter_plain_plan(plan_contest *contest, bool even_if_hopeless)
{
    run_schedule schedule = {0};
    schedule_as_overridden(&schedule, contest->problem);
    contest->out_of_memory |= schedule.failed;
    int64_t bytes = schedule.failed ? 0 : schedule_levels(&schedule, NULL);
    if (bytes <= contest->problem->budget_bytes || even_if_hopeless) {
        realize_options options = {
            .limit_bytes = 2 * LARGEST_TOTAL_BYTES,
            .pack_work = (int64_t)PLAIN_PACK_WORK_PER_USE * schedule.use_count,
            .only_if_packed = true,
            .tightly = true,
        };
        bytes = realize_packed(contest, &schedule, options).packed_bytes;
    }
    schedule_release(&schedule);
    return bytes;
}

/* With all state on the host, the allocator alone finds a plan in every budget that holds the largest op. */
static void enter_last_resort(plan_contest *contest)
{
    run_schedule schedule = {0};
    schedule_as_overridden(&schedule, contest->problem);
    for (int32_t tensor = 0; !schedule.failed && tensor < contest->problem->tensor_count; tensor++) {
        if (contest->problem->tensors[tensor].home == HOME_EITHER) {
            schedule_send_home(&schedule, tensor);
        }
    }
    realize_walked(contest, &schedule, &(walk_guide){0});
    schedule_release(&schedule);
}

static plan_contest hold_contest(const planning_problem *problem, const planning_policy *policy,
                                 planner_effort effort)
{
    plan_contest contest = contest_start(problem, effort);
    if (problem->budget_bytes < least_budget(problem)) {
        return contest;
    }
    enter_plain_plan(&contest, false);
    if (!contest.best && !contest.out_of_memory) {
        policy->run(&contest);
    }
    if (!contest.best && !contest.out_of_memory && problem->may_swap) {
        enter_last_resort(&contest);
    }
    return contest;
}

/* Looks for a budget that works, from a guess upwards, by planning in it. The plain plan's always does. */
static trainrt_status find_working_budget(planning_problem *problem, const planning_policy *policy,
                                          planner_effort effort, int64_t guess_bytes, int64_t *working_bytes,
                                          trainrt_error *error)
{
    plan_contest plain = contest_start(problem, effort);
    *working_bytes = enter_plain_plan(&plain, true);
    plan_destroy(plain.best);
    bool out_of_memory = plain.out_of_memory;
    for (int32_t trial = 0; trial < MOST_BUDGET_TRIALS && guess_bytes < *working_bytes && !out_of_memory;
         trial++) {
        problem_set_budget(problem, size_round_up(guess_bytes, problem->trace->alignment));
        plan_contest contest = hold_contest(problem, policy, effort);
        out_of_memory = contest.out_of_memory;
        *working_bytes = contest.best ? problem->budget_bytes : *working_bytes;
        plan_destroy(contest.best);
        int64_t halfway_bytes = guess_bytes + (*working_bytes - guess_bytes) / 2;
        guess_bytes =
            size_min(size_max(contest.least_device_bytes, guess_bytes + guess_bytes / 8), halfway_bytes);
        guess_bytes = contest.best ? INT64_MAX : guess_bytes;
    }
    return out_of_memory ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
}

static trainrt_status refuse(planning_problem *problem, const planning_policy *policy,
                             const planner_request *request, const plan_contest *contest,
                             trainrt_error *error)
{
    if (contest->least_host_bytes != INT64_MAX) {
        error_set(
            error, TRAINRT_DOES_NOT_FIT,
            "host budget %s is too small: within a budget of %s, the leanest plan found needs %s (%" PRId64
            " bytes) on the host",
            size_format(request->host_budget_bytes).text, size_format(request->budget_bytes).text,
            size_format(contest->least_host_bytes).text, contest->least_host_bytes);
        return TRAINRT_DOES_NOT_FIT;
    }
    char cause[512] = "";
    int64_t working_bytes = least_budget(problem);
    int64_t op_bytes = problem->ops[problem->largest_op].least_bytes;
    if (problem->budget_bytes < op_bytes) {
        text_append(cause, sizeof cause, "%.200s needs %s", problem->trace->ops[problem->largest_op].name,
                    size_format(op_bytes).text);
    } else if (problem->budget_bytes < working_bytes) {
        text_append(cause, sizeof cause,
                    "with the state that must stay on the device%s, it takes at least %s",
                    request->override_count ? " under these overrides" : "", size_format(working_bytes).text);
    } else if (request->override_count) {
        text_append(cause, sizeof cause, "no plan found in it obeys the overrides");
    } else {
        text_append(cause, sizeof cause, "policy %s finds no plan%s", policy->description.name,
                    problem->may_swap ? "" : " without swapping");
    }
    bool is_smallest = problem->may_swap && !request->override_count;
    if (!is_smallest) {
        int64_t guess_bytes =
            contest->least_device_bytes != INT64_MAX ? contest->least_device_bytes : working_bytes;
        guess_bytes = size_max(guess_bytes, problem->budget_bytes + 1);
        TRY(find_working_budget(problem, policy, request->effort, guess_bytes, &working_bytes, error));
    }
    error_set(
        error, TRAINRT_DOES_NOT_FIT, "budget %s is too small: %s; %s that works is %s (%" PRId64 " bytes)",
        size_format(request->budget_bytes).text, cause, is_smallest ? "the smallest budget" : "a budget",
        size_format(working_bytes).text, working_bytes);
    if (error) {
        error->working_budget_bytes = working_bytes;
    }
    return TRAINRT_DOES_NOT_FIT;
}

static trainrt_status finish(const planning_problem *problem, const planning_policy *policy,
                             trainrt_plan *plan, trainrt_error *error)
{
    const planner_request *request = problem->request;
    plan->budget_bytes = request->budget_bytes != TRAINRT_UNLIMITED
                             ? request->budget_bytes
                             : size_round_up(plan->cost.device_peak_bytes, problem->trace->alignment);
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
    if (!bound_plan(problem, plan, plan->budget_bytes, &plan->bound_seconds) ||
        !explain_plan(problem, rule, plan)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    return TRAINRT_OK;
}

static trainrt_status solve(planning_problem *problem, const planning_policy *policy,
                            const planner_request *request, trainrt_plan **plan, trainrt_error *error)
{
    TRY(check_link(problem, error));
    if (request->override_count && policy->family != POLICY_SEARCH) {
        return FAIL(error, TRAINRT_INVALID, "policy %s follows its own rule, so it takes no overrides",
                    policy->description.name);
    }
    if (request->override_count) {
        TRY(apply_overrides(problem, error));
    }
    plan_contest contest = hold_contest(problem, policy, request->effort);
    trainrt_status status = contest.out_of_memory ? FAIL_OUT_OF_MEMORY(error)
                            : contest.best        ? finish(problem, policy, contest.best, error)
                                                  : refuse(problem, policy, request, &contest, error);
    if (status != TRAINRT_OK) {
        plan_destroy(contest.best);
        return status;
    }
    *plan = contest.best;
    return TRAINRT_OK;
}

trainrt_status planner_run(const trainrt_trace *trace, const planner_request *request, trainrt_plan **plan,
                           trainrt_error *error)
{
    *plan = NULL;
    const planning_policy *policy;
    TRY(find_policy(request->policy, &policy, error));
    if (request->budget_bytes < 0 || request->host_budget_bytes < 0) {
        return FAIL(error, TRAINRT_INVALID, "a budget is negative");
    }
    planning_problem problem;
    trainrt_status status = problem_prepare(&problem, trace, request, policy->means, error);
    if (status == TRAINRT_OK) {
        status = solve(&problem, policy, request, plan, error);
    }
    problem_release(&problem);
    return status;
}

trainrt_status planner_refresh_bound(const trainrt_trace *trace, trainrt_plan *plan, trainrt_error *error)
{
    planner_request request = {.budget_bytes = plan->budget_bytes, .host_budget_bytes = TRAINRT_UNLIMITED};
    planning_problem problem;
    trainrt_status status = problem_prepare(&problem, trace, &request, MEANS_BOTH, error);
    if (status == TRAINRT_OK && !bound_plan(&problem, plan, plan->budget_bytes, &plan->bound_seconds)) {
        status = FAIL_OUT_OF_MEMORY(error);
    }
    problem_release(&problem);
    return status;
}
