/* The table of ops on the emulated GPU, and the choices that the products make. */
#include "tests/cuda/support.h"

static void every_case_agrees_with_the_reference(void **state)
{
    (void)state;
    use_emulator_with_seed(1);
    message_log log = {0};
    device *gpu = open_gpu(gpu_options(&log));
    int failures = 0;
    for (int32_t index = 0, count = conformance_case_count(); index < count; index++) {
        trainrt_error error;
        double worst_error;
        if (conformance_run(gpu, index, &worst_error, &error) != TRAINRT_OK) {
            print_error("%s\n", error.message);
            failures++;
        }
    }
    assert_int_equal(failures, 0);
    assert_string_equal(log.last, "");
    assert_null(gpu->methods->find_kernel("no such op"));
    close_gpu(gpu);
}

static void a_bias_is_added_where_cublas_has_no_epilogue(void **state)
{
    (void)state;
    emulator_settings settings = emulator_defaults();
    settings.lacks_bias_epilogue = true;
    use_emulator(settings);
    device *gpu = open_gpu(gpu_options(NULL));
    assert_case_passes(gpu, find_case("linear", "f32: 37x45 19x45 19 37x19"));
    assert_case_passes(gpu, find_case("linear", "bf16: 64x128 96x128 96 -"));
    close_gpu(gpu);
}

/* The cases pass without the flag, and TF32 is too coarse for them. */
static void tf32_is_used_only_when_it_is_allowed(void **state)
{
    (void)state;
    use_emulator_with_seed(2);
    trainrt_device_options options = gpu_options(NULL);
    options.allow_tf32 = 1;
    device *gpu = open_gpu(options);
    assert_contains(gpu->facts.description, "TF32");
    const int32_t cases[] = {find_case("linear", "f32: 64x128"), find_case("conv2d", "f32: 3x7x7x64")};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        double worst_error;
        assert_fails(conformance_run(gpu, cases[i], &worst_error, &error), TRAINRT_DEVICE_ERROR, "tolerance");
        assert_true(worst_error < 200);
    }
    assert_case_passes(gpu, find_case("linear", "bf16: 64x128"));
    close_gpu(gpu);
}

static void a_library_without_an_algorithm_is_named(void **state)
{
    (void)state;
    emulator_settings settings = emulator_defaults();
    settings.lacks_engines = true;
    use_emulator(settings);
    device *gpu = open_gpu(gpu_options(NULL));
    double worst_error;
    assert_fails(conformance_run(gpu, find_case("linear", "f32"), &worst_error, &error), TRAINRT_DEVICE_ERROR,
                 "cuBLAS has no algorithm");
    assert_fails(conformance_run(gpu, find_case("conv2d", "f32"), &worst_error, &error), TRAINRT_DEVICE_ERROR,
                 "no deterministic engine");
    close_gpu(gpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_case_agrees_with_the_reference),
        cmocka_unit_test(a_bias_is_added_where_cublas_has_no_epilogue),
        cmocka_unit_test(tf32_is_used_only_when_it_is_allowed),
        cmocka_unit_test(a_library_without_an_algorithm_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
