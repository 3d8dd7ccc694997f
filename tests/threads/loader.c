/* The loader's thread works ahead while its reader jumps about, reads the data set itself, and leaves. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/random.h"
#include "base/size.h"
#include "data/loader.h"
#include "tests/data/files.h"

enum { PIECE = 3000 };

/* Reads a random piece, and most often from the last rows, which the thread comes to last. */
static void check_piece(data_loader *loader, const dataset *data, data_batch batch, random_stream *random)
{
    static int32_t loaded[PIECE], read[PIECE];
    data_field field = random_below(random, 3) == 0 ? DATA_TARGETS : DATA_INPUTS;
    int64_t total = batch.size * dataset_element_count(data, field);
    int64_t first = size_max(random_below(random, total), random_below(random, total));
    int64_t count = size_min(total - first, PIECE);
    assert_ok(data_loader_read(loader, batch, field, first, count, loaded, &error));
    assert_ok(dataset_read(data, batch, field, first, count, read, &error));
    assert_int_equal(memcmp(loaded, read, (size_t)count * DATA_ELEMENT_BYTES), 0);
}

static data_batch wander(const dataset *data, data_batch batch, int64_t size, random_stream *random)
{
    switch (random_below(random, 6)) {
    case 0:
        return (data_batch){DATA_TRAINING, random_below(random, 1000), size - random_below(random, 2)};
    case 1:
        return (data_batch){DATA_TEST, random_below(random, dataset_batch_count(data, DATA_TEST, size)),
                            size};
    case 2:
        return batch;
    default:
        return (data_batch){DATA_TRAINING, batch.index + 1, batch.size};
    }
}

/* Each loader lives for more reads than the one before, and is destroyed while it makes the next batch. */
static void stress(dataset_options options, int64_t size, int loaders)
{
    options.validation_share = 0.25;
    dataset *data = open_data(options);
    random_stream random = random_start((uint64_t)size);
    for (int round = 0; round < loaders; round++) {
        data_loader *loader;
        assert_ok(data_loader_create(data, NULL, &loader, &error));
        data_batch batch = {DATA_TRAINING, round, size};
        for (int read = 0; read < 4 * round; read++) {
            check_piece(loader, data, batch, &random);
            batch = wander(data, batch, size, &random);
        }
        data_loader_destroy(loader);
    }
    dataset_destroy(data);
}

static void text_is_the_same_wherever_the_reader_goes(void **state)
{
    (void)state;
    char letters[20000];
    for (size_t i = 0; i < sizeof letters; i++) {
        letters[i] = (char)('a' + random_at(1, i) % 26);
    }
    test_path path = scratch_file("letters.txt", letters, sizeof letters);
    stress(options_for_text(path.text, 50), 16, 12);
}

static void image_files_are_decoded_on_both_threads(void **state)
{
    (void)state;
    unsigned char levels[16 * 16 * 3];
    for (uint64_t index = 0; index < 12; index++) {
        for (size_t i = 0; i < sizeof levels; i++) {
            levels[i] = (unsigned char)random_at(index, i);
        }
        char name[64];
        snprintf(name, sizeof name, "photos/%d/%d.%s", (int)index % 2, (int)index, index < 6 ? "jpg" : "png");
        write_image(name, (image_sample){16, 16, 3, .is_jpeg = index < 6, .levels = levels});
    }
    test_path folder = scratch_path("photos");
    stress(options_for_images(folder.text), 5, 8);
}

/* Three of these images fill a slot's RAM. */
static void rows_in_the_scratch_file_are_read_while_later_ones_are_written(void **state)
{
    (void)state;
    test_path folder = write_idx_folder("resized", (idx_sample){.training_images = 20});
    dataset_options options = options_for_images(folder.text);
    options.preprocessing = (image_preprocessing){.height = 580, .width = 580};
    stress(options, 6, 3);
}

static void a_failure_on_the_thread_reaches_the_reader(void **state)
{
    (void)state;
    uint16_t tokens[10000];
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        tokens[i] = (uint16_t)(random_at(1, i) % 256);
    }
    test_path path = scratch_file("shrinking.bin", tokens, sizeof tokens);
    dataset *data = open_data(options_for_text(path.text, 50));
    data_loader *loader;
    assert_ok(data_loader_create(data, NULL, &loader, &error));
    random_stream random = random_start(1);
    check_piece(loader, data, (data_batch){DATA_TRAINING, 0, 64}, &random);
    assert_int_equal(truncate(path.text, 0), 0);
    for (int64_t index = 2; index < 20; index++) {
        int32_t token;
        data_batch batch = {DATA_TRAINING, index, 64};
        assert_fails(data_loader_read(loader, batch, DATA_INPUTS, 0, 1, &token, &error), TRAINRT_IO_ERROR,
                     "it has shrunk");
    }
    data_loader_destroy(loader);
    dataset_destroy(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_the_same_wherever_the_reader_goes),
        cmocka_unit_test(image_files_are_decoded_on_both_threads),
        cmocka_unit_test(rows_in_the_scratch_file_are_read_while_later_ones_are_written),
        cmocka_unit_test(a_failure_on_the_thread_reaches_the_reader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
