/* Tests of folders of IDX files. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/data/samples.h"

#define TRAINING_IMAGES 20
#define TEST_IMAGES 7
#define TRAINING_IMAGES_NAME "train-images-idx3-ubyte"

/* By the training split's mean and deviation. */
static double normalised(unsigned char level)
{
    double sum = 0;
    double squares = 0;
    int count = TRAINING_IMAGES * SAMPLE_PIXELS;
    for (int i = 0; i < count; i++) {
        double pixel = sample_pixel(i / SAMPLE_PIXELS, i % SAMPLE_PIXELS);
        sum += pixel;
        squares += pixel * pixel;
    }
    double mean = sum / count;
    return (level - mean) / sqrt(squares / count - mean * mean);
}

static void assert_is_image(const float *pixels, int index)
{
    for (int pixel = 0; pixel < SAMPLE_PIXELS; pixel++) {
        assert_true(fabs(pixels[pixel] - normalised(sample_pixel(index, pixel))) < 1e-5);
    }
}

static void assert_reads_the_sample(const char *folder)
{
    dataset *data = open_data(options_for_images(folder));
    const dataset_report *report = dataset_describe(data);
    assert_int_equal(report->layout.height, SAMPLE_HEIGHT);
    assert_int_equal(report->layout.width, SAMPLE_WIDTH);
    assert_int_equal(report->layout.channels, 1);
    assert_int_equal(report->layout.classes, SAMPLE_CLASSES);
    assert_int_equal(report->samples[DATA_TRAINING], TRAINING_IMAGES);
    assert_int_equal(dataset_batch_count(data, DATA_TEST, 4), 2);

    float pixels[4][SAMPLE_PIXELS];
    int32_t labels[4];
    data_batch last = {DATA_TEST, 1, 4};
    read_batch(data, last, DATA_INPUTS, pixels);
    read_batch(data, last, DATA_TARGETS, labels);
    assert_memory_equal(labels, ((const int32_t[]){1, 2, 0, DATA_NO_TARGET}), sizeof labels);
    for (int row = 0; row < 3; row++) {
        assert_is_image(pixels[row], 4 + row);
    }
    dataset_destroy(data);
}

static void every_spelling_gives_the_same_images(void **state)
{
    (void)state;
    assert_reads_the_sample(
        write_idx_folder("dash", (idx_sample){TRAINING_IMAGES, TEST_IMAGES, "-", ""}).text);
    assert_reads_the_sample(
        write_idx_folder("packed", (idx_sample){TRAINING_IMAGES, TEST_IMAGES, "-", ".gz"}).text);
    assert_reads_the_sample(
        write_idx_folder("both", (idx_sample){TRAINING_IMAGES, TEST_IMAGES, ".", ".gz"}).text);
    test_path dotted = write_idx_folder("dot", (idx_sample){TRAINING_IMAGES, TEST_IMAGES, ".", ""});
    assert_int_equal(mkdir(scratch_path("dot/" TRAINING_IMAGES_NAME).text, 0700), 0);
    assert_reads_the_sample(dotted.text);
}

static void shuffled_images_keep_their_labels(void **state)
{
    (void)state;
    test_path folder = write_idx_folder("shuffled", (idx_sample){.training_images = TRAINING_IMAGES});
    dataset *data = open_data(options_for_images(folder.text));
    assert_int_equal(dataset_describe(data)->samples[DATA_TEST], 0);
    for (int64_t step = 0; step < 50; step++) {
        float pixels[SAMPLE_HEIGHT][SAMPLE_WIDTH];
        int32_t label;
        read_batch(data, (data_batch){DATA_TRAINING, step, 1}, DATA_INPUTS, pixels);
        read_batch(data, (data_batch){DATA_TRAINING, step, 1}, DATA_TARGETS, &label);
        require(label >= 0 && label < SAMPLE_CLASSES, "the label is %d", label);
        assert_true(pixels[label][0] > 0);
    }
    dataset_destroy(data);
}

static void a_fourth_axis_is_channels_and_flat_images_stay_finite(void **state)
{
    (void)state;
    const unsigned char zeros[24] = {0};
    test_path folder = write_idx_folder("colour", (idx_sample){.training_images = 2});
    write_idx_file("colour", TRAINING_IMAGES_NAME, 4, (const uint32_t[]){2, 2, 2, 3}, zeros, sizeof zeros);
    dataset *data = open_data(options_for_images(folder.text));
    assert_int_equal(dataset_describe(data)->layout.channels, 3);
    float pixels[12];
    read_batch(data, (data_batch){DATA_TRAINING, 0, 1}, DATA_INPUTS, pixels);
    assert_true(pixels[11] == 0);
    dataset_destroy(data);
}

static void bad_headers_are_refused(void **state)
{
    (void)state;
    static const struct {
        int rank;
        uint32_t dims[4];
        size_t bytes;
        const char *words;
    } cases[] = {
        {3, {4, 6, 8}, 191, "is cut off"},
        {3, {4, 6, 8}, 193, "is too long"},
        {3, {3, 6, 8}, 144, "has 3 images, but"},
        {3, {4, 8, 6}, 192, "differ in size"},
        {3, {0, 6, 8}, 0, "holds no data"},
        {1, {4}, 4, "has rank 1"},
        {3, {UINT32_MAX, 1000, 1000}, 10, "is cut off"},
        {4, {UINT32_MAX, UINT32_MAX, UINT32_MAX, 2}, 10, "impossible sizes"},
    };
    const unsigned char zeros[256] = {0};
    test_path folder = write_idx_folder("bad", (idx_sample){.training_images = 4, .test_images = 2});
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_idx_file("bad", TRAINING_IMAGES_NAME, cases[i].rank, cases[i].dims, zeros, cases[i].bytes);
        assert_refused(options_for_images(folder.text), cases[i].words);
    }
    scratch_text("bad/" TRAINING_IMAGES_NAME, "<html>Not found</html>");
    assert_refused(options_for_images(folder.text), "does not begin as an IDX file");
    scratch_file("bad/" TRAINING_IMAGES_NAME, "\0\0\x0d\x03", 4);
    assert_refused(options_for_images(folder.text), "element type 0x0d");
    scratch_file("bad/" TRAINING_IMAGES_NAME, "\0\0\x08\x03\0", 5);
    assert_refused(options_for_images(folder.text), "cut off in its header");
}

static void missing_files_are_named(void **state)
{
    (void)state;
    test_path folder = write_idx_folder("partial", (idx_sample){.training_images = 4, .test_images = 2});
    assert_refused(options_for_text(folder.text, 4), "holds images, but the model reads text");
    assert_int_equal(remove(scratch_path("partial/t10k-labels-idx1-ubyte").text), 0);
    assert_refused(options_for_images(folder.text), "lacks t10k-labels-idx1-ubyte");
    assert_refused(options_for_images(scratch_path("partial/" TRAINING_IMAGES_NAME).text),
                   "name their folder");
    assert_refused(options_for_images(scratch_path("").text), "holds no IDX files");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_the_same_images),
        cmocka_unit_test(shuffled_images_keep_their_labels),
        cmocka_unit_test(a_fourth_axis_is_channels_and_flat_images_stay_finite),
        cmocka_unit_test(bad_headers_are_refused),
        cmocka_unit_test(missing_files_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
