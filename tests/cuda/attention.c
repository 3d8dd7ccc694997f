/* Attention's two paths: when each is taken, how the fused one splits a batch, and its check. */
#include "tests/cuda/support.h"
#include "tests/runtime/support.h"

/* 2 samples of 2 heads of 128 x 64, whose scores' gradient takes 32 KiB a head. */
#define FUSABLE_BACKWARD "bf16: 2x128x384"
#define SMALL "bf16: 1x40x768"

/* A case runs its op twice, and the check runs the fused path twice more. */
enum { CASE_RUNS = 2, CHECK_RUNS = 2 };

static int64_t fused_runs_in(device *gpu, const char *op, const char *words)
{
    int64_t before = emulator_look().fused_runs;
    assert_case_passes(gpu, find_case(op, words));
    return emulator_look().fused_runs - before;
}

static void bf16_without_dropout_is_fused_and_checked_once(void **state)
{
    (void)state;
    use_emulator_with_seed(1);
    message_log log = {0};
    device *gpu = open_gpu(gpu_options(&log));
    assert_int_equal(fused_runs_in(gpu, "attention", SMALL), CHECK_RUNS + CASE_RUNS);
    assert_int_equal(fused_runs_in(gpu, "attention", SMALL), CASE_RUNS);
    assert_int_equal(fused_runs_in(gpu, "attention_backward", SMALL), CHECK_RUNS + CASE_RUNS);
    assert_int_equal(fused_runs_in(gpu, "attention", "f32: 1x40x768"), 0);
    assert_string_equal(log.last, "");
    close_gpu(gpu);
}

/* The cases pass, so it is the plain path that ran. */
static void a_faulty_fused_kernel_is_dropped_with_one_warning(void **state)
{
    (void)state;
    const struct {
        emulator_fusion fusion;
        trainrt_log_level level;
        const char *words;
    } faults[] = {
        {FUSED_WRONG, TRAINRT_WARNING, "differs from the plain path"},
        {FUSED_UNSTEADY, TRAINRT_WARNING, "does not repeat"},
        {FUSED_ABSENT, TRAINRT_NOTE, "no deterministic fused"},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        emulator_settings settings = emulator_defaults();
        settings.fusion = faults[i].fusion;
        use_emulator(settings);
        message_log log = {0};
        device *gpu = open_gpu(gpu_options(&log));
        assert_in_range(fused_runs_in(gpu, "attention", SMALL), 0, CHECK_RUNS);
        assert_int_equal(fused_runs_in(gpu, "attention", SMALL), 0);
        assert_int_equal(log.counts[faults[i].level], 1);
        assert_contains(log.last, "forward");
        assert_in_range(fused_runs_in(gpu, "attention_backward", SMALL), 0, CHECK_RUNS);
        assert_int_equal(log.counts[faults[i].level], 2);
        assert_contains(log.last, faults[i].words);
        close_gpu(gpu);
    }
}

static void a_fused_kernel_that_cannot_run_is_dropped_with_its_error(void **state)
{
    (void)state;
    emulator_settings settings = emulator_defaults();
    settings.failing_name = "cudnnBackendExecute";
    use_emulator(settings);
    message_log log = {0};
    device *gpu = open_gpu(gpu_options(&log));
    assert_int_equal(fused_runs_in(gpu, "attention", SMALL), 0);
    assert_int_equal(log.counts[TRAINRT_WARNING], 1);
    assert_contains(log.last, "cannot run a cuDNN plan");
    close_gpu(gpu);
}

static void the_fused_backward_pass_is_split_by_samples_and_then_heads(void **state)
{
    (void)state;
    const struct {
        int64_t limit_bytes;
        int64_t groups;
    } splits[] = {{64 * KIB, 2}, {32 * KIB, 4}, {16 * KIB, 0}};
    for (size_t i = 0; i < COUNT_OF(splits); i++) {
        use_card_with_limit(splits[i].limit_bytes);
        device *gpu = open_gpu(gpu_options(NULL));
        assert_int_equal(fused_runs_in(gpu, "attention_backward", FUSABLE_BACKWARD),
                         (CHECK_RUNS + CASE_RUNS) * splits[i].groups);
        close_gpu(gpu);
    }
}

typedef struct {
    int64_t limit_bytes;
    int64_t sharing;
    bool causal;
    int64_t sequence;
    int64_t window;
} attention_trial;

/* After one step of SGD, the momentum is the gradient. */
static floats gradient_of_attention(const char *device_name, trainrt_dtype dtype,
                                    const attention_trial *trial)
{
    enum { SAMPLES = 5, KEY_HEADS = 3, HEAD_SIZE = 8 };
    int64_t heads = KEY_HEADS * trial->sharing;
    trainrt_graph *g = new_graph();
    trainrt_value x = input(g, TRAINRT_F32, SHAPE(SAMPLES, trial->sequence, 8));
    trainrt_value weight = parameter(g, SHAPE((heads + 2 * KEY_HEADS) * HEAD_SIZE, 8), 1);
    x = APPLY(g, "attention", VALUES(APPLY(g, "linear", VALUES(x, weight), NO_SETTINGS)),
              SETTINGS({"heads", (double)heads}, {"key_heads", KEY_HEADS}, {"causal", trial->causal},
                       {"sliding_window", (double)trial->window},
                       {"probability", trial->window > 0 ? 0.2 : 0}));
    trainrt_graph_loss(g, classify(g, x));
    recipe how = {.device = {.name = device_name}, .trainer = {.optimizer = "sgd", .dtype = dtype}};
    trainrt_trainer *trainer = new_trainer(g, how);
    feed(trainer, 1);
    step(trainer);
    floats gradient = read_floats(trainer, "t1.momentum_buffer");
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(g);
    return gradient;
}

/* Five samples with three heads of keys seldom divide evenly into groups. So the last fused group
 * overlaps the one before it. */
static void groups_that_overlap_give_the_same_gradient(void **state)
{
    (void)state;
    const attention_trial trials[] = {
        {64 * KIB, 1, true, 24, 0}, {256 * KIB, 1, false, 24, 0}, {128 * KIB, 2, true, 24, 0},
        {MIB, 3, false, 16, 0},     {MIB, 2, true, 150, 13},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(trials); i++) {
        trainrt_dtype dtype = i % 2 == 0 ? TRAINRT_F32 : TRAINRT_BF16;
        const attention_trial *trial = &trials[i / 2];
        use_card_with_limit(trial->limit_bytes);
        int64_t fused_before = emulator_look().fused_runs;
        floats expected = gradient_of_attention("ref", dtype, trial);
        floats got = gradient_of_attention("cuda", dtype, trial);
        assert_true(relative_distance(got, expected) < (dtype == TRAINRT_F32 ? 1e-5 : 1e-2));
        assert_int_equal(emulator_look().fused_runs > fused_before,
                         dtype == TRAINRT_BF16 && trial->window == 0);
        free(expected.values);
        free(got.values);
        assert_emulator_clean();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bf16_without_dropout_is_fused_and_checked_once),
        cmocka_unit_test(a_faulty_fused_kernel_is_dropped_with_one_warning),
        cmocka_unit_test(a_fused_kernel_that_cannot_run_is_dropped_with_its_error),
        cmocka_unit_test(the_fused_backward_pass_is_split_by_samples_and_then_heads),
        cmocka_unit_test(groups_that_overlap_give_the_same_gradient),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
