/* Tests of class folders, CIFAR and .npy images. tests/parity/images.py checks resizing against Pillow. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/size.h"
#include "data/files/folder.h"
#include "tests/data/files.h"

#define SIDE 16
#define PIXELS (SIDE * SIDE)

/* The results are levels from 0 to 255. */
static dataset_options options_for_levels(const char *path)
{
    dataset_options options = options_for_images(path);
    options.is_all_test = true;
    options.preprocessing =
        (image_preprocessing){.height = SIDE, .width = SIDE, .deviation = {1 / 255.0, 1 / 255.0, 1 / 255.0}};
    return options;
}

static unsigned char ramp(int row, int column)
{
    return (unsigned char)(12 * row + 3 * column);
}

/* Writes a grey ramp in the sample's form. An orientation of 6 is stored turned anticlockwise. */
static test_path write_ramp(const char *name, image_sample sample)
{
    unsigned char levels[PIXELS * 4];
    for (int i = 0; i < PIXELS * sample.channels; i++) {
        int row = i / sample.channels / SIDE;
        int column = i / sample.channels % SIDE;
        bool is_extra = sample.channels % 2 == 0 && i % sample.channels == sample.channels - 1;
        levels[i] = sample.orientation == 6 ? ramp(column, SIDE - 1 - row) : ramp(row, column);
        levels[i] = is_extra ? (sample.is_jpeg ? 255 : 99) : levels[i];
    }
    sample.height = sample.width = SIDE;
    sample.levels = levels;
    return write_image(name, sample);
}

static void every_form_of_an_image_gives_the_same_pixels(void **state)
{
    (void)state;
    static const image_sample forms[] = {
        {.channels = 3},
        {.channels = 1},
        {.channels = 2},
        {.channels = 4},
        {.channels = 3, .has_16_bits = true},
        {.channels = 1, .has_16_bits = true},
        {.channels = 3, .is_interlaced = true},
        {.channels = 3, .is_jpeg = true},
        {.channels = 1, .is_jpeg = true},
        {.channels = 4, .is_jpeg = true},
        {.channels = 3, .is_jpeg = true, .is_interlaced = true},
        {.channels = 3, .is_jpeg = true, .orientation = 6},
    };
    for (size_t form = 0; form < COUNT_OF(forms); form++) {
        write_ramp("forms/only/image.JPEG", forms[form]);
        dataset *data = open_data(options_for_levels(scratch_path("forms").text));
        float pixels[PIXELS * 3];
        read_batch(data, (data_batch){DATA_TEST, 0, 1}, DATA_INPUTS, pixels);
        for (int i = 0; i < PIXELS * 3; i++) {
            require(fabsf(pixels[i] - (float)ramp(i / 3 / SIDE, i / 3 % SIDE)) <
                        (forms[form].is_jpeg ? 1.5 : 1e-3),
                    "form %zu has %g at %d", form, pixels[i], i);
        }
        dataset_destroy(data);
    }
}

static void cut_end_off(test_path path)
{
    struct stat status;
    assert_int_equal(stat(path.text, &status), 0);
    assert_int_equal(truncate(path.text, status.st_size - 30), 0);
}

static void classes_are_sorted_and_bad_files_are_skipped(void **state)
{
    (void)state;
    write_ramp("pets/train/dog/nested/b.png", (image_sample){.channels = 3});
    write_ramp("pets/train/Yak/a.PNG", (image_sample){.channels = 3});
    write_ramp("pets/val/dog/c.jpg", (image_sample){.channels = 3, .is_jpeg = true});
    cut_end_off(write_ramp("pets/train/dog/cut.jpg", (image_sample){.channels = 3, .is_jpeg = true}));
    cut_end_off(write_ramp("pets/train/dog/cut.png", (image_sample){.channels = 3}));
    scratch_json("pets/train/dog/notes.txt", "stray");
    scratch_json("pets/train/.cache/x", "hidden");
    scratch_json("pets/train/README", "stray");
    scratch_file(
        "pets/train/dog/vast.jpg",
        BYTES_OF("\xff\xd8\xff\xc0\0\x0b\x08\xf0\0\xf0\0\1\1\x11\0\xff\xda\0\x08\1\1\0\0\x3f\0\xff\xd9"));
    test_path folder = scratch_path("pets");
    dataset_options options = options_for_images(folder.text);
    dataset *data = open_data(options);
    const dataset_report *report = dataset_describe(data);
    assert_string_equal(report->description, "2 training and 1 test images in 2 classes");
    assert_string_equal(report->class_names[0], "Yak");
    assert_int_equal(report->notice_count, 3);
    assert_int_equal(report->notices[0].count, 2);
    assert_contains(report->notices[0].first_place, "dog/cut.jpg");
    assert_contains(report->notices[1].reason, "neither JPEG nor PNG");
    assert_contains(report->notices[2].reason, "beyond the limits");
    int32_t label;
    read_batch(data, (data_batch){DATA_TEST, 0, 1}, DATA_TARGETS, &label);
    assert_int_equal(label, 1);
    dataset_destroy(data);

    options.known_class_names = (const char *const[]){"ant", "Yak", "dog"};
    options.layout.classes = 3;
    data = open_data(options);
    read_batch(data, (data_batch){DATA_TEST, 0, 1}, DATA_TARGETS, &label);
    assert_int_equal(label, 2);
    dataset_destroy(data);
    options.known_class_names = (const char *const[]){"dog", NULL, "Yak", "dog"};
    options.layout.classes = 4;
    data = open_data(options);
    read_batch(data, (data_batch){DATA_TEST, 0, 1}, DATA_TARGETS, &label);
    assert_int_equal(label, 0);
    dataset_destroy(data);
    write_ramp("pets/val/eel/d.png", (image_sample){.channels = 3});
    assert_refused(options, "eel is a class that the training data does not have");
}

static trainrt_status expect_next_number(const char *path, void *next, trainrt_error *error)
{
    (void)error;
    assert_int_equal(strtol(path_base_name(path), NULL, 10), *(int *)next);
    ++*(int *)next;
    return TRAINRT_OK;
}

static void a_folder_too_large_to_sort_at_once_is_listed_in_order(void **state)
{
    (void)state;
    enum { COUNT = 2 * FOLDER_SORTED_NAMES + 100, LINKS_TO_A_FILE = 1000 };
    test_path first;
    for (int number = 0; number < COUNT; number++) {
        char name[32];
        snprintf(name, sizeof name, "many/%06d", number);
        if (number % LINKS_TO_A_FILE == 0) {
            first = scratch_json(name, "");
        } else {
            assert_int_equal(link(first.text, scratch_path(name).text), 0);
        }
    }
    int visited = 0;
    assert_ok(folder_visit(scratch_path("many").text, expect_next_number, &visited, &error));
    assert_int_equal(visited, COUNT);
}

static void augmentation_follows_the_seed_and_the_epoch(void **state)
{
    (void)state;
    enum { EPOCHS = 40 };
    write_ramp("vehicles/train/a.png", (image_sample){.channels = 1});
    scratch_json("vehicles/truck/empty", "");
    test_path folder = scratch_path("vehicles");
    dataset_options options = options_for_levels(folder.text);
    options.is_all_test = false;
    for (int skips = 0; skips <= 1; skips++) {
        options.skips_augmentation = skips;
        dataset *data = open_data(options);
        int flips = 0;
        int crops = 0;
        for (int epoch = 0; epoch < EPOCHS; epoch++) {
            float pixels[2][PIXELS * 3];
            read_batch(data, (data_batch){DATA_TRAINING, epoch, 1}, DATA_INPUTS, pixels[0]);
            read_batch(data, (data_batch){DATA_TRAINING, epoch, 1}, DATA_INPUTS, pixels[1]);
            assert_memory_equal(pixels[0], pixels[1], sizeof pixels[0]);
            flips += pixels[0][0] > pixels[0][3 * (SIDE - 1)];
            crops += fminf(pixels[0][0], pixels[0][3 * (SIDE - 1)]) > 0.5;
        }
        assert_in_range(flips, skips ? 0 : 10, skips ? 0 : 30);
        assert_in_range(crops, skips ? 0 : 25, skips ? 0 : EPOCHS);
        dataset_destroy(data);
    }
}

static void damage(test_path path, const char *bytes, size_t count)
{
    byte_list content = read_whole_file(path.text);
    memcpy(content.items + content.count - 24, bytes, count);
    scratch_file(path.text + strlen(scratch_path("").text), content.items, (size_t)content.count);
    memory_free(content.items);
}

static void a_file_that_is_damaged_in_the_middle_is_skipped_at_the_start(void **state)
{
    (void)state;
    image_sample jpeg = {.channels = 3, .is_jpeg = true};
    write_ramp("worn/a/good.jpg", jpeg);
    damage(write_ramp("worn/a/garbled.jpg", jpeg), BYTES_OF("\xff\xd3"));
    damage(write_ramp("worn/a/inflated.png", (image_sample){.channels = 3}), BYTES_OF("junk"));
    jpeg.is_interlaced = true;
    damage(write_ramp("worn/a/scans.jpg", jpeg), BYTES_OF("\xff\xc0"));
    write_ramp("worn/stray.jpg", jpeg);
    test_path folder = scratch_path("worn");
    dataset_options options = options_for_levels(folder.text);
    dataset *data = open_data(options);
    const dataset_report *report = dataset_describe(data);
    assert_int_equal(report->samples[DATA_TEST], 1);
    assert_contains(report->notices[0].first_place, "stray.jpg");
    assert_int_equal(report->notices[1].count, 3);
    assert_contains(report->notices[1].reason, "damaged");
    dataset_destroy(data);
    options.is_of_first_release = true;
    data = open_data(options);
    assert_int_equal(dataset_describe(data)->samples[DATA_TEST], 4);
    dataset_destroy(data);
}

static void cifar_is_planar_with_one_or_two_labels(void **state)
{
    (void)state;
    enum { PLANE = 32 * 32 };
    unsigned char planar[2 + 3 * PLANE] = {19, 7};
    unsigned char packed[3 * PLANE];
    for (int i = 0; i < 3 * PLANE; i++) {
        planar[2 + i % 3 * PLANE + i / 3] = packed[i] = (unsigned char)(i * 7);
    }
    write_npy("arrays/images.npy", 1, "'descr': '|u1', 'fortran_order': False, 'shape': (1, 32, 32, 3)",
              packed, sizeof packed);
    write_npy("arrays/labels.npy", 1, "'descr': '|u1', 'fortran_order': False, 'shape': (1,)", "\7", 1);
    test_path clean = scratch_path("arrays");
    scratch_json("ten/batches.meta.txt", "a\nb\nc\nd\ne\nf\ng\nh\n\n");
    scratch_json("hundred/readme", "");
    test_path batch = scratch_file("ten/data_batch_1.bin", planar + 1, sizeof planar - 1);
    scratch_file("hundred/train.bin", planar, sizeof planar);
    assert_same_data(options_for_images(clean.text), options_for_images(batch.text));
    assert_same_data(options_for_images(clean.text), options_for_images(scratch_path("ten").text));
    assert_same_data(options_for_images(clean.text), options_for_images(scratch_path("hundred").text));
    scratch_file("ten/test_batch.bin", planar, sizeof planar - 1);
    assert_refused(options_for_images(scratch_path("ten").text), "test_batch.bin: record 1 has the label 19");
    scratch_file("ten/test_batch.bin", planar, 100);
    assert_refused(options_for_images(scratch_path("ten").text), "test_batch.bin is cut off");
}

static void every_form_of_npy_gives_the_same_images(void **state)
{
    (void)state;
    static const struct {
        int version;
        const char *fields;
        const char *data;
        size_t bytes;
    } forms[] = {
        {2, "'descr': '|u1', 'fortran_order': False, 'shape': (2, 1, 3), ", BYTES_OF("\1\2\3\4\5\6")},
        {3, "'shape': (2, 1, 3, 1), 'fortran_order': True, 'descr': '|u1'", BYTES_OF("\1\4\2\5\3\6")},
        {1, "'descr': '>i2', 'fortran_order': False, 'shape': (2L, 1L, 3L)",
         BYTES_OF("\0\1\0\2\0\3\0\4\0\5\0\6")},
        {1, "'descr': '<u2', 'fortran_order': True, 'shape': (2, 1, 3)",
         BYTES_OF("\1\0\4\0\2\0\5\0\3\0\6\0")},
        {1, "'descr': '>f2', 'fortran_order': False, 'shape': (2, 1, 3)",
         BYTES_OF("\x3c\0\x40\0\x42\0\x44\0\x45\0\x46\0")},
    };
    write_npy("clean/images.npy", 1, forms[0].fields, forms[0].data, forms[0].bytes);
    write_npy("clean/labels.npy", 1, "'descr': '<i8', 'fortran_order': False, 'shape': (2,)",
              (const int64_t[]){1, 0}, 16);
    write_npy("other/y_train.npy", 1, "'descr': '<f4', 'fortran_order': False, 'shape': (2, 1)",
              (const float[]){1, 0}, 8);
    test_path clean = scratch_path("clean");
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        test_path path =
            write_npy("other/x_train.npy", forms[i].version, forms[i].fields, forms[i].data, forms[i].bytes);
        assert_same_data(options_for_images(clean.text), options_for_images(path.text));
    }
    static const char *const refusals[][2] = {
        {"'descr': '|O', 'fortran_order': False, 'shape': (2,)", "x_train.npy is an object array"},
        {"'descr': '<c8', 'fortran_order': False, 'shape': (2,)", "the dtype <c8"},
        {"'descr': '|u1', 'fortran_order': False, 'shape': (2, 99999999999, 9)", "is cut off"},
        {"'descr': '|u1', 'fortran_order': False, 'shape': (4, 2)", "has 4 images, but"},
        {"'descr': '<f4', 'fortran_order': False, 'shape': (2, 1)", "image 2 has a value that is not finite"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        write_npy("other/x_train.npy", 1, refusals[i][0], (const float[]){1, NAN}, 8);
        assert_refused(options_for_images(scratch_path("other").text), refusals[i][1]);
    }
}

static void pixel_labels_come_from_masks(void **state)
{
    (void)state;
    write_npy("maps/images.npy", 1, "'descr': '|u1', 'fortran_order': False, 'shape': (1, 2, 1, 5)",
              "abcdeABCDE", 10);
    write_npy("maps/masks.npy", 1, "'descr': '|i1', 'fortran_order': False, 'shape': (1, 1, 5)",
              "\0\2\x9c\1\0", 5);
    test_path folder = scratch_path("maps");
    dataset_options options = options_for_images(folder.text);
    assert_refused(options, "one class number for each image");
    options.layout.target = TARGET_PIXEL_LABELS;
    dataset *data = open_data(options);
    int32_t labels[5];
    float pixels[10];
    read_batch(data, (data_batch){DATA_TRAINING, 0, 1}, DATA_TARGETS, labels);
    read_batch(data, (data_batch){DATA_TRAINING, 0, 1}, DATA_INPUTS, pixels);
    assert_memory_equal(labels, ((const int32_t[]){0, 2, DATA_NO_TARGET, 1, 0}), sizeof labels);
    assert_true(dataset_describe(data)->layout.channels == 2 && pixels[0] > 0 && pixels[1] < 0);
    dataset_destroy(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_of_an_image_gives_the_same_pixels),
        cmocka_unit_test(classes_are_sorted_and_bad_files_are_skipped),
        cmocka_unit_test(a_folder_too_large_to_sort_at_once_is_listed_in_order),
        cmocka_unit_test(augmentation_follows_the_seed_and_the_epoch),
        cmocka_unit_test(a_file_that_is_damaged_in_the_middle_is_skipped_at_the_start),
        cmocka_unit_test(cifar_is_planar_with_one_or_two_labels),
        cmocka_unit_test(every_form_of_npy_gives_the_same_images),
        cmocka_unit_test(pixel_labels_come_from_masks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
