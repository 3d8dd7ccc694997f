/* Tests of the labels that folders and arrays get, alone and when several paths make one data set. */
#include <stdio.h>

#include "base/path.h"
#include "base/text.h"
#include "data/origin.h"
#include "tests/data/files.h"

#define PATHS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define CIFAR_RECORD_BYTES (1 + 32 * 32 * 3)

typedef struct {
    char text[256];
} outcome;

/* The name of the scratch folder lists its classes, with commas between. Each gets one image. */
static const char *folders(const char *name)
{
    char classes[128];
    snprintf(classes, sizeof classes, "%s", name);
    char *rest;
    for (char *class = strtok_r(classes, ",", &rest); class; class = strtok_r(NULL, ",", &rest)) {
        write_image(
            path_join(path_join(name, class).text, "a.png").text,
            (image_sample){.height = 1, .width = 1, .channels = 1, .levels = (const unsigned char *)"a"});
    }
    return name;
}

static const char *arrays(const char *name, float pixel, int8_t label)
{
    write_npy(path_join(name, "images.npy").text, 1,
              "'descr': '<f4', 'fortran_order': False, 'shape': (2, 1, 1)", (const float[]){0, pixel}, 8);
    write_npy(path_join(name, "labels.npy").text, 1, "'descr': '|i1', 'fortran_order': False, 'shape': (2,)",
              (const int8_t[]){0, label}, 2);
    return name;
}

static const char *cifar(const char *name, const char *classes)
{
    static const unsigned char record[CIFAR_RECORD_BYTES] = {1};
    scratch_json(path_join(name, "batches.meta.txt").text, classes);
    scratch_file(path_join(name, "data_batch_1.bin").text, record, sizeof record);
    return name;
}

/* Opens the paths one after another. Gives the labels of all samples and then the classes, or the refusal. */
static outcome open_all(dataset_options options, const char *const *paths)
{
    dataset_report report = {.layout = options.layout};
    string_list names = {0};
    data_context context = {.options = &options, .report = &report, .class_names = &names};
    outcome result = {""};
    trainrt_error error = {0};
    trainrt_status status = TRAINRT_OK;
    for (; *paths && status == TRAINRT_OK; paths++) {
        sample_set set = {0};
        status = image_origin_open(&context, scratch_path(*paths).text, DATA_TRAINING, options.is_all_test,
                                   &set, &error);
        for (int64_t sample = 0; sample < set.count && status == TRAINRT_OK; sample++) {
            int32_t label;
            status = set.read(set.state, (sample_part){.sample = sample, .field = DATA_TARGETS, .count = 1},
                              &label, &error);
            text_append(result.text, sizeof result.text, "%d ", label);
        }
        if (set.state) {
            set.release(set.state);
        }
        memory_free(set.state);
    }
    text_append(result.text, sizeof result.text, "of %d:", (int)report.layout.classes);
    for (int32_t i = 0; i < names.count; i++) {
        text_append(result.text, sizeof result.text, " %s", names.items[i]);
    }
    string_list_clear(&names);
    if (status != TRAINRT_OK) {
        snprintf(result.text, sizeof result.text, "%.255s", error.message);
    }
    return result;
}

static outcome train_on(const char *const *paths)
{
    return open_all(options_for_images(""), paths);
}

static void folder_n_is_class_n(void **state)
{
    (void)state;
    assert_string_equal(train_on(PATHS(folders("0,1,2,10"))).text, "0 1 10 2 of 11: 0 1 2 3 4 5 6 7 8 9 10");
    assert_string_equal(train_on(PATHS(folders("01,02"))).text, "1 2 of 3: 0 1 2");
    assert_string_equal(train_on(PATHS(folders("0,2,10,x"))).text, "0 1 2 3 of 4: 0 10 2 x");
    assert_string_equal(train_on(PATHS(folders("2019,2020"))).text, "0 1 of 2: 2019 2020");
    dataset_options options = options_for_images("");
    options.orders_classes_as_text = true;
    assert_string_equal(open_all(options, PATHS("0,1,2,10")).text, "0 1 2 3 of 4: 0 1 10 2");
}

static outcome evaluate_on(const char *const *known, const char *const *paths)
{
    dataset_options options = options_for_images("");
    options.is_all_test = true;
    options.known_class_names = known;
    options.layout.classes = 3;
    return open_all(options, paths);
}

static void a_model_knows_its_classes_by_name_or_by_number(void **state)
{
    (void)state;
    const char *const *months = PATHS("jan", "feb", "mar");
    assert_string_equal(evaluate_on(months, PATHS(folders("0,2"), folders("feb"))).text,
                        "0 2 1 of 3: jan feb mar");
    assert_string_equal(evaluate_on(PATHS("1", "10", "2"), PATHS(folders("1,2"))).text, "0 2 of 3: 1 10 2");
    assert_contains(evaluate_on(months, PATHS("feb", folders("3"))).text, "3 is a class that the model");
}

static void several_paths_share_one_list_of_classes(void **state)
{
    (void)state;
    assert_string_equal(train_on(PATHS(folders("cat,dog"), folders("ant,dog"))).text,
                        "0 1 2 1 of 3: cat dog ant");
    assert_string_equal(train_on(PATHS(folders("0,1"), folders("3"), arrays("four", 1, 4))).text,
                        "0 1 3 0 4 of 5: 0 1 2 3 4");
    assert_string_equal(train_on(PATHS("four", "3")).text, "0 4 3 of 5: 0 1 2 3 4");
    assert_string_equal(train_on(PATHS(cifar("pets", "dog\ncat\n"), "cat,dog")).text, "1 1 0 of 2: dog cat");
    assert_contains(train_on(PATHS("0,1", "cat,dog")).text, "cat is a class with a name");
    assert_contains(train_on(PATHS("four", "cat,dog")).text, "only numbers its classes");
    assert_contains(train_on(PATHS("cat,dog", "four")).text, "has the label 4, but");
    assert_contains(train_on(PATHS("pets", cifar("birds", "hen\nowl\n"))).text,
                    "is 'hen', and in the data before it that is 'dog'");
    assert_contains(train_on(PATHS("four", arrays("bright", 255, 1))).text, "on another scale");
}

static void images_with_a_negative_label_are_counted(void **state)
{
    (void)state;
    dataset *data = open_data(options_for_images(scratch_path(arrays("signed", 1, -1)).text));
    assert_int_equal(dataset_describe(data)->notices[0].count, 1);
    assert_contains(dataset_describe(data)->notices[0].first_place, "labels.npy:2");
    dataset_destroy(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folder_n_is_class_n),
        cmocka_unit_test(a_model_knows_its_classes_by_name_or_by_number),
        cmocka_unit_test(several_paths_share_one_list_of_classes),
        cmocka_unit_test(images_with_a_negative_label_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
