/* Starts the preprocessing from the options or the model's image processor, and checks its sizes. */
#include "data/images/preprocessing.h"

#include <inttypes.h>

#include "base/size.h"
#include "data/images/processor.h"

void preprocessing_use_imagenet_statistics(image_preprocessing *preprocessing)
{
    static const double mean[] = {0.485, 0.456, 0.406};
    static const double deviation[] = {0.229, 0.224, 0.225};
    memcpy(preprocessing->mean, mean, sizeof mean);
    memcpy(preprocessing->deviation, deviation, sizeof deviation);
}

trainrt_status preprocessing_begin(data_context *context, trainrt_error *error)
{
    const char *folder = context->options->preprocessor_folder;
    context->has_images = true;
    context->report->preprocessing = context->options->preprocessing;
    context->report->layout.classes = 0;
    return folder ? image_processor_read(folder, &context->report->preprocessing, error) : TRAINRT_OK;
}

trainrt_status preprocessing_check_source(const image_preprocessing *wanted, const char *path, int64_t height,
                                          int64_t width, trainrt_error *error)
{
    bool is_equal = height == wanted->height && width == wanted->width;
    bool holds_crop = wanted->sizing == SIZING_CROP && height >= wanted->height && width >= wanted->width;
    if (wanted->sizing == SIZING_RESIZE || is_equal || holds_crop) {
        return TRAINRT_OK;
    }
    return FAIL(error, TRAINRT_INVALID,
                "%s is %" PRId64 " x %" PRId64 " and the model's input %" PRId64 " x %" PRId64
                ", but its image processor has do_resize false; resize the images, or make that true",
                path, height, width, wanted->height, wanted->width);
}

trainrt_status preprocessing_apply_size(dataset_report *report, trainrt_error *error)
{
    const image_preprocessing *wanted = &report->preprocessing;
    int64_t longer = size_max(wanted->height, wanted->width);
    if (size_min(wanted->height, wanted->width) < 1 || longer > LARGEST_RESIZED_SIDE ||
        wanted->height * wanted->width > LARGEST_INPUT_PIXELS) {
        return FAIL(error, TRAINRT_INVALID,
                    "images cannot be resized to %" PRId64 "x%" PRId64 "; the limit is %d pixels",
                    wanted->height, wanted->width, LARGEST_INPUT_PIXELS);
    }
    if (wanted->shorter_side != 0 &&
        (wanted->shorter_side < longer || wanted->shorter_side > LARGEST_RESIZED_SIDE)) {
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
