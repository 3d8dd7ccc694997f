/* Tests of a model's image processor. tests/parity/images.py compares the pixels with transformers'. */
#include <math.h>
#include <stdio.h>

#include "tests/data/files.h"

#define HEIGHT 6
#define WIDTH 8
#define TYPE(name) "{`image_processor_type`: `" name "ImageProcessor`"
#define RAW ", `do_rescale`: false, `do_normalize`: false"

/* The level of a pixel is ten times its row, plus its column. */
static void write_photo(const char *name, int height)
{
    unsigned char levels[HEIGHT * WIDTH];
    for (int i = 0; i < height * WIDTH; i++) {
        levels[i] = (unsigned char)(10 * (i / WIDTH) + i % WIDTH);
    }
    write_image(name, (image_sample){.height = height, .width = WIDTH, .channels = 1, .levels = levels});
}

static dataset_options options_with(const char *processor)
{
    static test_path photos;
    static test_path model;
    photos = scratch_path("photos");
    model = scratch_path("model");
    write_photo("photos/a/1.png", HEIGHT);
    scratch_json("model/preprocessor_config.json", processor);
    dataset_options options = options_for_images(photos.text);
    options.preprocessor_folder = model.text;
    options.is_all_test = true;
    return options;
}

static image_preprocessing preprocessing_of(const char *processor)
{
    dataset *data = open_data(options_with(processor));
    image_preprocessing result = dataset_describe(data)->preprocessing;
    dataset_destroy(data);
    return result;
}

static void each_class_has_its_own_defaults(void **state)
{
    (void)state;
    static const struct {
        const char *processor;
        int64_t side, shorter_side, resized_height;
        image_resampling resampling;
        double green_mean, green_deviation;
    } cases[] = {
        {TYPE("ViT") "}", 224, 0, 0, RESAMPLE_BILINEAR, 0.5, 0.5},
        {TYPE("ViT") ", `size`: 9, `crop_pct`: 0.5, `do_normalize`: null}", 9, 0, 0, RESAMPLE_BILINEAR, 0, 1},
        {TYPE("DeiT") "}", 224, 0, 256, RESAMPLE_BICUBIC, 0.5, 0.5},
        {TYPE("Bit") "}", 224, 224, 0, RESAMPLE_BICUBIC, 0.4578275, 0.26130258},
        {"{`feature_extractor_type`: `CLIPFeatureExtractor`, `size`: 9, `crop_size`: 7}", 7, 9, 0,
         RESAMPLE_BICUBIC, 0.4578275, 0.26130258},
        {TYPE("ConvNext") "}", 384, 0, 0, RESAMPLE_BICUBIC, 0.5, 0.5},
        {TYPE("ConvNext") ", `size`: 7, `image_mean`: [0, 0.1, 1], `image_std`: 0.25}", 7, 8, 0,
         RESAMPLE_BICUBIC, 0.1, 0.25},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        image_preprocessing got = preprocessing_of(cases[i].processor);
        require(got.height == cases[i].side && got.width == cases[i].side &&
                    got.shorter_side == cases[i].shorter_side &&
                    got.resized_height == cases[i].resized_height && got.resampling == cases[i].resampling &&
                    fabs(got.mean[1] - cases[i].green_mean) < 1e-12 &&
                    fabs(got.deviation[1] - cases[i].green_deviation) < 1e-12,
                "%s", cases[i].processor);
    }
}

static void the_other_files_of_the_model_have_a_say(void **state)
{
    (void)state;
    test_path file = scratch_json("model/config.json", "{`model_type`: `resnet`}");
    assert_int_equal(preprocessing_of("{`size`: 14}").shorter_side, 16);
    assert_int_equal(remove(file.text), 0);
    scratch_json("model/processor_config.json", "{`processor_class`: `CLIPProcessor`}");
    assert_int_equal(preprocessing_of("{`size`: 14}").height, 14);
    file = scratch_json("model/processor_config.json", "{`image_processor`: {`size`: 5}}");
    assert_int_equal(preprocessing_of("{`size`: 14}").height, 5);
    assert_int_equal(remove(file.text), 0);
}

static void assert_corners(const char *processor, int64_t pixel_count, float first, float last)
{
    dataset *data = open_data(options_with(processor));
    float pixels[HEIGHT * WIDTH * 3];
    assert_int_equal(dataset_element_count(data, DATA_INPUTS), 3 * pixel_count);
    read_batch(data, (data_batch){DATA_TEST, 0, 1}, DATA_INPUTS, pixels);
    assert_true(fabsf(pixels[0] - first) < 1e-4F && fabsf(pixels[3 * pixel_count - 1] - last) < 1e-4F);
    dataset_destroy(data);
}

static void images_are_resized_and_cropped_only_as_asked(void **state)
{
    (void)state;
    assert_corners(TYPE("DeiT") RAW ", `size`: [6, 8], `crop_size`: 2}", 4, 23, 34);
    assert_corners(TYPE("Bit") RAW ", `do_resize`: false, `crop_size`: 3}", 9, 12, 34);
    assert_corners(TYPE("ViT") RAW ", `do_resize`: false, `size`: 2}", HEIGHT * WIDTH, 0, 57);
    write_photo("photos/a/2.png", HEIGHT - 1);
    assert_refused(options_with(TYPE("ViT") ", `do_resize`: false}"),
                   "2.png is 5 x 8 and the model's input 6 x 8");
    assert_refused(options_with(TYPE("Bit") ", `do_resize`: false, `crop_size`: 6}"), "do_resize false");
    assert_int_equal(remove(scratch_path("photos/a/2.png").text), 0);
}

static void arrays_go_through_the_processor_too(void **state)
{
    (void)state;
    test_path digits = write_idx_folder("digits", (idx_sample){.training_images = 3});
    dataset_options options =
        options_with("{`size`: 7, `crop_pct`: 0.875, `image_mean`: [0, 0.5, 1], `image_std`: 0.25}");
    options.path = digits.text;
    dataset *data = open_data(options);
    float pixels[7 * 7 * 3];
    assert_int_equal(dataset_element_count(data, DATA_INPUTS), COUNT_OF(pixels));
    read_batch(data, (data_batch){DATA_TEST, 0, 1}, DATA_INPUTS, pixels);
    assert_memory_equal(pixels + 6 * 7 * 3, ((const float[]){0, -2, -4}), 3 * sizeof(float));
    dataset_destroy(data);
}

static void what_is_not_implemented_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const refusals[][2] = {
        {TYPE("MobileViT") "}", "\"MobileViTImageProcessor\" is not implemented"},
        {"{`auto_map`: {`AutoImageProcessor`: `own.Processor`}}", "auto_map"},
        {"{`resample`: 1}", "preprocessor_config.json: resample 1 is not implemented"},
        {"{`size`: {`shortest_edge`: 8, `longest_edge`: 9}}", "longest_edge"},
        {"{`size`: {`shortest_edge`: 8}}", "do not give a fixed height and width"},
        {"{`size`: `224`}", "its size must be"},
        {"{`do_pad`: true, `pad_size`: 300}", "do_pad"},
        {"{`input_data_format`: `channels_last`}", "input_data_format"},
        {TYPE("DeiT") ", `size`: 200}", "a crop_size beyond the size"},
        {TYPE("ConvNext") ", `size`: 224, `do_center_crop`: true, `crop_size`: 200}", "do_center_crop after"},
        {"{`image_std`: 1e-40}", "make pixels infinite"},
        {"{`rescale_factor`: null}", "its rescale_factor must be a number"},
        {"{`image_mean`: [0.5, `0.4`, 0.3]}", "its image_mean must be a number or a list"},
        {"{`image_mean`: [0.5, 0.4]}", "a list of 1 or 3"},
        {"{`do_normalize`: `false`}", "its do_normalize must be true or false"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        assert_refused(options_with(refusals[i][0]), refusals[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_class_has_its_own_defaults),
        cmocka_unit_test(the_other_files_of_the_model_have_a_say),
        cmocka_unit_test(images_are_resized_and_cropped_only_as_asked),
        cmocka_unit_test(arrays_go_through_the_processor_too),
        cmocka_unit_test(what_is_not_implemented_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
