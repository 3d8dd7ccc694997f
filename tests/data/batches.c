/* Tests of synthetic data, and of what all formats share: shuffling, epochs, splits, masking and the reading
 * of batches ahead. */
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/size.h"
#include "data/loader.h"
#include "data/shuffle.h"
#include "tests/data/files.h"

static void a_shuffle_is_a_permutation(void **state)
{
    (void)state;
    for (int64_t count = 1; count <= 300; count++) {
        bool seen[300] = {false};
        for (int64_t index = 0; index < count; index++) {
            int64_t item = shuffle_index((uint64_t)count * 7, count, index);
            require(item >= 0 && item < count && !seen[item], "%d items are not permuted", (int)count);
            seen[item] = true;
        }
    }
    assert_in_range(shuffle_index(1, INT64_MAX - 1, 5), 0, INT64_MAX - 2);
}

static void a_shuffle_puts_each_item_everywhere_equally_often(void **state)
{
    (void)state;
    enum { COUNT = 10, KEYS = 10000 };
    int visits[COUNT][COUNT] = {{0}};
    for (uint64_t key = 0; key < KEYS; key++) {
        for (int index = 0; index < COUNT; index++) {
            visits[index][shuffle_index(key, COUNT, index)]++;
        }
    }
    /* 1000 are expected, with a deviation of 30. */
    for (int cell = 0; cell < COUNT * COUNT; cell++) {
        assert_in_range(visits[cell / COUNT][cell % COUNT], 850, 1150);
    }
}

/* Of 23 samples with one token each, which is its own index. */
static void read_epoch(uint64_t seed, int64_t epoch, int32_t order[20])
{
    test_path path = scratch_text("letters.txt", "abcdefghijklmnopqrstuvwx");
    dataset_options options = options_for_text(path.text, 1);
    options.seed = seed;
    dataset *data = open_data(options);
    assert_int_equal(dataset_batch_count(data, DATA_TRAINING, 5), 4);
    for (int64_t step = 3; step >= 0; step--) {
        read_batch(data, (data_batch){DATA_TRAINING, epoch * 4 + step, 5}, DATA_INPUTS, order + step * 5);
    }
    dataset_destroy(data);
}

static void each_epoch_has_its_own_order_without_repeats(void **state)
{
    (void)state;
    int32_t first[20];
    int32_t other[20];
    read_epoch(1, 0, first);
    for (int i = 0; i < 20; i++) {
        assert_in_range(first[i], 'a', 'w');
        for (int j = 0; j < i; j++) {
            assert_int_not_equal(first[i], first[j]);
        }
    }
    read_epoch(1, 0, other);
    assert_memory_equal(first, other, sizeof first);
    read_epoch(1, 1, other);
    assert_memory_not_equal(first, other, sizeof first);
    read_epoch(2, 0, other);
    assert_memory_not_equal(first, other, sizeof first);
}

static void assert_pieces_make_the_whole(dataset_options options, data_field field)
{
    int32_t whole[512];
    int32_t pieces[512];
    dataset *data = open_data(options);
    data_batch batch = {DATA_TRAINING, 3, 4};
    int64_t count = batch.size * dataset_element_count(data, field);
    read_batch(data, batch, field, whole);
    for (int64_t first = 0; first < count; first += 7) {
        assert_ok(
            dataset_read(data, batch, field, first, size_min(7, count - first), pieces + first, &error));
    }
    assert_memory_equal(whole, pieces, (size_t)count * DATA_ELEMENT_BYTES);
    dataset_destroy(data);
}

static void a_batch_is_the_same_in_pieces(void **state)
{
    (void)state;
    test_path text = scratch_text("pieces.txt", "The quick brown fox jumps over the lazy dog, twice over.");
    test_path images = write_idx_folder("pieces", (idx_sample){.training_images = 9});
    const dataset_options cases[] = {options_for_text(text.text, 5), options_for_text(text.text, 100),
                                     options_for_images(images.text), options_for_text(DATASET_SYNTHETIC, 9),
                                     options_for_images(DATASET_SYNTHETIC)};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_pieces_make_the_whole(cases[i], DATA_INPUTS);
        assert_pieces_make_the_whole(cases[i], DATA_TARGETS);
    }
}

static void read_synthetic(uint64_t seed, int64_t step, data_field field, int32_t tokens[64])
{
    dataset_options options = options_for_text(DATASET_SYNTHETIC, 32);
    options.seed = seed;
    dataset *data = open_data(options);
    read_batch(data, (data_batch){DATA_TRAINING, step, 2}, field, tokens);
    dataset_destroy(data);
}

static void synthetic_tokens_depend_on_seed_and_step(void **state)
{
    (void)state;
    int32_t inputs[64];
    int32_t other[64];
    read_synthetic(1, 5, DATA_INPUTS, inputs);
    read_synthetic(1, 5, DATA_TARGETS, other);
    assert_memory_equal(inputs + 1, other, 31 * sizeof(int32_t));
    assert_memory_not_equal(inputs, inputs + 32, 32 * sizeof(int32_t));
    for (int i = 0; i < 64; i++) {
        assert_in_range(inputs[i], 0, 255);
    }
    read_synthetic(1, 6, DATA_INPUTS, other);
    assert_memory_not_equal(inputs, other, sizeof inputs);
    read_synthetic(2, 5, DATA_INPUTS, other);
    assert_memory_not_equal(inputs, other, sizeof inputs);
}

static void synthetic_pixels_are_normalised(void **state)
{
    (void)state;
    enum { COUNT = 100 * 75 };
    float pixels[COUNT];
    dataset *data = open_data(options_for_images(DATASET_SYNTHETIC));
    read_batch(data, (data_batch){DATA_TRAINING, 0, 100}, DATA_INPUTS, pixels);
    double sum = 0;
    double squares = 0;
    for (int i = 0; i < COUNT; i++) {
        sum += pixels[i];
        squares += pixels[i] * pixels[i];
    }
    assert_true(fabs(sum / COUNT) < 0.05 && fabs(squares / COUNT - 1) < 0.05);
    assert_fails(dataset_read(data, (data_batch){DATA_TEST, 0, 1}, DATA_INPUTS, 0, 1, pixels, &error),
                 TRAINRT_INVALID, "no test split");
    dataset_destroy(data);
}

static void a_held_out_share_is_never_trained_on(void **state)
{
    (void)state;
    test_path folder = write_idx_folder("held", (idx_sample){.training_images = 20, .test_images = 3});
    dataset_options options = options_for_images(folder.text);
    options.validation_share = 0.25;
    dataset *data = open_data(options);
    float pixels[20][SAMPLE_PIXELS];
    assert_int_equal(dataset_describe(data)->samples[DATA_TEST], 5);
    read_batch(data, (data_batch){DATA_TEST, 0, 5}, DATA_INPUTS, pixels);
    read_batch(data, (data_batch){DATA_TRAINING, 3, 15}, DATA_INPUTS, pixels[5]);
    for (int i = 0; i < 20 * 20; i++) {
        assert_int_equal(pixels[i / 20][SAMPLE_PIXELS - 1] == pixels[i % 20][SAMPLE_PIXELS - 1],
                         i / 20 == i % 20);
    }
    dataset_destroy(data);
}

/* Returns the fingerprint. */
static uint64_t assert_split_sizes(dataset_options options, int64_t training, int64_t test)
{
    dataset *data = open_data(options);
    dataset_report report = *dataset_describe(data);
    dataset_destroy(data);
    assert_int_equal(report.samples[DATA_TRAINING], training);
    assert_int_equal(report.samples[DATA_TEST], test);
    return report.fingerprint;
}

static void the_test_split_comes_from_where_it_is_asked_for(void **state)
{
    (void)state;
    test_path training = scratch_json("splits/train.txt", "abcdefgh");
    test_path validation = scratch_json("splits/val.txt", "abcd");
    test_path folder = scratch_path("splits");
    dataset_options options = options_for_text(training.text, 2);
    uint64_t fingerprint = assert_split_sizes(options, 3, 0);
    options.validation_path = validation.text;
    assert_int_equal(assert_split_sizes(options, 3, 2), fingerprint);
    options = options_for_text(folder.text, 2);
    assert_int_equal(assert_split_sizes(options, 3, 2), fingerprint);
    scratch_json("splits/train.txt", "cdabefgh");
    assert_int_not_equal(assert_split_sizes(options, 3, 2), fingerprint);
    options.is_all_test = true;
    assert_split_sizes(options, 0, 2);
    options.path = training.text;
    assert_split_sizes(options, 0, 4);
    folder = write_idx_folder("own", (idx_sample){.training_images = 9, .test_images = 3});
    options = options_for_images(folder.text);
    options.is_all_test = true;
    assert_split_sizes(options, 0, 3);
}

static void masking_keeps_the_shares_of_bert(void **state)
{
    (void)state;
    enum { COUNT = 100000, MASK = 255 };
    static int32_t original[COUNT], inputs[COUNT], targets[COUNT];
    data_batch batch = {DATA_TRAINING, 2, 100};
    dataset_options options = options_for_text(DATASET_SYNTHETIC, COUNT / 100);
    options.layout.vocabulary = 50000;
    dataset *plain = open_data(options);
    options.layout.target = TARGET_MASKED_TOKENS;
    options.layout.mask_token = MASK;
    dataset *data = open_data(options);
    read_batch(plain, batch, DATA_INPUTS, original);
    read_batch(data, batch, DATA_INPUTS, inputs);
    read_batch(data, batch, DATA_TARGETS, targets);
    int masked = 0;
    int kept = 0;
    int chosen = 0;
    for (int i = 0; i < COUNT; i++) {
        bool is_chosen = targets[i] != DATA_NO_TARGET;
        assert_int_equal(is_chosen ? targets[i] : inputs[i], original[i]);
        chosen += is_chosen;
        masked += is_chosen && inputs[i] == MASK;
        kept += is_chosen && inputs[i] == original[i];
    }
    assert_in_range(chosen, 14500, 15500);
    assert_in_range(masked, 11550, 12450);
    assert_in_range(kept, 1300, 1700);
    dataset_destroy(plain);
    dataset_destroy(data);
}

static void assert_loads_what_is_read(dataset_options options, int64_t size)
{
    static const int64_t indices[] = {0, 1, 2, 7, 1};
    enum { PIECE = 70001 };
    static int32_t loaded[PIECE], read[PIECE];
    dataset *data = open_data(options);
    data_loader *loader;
    assert_ok(data_loader_create(data, NULL, &loader, &error));
    for (size_t i = 0; i < 2 * COUNT_OF(indices); i++) {
        data_batch batch = {DATA_TRAINING, indices[i / 2], size};
        data_field field = i % 2 ? DATA_TARGETS : DATA_INPUTS;
        int64_t total = size * dataset_element_count(data, field);
        for (int64_t first = 0; first < total; first += PIECE) {
            int64_t count = size_min(total - first, PIECE);
            assert_ok(data_loader_read(loader, batch, field, first, count, loaded, &error));
            assert_ok(dataset_read(data, batch, field, first, count, read, &error));
            assert_int_equal(memcmp(loaded, read, (size_t)count * DATA_ELEMENT_BYTES), 0);
        }
    }
    float pixel;
    assert_fails(data_loader_read(loader, (data_batch){DATA_TEST, 0, 1}, DATA_INPUTS, 0, 1, &pixel, &error),
                 TRAINRT_INVALID, "no test split");
    data_loader_destroy(loader);
    dataset_destroy(data);
}

static void the_loader_gives_the_same_batches(void **state)
{
    (void)state;
    assert_loads_what_is_read(options_for_text(DATASET_SYNTHETIC, 9), 3);
    /* Both of these are more than it keeps in RAM, and the second goes through its scratch file. */
    assert_loads_what_is_read(options_for_text(DATASET_SYNTHETIC, 200000), 3);
    test_path folder = write_idx_folder("resized", (idx_sample){.training_images = 20});
    dataset_options options = options_for_images(folder.text);
    options.preprocessing = (image_preprocessing){.height = 300, .width = 300};
    assert_loads_what_is_read(options, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shuffle_is_a_permutation),
        cmocka_unit_test(a_shuffle_puts_each_item_everywhere_equally_often),
        cmocka_unit_test(each_epoch_has_its_own_order_without_repeats),
        cmocka_unit_test(a_batch_is_the_same_in_pieces),
        cmocka_unit_test(synthetic_tokens_depend_on_seed_and_step),
        cmocka_unit_test(synthetic_pixels_are_normalised),
        cmocka_unit_test(a_held_out_share_is_never_trained_on),
        cmocka_unit_test(the_test_split_comes_from_where_it_is_asked_for),
        cmocka_unit_test(masking_keeps_the_shares_of_bert),
        cmocka_unit_test(the_loader_gives_the_same_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
