/* The cuda device itself: opening it, its two memories, its headroom and the way it runs a step. */
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "tests/cuda/support.h"
#include "tests/runtime/support.h"

#define SMALL_CARD_BYTES (16 * MIB) /* whose pinned pieces have 256 KiB */

static void expect_no_device(emulator_settings settings, const char *name, trainrt_status status,
                             const char *words)
{
    use_emulator(settings);
    trainrt_device_options options = gpu_options(NULL);
    options.name = name;
    device *gpu = NULL;
    assert_fails(device_open(&options, &gpu, &error), status, words);
    assert_emulator_clean();
}

static void what_is_missing_is_named_with_its_cure(void **state)
{
    (void)state;
    emulator_settings settings = emulator_defaults();
    expect_no_device(settings, "cuda:1", TRAINRT_INVALID, "the last GPU here is cuda:0");
    settings.capability = 75;
    expect_no_device(settings, "cuda", TRAINRT_DEVICE_ERROR, "has compute capability 7.5");
    settings.gpu_count = 0;
    expect_no_device(settings, "cuda", TRAINRT_DEVICE_ERROR, "CUDA_VISIBLE_DEVICES");
    settings.driver_version = 11040;
    expect_no_device(settings, "cuda", TRAINRT_DEVICE_ERROR, "supports CUDA 11.4");
    settings.driver_version = 0;
    expect_no_device(settings, "cuda", TRAINRT_DEVICE_ERROR, "no NVIDIA driver is installed");
}

static void auto_takes_a_gpu_if_there_is_one(void **state)
{
    (void)state;
    for (int32_t gpus = TEST_DEVICES[1] != NULL ? 0 : 1; gpus <= 1; gpus++) {
        emulator_settings settings = emulator_defaults();
        settings.gpu_count = gpus;
        use_emulator(settings);
        trainrt_device_options options = {.size = sizeof options, .name = "auto"};
        device *chosen = NULL;
        assert_ok(device_open(&options, &chosen, &error));
        assert_string_equal(chosen->facts.name, gpus > 0 ? "cuda:0" : "cpu");
        close_gpu(chosen);
    }
}

static trainrt_status open_through(const char *module, const char *name, device **gpu, trainrt_error *error)
{
    assert_int_equal(setenv("TRAINRT_CUDA_MODULE", module, 1), 0);
    trainrt_device_options options = {.size = sizeof options, .name = name};
    return device_open(&options, gpu, error);
}

/* No machine has that many GPUs, and both files must load whole to say so. The emulator's stand-in for the
 * driver is not loaded yet, as this test comes first. */
static void the_real_module_loads_its_libraries_only_for_a_gpu(void **state)
{
    (void)state;
    const char *const modules[] = {REAL_GATE, REAL_BACK_END};
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        assert_null(dlopen(REAL_BACK_END, RTLD_NOW | RTLD_NOLOAD));
        trainrt_error error = {0};
        device *gpu = NULL;
        assert_int_not_equal(open_through(modules[i], "cuda:999", &gpu, &error), TRAINRT_OK);
        require(test_contains(error.message, "NVIDIA driver") || test_contains(error.message, "no cuda:999"),
                "%s", error.message);
    }
}

static void the_gate_opens_the_back_end_beside_it(void **state)
{
    (void)state;
    use_emulator_with_seed(0);
    device *gpu = NULL;
    assert_ok(open_through(EMULATED_GATE, "cuda", &gpu, &error));
    assert_true(emulator_look().live_objects > 0);
    close_gpu(gpu);
}

static void headroom_is_measured_and_kept_free(void **state)
{
    (void)state;
    emulator_settings settings = emulator_defaults();
    settings.memory_bytes = 4 * GIB;
    use_emulator(settings);
    trainrt_device_options options = gpu_options(NULL);
    device *gpu = NULL;
    assert_ok(device_open(&options, &gpu, &error));
    int64_t context_bytes = 16 * MIB;
    assert_int_equal(gpu->facts.headroom_bytes, context_bytes + 512 * MIB);
    assert_int_equal(gpu->facts.tiers[TIER_DEVICE].free_bytes + gpu->facts.headroom_bytes,
                     settings.memory_bytes);
    assert_fails(gpu->methods->allocate_arena(gpu, settings.memory_bytes - context_bytes, &error),
                 TRAINRT_OUT_OF_MEMORY, "a budget of 3.49 GiB is safe");

    settings.bytes_taken_by_first_launch = GIB;
    use_emulator(settings);
    assert_ok(gpu->methods->allocate_arena(gpu, MIB, &error));
    assert_case_passes(gpu, find_case("add", "f32"));
    assert_int_equal(gpu->facts.headroom_bytes, context_bytes + GIB);
    close_gpu(gpu);
}

static uint8_t *random_bytes(int64_t count, uint64_t seed)
{
    uint8_t *bytes = malloc((size_t)count);
    require(bytes != NULL, "out of memory");
    for (int64_t i = 0; i < count; i++) {
        bytes[i] = (uint8_t)random_at(seed, (uint64_t)i);
    }
    return bytes;
}

static void assert_holds(device *gpu, memory_tier tier, int64_t at, const uint8_t *expected, int64_t bytes)
{
    uint8_t *found = random_bytes(bytes, 0);
    assert_ok(gpu->methods->read(gpu, tier, at, found, bytes, &error));
    assert_int_equal(memcmp(found, expected, (size_t)bytes), 0);
    free(found);
}

static device *open_small_card(void)
{
    emulator_settings settings = emulator_defaults();
    settings.memory_bytes = SMALL_CARD_BYTES;
    use_emulator(settings);
    return open_gpu(gpu_options(NULL));
}

static void any_range_of_the_arena_is_reached_from_ordinary_memory(void **state)
{
    (void)state;
    device *gpu = open_small_card();
    int64_t bytes = 5 * MIB + 3;
    uint8_t *data = random_bytes(bytes, 1);
    assert_ok(gpu->methods->write(gpu, TIER_DEVICE, 7, data, bytes, &error));
    assert_holds(gpu, TIER_DEVICE, 8, data + 1, bytes - 1);
    free(data);
    close_gpu(gpu);
}

static void exactly_what_is_asked_for_is_pinned_and_contents_survive(void **state)
{
    (void)state;
    device *gpu = open_small_card();
    int64_t staging_bytes = emulator_look().pinned_bytes;
    int64_t kept_bytes = 700 * KIB;
    uint8_t *data = random_bytes(kept_bytes, 2);
    assert_ok(gpu->methods->resize(gpu, TIER_HOST, kept_bytes, 0, &error));
    assert_ok(gpu->methods->write(gpu, TIER_HOST, 0, data, kept_bytes, &error));
    const int64_t sizes[] = {1300 * KIB, MIB, 512 * KIB, 300 * KIB + 1, 900 * KIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_ok(gpu->methods->resize(gpu, TIER_HOST, sizes[i], 0, &error));
        assert_int_equal(emulator_look().pinned_bytes - staging_bytes, sizes[i]);
        kept_bytes = size_min(kept_bytes, sizes[i]);
        assert_holds(gpu, TIER_HOST, 0, data, kept_bytes);
    }

    assert_fails(gpu->methods->resize(gpu, TIER_HOST, LARGEST_TENSOR_BYTES, 0, &error), TRAINRT_OUT_OF_MEMORY,
                 "the host has");
    emulator_settings refusing = emulator_defaults();
    refusing.failing_call = 5; /* the third new piece */
    use_emulator(refusing);
    assert_fails(gpu->methods->resize(gpu, TIER_HOST, 2 * MIB, 0, &error), TRAINRT_OUT_OF_MEMORY,
                 "cannot pin");
    assert_int_equal(emulator_look().pinned_bytes - staging_bytes, 900 * KIB);
    assert_holds(gpu, TIER_HOST, 0, data, kept_bytes);
    free(data);
    close_gpu(gpu);
}

static void copies_cross_pinned_pieces_and_are_timed_without_their_waits(void **state)
{
    (void)state;
    device *gpu = open_small_card();
    int64_t bytes = 600 * KIB;
    uint8_t *data = random_bytes(bytes, 3);
    assert_ok(gpu->methods->resize(gpu, TIER_HOST, MIB, 0, &error));
    assert_ok(gpu->methods->write(gpu, TIER_DEVICE, 0, data, bytes, &error));
    device_task tasks[] = {device_task_copy(TASK_OUT, "x", 0, KIB, bytes),
                           device_task_copy(TASK_IN, "x", KIB, MIB, bytes)};
    task_list list = {tasks, COUNT_OF(tasks)};
    task_list_add_wait(&list, 1, 0);
    void *loaded = NULL;
    double seconds[COUNT_OF(tasks)];
    assert_ok(gpu->methods->load(gpu, &list, &loaded, &error));
    assert_ok(gpu->methods->execute(gpu, loaded, seconds, &error));
    assert_holds(gpu, TIER_DEVICE, MIB, data, bytes);
    assert_true(seconds[0] > 0);
    assert_true(fabs(seconds[1] / seconds[0] - 1) < 1e-3); /* on the emulator's own clock */
    gpu->methods->unload(gpu, loaded);
    gpu->methods->unload(gpu, NULL);
    free(data);
    close_gpu(gpu);
}

static void a_step_allocates_nothing_and_waits_only_at_its_end(void **state)
{
    (void)state;
    use_emulator_with_seed(4);
    trainrt_graph *g = random_network(3);
    recipe how = {.device = {.name = "cuda"}, .planning = {.policy = "swap", .budget_share = 0.6}};
    trainrt_trainer *trainer = new_trainer(g, how);
    train_briefly(trainer);
    assert_true(trainer->training.plan->cost.copied_bytes[TASK_OUT] > 0);
    assert_int_equal(emulator_look().device_bytes, trainer->tier_bytes[TIER_DEVICE]);

    emulator_report before = emulator_look();
    assert_ok(executor_run(trainer->training.executor, NULL, &error));
    emulator_report after = emulator_look();
    assert_int_equal(after.bursts - before.bursts, 1);
    assert_int_equal(after.allocations, before.allocations);
    assert_int_equal(after.live_objects, before.live_objects);
    assert_int_equal(after.pending_work, 0);
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
    assert_emulator_clean();
}

typedef struct {
    device *gpu;
    int32_t index;
    trainrt_status status;
} errand;

static void *run_errand(void *argument)
{
    errand *task = argument;
    double worst_error;
    task->status = conformance_run(task->gpu, task->index, &worst_error, NULL);
    return NULL;
}

/* A new thread starts with the first GPU as its current one. */
static void the_second_gpu_works_from_any_thread(void **state)
{
    (void)state;
    emulator_settings settings = emulator_defaults();
    settings.gpu_count = 2;
    use_emulator(settings);
    trainrt_device_options options = gpu_options(NULL);
    options.name = "cuda:1";
    device *gpu = open_gpu(options);
    const char *const ops[] = {"linear", "conv2d", "attention", "relu"};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        errand task = {gpu, find_case(ops[i], "f32"), TRAINRT_INTERNAL_ERROR};
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, run_errand, &task), 0);
        assert_int_equal(pthread_join(thread, NULL), 0);
        assert_int_equal(task.status, TRAINRT_OK);
    }
    close_gpu(gpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_real_module_loads_its_libraries_only_for_a_gpu),
        cmocka_unit_test(the_gate_opens_the_back_end_beside_it),
        cmocka_unit_test(what_is_missing_is_named_with_its_cure),
        cmocka_unit_test(auto_takes_a_gpu_if_there_is_one),
        cmocka_unit_test(headroom_is_measured_and_kept_free),
        cmocka_unit_test(any_range_of_the_arena_is_reached_from_ordinary_memory),
        cmocka_unit_test(exactly_what_is_asked_for_is_pinned_and_contents_survive),
        cmocka_unit_test(copies_cross_pinned_pieces_and_are_timed_without_their_waits),
        cmocka_unit_test(a_step_allocates_nothing_and_waits_only_at_its_end),
        cmocka_unit_test(the_second_gpu_works_from_any_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
