/* Attention under masks: the pieces of the fused path, and what the plain path skips. */
#include "ops/layers/attention.h"
#include "runtime/check/conformance/recipes.h"
#include "runtime/check/conformance/trial.h"
#include "tests/cuda/support.h"

/* Without bases, a case runs its op twice. */
enum { CASE_RUNS = 2 };

#define CAUSAL .heads = 2, .key_heads = 1, .causal = 1

enum { FORWARD, BACKWARD };
enum { NO_BASES = 0x0, ALL_BASES = 0x3 };

/* A conformance case of our own. Its `dims` are those of attention_recipes. */
typedef struct {
    int64_t dims[5];
    attention_settings settings;
} own_case;

/* Compares the case with the reference, and returns how many barriers and fused runs that took. */
static emulator_report run_own_case(device *gpu, const own_case *own, recipe *make, trainrt_dtype dtype,
                                    uint32_t bases)
{
    case_row row = {.settings = {&own->settings, sizeof own->settings}};
    memcpy(row.dims, own->dims, sizeof own->dims);
    experiment e = {.row = &row, .dtype = dtype, .options = bases, .tensor_count = 1};
    make(&e);
    experiment_data data = {0};
    assert_ok(experiment_compute(&e, 1, &data, &error));
    emulator_report before = emulator_look();
    double worst_error = 0;
    assert_ok(trial_run(gpu, &e, &data, &worst_error, &error));
    experiment_free(&data);
    emulator_report after = emulator_look();
    return (emulator_report){.barriers = after.barriers - before.barriers,
                             .fused_runs = after.fused_runs - before.fused_runs};
}

/* With two heads to a head of keys, the backward pass fits 128 x 128 scores in this card's workspace. */
static void long_samples_and_their_tiles_are_fused_in_pieces(void **state)
{
    (void)state;
    const struct {
        own_case own;
        bool is_tile;
        int64_t pieces[2]; /* forward and backward, over all groups */
    } cases[] = {
        {{{1, 259, 8, 0}, {CAUSAL}}, false, {1, 6}},
        {{{1, 300, 8, 300}, {CAUSAL, .sliding_window = 100, .scale = 0.5}}, false, {1, 5}},
        {{{1, 130, 8, 140}, {.heads = 2, .key_heads = 1}}, true, {1, 4}},
        {{{1, 100, 8, 300}, {CAUSAL, .offset = 150}}, true, {1, 3}},
        {{{1, 128, 8, 60}, {CAUSAL, .offset = -20}}, true, {2, 2}},
        {{{1, 128, 8, 128}, {CAUSAL, .sliding_window = 50, .offset = 128}}, true, {1, 1}},
        {{{1, 100, 8, 30}, {CAUSAL, .sliding_window = 90, .offset = 40}}, true, {2, 2}},
        /* Groups of two heads overlap, which they must not where results replace their bases. */
        {{{3, 40, 8, 40}, {.heads = 3, .key_heads = 3, .causal = 1}}, true, {1, 6}},
    };
    use_card_with_limit(64 * KIB);
    message_log log = {0};
    device *gpu = open_gpu(gpu_options(&log));
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        size_t pass = i % 2;
        const own_case *own = &cases[i / 2].own;
        recipe *make = (cases[i / 2].is_tile ? attention_tile_recipes : attention_recipes)[pass];
        run_own_case(gpu, own, make, TRAINRT_BF16, ALL_BASES); /* after this, no form is left to check */
        assert_int_equal(run_own_case(gpu, own, make, TRAINRT_BF16, NO_BASES).fused_runs,
                         CASE_RUNS * cases[i / 2].pieces[pass]);
    }
    assert_string_equal(log.last, "");
    close_gpu(gpu);
}

/* Small sizes meet every corner of the masks often, pieces of one query or key too, which are not fused. */
static void random_tiles_agree_with_the_reference(void **state)
{
    (void)state;
    enum { TILES = 80 };
    use_emulator_with_seed(3);
    message_log log = {0};
    device *gpu = open_gpu(gpu_options(&log));
    random_stream random = random_start(5);
    int fused = 0;
    for (int i = 0; i < TILES; i++) {
        own_case own = {{1, 1, 8, 1}, {.heads = 1, .key_heads = 1, .causal = 1}};
        own.dims[1] += (int64_t)(random_unit(&random) * 12);
        own.dims[3] += (int64_t)(random_unit(&random) * 12);
        own.settings.offset = (int64_t)(random_unit(&random) * 18) - 5;
        own.settings.sliding_window = (int64_t)(random_unit(&random) * 14);
        fused +=
            run_own_case(gpu, &own, attention_tile_recipes[i % 2], TRAINRT_BF16, ALL_BASES).fused_runs > 0;
    }
    assert_in_range(fused, TILES / 2, TILES - 1);
    assert_string_equal(log.last, "");
    close_gpu(gpu);
}

/* The plain path holds 128 columns at a time. */
static void a_wide_head_takes_several_passes(void **state)
{
    (void)state;
    const own_case cases[] = {{{1, 70, 200, 66}, {CAUSAL}}, {{1, 9, 131, 70}, {.heads = 1, .key_heads = 1}}};
    use_emulator_with_seed(4);
    device *gpu = open_gpu(gpu_options(NULL));
    for (size_t i = 0; i < 4 * COUNT_OF(cases); i++) {
        trainrt_dtype dtype = i / 2 % 2 == 0 ? TRAINRT_F32 : TRAINRT_BF16;
        assert_int_equal(
            run_own_case(gpu, &cases[i / 4], attention_tile_recipes[i % 2], dtype, ALL_BASES).fused_runs, 0);
    }
    close_gpu(gpu);
}

/* Of 10 x 10 squares of scores, causality leaves 55, and a window or documents of about one square leave 19
 * or some more. Each block has a few barriers besides. */
static void the_plain_path_skips_what_is_masked(void **state)
{
    (void)state;
    const own_case unmasked = {{1, 640, 1, 640}, {.heads = 1, .key_heads = 1}};
    const struct {
        own_case own;
        int64_t most_percent;
    } masks[] = {
        {{{1, 640, 1, 640}, {.heads = 1, .key_heads = 1, .causal = 1}}, 60},
        {{{1, 640, 1, 640}, {.heads = 1, .key_heads = 1, .causal = 1, .sliding_window = 64}}, 27},
        {{{1, 640, 1, 640, 40}, {.heads = 1, .key_heads = 1}}, 36},
    };
    use_emulator_with_seed(5);
    device *gpu = open_gpu(gpu_options(NULL));
    for (int pass = FORWARD; pass <= BACKWARD; pass++) {
        int64_t all = run_own_case(gpu, &unmasked, attention_recipes[pass], TRAINRT_F32, NO_BASES).barriers;
        for (size_t i = 0; i < COUNT_OF(masks); i++) {
            assert_in_range(
                run_own_case(gpu, &masks[i].own, attention_recipes[pass], TRAINRT_F32, NO_BASES).barriers, 1,
                all * masks[i].most_percent / 100);
        }
    }
    close_gpu(gpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_samples_and_their_tiles_are_fused_in_pieces),
        cmocka_unit_test(random_tiles_agree_with_the_reference),
        cmocka_unit_test(a_wide_head_takes_several_passes),
        cmocka_unit_test(the_plain_path_skips_what_is_masked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
