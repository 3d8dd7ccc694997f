/* Overrides, and the reasons that a plan gives. */
#include <fnmatch.h>

#include "base/size.h"
#include "tests/planner/traces.h"

/* Of several choices for a tensor, the first that is not to keep it; NULL if there is none. */
static const char *plan_reason(const trainrt_plan *plan, int32_t tensor)
{
    const char *reason = NULL;
    for (int32_t i = 0; i < plan->choice_count; i++) {
        const plan_choice *choice = &plan->choices[i];
        if (choice->tensor == tensor && choice->decision != DECISION_KEEP) {
            return plan_choice_reason(plan, i);
        }
        reason = choice->tensor == tensor ? plan_choice_reason(plan, i) : reason;
    }
    return reason;
}

typedef struct {
    int32_t fetches;
    int32_t makes;
} tensor_fate;

static tensor_fate fate_of(const trainrt_trace *trace, const trainrt_plan *plan, int32_t tensor)
{
    tensor_fate fate = {0};
    for (int32_t i = 0; i < plan->task_count; i++) {
        const plan_task *step = &plan->tasks[i];
        fate.fetches += step->kind == TASK_IN && step->index == tensor;
        fate.makes += step->kind == TASK_RUN && tensor_list_has(trace->ops[step->index].writes, tensor);
    }
    return fate;
}

static void assert_obeyed(const trainrt_trace *trace, const trainrt_plan *plan, int32_t tensor,
                          planner_decision decision)
{
    tensor_fate fate = fate_of(trace, plan, tensor);
    assert_int_equal(fate.fetches > 0, decision == DECISION_SWAP);
    assert_int_equal(fate.makes > 1, decision == DECISION_RECOMPUTE);
    assert_contains(plan_reason(plan, tensor), "an override asks for this");
}

static void overrides_hold_in_any_budget_and_the_last_counts(void **state)
{
    (void)state;
    static const planner_override overrides[] = {
        {"relu.[0-4]", DECISION_RECOMPUTE}, {"conv.[0-5]", DECISION_SWAP}, {"moment.*", DECISION_SWAP},
        {"conv.2", DECISION_KEEP},          {"weight.?", DECISION_KEEP},
    };
    trainrt_trace *trace = training_trace(1, 8);
    int64_t budgets[] = {TRAINRT_UNLIMITED, needs_of(trace).unconstrained_bytes / 2};
    for (size_t i = 0; i < COUNT_OF(budgets); i++) {
        planner_request request = request_for("auto", budgets[i]);
        request.overrides = overrides;
        request.override_count = COUNT_OF(overrides);
        trainrt_plan *plan = plan_for(trace, request);
        for (int32_t tensor = 0; tensor < trace->tensor_count; tensor++) {
            int32_t last = request.override_count - 1;
            while (last >= 0 && fnmatch(overrides[last].pattern, trace->tensors[tensor].name, 0) != 0) {
                last--;
            }
            if (last >= 0) {
                assert_obeyed(trace, plan, tensor, overrides[last].decision);
            }
        }
        plan_destroy(plan);
    }
    trace_destroy(trace);
}

static void an_override_that_can_never_hold_is_refused_with_the_cause(void **state)
{
    (void)state;
    static const struct {
        const char *policy;
        planner_override override;
        const char *words;
    } cases[] = {
        {"auto", {"nothing*", DECISION_KEEP}, "matches no tensor"},
        {"auto",
         {"weight.1", DECISION_RECOMPUTE},
         "cannot recompute weight.1, which matches \"weight.1\": it is state"},
        {"auto", {"images.0", DECISION_RECOMPUTE}, "it is an input"},
        {"auto", {"norm.*", DECISION_SWAP}, "ever idle"},
        {"swap", {"relu.1", DECISION_RECOMPUTE}, "replays nothing"},
        {"recompute", {"relu.1", DECISION_SWAP}, "copies only inputs"},
        {"chen", {"relu.1", DECISION_KEEP}, "takes no overrides"},
        {"auto", {NULL, DECISION_KEEP}, "lacks a pattern"},
    };
    trainrt_trace *trace = training_trace(1, 3);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        planner_request request = request_for(cases[i].policy, TRAINRT_UNLIMITED);
        request.overrides = &cases[i].override;
        request.override_count = 1;
        trainrt_plan *plan;
        assert_fails(planner_run(trace, &request, &plan, &error), TRAINRT_INVALID, cases[i].words);
    }
    trace_destroy(trace);
}

static void keeping_too_much_names_a_budget_that_works(void **state)
{
    (void)state;
    trainrt_trace *trace = training_trace(1, 5);
    planner_request request = request_for("auto", needs_of(trace).unconstrained_bytes / 2);
    request.overrides = &(planner_override){"[cr]*", DECISION_KEEP};
    request.override_count = 1;
    trainrt_plan *plan;
    trainrt_error error = {0};
    assert_int_equal(planner_run(trace, &request, &plan, &error), TRAINRT_DOES_NOT_FIT);
    assert_contains(error.message, "overrides");
    request.budget_bytes[TIER_DEVICE] = error.working_budget_bytes;
    plan_destroy(plan_for(trace, request));
    trace_destroy(trace);
}

static void on_any_graph_an_override_is_obeyed_or_refused(void **state)
{
    (void)state;
    int32_t obeyed[DECISION_COUNT] = {0};
    for (uint64_t seed = 0; seed < 150; seed++) {
        trainrt_trace *trace = random_trace(seed, 14);
        int32_t tensor = 4 + (int32_t)(seed % 4);
        planner_override override = {trace->tensors[tensor].name, (planner_decision)(seed % DECISION_COUNT)};
        planner_request request = request_for("auto", needs_of(trace).unconstrained_bytes * 3 / 4);
        request.overrides = &override;
        request.override_count = 1;
        trainrt_plan *plan;
        trainrt_error error = {0};
        trainrt_status status = planner_run(trace, &request, &plan, &error);
        require(status <= TRAINRT_DOES_NOT_FIT, "%s", error.message);
        if (status == TRAINRT_OK && trace->tensors[tensor].kind != TRAINRT_OUTPUT) {
            tensor_fate fate = fate_of(trace, plan, tensor);
            assert_int_equal(fate.fetches > 0, override.decision == DECISION_SWAP);
            assert_int_equal(fate.makes > 1, override.decision == DECISION_RECOMPUTE);
            obeyed[override.decision]++;
        }
        plan_destroy(plan);
        trace_destroy(trace);
    }
    assert_true(obeyed[DECISION_KEEP] > 5 && obeyed[DECISION_SWAP] > 5 && obeyed[DECISION_RECOMPUTE] > 5);
}

static void every_tensor_that_leaves_has_a_reason_that_says_how(void **state)
{
    (void)state;
    trainrt_trace *trace = training_trace(2, 10);
    trainrt_plan *plan = plan_for(trace, request_for("auto", needs_of(trace).unconstrained_bytes / 3));
    assert_true(plan->cost.replays > 0 && plan->cost.copied_bytes[TASK_OUT] > 0);
    for (int32_t tensor = 1; tensor < trace->tensor_count; tensor++) {
        tensor_fate fate = fate_of(trace, plan, tensor);
        const char *reason = plan_reason(plan, tensor);
        if (fate.fetches > 0 || fate.makes > 1) {
            require(reason && !test_contains(reason, "kept"), "%s has no reason",
                    trace->tensors[tensor].name);
        } else if (reason) {
            assert_contains(reason, "kept");
        }
    }
    for (int32_t i = 0; i < plan->choice_count; i++) {
        const plan_choice *choice = &plan->choices[i];
        assert_int_equal(choice->task < 0, choice->decision == DECISION_KEEP);
        assert_true(choice->task < 0 ||
                    (plan->tasks[choice->task].kind == TASK_RUN) == (choice->decision == DECISION_RECOMPUTE));
    }
    plan_destroy(plan);
    trace_destroy(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overrides_hold_in_any_budget_and_the_last_counts),
        cmocka_unit_test(an_override_that_can_never_hold_is_refused_with_the_cause),
        cmocka_unit_test(keeping_too_much_names_a_budget_that_works),
        cmocka_unit_test(on_any_graph_an_override_is_obeyed_or_refused),
        cmocka_unit_test(every_tensor_that_leaves_has_a_reason_that_says_how),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
