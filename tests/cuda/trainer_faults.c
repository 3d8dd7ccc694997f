/* Fails calls to the GPU, from a trainer's creation to its end. The trainer must say what happened, never go
 * on with a state that is half updated, leave nothing behind, and reach the same bits from its checkpoint. */
#include "base/text.h"
#include "tests/cuda/support.h"
#include "tests/faults/life.h"

#define SAMPLED_CALLS 6

static life_result right;
static int64_t call_count;

static int live_without_faults(void **state)
{
    (void)state;
    use_emulator(emulator_defaults());
    life lived = life_begin("cuda");
    assert_ok(life_run(&lived, &error));
    call_count = emulator_look().calls;
    life_end(&lived);
    require(lived.has_spilled, "the life lacks its third tier");
    right = lived.result;
    return 0;
}

static void finish_without_faults(life *lived)
{
    require(emulator_look().violations == 0, "%s", emulator_look().last_violation);
    use_emulator(emulator_defaults());
    life_finish_after_failure(lived);
    life_end(lived);
    assert_emulator_clean();
    assert_true(life_results_equal(&lived->result, &right));
}

/* The fault is there from the given stage on. */
static life fail_at_stage(size_t stage, emulator_settings settings, trainrt_status status, const char *words)
{
    use_emulator(emulator_defaults());
    life lived = life_begin("cuda");
    assert_ok(life_run_to(&lived, stage, &error));
    use_emulator(settings);
    assert_fails(life_run(&lived, &error), status, words);
    assert_int_equal(emulator_look().pending_work, 0);
    return lived;
}

static emulator_settings failing(const char *name)
{
    emulator_settings settings = emulator_defaults();
    settings.failing_name = name;
    return settings;
}

static void refused_pinning_names_the_cure(void **state)
{
    (void)state;
    life lived = fail_at_stage(FIRST_WORK, failing("cudaHostAlloc"), TRAINRT_OUT_OF_MEMORY,
                               "of pinned memory, which a lower host budget would reduce");
    finish_without_faults(&lived);
}

static void a_gpu_that_fills_up_before_the_start_names_a_budget(void **state)
{
    (void)state;
    life lived = fail_at_stage(FIRST_WORK, failing("cudaMalloc"), TRAINRT_OUT_OF_MEMORY, "is safe now");
    finish_without_faults(&lived);
}

/* A step allocates nothing, but the driver loads a kernel when it is first launched. */
static void a_gpu_that_runs_out_of_memory_in_a_step_breaks_the_trainer(void **state)
{
    (void)state;
    life lived = fail_at_stage(AFTER_SAVE, failing("cudaLaunchKernel"), TRAINRT_OUT_OF_MEMORY,
                               "cannot launch a kernel");
    assert_true(life_is_broken(&lived));
    finish_without_faults(&lived);
}

static void a_gpu_that_is_lost_in_a_step_breaks_the_trainer(void **state)
{
    (void)state;
    emulator_settings settings = failing("cublasLtMatmul");
    settings.is_lost_on_failure = true;
    life lived = fail_at_stage(AFTER_SAVE, settings, TRAINRT_DEVICE_ERROR, "cannot multiply matrices");
    assert_true(life_is_broken(&lived));
    life_destroy_trainer(&lived);
    finish_without_faults(&lived);
}

static void fail_call(int64_t call, bool is_lost)
{
    emulator_settings settings = emulator_defaults();
    settings.failing_call = call;
    settings.is_lost_on_failure = is_lost;
    use_emulator(settings);
    life lived = life_begin("cuda");
    trainrt_error error = {0};
    trainrt_status status = life_run(&lived, &error);
    require(status == TRAINRT_OK || status == TRAINRT_DEVICE_ERROR || status == TRAINRT_OUT_OF_MEMORY,
            "call %d, to %s, was reported as: %s", (int)call, emulator_look().failed_call, error.message);
    if (is_lost && status != TRAINRT_OK) {
        life_destroy_trainer(&lived);
    }
    finish_without_faults(&lived);
}

/* TRAINRT_FAULTS=all takes every call, and any other value one in 16. */
static void any_call_of_a_life_can_fail(void **state)
{
    (void)state;
    const char *depth = getenv("TRAINRT_FAULTS");
    int64_t stride = depth == NULL ? call_count / SAMPLED_CALLS : text_equal(depth, "all") ? 1 : 16;
    random_stream random = random_start(1);
    for (int64_t first = 1; first <= call_count; first += stride) {
        fail_call(first + random_below(&random, stride), false);
        fail_call(first + random_below(&random, stride), true);
    }
    print_message("a life has %d calls\n", (int)call_count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refused_pinning_names_the_cure),
        cmocka_unit_test(a_gpu_that_fills_up_before_the_start_names_a_budget),
        cmocka_unit_test(a_gpu_that_runs_out_of_memory_in_a_step_breaks_the_trainer),
        cmocka_unit_test(a_gpu_that_is_lost_in_a_step_breaks_the_trainer),
        cmocka_unit_test(any_call_of_a_life_can_fail),
    };
    return cmocka_run_group_tests(tests, live_without_faults, NULL);
}
