/* Runs the conformance table on the ref device, and on the cpu device in each of its configurations. */
#include "base/text.h"
#include "runtime/check/conformance/conformance.h"
#include "tests/support/testing.h"

typedef struct {
    const char *title;
    const char *device;
    int32_t threads;
    const char *instructions; /* a cap, so a processor without them runs the best that it has */
    const char *products;
} configuration;

static const configuration configurations[] = {
    {"table: ref", "ref", 1, "", ""},
#ifdef TRAINRT_WITH_CPU
    {"table: cpu, 1 thread", "cpu", 1, "", ""},
    {"table: baseline, 2 threads", "cpu", 2, "baseline", "own"},
    {"table: AVX2, 2 threads", "cpu", 2, "avx2", "own"},
    {"table: AVX-512, 3 threads", "cpu", 3, "avx512", "own"},
    {"table: AVX-512 with bf16, 2 threads", "cpu", 2, "avx512-bf16", "own"},
    {"forced: oneDNN, 3 threads", "cpu", 3, "", "onednn"},
#endif
};

static bool applies(const configuration *chosen, const char *op)
{
    return !text_equal(chosen->products, "onednn") || test_contains(op, "linear") ||
           test_contains(op, "conv2d");
}

static void passes_the_table(void **state)
{
    const configuration *chosen = *state;
    setenv("TRAINRT_CPU_INSTRUCTIONS", chosen->instructions, 1);
    setenv("TRAINRT_CPU_PRODUCTS", chosen->products, 1);
    trainrt_device_options options = {
        .size = sizeof options, .name = chosen->device, .threads = chosen->threads};
    device *opened = NULL;
    assert_ok(device_open(&options, &opened, &error));
    assert_ok(opened->methods->allocate_arena(opened, CONFORMANCE_ARENA_BYTES, &error));
    int32_t passed = 0;
    int32_t failed = 0;
    double worst_error = 0;
    for (int32_t i = 0, count = conformance_case_count(); i < count; i++) {
        trainrt_error error = {0};
        double case_error = 0;
        if (!applies(chosen, conformance_describe(i).op)) {
            continue;
        }
        if (conformance_run(opened, i, &case_error, &error) == TRAINRT_OK) {
            passed++;
            worst_error = case_error > worst_error ? case_error : worst_error;
        } else {
            failed++;
            print_error("%s\n", error.message);
        }
    }
    print_message("%s: %d cases passed, the worst at %.2f of its tolerance\n", opened->facts.description,
                  passed, worst_error);
    device_destroy(opened);
    assert_int_equal(failed, 0);
    assert_true(passed > 0);
}

/* The argument, if there is one, is a pattern of the titles to run. */
int main(int argument_count, char **arguments)
{
    if (argument_count > 1) {
        cmocka_set_test_filter(arguments[1]);
    }

    struct CMUnitTest tests[COUNT_OF(configurations)];
    for (size_t i = 0; i < COUNT_OF(configurations); i++) {
        tests[i] = (struct CMUnitTest){.name = configurations[i].title,
                                       .test_func = passes_the_table,
                                       .initial_state = (void *)&configurations[i]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
