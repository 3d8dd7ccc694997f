/* Lays a processor's settings over the defaults of its class, and turns them into an image_preprocessing. The
 * classes here read no other keys that change a pixel. This follows transformers 5.17. */
#include "data/images/processor.h"

#include <float.h>
#include <math.h>

#include "base/text.h"
#include "data/files/json_files.h"

#define PILLOW_BILINEAR 2
#define PILLOW_BICUBIC 3
/* From this size on, ConvNeXt's processor squashes in place of cropping. */
#define CONVNEXT_SQUASHED_SIDE 384
#define CLIP_SIDE 224

#define COMMON_DEFAULTS                                                                                      \
    "{\"do_resize\": true, \"do_rescale\": true, \"do_normalize\": true, \"rescale_factor\": "               \
    "0.00392156862745098, \"default_to_square\": true, \"resample\": 3, \"image_mean\": 0.5, "               \
    "\"image_std\": 0.5"
#define CLIP_DEFAULTS                                                                                        \
    COMMON_DEFAULTS ", \"default_to_square\": false, \"size\": {\"shortest_edge\": 224}, "                   \
                    "\"do_center_crop\": true, \"crop_size\": 224, \"image_mean\": [0.48145466, 0.4578275, " \
                    "0.40821073], \"image_std\": [0.26862954, 0.26130258, 0.27577711]}"

typedef enum {
    PROCESSOR_VIT,
    PROCESSOR_DEIT,
    PROCESSOR_BIT,
    PROCESSOR_CLIP,
    PROCESSOR_CONVNEXT
} processor_class;

/* In the defaults, a later key replaces an earlier one. */
static const struct {
    const char *name;
    const char *defaults;
} classes[] = {
    [PROCESSOR_VIT] = {"ViT", COMMON_DEFAULTS ", \"resample\": 2, \"size\": [224, 224]}"},
    [PROCESSOR_DEIT] = {"DeiT", COMMON_DEFAULTS
                        ", \"size\": [256, 256], \"do_center_crop\": true, \"crop_size\": 224}"},
    [PROCESSOR_BIT] = {"Bit", CLIP_DEFAULTS},
    [PROCESSOR_CLIP] = {"CLIP", CLIP_DEFAULTS},
    [PROCESSOR_CONVNEXT] =
        {"ConvNext", COMMON_DEFAULTS
         ", \"default_to_square\": false, \"size\": {\"shortest_edge\": 384}, \"crop_pct\": 0.875}"},
};

typedef struct {
    int64_t height;
    int64_t width;
    int64_t shortest_edge; /* in place of those two */
} processor_size;

static bool names_class(const char *name, const char *family)
{
    static const char *const endings[] = {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil",
                                          "FeatureExtractor"};
    for (size_t i = 0; i < COUNT_OF(endings) && strncmp(name, family, strlen(family)) == 0; i++) {
        if (text_equal(name + strlen(family), endings[i])) {
            return true;
        }
    }
    return false;
}

static trainrt_status choose_class(const json_t *config, const json_t *model_config, processor_class *class,
                                   trainrt_error *error)
{
    const json_t *code = json_object_get(config, "auto_map");
    if (json_value_at(code, "AutoImageProcessor") || json_value_at(code, "AutoFeatureExtractor")) {
        return FAIL(error, TRAINRT_INVALID, "its auto_map names Python code of its own, which is not run");
    }
    const char *name = json_text_at(config, "image_processor_type");
    name = name[0] != '\0' ? name : json_text_at(config, "feature_extractor_type");
    name = name[0] != '\0' ? name : json_text_at(model_config, "image_processor_type");
    if (name[0] == '\0') {
        const char *type = json_text_at(model_config, "model_type");
        bool is_convnext =
            text_equal(type, "resnet") || (!text_equal(type, "vit") && json_value_at(config, "crop_pct"));
        *class = is_convnext ? PROCESSOR_CONVNEXT : PROCESSOR_VIT;
        return TRAINRT_OK;
    }
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (names_class(name, classes[i].name)) {
            *class = (processor_class)i;
            return TRAINRT_OK;
        }
    }
    return FAIL(
        error, TRAINRT_INVALID,
        "the image processor \"%.64s\" is not implemented, only those of ViT, DeiT, BiT, CLIP and ConvNeXt",
        name);
}

/* A null counts as false, and not as the default. */
static bool is_on(const json_t *config, const char *key)
{
    return json_is_true(json_object_get(config, key));
}

static trainrt_status check_switches(const json_t *config, trainrt_error *error)
{
    static const char *const switches[] = {"do_resize", "do_center_crop",    "do_rescale",     "do_normalize",
                                           "do_pad",    "default_to_square", "use_square_size"};
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        const json_t *value = json_value_at(config, switches[i]);
        if (value && !json_is_boolean(value)) {
            return FAIL(error, TRAINRT_INVALID, "its %s must be true or false", switches[i]);
        }
    }
    if (json_value_at(config, "input_data_format") &&
        !text_equal(json_text_at(config, "input_data_format"), "channels_first")) {
        return FAIL(error, TRAINRT_INVALID, "its input_data_format is not implemented");
    }
    return TRAINRT_OK;
}

static trainrt_status read_number(const json_t *config, const char *key, double *number, trainrt_error *error)
{
    const json_t *value = json_object_get(config, key);
    *number = json_number_value(value);
    return json_is_number(value) ? TRAINRT_OK : FAIL(error, TRAINRT_INVALID, "its %s must be a number", key);
}

/* Gives 0 for anything but a whole number above 0. */
static int64_t side_of(const json_t *value)
{
    double side = json_number_value(value);
    return side > 0 && side == floor(side) ? (int64_t)fmin(side, LARGEST_RESIZED_SIDE) : 0;
}

/* A size is an object, a list of height and width, or a number. `is_square` says what a number means. */
static trainrt_status read_size(const json_t *config, const char *key, bool is_square, processor_size *size,
                                trainrt_error *error)
{
    const json_t *value = json_object_get(config, key);
    int64_t side = side_of(value);
    *size = is_square ? (processor_size){side, side, 0} : (processor_size){.shortest_edge = side};
    if (json_array_size(value) == 2) {
        *size = (processor_size){side_of(json_array_get(value, 0)), side_of(json_array_get(value, 1)), 0};
    } else if (json_is_object(value)) {
        static const char *const limits[] = {"longest_edge", "max_height", "max_width"};
        for (size_t i = 0; i < COUNT_OF(limits); i++) {
            if (json_value_at(value, limits[i])) {
                return FAIL(error, TRAINRT_INVALID, "a %s with a %s is not implemented", key, limits[i]);
            }
        }
        *size = (processor_size){side_of(json_object_get(value, "height")),
                                 side_of(json_object_get(value, "width")),
                                 side_of(json_object_get(value, "shortest_edge"))};
    }
    if (size->shortest_edge > 0 ? size->height + size->width > 0 : size->height == 0 || size->width == 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "its %s must be a height and a width, or a shortest_edge, in whole pixels", key);
    }
    return TRAINRT_OK;
}

static trainrt_status read_convnext_resizing(const json_t *config, int64_t side, image_preprocessing *result,
                                             trainrt_error *error)
{
    double crop_share;
    TRY(read_number(config, "crop_pct", &crop_share, error));
    if (!(crop_share * LARGEST_RESIZED_SIDE >= 1)) {
        return FAIL(error, TRAINRT_INVALID, "ConvNeXt's processor needs a crop_pct above 0");
    }
    result->height = result->width = side;
    result->shorter_side = side < CONVNEXT_SQUASHED_SIDE ? (int64_t)((double)side / crop_share) : 0;
    return TRAINRT_OK;
}

static trainrt_status read_resizing(const json_t *config, processor_class class, image_preprocessing *result,
                                    trainrt_error *error)
{
    double resample;
    TRY(read_number(config, "resample", &resample, error));
    if (resample != PILLOW_BILINEAR && resample != PILLOW_BICUBIC) {
        return FAIL(error, TRAINRT_INVALID,
                    "resample %g is not implemented, only 2 (bilinear) and 3 (bicubic)", resample);
    }
    result->resampling = resample == PILLOW_BICUBIC ? RESAMPLE_BICUBIC : RESAMPLE_BILINEAR;
    processor_size size = {CLIP_SIDE, CLIP_SIDE, 0};
    if (class != PROCESSOR_CLIP || !is_on(config, "use_square_size")) {
        TRY(read_size(config, "size", is_on(config, "default_to_square"), &size, error));
    }
    /* A ResNet's processor is ConvNeXt's unless it says otherwise. A height and a width are plain all the
     * same. */
    if (class == PROCESSOR_CONVNEXT && size.shortest_edge > 0) {
        return read_convnext_resizing(config, size.shortest_edge, result, error);
    }
    result->height = size.height;
    result->width = size.width;
    result->shorter_side = size.shortest_edge;
    return TRAINRT_OK;
}

static trainrt_status read_crop(const json_t *config, image_preprocessing *result, trainrt_error *error)
{
    processor_size crop;
    TRY(read_size(config, "crop_size", true, &crop, error));
    if (crop.height == 0) {
        return FAIL(error, TRAINRT_INVALID, "its crop_size must be a height and a width");
    }
    if (crop.height == result->height && crop.width == result->width) {
        return TRAINRT_OK;
    }
    if (result->height > 0 && result->shorter_side > 0) {
        return FAIL(error, TRAINRT_INVALID, "do_center_crop after the crop of crop_pct is not implemented");
    }
    if (result->height > 0 && (crop.height > result->height || crop.width > result->width)) {
        return FAIL(error, TRAINRT_INVALID, "a crop_size beyond the size, which pads, is not implemented");
    }
    result->resized_height = result->height;
    result->resized_width = result->width;
    result->height = crop.height;
    result->width = crop.width;
    return TRAINRT_OK;
}

static trainrt_status read_geometry(const json_t *config, processor_class class, image_preprocessing *result,
                                    trainrt_error *error)
{
    bool resizes = is_on(config, "do_resize");
    bool crops = is_on(config, "do_center_crop");
    result->sizing = resizes ? SIZING_RESIZE : crops ? SIZING_CROP : SIZING_NONE;
    TRY(resizes ? read_resizing(config, class, result, error) : TRAINRT_OK);
    TRY(crops ? read_crop(config, result, error) : TRAINRT_OK);
    if (resizes && result->height == 0) {
        return FAIL(error, TRAINRT_INVALID, "its size and crop_size do not give a fixed height and width");
    }
    if (class != PROCESSOR_CONVNEXT && is_on(config, "do_pad") && json_value_at(config, "pad_size")) {
        return FAIL(error, TRAINRT_INVALID, "do_pad with a pad_size is not implemented");
    }
    return TRAINRT_OK;
}

static trainrt_status read_channels(const json_t *config, const char *key,
                                    double values[DATA_COLOUR_CHANNELS], trainrt_error *error)
{
    const json_t *given = json_object_get(config, key);
    for (size_t channel = 0; channel < DATA_COLOUR_CHANNELS; channel++) {
        const json_t *value =
            json_is_array(given) ? json_array_get(given, json_array_size(given) == 1 ? 0 : channel) : given;
        if (!json_is_number(value) || json_array_size(given) > DATA_COLOUR_CHANNELS) {
            return FAIL(error, TRAINRT_INVALID, "its %s must be a number or a list of 1 or 3", key);
        }
        values[channel] = json_number_value(value);
    }
    return TRAINRT_OK;
}

/* Another rescale_factor than 1/255 is folded into the mean and the deviation. */
static trainrt_status read_normalisation(const json_t *config, image_preprocessing *result,
                                         trainrt_error *error)
{
    double factor = 1;
    double mean[DATA_COLOUR_CHANNELS] = {0};
    double deviation[DATA_COLOUR_CHANNELS] = {1, 1, 1};
    TRY(is_on(config, "do_rescale") ? read_number(config, "rescale_factor", &factor, error) : TRAINRT_OK);
    if (is_on(config, "do_normalize")) {
        TRY(read_channels(config, "image_mean", mean, error));
        TRY(read_channels(config, "image_std", deviation, error));
    }
    for (size_t channel = 0; channel < DATA_COLOUR_CHANNELS; channel++) {
        result->mean[channel] = mean[channel] / (255 * factor);
        result->deviation[channel] = deviation[channel] / (255 * factor);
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

static trainrt_status read_processor(json_t *config, const json_t *model_config, image_preprocessing *result,
                                     trainrt_error *error)
{
    if (!json_is_object(config)) {
        return FAIL(error, TRAINRT_INVALID, "its image_processor is not an object");
    }
    processor_class class;
    TRY(choose_class(config, model_config, &class, error));
    TRY(json_settings_add_defaults(config, classes[class].defaults, error));
    *result = (image_preprocessing){0};
    TRY(check_switches(config, error));
    TRY(read_geometry(config, class, result, error));
    return read_normalisation(config, result, error);
}

/* The processor is the file's value at `key`, or with NULL the whole file. */
static trainrt_status read_file(const char *folder, const char *name, const char *key,
                                image_preprocessing *result, bool *is_found, trainrt_error *error)
{
    json_t *file;
    TRY(json_settings_load(folder, name, &file, error));
    json_t *config = key ? json_object_get(file, key) : file;
    *is_found = config && !json_is_null(config);
    json_t *model_config = NULL;
    trainrt_status status =
        *is_found ? json_settings_load(folder, "config.json", &model_config, error) : TRAINRT_OK;
    if (status == TRAINRT_OK && *is_found) {
        status = read_processor(config, model_config, result, error);
        if (status == TRAINRT_INVALID) {
            error_add_context(error, "%s/%s", folder, name);
        }
    }
    json_decref(model_config);
    json_decref(file);
    return status;
}

trainrt_status image_processor_read(const char *folder, image_preprocessing *preprocessing,
                                    trainrt_error *error)
{
    bool is_found;
    TRY(read_file(folder, "processor_config.json", "image_processor", preprocessing, &is_found, error));
    return is_found ? TRAINRT_OK
                    : read_file(folder, "preprocessor_config.json", NULL, preprocessing, &is_found, error);
}
