/* Each allocation fails in turn. The call says so, and the sanitizers see that nothing leaks. */
#include "base/memory.h"
#include "tests/library/sample_ops.h"
#include "tests/library/toy_step.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
void *__real_memory_allocate(int64_t count, size_t item_bytes);
void *__wrap_memory_allocate(int64_t count, size_t item_bytes);
bool __real_memory_reserve(void *items_pointer, int32_t *capacity, int64_t needed, size_t item_bytes);
bool __wrap_memory_reserve(void *items_pointer, int32_t *capacity, int64_t needed, size_t item_bytes);

static int64_t calls_until_failure = -1;

void *__wrap_memory_allocate(int64_t count, size_t item_bytes)
{
    return calls_until_failure-- == 0 ? NULL : __real_memory_allocate(count, item_bytes);
}

bool __wrap_memory_reserve(void *items_pointer, int32_t *capacity, int64_t needed, size_t item_bytes)
{
    return (needed <= *capacity || calls_until_failure-- != 0) &&
           __real_memory_reserve(items_pointer, capacity, needed, item_bytes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void fail_each_allocation(trainrt_status (*attempt)(void *context, trainrt_error *error),
                                 void *context)
{
    for (int64_t call = 0;; call++) {
        trainrt_error error = {0};
        calls_until_failure = call;
        trainrt_status status = attempt(context, &error);
        bool failed = calls_until_failure < 0;
        calls_until_failure = -1;
        require(status == (failed ? TRAINRT_OUT_OF_MEMORY : TRAINRT_OK), "allocation %d: %s", (int)call,
                error.message);
        if (!failed) {
            assert_true(call > 10);
            return;
        }
    }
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
