/* Reads a preprocessor_config.json as the image processors of transformers do: ViT's, ConvNeXt's, which
 * ResNet uses, and those that resize and then crop. */
#include "data/images/preprocessing.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "data/json_stream.h"

#define CONFIG_NAME "preprocessor_config.json"
#define PILLOW_BILINEAR 2
#define PILLOW_BICUBIC 3
#define LARGEST_SIDE 65536
/* From this size on, ConvNeXt's processor squashes in place of cropping. */
#define CONVNEXT_SQUASHED_SIDE 384
#define CONVNEXT_CROP_SHARE 0.875

void preprocessing_use_imagenet_statistics(image_preprocessing *preprocessing)
{
    static const double mean[] = {0.485, 0.456, 0.406};
    static const double deviation[] = {0.229, 0.224, 0.225};
    memcpy(preprocessing->mean, mean, sizeof mean);
    memcpy(preprocessing->deviation, deviation, sizeof deviation);
}

static double number_at(const json_t *config, const char *key, double fallback)
{
    const json_t *value = json_object_get(config, key);
    return json_is_number(value) ? json_number_value(value) : fallback;
}

/* A size is a number, a list of height and width, or an object. */
static int64_t side_of(const json_t *size, const char *key, size_t index)
{
    const json_t *side = json_is_object(size) ? json_object_get(size, key) : size;
    side = json_is_array(side) ? json_array_get(side, index) : side;
    return (int64_t)fmin(fmax(json_number_value(side), 0), LARGEST_SIDE);
}

static bool is_of_type(const json_t *config, const char *family)
{
    return strstr(json_text_at(config, "image_processor_type"), family) ||
           strstr(json_text_at(config, "feature_extractor_type"), family);
}

static bool is_convnext(const json_t *config)
{
    return is_of_type(config, "ConvNext") || json_value_at(config, "crop_pct");
}

static trainrt_status read_size(const json_t *config, const sample_layout *layout,
                                image_preprocessing *result, trainrt_error *error)
{
    const json_t *size = json_value_at(config, "size");
    const json_t *crop = json_value_at(config, "crop_size");
    int64_t shortest = side_of(size, "shortest_edge", 0);
    result->height = size ? side_of(size, "height", 0) : layout->height;
    result->width = size ? side_of(size, "width", 1) : layout->width;
    if (is_convnext(config) && shortest > 0) {
        double crop_share = fmax(number_at(config, "crop_pct", CONVNEXT_CROP_SHARE), 1.0 / LARGEST_SIDE);
        result->height = result->width = shortest;
        result->shorter_side =
            shortest < CONVNEXT_SQUASHED_SIDE ? (int64_t)((double)shortest / crop_share) : 0;
    } else if (crop && json_is_true(json_object_get(config, "do_center_crop"))) {
        if (shortest == 0 &&
            (result->height != side_of(crop, "height", 0) || result->width != side_of(crop, "width", 1))) {
            return FAIL(error, TRAINRT_INVALID,
                        "a centre crop after resizing to a height and width is not implemented");
        }
        result->height = side_of(crop, "height", 0);
        result->width = side_of(crop, "width", 1);
        result->shorter_side = shortest;
    }
    if (result->height == 0 || result->width == 0) {
        return FAIL(error, TRAINRT_INVALID, "its size and crop_size do not give a fixed height and width");
    }
    return TRAINRT_OK;
}

static double channel_value(const json_t *config, const char *key, size_t channel, double fallback)
{
    const json_t *value = json_object_get(config, key);
    if (json_is_array(value)) {
        value = json_array_get(value, channel < json_array_size(value) ? channel : 0);
    }
    return json_is_number(value) ? json_number_value(value) : fallback;
}

/* Another rescale_factor than 1/255 is folded into the mean and the deviation. */
static trainrt_status read_normalisation(const json_t *config, image_preprocessing *result,
                                         trainrt_error *error)
{
    bool normalises = !json_is_false(json_object_get(config, "do_normalize"));
    bool rescales = !json_is_false(json_object_get(config, "do_rescale"));
    double brightest = 255 * (rescales ? number_at(config, "rescale_factor", 1.0 / 255) : 1);
    for (size_t channel = 0; channel < DATA_COLOUR_CHANNELS; channel++) {
        result->mean[channel] =
            (normalises ? channel_value(config, "image_mean", channel, 0.5) : 0) / brightest;
        result->deviation[channel] =
            (normalises ? channel_value(config, "image_std", channel, 0.5) : 1) / brightest;
        if (!(result->deviation[channel] > 0) || !isfinite(result->deviation[channel])) {
            return FAIL(error, TRAINRT_INVALID, "its image_std and rescale_factor must be above 0");
        }
        if (!((fabs(result->mean[channel]) + 1) / result->deviation[channel] < FLT_MAX)) {
            return FAIL(error, TRAINRT_INVALID,
                        "its image_mean, image_std and rescale_factor make pixels infinite");
        }
    }
    return TRAINRT_OK;
}

static bool is_number_or_list(const json_t *value)
{
    bool is_list = json_array_size(value) > 0;
    for (size_t i = 0; i < json_array_size(value); i++) {
        is_list &= json_is_number(json_array_get(value, i));
    }
    return is_list || json_is_number(value);
}

/* A value of another type would count as left out, and change every pixel without a word. */
static trainrt_status check_types(const json_t *config, trainrt_error *error)
{
    enum { FLAG, NUMBER, NUMBERS };
    static const char *const type_names[] = {"true or false", "a number", "a number or a list of them"};
    static const struct {
        const char *key;
        int type;
    } fields[] = {{"do_normalize", FLAG},  {"do_rescale", FLAG},       {"do_center_crop", FLAG},
                  {"resample", NUMBER},    {"rescale_factor", NUMBER}, {"crop_pct", NUMBER},
                  {"image_mean", NUMBERS}, {"image_std", NUMBERS}};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const json_t *value = json_value_at(config, fields[i].key);
        const bool fits[] = {json_is_boolean(value), json_is_number(value), is_number_or_list(value)};
        if (value && !fits[fields[i].type]) {
            return FAIL(error, TRAINRT_INVALID, "its %s must be %s", fields[i].key,
                        type_names[fields[i].type]);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status read_config(const json_t *config, dataset_report *report, trainrt_error *error)
{
    image_preprocessing *result = &report->preprocessing;
    TRY(check_types(config, error));
    double resample = number_at(config, "resample", is_convnext(config) ? PILLOW_BICUBIC : PILLOW_BILINEAR);
    if (resample != PILLOW_BILINEAR && resample != PILLOW_BICUBIC) {
        return FAIL(error, TRAINRT_INVALID,
                    "resample %g is not implemented, only 2 (bilinear) and 3 (bicubic)", resample);
    }
    if (json_is_true(json_object_get(config, "do_flip_channel_order"))) {
        return FAIL(error, TRAINRT_INVALID, "do_flip_channel_order is not implemented");
    }
    *result = (image_preprocessing){.resampling =
                                        resample == PILLOW_BICUBIC ? RESAMPLE_BICUBIC : RESAMPLE_BILINEAR};
    TRY(read_size(config, &report->layout, result, error));
    return read_normalisation(config, result, error);
}

trainrt_status preprocessing_begin(data_context *context, trainrt_error *error)
{
    const char *folder = context->options->preprocessor_folder;
    context->has_images = true;
    context->report->preprocessing = context->options->preprocessing;
    context->report->layout.classes = 0;
    json_t *config = NULL;
    TRY(folder ? json_settings_load(folder, CONFIG_NAME, &config, error) : TRAINRT_OK);
    trainrt_status status = config ? read_config(config, context->report, error) : TRAINRT_OK;
    json_decref(config);
    if (status != TRAINRT_OK) {
        error_add_context(error, "%s/" CONFIG_NAME, folder);
    }
    return status;
}

trainrt_status preprocessing_apply_size(dataset_report *report, trainrt_error *error)
{
    const image_preprocessing *wanted = &report->preprocessing;
    int64_t longer = size_max(wanted->height, wanted->width);
    if (size_min(wanted->height, wanted->width) < 1 || longer > LARGEST_SIDE ||
        wanted->height * wanted->width > LARGEST_INPUT_PIXELS) {
        return FAIL(error, TRAINRT_INVALID,
                    "images cannot be resized to %" PRId64 "x%" PRId64 "; the limit is %d pixels",
                    wanted->height, wanted->width, LARGEST_INPUT_PIXELS);
    }
    if (wanted->shorter_side != 0 && (wanted->shorter_side < longer || wanted->shorter_side > LARGEST_SIDE)) {
        return FAIL(error, TRAINRT_INVALID,
                    "images with a shorter side of %" PRId64 " cannot be cropped to %" PRId64 "x%" PRId64,
                    wanted->shorter_side, wanted->height, wanted->width);
    }
    if (report->layout.channels != 1 && report->layout.channels != DATA_COLOUR_CHANNELS) {
        return FAIL(error, TRAINRT_INVALID, "images can be resized for 1 or 3 channels, not for %" PRId64,
                    report->layout.channels);
    }
    report->layout.height = wanted->height;
    report->layout.width = wanted->width;
    return TRAINRT_OK;
}
