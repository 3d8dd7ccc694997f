/* Each allocation fails in turn. The call says so, and the sanitizers see that nothing leaks. */
#include "tests/faults/turns.h"
#include "tests/library/sample_ops.h"
#include "tests/library/toy_step.h"

static void fail_each_allocation(trainrt_status (*attempt)(void *context, trainrt_error *error),
                                 void *context)
{
    fault_turn turn = {0};
    while (turn_begin(&turn)) {
        trainrt_error error = {0};
        trainrt_status status = attempt(context, &error);
        require(status == (turn_end(&turn) ? TRAINRT_OUT_OF_MEMORY : TRAINRT_OK), "allocation %d: %s",
                turn.failures, error.message);
    }
    assert_true(turn.failures > 10);
}

static trainrt_status compile_custom_ops(void *context, trainrt_error *error)
{
    trainrt_graph *g;
    TRY(trainrt_graph_create(&g, error));
    define_sample_ops(g, NULL);
    trainrt_value x = trainrt_graph_parameter(g, "x", SHAPE(1), NULL);
    x = APPLY(g, "gate", VALUES(x), NO_SETTINGS);
    trainrt_graph_loss(g, APPLY(g, "product", VALUES(x, x), SETTINGS({"factor", 1})));
    compiled_program program = {0};
    program_options options = {.slice_limit_bytes = 1024};
    assert_int_equal(optimizer_choose("sgd", NULL, 0, &options.optimizer, error), TRAINRT_OK);
    trainrt_status status = program_compile(g, &options, context, &program, error);
    program_release(&program);
    trainrt_graph_destroy(g);
    return status;
}

static void custom_ops_survive(void **state)
{
    (void)state;
    device *target;
    assert_ok(device_open(&(trainrt_device_options){.name = "ref"}, &target, &error));
    fail_each_allocation(compile_custom_ops, target);
    device_destroy(target);
}

static trainrt_status make_runner(void *plan, trainrt_error *error)
{
    trainrt_trace *trace;
    TRY(toy_trace(0, &trace, error));
    trainrt_runner *runner = NULL;
    trainrt_status status = trainrt_runner_create(trace, plan, &runner, error);
    trainrt_runner_destroy(runner);
    trainrt_trace_destroy(trace);
    return status;
}

static void builders_and_runners_survive(void **state)
{
    (void)state;
    trainrt_trace *trace;
    trainrt_plan *plan;
    assert_ok(toy_trace(0, &trace, &error));
    assert_ok(trainrt_plan_create(trace, NULL, &plan, &error));
    fail_each_allocation(make_runner, plan);
    trainrt_plan_destroy(plan);
    trainrt_trace_destroy(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(custom_ops_survive),
        cmocka_unit_test(builders_and_runners_survive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
