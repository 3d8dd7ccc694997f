/* What the cpu kernels promise beyond their results: settings, denormals, and leaving the caller alone. */
#include <fenv.h>
#include <float.h>
#include <omp.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "ops/kernels/cpu/kernels.h"
#include "ops/kernels/numerics.h"
#include "tests/support/testing.h"

static int clear_settings(void **state)
{
    (void)state;
    return unsetenv("TRAINRT_CPU_INSTRUCTIONS") | unsetenv("TRAINRT_CPU_PRODUCTS");
}

static void refuses_bad_settings(void **state)
{
    (void)state;
    cpu_context *context = NULL;
    assert_fails(cpu_context_create(0, &context, &error), TRAINRT_INVALID, "at least 1 thread");
    setenv("TRAINRT_CPU_PRODUCTS", "mkl", 1);
    assert_fails(cpu_context_create(1, &context, &error), TRAINRT_INVALID, "auto, own or onednn");
    setenv("TRAINRT_CPU_INSTRUCTIONS", "avx3", 1);
    assert_fails(cpu_context_create(1, &context, &error), TRAINRT_INVALID, "baseline, avx2, avx512 or");
    assert_null(context);
    assert_null(cpu_find_kernel("no_such_op"));
}

static void obeys_a_cap_on_instructions(void **state)
{
    (void)state;
    setenv("TRAINRT_CPU_INSTRUCTIONS", "baseline", 1);
    cpu_context *context = NULL;
    assert_ok(cpu_context_create(1, &context, &error));
    assert_string_equal(cpu_context_abilities(context).instructions, "baseline");
    cpu_context_destroy(context);
}

enum { SIDE = 256, ELEMENTS = SIDE * SIDE, THREADS = 3 };

static float *filled(float value)
{
    float *values = memory_allocate_aligned(ELEMENTS * sizeof(float), 256);
    require(values != NULL, "out of memory");
    for (int i = 0; i < ELEMENTS; i++) {
        values[i] = value;
    }
    return values;
}

static void run(const op_signature *signature, void *const *inputs, void *output)
{
    cpu_context *context = NULL;
    assert_ok(cpu_context_create(THREADS, &context, &error));
    op_call call = {.signature = signature, .inputs = inputs, .outputs = &output, .context = context};
    const op_kernel *kernel = cpu_find_kernel(signature->op);
    int64_t workspace_bytes = 0;
    assert_ok(kernel->prepare(context, signature, &call.prepared, &workspace_bytes, &error));
    call.workspace = memory_allocate_aligned((size_t)workspace_bytes + 1, 256);
    require(call.workspace != NULL, "out of memory");
    assert_ok(kernel->run(&call, &error));
    kernel->release(call.prepared);
    cpu_context_destroy(context);
    memory_free(call.workspace);
}

/* Runs a linear layer on constant matrices, and checks that every element is `expected`. */
static void check_linear(float x_value, float weight_value, float expected)
{
    tensor_type square = TYPE(TRAINRT_F32, SIDE, SIDE);
    tensor_type types[4] = {square, square};
    void *inputs[4] = {filled(x_value), filled(weight_value)};
    float *y = filled(-1);
    run(
        &(op_signature){
            .op = "linear", .inputs = types, .outputs = &square, .input_count = 4, .output_count = 1},
        inputs, y);
    for (int i = 0; i < ELEMENTS; i++) {
        require(y[i] == expected, "element %d is %g", i, y[i]);
    }
    memory_free(inputs[0]);
    memory_free(inputs[1]);
    memory_free(y);
}

/* Pages that are only read take no memory. */
static void reaches_past_two_billion_elements(void **state)
{
    (void)state;
    tensor_type types[2] = {TYPE(TRAINRT_BF16, (INT64_C(1) << 31) / SIDE + 1, SIDE)};
    tensor_type row = TYPE(TRAINRT_F32, SIDE);
    size_t bytes = (size_t)type_bytes(types);
    uint16_t *x =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(x != MAP_FAILED, "cannot map the tensor");
    madvise(x, bytes, MADV_HUGEPAGE);
    x[SIDE - 1] = bf16_from_float(1);
    x[type_elements(types) - 1] = bf16_from_float(2);
    float *sums = filled(-1);
    run(
        &(op_signature){
            .op = "sum_rows", .inputs = types, .outputs = &row, .input_count = 2, .output_count = 1},
        (void *[]){x, NULL}, sums);
    assert_true(sums[0] == 0 && sums[SIDE - 1] == 3);
    memory_free(sums);
    munmap(x, bytes);
}

static int count_threads_with_denormals(void)
{
    int count = 0;
#pragma omp parallel num_threads(THREADS) reduction(+ : count)
    {
        volatile float smallest = FLT_MIN;
        volatile float half = smallest / 2;
        count += half > 0;
    }
    return count;
}

static void flushes_denormals_and_restores_the_callers_settings(void **state)
{
    setenv("TRAINRT_CPU_PRODUCTS", *state, 1);
    omp_set_num_threads(7);
    fesetround(FE_UPWARD);

    check_linear(2, 3, 6 * SIDE);
    check_linear(0x1p-140F, 0x1p100F, 0);

    assert_int_equal(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    assert_int_equal(count_threads_with_denormals(), THREADS);
    assert_int_equal(omp_get_max_threads(), 7);
}

/* Inside the application's own parallel region, OpenMP gives a team of one. */
static void runs_with_fewer_threads_than_it_asks_for(void **state)
{
    (void)state;
    setenv("TRAINRT_CPU_PRODUCTS", "own", 1);
    int levels = omp_get_max_active_levels();
    omp_set_max_active_levels(0);
    check_linear(2, 3, 6 * SIDE);
    omp_set_max_active_levels(levels);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(refuses_bad_settings, clear_settings),
        cmocka_unit_test_setup(obeys_a_cap_on_instructions, clear_settings),
        cmocka_unit_test_prestate_setup_teardown(flushes_denormals_and_restores_the_callers_settings,
                                                 clear_settings, NULL, "own"),
        cmocka_unit_test_prestate_setup_teardown(flushes_denormals_and_restores_the_callers_settings,
                                                 clear_settings, NULL, "onednn"),
        cmocka_unit_test_setup(reaches_past_two_billion_elements, clear_settings),
        cmocka_unit_test_setup(runs_with_fewer_threads_than_it_asks_for, clear_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
