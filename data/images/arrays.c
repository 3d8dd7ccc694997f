/* Checks and reads arrays of images. Unless the model says otherwise they keep their size, and are normalised
 * by the mean and the deviation of all training pixels. */
#include "data/images/arrays.h"

#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

#include "base/text.h"
#include "data/images/classes.h"
#include "data/images/decode.h"
#include "data/images/preprocessing.h"

#define CHUNK_ELEMENTS (DATA_CHUNK_BYTES / DATA_ELEMENT_BYTES)
#define LARGEST_SCALE_RATIO 16

enum { SAMPLES, ROWS, COLUMNS, CHANNELS };

typedef struct {
    double sum;
    double squares;
    float least;
    float most;
} pixel_statistics;

static trainrt_status feed_rows(const image_arrays *arrays, int64_t sample, image_transform *transform,
                                float *values, unsigned char *levels, trainrt_error *error)
{
    const int64_t *dims = arrays->images.dims;
    int64_t count = dims[COLUMNS] * dims[CHANNELS];
    for (int64_t row = 0; row < dims[ROWS]; row++) {
        TRY(array_read_floats(&arrays->images, (sample * dims[ROWS] + row) * count, count, values, error));
        for (int64_t i = 0; i < count; i++) {
            levels[i] = (unsigned char)lround(values[i] * (UINT8_MAX / arrays->brightest));
        }
        image_transform_add_row(transform, levels);
    }
    return TRAINRT_OK;
}

static trainrt_status read_resized(const image_arrays *arrays, sample_part part, float *pixels,
                                   trainrt_error *error)
{
    const int64_t *dims = arrays->images.dims;
    image_request request = {.preprocessing = &arrays->report->preprocessing,
                             .channels = arrays->report->layout.channels};
    image_transform *transform;
    TRY(image_transform_create(request,
                               (image_shape){dims[ROWS], dims[COLUMNS], (int)dims[CHANNELS], IMAGE_UPRIGHT},
                               &transform, error));
    float *values = NEW_ARRAY(float, dims[COLUMNS] * dims[CHANNELS]);
    unsigned char *levels = NEW_ARRAY(unsigned char, dims[COLUMNS] * dims[CHANNELS]);
    trainrt_status status = values && levels
                                ? feed_rows(arrays, part.sample, transform, values, levels, error)
                                : FAIL_OUT_OF_MEMORY(error);
    if (status == TRAINRT_OK) {
        image_transform_read(transform, part.first, part.count, pixels);
    }
    memory_free(values);
    memory_free(levels);
    image_transform_destroy(transform);
    return status;
}

static trainrt_status read_arrays(const void *state, sample_part part, void *elements, trainrt_error *error)
{
    const image_arrays *arrays = state;
    const data_array *array = part.field == DATA_INPUTS ? &arrays->images : &arrays->labels;
    int64_t first = part.sample * array_sample_elements(array) + part.first;
    if (part.field == DATA_TARGETS) {
        int32_t *labels = elements;
        TRY(array_read_integers(array, first, part.count, labels, error));
        for (int64_t i = 0; i < part.count; i++) {
            labels[i] = labels[i] < 0 ? DATA_NO_TARGET : labels[i];
        }
        return TRAINRT_OK;
    }
    float *pixels = elements;
    if (arrays->resizes) {
        return read_resized(arrays, part, pixels, error);
    }
    TRY(array_read_floats(array, first, part.count, pixels, error));
    int64_t channel = part.first % array->dims[CHANNELS];
    for (int64_t i = 0; i < part.count; i++) {
        pixels[i] = image_normalise(&arrays->report->preprocessing, pixels[i] / arrays->brightest, channel);
        channel = channel + 1 == array->dims[CHANNELS] ? 0 : channel + 1;
    }
    return TRAINRT_OK;
}

static void release_arrays(void *state)
{
    image_arrays *arrays = state;
    data_source_destroy(arrays->images.source);
    data_source_destroy(arrays->labels.source);
}

trainrt_status image_arrays_create(sample_set *set, image_arrays **arrays, trainrt_error *error)
{
    *arrays = NEW(image_arrays);
    *set = (sample_set){.state = *arrays, .read = read_arrays, .release = release_arrays};
    return *arrays ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

static trainrt_status check_shapes(const image_arrays *arrays, data_target target, trainrt_error *error)
{
    const data_array *images = &arrays->images;
    const data_array *labels = &arrays->labels;
    if (images->dims[SAMPLES] != labels->dims[SAMPLES]) {
        return FAIL(error, TRAINRT_INVALID, "%s has %" PRId64 " images, but %s has %" PRId64 " labels",
                    images->source->path, images->dims[SAMPLES], labels->source->path, labels->dims[SAMPLES]);
    }
    int64_t wanted = target == TARGET_PIXEL_LABELS ? images->dims[ROWS] * images->dims[COLUMNS] : 1;
    if (array_sample_elements(labels) != wanted) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has %" PRId64
                    " label(s) for each image, but the model needs one class number for each %s",
                    labels->source->path, array_sample_elements(labels),
                    target == TARGET_PIXEL_LABELS ? "pixel" : "image");
    }
    if (wanted > 1 && labels->rank == 3 && labels->dims[ROWS] != images->dims[ROWS]) {
        return FAIL(error, TRAINRT_INVALID,
                    "the labels in %s have another height and width than their images", labels->source->path);
    }
    return TRAINRT_OK;
}

static trainrt_status scan_labels(const data_array *labels, data_context *context, uint64_t *hash,
                                  trainrt_error *error)
{
    int32_t chunk[CHUNK_ELEMENTS];
    int64_t classes = 0;
    int64_t total = labels->dims[SAMPLES] * array_sample_elements(labels);
    for (int64_t first = 0; first < total; first += CHUNK_ELEMENTS) {
        int64_t count = size_min(total - first, CHUNK_ELEMENTS);
        TRY(array_read_integers(labels, first, count, chunk, error));
        for (int64_t i = 0; i < count; i++) {
            if (chunk[i] >= LARGEST_CLASS_COUNT) {
                return FAIL(error, TRAINRT_INVALID,
                            "%s: a label of sample %" PRId64 " is not a whole number below %d",
                            labels->source->path, (first + i) / array_sample_elements(labels) + 1,
                            LARGEST_CLASS_COUNT);
            }
            if (chunk[i] < 0 && context->report->layout.target != TARGET_PIXEL_LABELS) {
                notice_skipped(context->report, "their label is negative", labels->source->path,
                               first + i + 1);
            }
            classes = size_max(classes, chunk[i] + 1);
        }
        *hash = XXH3_64bits_withSeed(chunk, (size_t)count * sizeof *chunk, *hash);
    }
    return classes > 0 ? classes_take_count(context, labels->source->path, classes, error)
                       : FAIL(error, TRAINRT_INVALID, "%s has only negative labels", labels->source->path);
}

static trainrt_status scan_images(const data_array *images, pixel_statistics *statistics, uint64_t *hash,
                                  trainrt_error *error)
{
    float chunk[CHUNK_ELEMENTS];
    int64_t total = images->dims[SAMPLES] * array_sample_elements(images);
    pixel_statistics seen = {0};
    for (int64_t first = 0; first < total; first += CHUNK_ELEMENTS) {
        int64_t count = size_min(total - first, CHUNK_ELEMENTS);
        TRY(array_read_floats(images, first, count, chunk, error));
        for (int64_t i = 0; i < count; i++) {
            if (!isfinite(chunk[i])) {
                return FAIL(error, TRAINRT_INVALID, "%s: image %" PRId64 " has a value that is not finite",
                            images->source->path, (first + i) / array_sample_elements(images) + 1);
            }
            seen.sum += chunk[i];
            seen.squares += (double)chunk[i] * chunk[i];
            seen.least = chunk[i] < seen.least ? chunk[i] : seen.least;
            seen.most = chunk[i] > seen.most ? chunk[i] : seen.most;
        }
        *hash = XXH3_64bits_withSeed(chunk, (size_t)count * sizeof *chunk, *hash);
    }
    *statistics = seen;
    return TRAINRT_OK;
}

static void use_measured_statistics(const image_arrays *arrays, pixel_statistics statistics,
                                    image_preprocessing *preprocessing)
{
    double count = (double)(arrays->images.dims[SAMPLES] * array_sample_elements(&arrays->images));
    double mean = statistics.sum / count;
    double variance = statistics.squares / count - mean * mean;
    for (int channel = 0; channel < DATA_COLOUR_CHANNELS; channel++) {
        preprocessing->mean[channel] = mean / arrays->brightest;
        preprocessing->deviation[channel] = (variance > 0 ? sqrt(variance) : 1) / arrays->brightest;
    }
}

static double largest_level(const image_arrays *arrays, pixel_statistics statistics)
{
    return fmaxf(-statistics.least, statistics.most) / arrays->brightest;
}

/* All images are normalised alike, so floats to 255 cannot join levels that end at 1. */
static trainrt_status check_scale(const image_arrays *arrays, pixel_statistics statistics,
                                  trainrt_error *error)
{
    double first = fmax(arrays->report->preprocessing.largest_level, 1);
    double own = fmax(largest_level(arrays, statistics), 1);
    if (fmax(first, own) > LARGEST_SCALE_RATIO * fmin(first, own)) {
        return FAIL(error, TRAINRT_INVALID,
                    "the pixels of %s are on another scale than those of the data before it: they reach %g "
                    "times white, against %g; save all as uint8",
                    arrays->images.source->path, own, first);
    }
    return TRAINRT_OK;
}

static trainrt_status settle_preprocessing(const image_arrays *arrays, pixel_statistics statistics,
                                           data_context *context, trainrt_error *error)
{
    dataset_report *report = context->report;
    image_preprocessing *preprocessing = &report->preprocessing;
    const int64_t *dims = arrays->images.dims;
    preprocessing->largest_level = largest_level(arrays, statistics);
    if (preprocessing->deviation[0] == 0) {
        use_measured_statistics(arrays, statistics, preprocessing);
    } else if (statistics.least < 0 || statistics.most > arrays->brightest) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has values outside 0 to %g, which the model's normalisation is made for; save the "
                    "images as uint8",
                    arrays->images.source->path, arrays->brightest);
    }
    context->keeps_image_size = preprocessing->height == 0 || report->layout.target == TARGET_PIXEL_LABELS;
    if (!context->keeps_image_size) {
        return preprocessing_apply_size(report, error);
    }
    report->layout.height = preprocessing->height = dims[ROWS];
    report->layout.width = preprocessing->width = dims[COLUMNS];
    report->layout.channels = dims[CHANNELS];
    preprocessing->shorter_side = preprocessing->resized_height = preprocessing->resized_width = 0;
    return TRAINRT_OK;
}

static trainrt_status decide_resizing(image_arrays *arrays, pixel_statistics statistics,
                                      data_context *context, trainrt_error *error)
{
    dataset_report *report = context->report;
    const sample_layout *layout = &report->layout;
    const int64_t *dims = arrays->images.dims;
    const char *path = arrays->images.source->path;
    arrays->resizes = dims[ROWS] != layout->height || dims[COLUMNS] != layout->width ||
                      dims[CHANNELS] != layout->channels || report->preprocessing.shorter_side != 0 ||
                      report->preprocessing.resized_height != 0;
    report->is_costly |= arrays->resizes;
    if (arrays->resizes && context->keeps_image_size) {
        return FAIL(error, TRAINRT_INVALID, "the images in %s differ in size from those before them", path);
    }
    TRY(preprocessing_check_source(&report->preprocessing, path, dims[ROWS], dims[COLUMNS], error));
    if (arrays->resizes && size_max(dims[ROWS], dims[COLUMNS]) > LARGEST_IMAGE_SIDE) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s must be resized for the model, and the limit for a side is %d", path,
                    LARGEST_IMAGE_SIDE);
    }
    if (arrays->resizes && ((dims[CHANNELS] != 1 && dims[CHANNELS] != DATA_COLOUR_CHANNELS) ||
                            statistics.least < 0 || statistics.most > arrays->brightest)) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s must be resized for the model, which needs 1 or 3 channels with values from 0 to %g",
                    path, arrays->brightest);
    }
    return TRAINRT_OK;
}

trainrt_status image_arrays_finish(image_arrays *arrays, data_context *context, sample_set *set,
                                   trainrt_error *error)
{
    bool is_first = !context->has_images;
    TRY(is_first ? preprocessing_begin(context, error) : TRAINRT_OK);
    TRY(check_shapes(arrays, context->report->layout.target, error));
    TRY(array_pack(&arrays->images, context->options->scratch_folder, error));
    TRY(array_pack(&arrays->labels, context->options->scratch_folder, error));
    arrays->report = context->report;
    arrays->brightest = arrays->images.type.kind == ELEMENT_FLOAT ? 1 : UINT8_MAX;
    pixel_statistics statistics;
    TRY(scan_labels(&arrays->labels, context, &set->fingerprint, error));
    TRY(scan_images(&arrays->images, &statistics, &set->fingerprint, error));
    TRY(is_first ? settle_preprocessing(arrays, statistics, context, error)
                 : check_scale(arrays, statistics, error));
    set->count = arrays->images.dims[SAMPLES];
    text_append(set->description, sizeof set->description, "images");
    return decide_resizing(arrays, statistics, context, error);
}
