/* Makes each call to CUDA, cuBLAS, cuDNN and the host's allocator fail in turn. Nothing may be left behind.
 * The failure must be reported, unless the call only releases something or a warning says that the device
 * went on without it. */
#include "base/text.h"
#include "tests/cuda/support.h"
#include "tests/runtime/support.h"

#define CARD_BYTES (64 * MIB)
#define ARENA_BYTES (2 * MIB)

/* All that happens between opening a device and destroying it. */
typedef trainrt_status scenario(device *gpu, int32_t argument, trainrt_error *error);

static bool only_releases(const char *call)
{
    return test_contains(call, "Destroy") || test_contains(call, "Free");
}

/* Returns false if the scenario has fewer calls. Opening is counted only if `includes_opening`. */
static bool try_failing(scenario *play, int32_t argument, bool includes_opening, int64_t call)
{
    emulator_settings settings = emulator_defaults();
    settings.memory_bytes = CARD_BYTES;
    settings.failing_call = includes_opening ? call : 0;
    use_emulator(settings);
    message_log log = {0};
    trainrt_device_options options = gpu_options(&log);
    options.cuda_graph = 1;
    trainrt_error error = {0};
    device *gpu = NULL;
    trainrt_status status = device_open(&options, &gpu, &error);
    if (status == TRAINRT_OK) {
        status = gpu->methods->allocate_arena(gpu, ARENA_BYTES, &error);
    }
    if (!includes_opening) {
        settings.failing_call = call;
        use_emulator(settings);
    }
    if (status == TRAINRT_OK) {
        status = play(gpu, argument, &error);
    }
    const char *failed = emulator_look().failed_call;
    if (failed == NULL || only_releases(failed) || test_contains(log.last, "the plain path runs") ||
        test_contains(log.last, "without a CUDA graph")) {
        require(status == TRAINRT_OK, "%s", error.message);
    } else {
        require(status == TRAINRT_DEVICE_ERROR || status == TRAINRT_OUT_OF_MEMORY,
                "call %d, to %s, failed unnoticed", (int)call, failed);
        require(test_contains(error.message, "cannot") || test_contains(error.message, "out of host memory"),
                "call %d, to %s, was reported as: %s", (int)call, failed, error.message);
        assert_int_equal(emulator_look().pending_work, 0);
    }
    close_gpu(gpu);
    return emulator_look().failed_call != NULL;
}

static int64_t fail_calls(scenario *play, int32_t argument, bool includes_opening, int64_t stride)
{
    int64_t call = 1;
    while (try_failing(play, argument, includes_opening, call)) {
        call += stride;
    }
    return call;
}

static trainrt_status swap_out_and_in(device *gpu, int32_t argument, trainrt_error *error)
{
    (void)argument;
    char bytes[256] = {0};
    TRY(gpu->methods->resize(gpu, TIER_HOST, sizeof bytes, 0, error));
    TRY(gpu->methods->write(gpu, TIER_DEVICE, 0, bytes, sizeof bytes, error));
    TRY(gpu->methods->resize(gpu, TIER_DISK, sizeof bytes, 0, error));
    device_task tasks[] = {device_task_copy(TASK_OUT, "x", 0, 0, sizeof bytes),
                           device_task_copy(TASK_WRITE, "x", 0, 0, sizeof bytes),
                           device_task_copy(TASK_READ, "x", 0, 0, sizeof bytes),
                           device_task_copy(TASK_IN, "x", 0, 0, sizeof bytes)};
    task_list list = {tasks, COUNT_OF(tasks)};
    task_list_add_wait(&list, 1, 0);
    task_list_add_wait(&list, 3, 2);
    void *loaded = NULL;
    TRY(gpu->methods->load(gpu, &list, &loaded, error));
    double seconds[COUNT_OF(tasks)];
    trainrt_status status = gpu->methods->execute(gpu, loaded, seconds, error);
    /* The second graph must use the pinned memory that has taken the place of the first one's. */
    for (int64_t host_bytes = 2 * sizeof bytes; host_bytes <= 2 * MIB && status == TRAINRT_OK;
         host_bytes *= 4096) {
        status = gpu->methods->resize(gpu, TIER_HOST, host_bytes, 0, error);
        status = status == TRAINRT_OK ? gpu->methods->execute(gpu, loaded, NULL, error) : status;
    }
    gpu->methods->unload(gpu, loaded);
    TRY(status);
    return gpu->methods->read(gpu, TIER_DEVICE, 0, bytes, sizeof bytes, error);
}

static void every_call_of_the_device_can_fail(void **state)
{
    (void)state;
    assert_true(fail_calls(swap_out_and_in, 0, true, 1) > 50);
}

static trainrt_status run_case(device *gpu, int32_t index, trainrt_error *error)
{
    double worst_error;
    return conformance_run(gpu, index, &worst_error, error);
}

static void every_launch_can_fail(void **state)
{
    (void)state;
    use_emulator_with_seed(0);
    device *gpu = open_gpu(gpu_options(NULL));
    emulator_settings settings = emulator_defaults();
    settings.failing_name = "cudaLaunchKernel";
    const char *previous_op = "";
    int refused = 0;
    for (int32_t index = 0, count = conformance_case_count(); index < count; index++) {
        const char *op = conformance_describe(index).op;
        if (!text_equal(op, previous_op)) {
            use_emulator(settings);
            trainrt_error error = {0};
            trainrt_status status = run_case(gpu, index, &error);
            require((status == TRAINRT_OK) == (emulator_look().failed_call == NULL), "%s: %s", op,
                    error.message);
            refused += test_contains(error.message, "cannot launch a kernel");
        }
        previous_op = op;
    }
    assert_true(refused > 25);
    close_gpu(gpu);
}

/* The long ones make hundreds of calls from the same few lines, so a stride is enough for them. */
static void every_call_to_a_library_can_fail(void **state)
{
    (void)state;
    const struct {
        const char *op;
        const char *words;
        int64_t stride;
    } cases[] = {
        {"linear", "bf16: 1x67 5x67 5 1x5", 1},
        {"conv2d_backward_weight", "bf16: 1x1x1x3 1x1x1x5 3x3x3x5", 1},
        {"attention_backward", "bf16: 2x7x45", 1},
        {"attention_backward", "bf16: 1x40x768", 13},
        {"attention", "bf16: 1x40x64 1x130x32", 17},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(fail_calls(run_case, find_case(cases[i].op, cases[i].words), false, cases[i].stride) >
                    50);
    }
}

static void a_trainer_reports_a_failed_step_and_can_be_destroyed(void **state)
{
    (void)state;
    use_emulator_with_seed(0);
    trainrt_graph *g = random_network(3);
    trainrt_trainer *trainer =
        new_trainer(g, (recipe){.device = {.name = "cuda"}, .planning = {.budget_share = 0.6}});
    feed(trainer, 0);
    step(trainer);
    emulator_settings settings = emulator_defaults();
    settings.failing_name = "cublasLtMatmul";
    use_emulator(settings);
    assert_fails(trainrt_trainer_step(trainer, NULL, &error), TRAINRT_DEVICE_ERROR,
                 "cannot multiply matrices");
    assert_int_equal(emulator_look().pending_work, 0);
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
    assert_emulator_clean();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_call_of_the_device_can_fail),
        cmocka_unit_test(every_launch_can_fail),
        cmocka_unit_test(every_call_to_a_library_can_fail),
        cmocka_unit_test(a_trainer_reports_a_failed_step_and_can_be_destroyed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
