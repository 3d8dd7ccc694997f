/* Building and validating traces. */
#include "planner/trace.h"
#include "tests/support/testing.h"

static void a_read_before_the_write_is_refused(void **state)
{
    (void)state;
    trainrt_trace *trace;
    int32_t first[] = {0};
    assert_ok(trace_create("tiny", 1, &trace, &error));
    assert_ok(trace_add_tensor(trace, &(trace_tensor){"y", 4, TRAINRT_ACTIVATION, false}, &error));
    assert_ok(trace_add_op(trace, &(trace_op){.name = "use", .reads = {first, 1}}, &error));
    assert_fails(trace_validate(trace, &error), TRAINRT_INVALID, "op 0 (use): reads tensor 0 (y) before");
    trace_destroy(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_read_before_the_write_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
