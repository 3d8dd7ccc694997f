/* The baseline policies, and the search against them. */
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "planner/search/search.h"
#include "tests/planner/traces.h"

static int64_t share_of(const trainrt_trace *trace, double share)
{
    return size_max((int64_t)(share * (double)needs_of(trace).unconstrained_bytes),
                    needs_of(trace).largest_op_bytes);
}

/* A policy that does not swap may refuse, and must then name a budget that works. */
static trainrt_plan *classic_plan(const trainrt_trace *trace, const planning_policy *policy,
                                  int64_t budget_bytes)
{
    planner_request request = request_for(policy->description.name, budget_bytes);
    trainrt_plan *plan;
    trainrt_error refusal = {0};
    if (planner_run(trace, &request, &plan, &refusal) != TRAINRT_OK) {
        require(refusal.status == TRAINRT_DOES_NOT_FIT && !(policy->techniques & ALLOW_SWAP), "%s",
                refusal.message);
        plan_destroy(plan_for(trace, request_for(policy->description.name, refusal.working_budget_bytes)));
        return NULL;
    }
    assert_true((policy->techniques & ALLOW_REPLAY) || plan->cost.replays == 0);
    assert_true((policy->techniques & ALLOW_SWAP) || plan->cost.copied_bytes[TASK_OUT] == 0);
    return plan;
}

static void assert_auto_wins(const trainrt_trace *trace, int64_t budget_bytes, planner_effort effort,
                             double tolerance)
{
    planner_request request = request_for("auto", budget_bytes);
    request.effort = effort;
    trainrt_plan *best = plan_for(trace, request);
    const planning_policy *policy;
    for (int32_t i = 0; (policy = policy_at(i)) != NULL; i++) {
        trainrt_plan *plan =
            policy->family == POLICY_SEARCH ? NULL : classic_plan(trace, policy, budget_bytes);
        require(!plan || best->cost.seconds <= plan->cost.seconds * tolerance, "%s is faster",
                policy->description.name);
        plan_destroy(plan);
    }
    plan_destroy(best);
}

static void every_policy_plans_any_graph_and_none_beats_auto(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 90; seed++) {
        trainrt_trace *trace = seed % 16 ? random_trace(seed, (int32_t)(seed % 40)) : training_trace(seed, 8);
        assert_auto_wins(trace, share_of(trace, 0.35 * (double)(seed % 3)), EFFORT_NORMAL, 1.01);
        trace_destroy(trace);
    }
}

static void auto_keeps_up_on_a_trace_too_large_to_try_them_all(void **state)
{
    (void)state;
    trainrt_trace *trace = training_trace(3, 24);
    assert_auto_wins(trace, share_of(trace, 0.3), EFFORT_NORMAL, 1.01);
    trace_destroy(trace);
}

static void at_high_effort_auto_is_never_slower(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 3; seed++) {
        trainrt_trace *trace = random_trace(seed, 12);
        assert_auto_wins(trace, share_of(trace, 0.5), EFFORT_HIGH, 1 + 1e-10);
        trace_destroy(trace);
    }
}

static int32_t count_copies_out(const trainrt_trace *trace, const trainrt_plan *plan, const char *prefix)
{
    int32_t count = 0;
    for (int32_t i = 0; i < plan->task_count; i++) {
        count += plan->tasks[i].kind == TASK_OUT &&
                 strncmp(trace->tensors[plan->tasks[i].index].name, prefix, strlen(prefix)) == 0;
    }
    return count;
}

static int32_t count_runs(const trainrt_trace *trace, const trainrt_plan *plan, const char *name)
{
    int32_t count = 0;
    for (int32_t i = 0; i < plan->task_count; i++) {
        count += plan->tasks[i].kind == TASK_RUN && text_equal(trace->ops[plan->tasks[i].index].name, name);
    }
    return count;
}

static void each_policy_follows_its_rule(void **state)
{
    (void)state;
    enum { LAYERS = 16 };
    trainrt_trace *trace = training_trace(5, LAYERS);
    int64_t budget_bytes = share_of(trace, 0.8);

    trainrt_plan *plan = plan_for(trace, request_for("vdnn-all", budget_bytes));
    assert_int_equal(count_copies_out(trace, plan, "conv."), LAYERS);
    assert_int_equal(count_copies_out(trace, plan, "relu."), LAYERS);
    plan_destroy(plan);

    for (int32_t dynamic = 0; dynamic < 2; dynamic++) {
        plan = plan_for(trace, request_for(dynamic ? "vdnn-dyn" : "vdnn-conv", budget_bytes));
        assert_int_equal(count_copies_out(trace, plan, "conv."), 0);
        assert_int_equal(count_copies_out(trace, plan, "relu."), LAYERS - 1);
        plan_destroy(plan);
    }

    static const char *const light_replayers[] = {"superneurons", "echo"};
    for (size_t i = 0; i < COUNT_OF(light_replayers); i++) {
        plan = plan_for(trace, request_for(light_replayers[i], budget_bytes));
        assert_int_equal(count_runs(trace, plan, "conv"), LAYERS);
        assert_int_equal(count_runs(trace, plan, "relu"), 2 * LAYERS);
        plan_destroy(plan);
    }

    plan = plan_for(trace, request_for("chen", share_of(trace, 0.55)));
    assert_in_range(count_runs(trace, plan, "conv"), LAYERS + LAYERS / 4, 2 * LAYERS - 1);
    plan_destroy(plan);

    /* The link is fast enough to hide a fifth of the tensors, but not three fifths. */
    plan = plan_for(trace, request_for("capuchin", budget_bytes));
    assert_true(plan->cost.replays == 0 && plan->cost.copied_bytes[TASK_OUT] > 0);
    plan_destroy(plan);
    plan = plan_for(trace, request_for("capuchin", share_of(trace, 0.35)));
    assert_true(plan->cost.replays > 0 && plan->cost.copied_bytes[TASK_OUT] > 0);
    plan_destroy(plan);
    trace_destroy(trace);
}

static void an_unknown_policy_is_refused_with_the_known_ones(void **state)
{
    (void)state;
    trainrt_trace *trace = random_trace(1, 3);
    planner_request request = request_for("vdnn", MIB);
    trainrt_plan *plan;
    assert_fails(planner_run(trace, &request, &plan, &error), TRAINRT_INVALID, "vdnn-all, vdnn-conv");
    trace_destroy(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_policy_plans_any_graph_and_none_beats_auto),
        cmocka_unit_test(auto_keeps_up_on_a_trace_too_large_to_try_them_all),
        cmocka_unit_test(at_high_effort_auto_is_never_slower),
        cmocka_unit_test(each_policy_follows_its_rule),
        cmocka_unit_test(an_unknown_policy_is_refused_with_the_known_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
