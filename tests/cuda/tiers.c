/* Three tiers on the emulated GPU, with a real file, call by call and as CUDA graphs. */
#include "tests/cuda/support.h"
#include "tests/runtime/tiered.h"

static void scramble(trainrt_trainer *trainer, uint64_t seed)
{
    (void)trainer;
    require(emulator_look().violations == 0, "%s", emulator_look().last_violation);
    use_emulator_with_seed(seed);
}

/* With graphs, the profiled steps and each plan's first are still issued call by call. */
static void three_tiers_keep_the_bits(void **state)
{
    (void)state;
    use_emulator_with_seed(0);
    int64_t earlier_launches = emulator_look().graph_launches;
    check_three_tiers_keep_the_bits(&(tiered_device){{.name = "cuda", .cuda_graph = 1}, scramble});
    assert_true(emulator_look().graph_launches > earlier_launches);
    assert_emulator_clean();
}

static void damaged_files_stop_the_step(void **state)
{
    (void)state;
    use_emulator_with_seed(0);
    tiered_device plain = {{.name = "cuda"}, scramble};
    tiered_device graphs = {{.name = "cuda", .cuda_graph = 1}, scramble};
    check_a_flipped_byte_in_the_swap_file(&plain);
    check_a_flipped_byte_in_the_swap_file(&graphs);
    check_a_swap_file_that_cannot_be_read(&graphs);
    check_a_weight_file_that_changes(&plain);
    assert_emulator_clean();
}

/* A small card has small pieces of pinned memory, which one copy then spans. */
static void a_copy_to_the_disk_spans_pieces_of_pinned_memory(void **state)
{
    (void)state;
    enum { WORDS = 400000 };
    static uint64_t words[2 * WORDS];
    const int64_t bytes = sizeof words / 2;
    emulator_settings settings = emulator_defaults();
    settings.memory_bytes = 64 * MIB;
    use_emulator(settings);
    device *gpu = open_gpu(gpu_options(NULL));
    for (uint64_t i = 0; i < WORDS; i++) {
        words[i] = random_at(1, i);
    }
    assert_ok(gpu->methods->resize(gpu, TIER_HOST, 2 * bytes, 0, &error));
    assert_ok(gpu->methods->resize(gpu, TIER_DISK, 256 + bytes, 0, &error));
    assert_ok(gpu->methods->write(gpu, TIER_HOST, 0, words, bytes, &error));
    device_task tasks[] = {device_task_copy(TASK_WRITE, "x", 0, 256, bytes),
                           device_task_copy(TASK_READ, "x", 256, bytes, bytes)};
    task_list list = {tasks, COUNT_OF(tasks)};
    void *loaded = NULL;
    assert_ok(gpu->methods->load(gpu, &list, &loaded, &error));
    assert_ok(gpu->methods->execute(gpu, loaded, NULL, &error));
    gpu->methods->unload(gpu, loaded);
    assert_ok(gpu->methods->read(gpu, TIER_HOST, bytes, words + WORDS, bytes, &error));
    assert_memory_equal(words, words + WORDS, (size_t)bytes);
    close_gpu(gpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_tiers_keep_the_bits),
        cmocka_unit_test(damaged_files_stop_the_step),
        cmocka_unit_test(a_copy_to_the_disk_spans_pieces_of_pinned_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
