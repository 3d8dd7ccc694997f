/* Checks a request, and runs its policy between a plain plan and a last resort. */
#include "planner/task.h"

#include "base/size.h"
#include "base/text.h"
#include "planner/schedule/overrides.h"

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
            if (problem->tensors[tensor].home == HOME_HOST) {
                return FAIL(error, TRAINRT_INVALID,
                            "%s starts on the host, but the trace has no link to copy it over",
                            problem->trace->tensors[tensor].name);
            }
        }
    }
    return TRAINRT_OK;
}

trainrt_status task_prepare(planning_task *task, const trainrt_trace *trace, const planner_request *request,
                            trainrt_error *error)
{
    *task = (planning_task){0};
    TRY(find_policy(request->policy, &task->policy, error));
    if (request->budget_bytes[TIER_DEVICE] < 0 || request->budget_bytes[TIER_HOST] < 0) {
        return FAIL(error, TRAINRT_INVALID, "a budget is negative");
    }
    TRY(problem_prepare(&task->problem, trace, request, task->policy->means, error));
    TRY(check_link(&task->problem, error));
    if (request->override_count && task->policy->family != POLICY_SEARCH) {
        return FAIL(error, TRAINRT_INVALID, "policy %s follows its own rule, so it takes no overrides",
                    task->policy->description.name);
    }
    return request->override_count ? apply_overrides(&task->problem, error) : TRAINRT_OK;
}

void task_release(planning_task *task)
{
    problem_release(&task->problem);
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

int64_t task_least_budget(const planning_task *task)
{
    const planning_problem *problem = &task->problem;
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
    if (bytes <= contest->problem->budget_bytes[TIER_DEVICE] || even_if_hopeless) {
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

plan_contest task_hold_contest(const planning_task *task)
{
    const planning_problem *problem = &task->problem;
    plan_contest contest = contest_start(problem, problem->request->effort);
    if (problem->budget_bytes[TIER_DEVICE] < task_least_budget(task)) {
        return contest;
    }
    enter_plain_plan(&contest, false);
    if (!contest.best && !contest.out_of_memory) {
        task->policy->run(&contest);
    }
    if (!contest.best && !contest.out_of_memory && problem->may_swap) {
        enter_last_resort(&contest);
    }
    return contest;
}

plan_contest task_find_any_plan(const planning_task *task)
{
    const planning_problem *problem = &task->problem;
    plan_contest contest = contest_start(problem, problem->request->effort);
    if (problem->may_swap && problem->budget_bytes[TIER_DEVICE] >= task_least_budget(task)) {
        enter_last_resort(&contest);
    }
    return contest.best || contest.out_of_memory ? contest : task_hold_contest(task);
}

bool task_measure_plain_plan(const planning_task *task, int64_t *bytes)
{
    plan_contest contest = contest_start(&task->problem, task->problem.request->effort);
    *bytes = enter_plain_plan(&contest, true);
    plan_destroy(contest.best);
    return !contest.out_of_memory;
}
