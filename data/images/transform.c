/* Plans the crop on the upright image, and carries it out on the stored one: each row is resized across, and
 * added to the rows of the result that it touches. Only the small result is turned. */
#include "data/images/transform.h"

#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"
#include "data/images/resample.h"

/* The random resized crop of Inception, with torchvision's defaults. */
#define SMALLEST_CROP_SHARE 0.08
#define WIDEST_CROP_RATIO (4.0 / 3.0)
#define CROP_ATTEMPTS 10

enum { DOWN, ACROSS, AXIS_COUNT };

/* How the upright image lies in the stored one. */
typedef struct {
    bool is_transposed;
    bool is_reversed[AXIS_COUNT]; /* by the upright image's axes */
} image_turn;

static const image_turn turns[] = {
    {false, {false, false}}, {false, {false, true}}, {false, {true, true}}, {false, {true, false}},
    {true, {false, false}},  {true, {false, true}},  {true, {true, true}},  {true, {true, false}},
};

struct image_transform {
    image_request request;
    int channels; /* of the source */
    image_turn turn;
    resample_axis axes[AXIS_COUNT]; /* of the stored image */
    int64_t next_row;
    int64_t first_open_row; /* of the result: those before it have all their sources */
    unsigned char *resized_row;
    int32_t *sums;
};

static void plan_centre_crop(const image_preprocessing *wanted, const int64_t sizes[AXIS_COUNT],
                             axis_plan plans[AXIS_COUNT])
{
    int64_t shorter = size_min(sizes[DOWN], sizes[ACROSS]);
    const int64_t resized[AXIS_COUNT] = {wanted->resized_height, wanted->resized_width};
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        if (wanted->sizing == SIZING_CROP) {
            plans[axis].resized_count = size_max(sizes[axis], plans[axis].kept_count);
        } else if (wanted->shorter_side > 0) {
            plans[axis].resized_count = wanted->shorter_side * sizes[axis] / shorter;
        } else if (resized[axis] > 0) {
            plans[axis].resized_count = resized[axis];
        }
        plans[axis].kept_first = (plans[axis].resized_count - plans[axis].kept_count) / 2;
    }
}

static void plan_random_crop(random_stream *stream, const int64_t sizes[AXIS_COUNT],
                             axis_plan plans[AXIS_COUNT])
{
    double height = (double)sizes[DOWN];
    double width = (double)sizes[ACROSS];
    for (int attempt = 0; attempt < CROP_ATTEMPTS; attempt++) {
        double area =
            height * width * (SMALLEST_CROP_SHARE + (1 - SMALLEST_CROP_SHARE) * random_unit(stream));
        double ratio = pow(WIDEST_CROP_RATIO, 2 * random_unit(stream) - 1);
        const int64_t crop[AXIS_COUNT] = {llround(sqrt(area / ratio)), llround(sqrt(area * ratio))};
        if (crop[DOWN] > 0 && crop[ACROSS] > 0 && crop[DOWN] <= sizes[DOWN] &&
            crop[ACROSS] <= sizes[ACROSS]) {
            for (int axis = 0; axis < AXIS_COUNT; axis++) {
                plans[axis].source_count = crop[axis];
                plans[axis].source_first = random_below(stream, sizes[axis] - crop[axis] + 1);
            }
            return;
        }
    }
    int64_t longest = llround(fmin(height, width) * WIDEST_CROP_RATIO);
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        plans[axis].source_count = size_min(sizes[axis], longest);
        plans[axis].source_first = (sizes[axis] - plans[axis].source_count) / 2;
    }
}

static trainrt_status prepare(image_transform *transform, image_shape shape, trainrt_error *error)
{
    const image_preprocessing *wanted = transform->request.preprocessing;
    image_turn *turn = &transform->turn;
    *turn = turns[shape.orientation - IMAGE_UPRIGHT];
    const int64_t sizes[AXIS_COUNT] = {turn->is_transposed ? shape.width : shape.height,
                                       turn->is_transposed ? shape.height : shape.width};
    axis_plan plans[AXIS_COUNT] = {{0, sizes[DOWN], wanted->height, 0, wanted->height},
                                   {0, sizes[ACROSS], wanted->width, 0, wanted->width}};
    random_stream stream = {transform->request.key, 0};
    if (transform->request.augments) {
        plan_random_crop(&stream, sizes, plans);
    } else {
        plan_centre_crop(wanted, sizes, plans);
    }
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        axis_plan plan = plans[axis];
        if (turn->is_reversed[axis]) {
            plan.source_first = sizes[axis] - plan.source_first - plan.source_count;
            plan.kept_first = plan.resized_count - plan.kept_first - plan.kept_count;
        }
        TRY(resample_axis_prepare(&transform->axes[turn->is_transposed ? 1 - axis : axis], plan,
                                  wanted->resampling, error));
    }
    turn->is_reversed[ACROSS] ^= transform->request.augments && random_below(&stream, 2) == 1;
    transform->resized_row = NEW_ARRAY(unsigned char, transform->axes[ACROSS].count *shape.channels);
    transform->sums = NEW_ARRAY(int32_t, wanted->height * wanted->width * shape.channels);
    return transform->resized_row && transform->sums ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

trainrt_status image_transform_create(image_request request, image_shape shape, image_transform **transform,
                                      trainrt_error *error)
{
    *transform = NEW(image_transform);
    if (!*transform) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    (*transform)->request = request;
    (*transform)->channels = shape.channels;
    trainrt_status status = prepare(*transform, shape, error);
    if (status != TRAINRT_OK) {
        image_transform_destroy(*transform);
        *transform = NULL;
    }
    return status;
}

void image_transform_destroy(image_transform *transform)
{
    if (!transform) {
        return;
    }
    resample_axis_release(&transform->axes[DOWN]);
    resample_axis_release(&transform->axes[ACROSS]);
    memory_free(transform->resized_row);
    memory_free(transform->sums);
    memory_free(transform);
}

/* Inlined for each count of channels, so that the sums stay in registers. */
static inline void resize_across(const resample_axis *axis, const unsigned char *levels, int channels,
                                 unsigned char *resized)
{
    for (const resample_span *span = axis->spans; span < axis->spans + axis->count; span++) {
        const unsigned char *source = levels + span->first * channels;
        int32_t sums[DATA_COLOUR_CHANNELS] = {0};
        for (int64_t i = 0; i < span->count; i++, source += channels) {
            sums[0] += source[0] * span->weights[i];
            if (channels == DATA_COLOUR_CHANNELS) {
                sums[1] += source[1] * span->weights[i];
                sums[2] += source[2] * span->weights[i];
            }
        }
        for (int channel = 0; channel < channels; channel++) {
            *resized++ = resample_level(sums[channel]);
        }
    }
}

void image_transform_add_row(image_transform *transform, const unsigned char *levels)
{
    const resample_axis *down = &transform->axes[DOWN];
    int64_t row = transform->next_row++;
    const resample_span *end = down->spans + down->count;
    const resample_span *span = down->spans + transform->first_open_row;
    for (; span < end && span->first + span->count <= row; span++) {
        transform->first_open_row++;
    }
    if (span == end || span->first > row) {
        return;
    }
    unsigned char *restrict resized = transform->resized_row;
    if (transform->channels == 1) {
        resize_across(&transform->axes[ACROSS], levels, 1, resized);
    } else {
        resize_across(&transform->axes[ACROSS], levels, DATA_COLOUR_CHANNELS, resized);
    }
    int64_t row_elements = transform->axes[ACROSS].count * transform->channels;
    for (; span < end && span->first <= row; span++) {
        int32_t *restrict sums = transform->sums + (span - down->spans) * row_elements;
        int32_t weight = span->weights[row - span->first];
        for (int64_t i = 0; i < row_elements; i++) {
            sums[i] += resized[i] * weight;
        }
    }
}

/* Of a pixel of the upright result. */
static const int32_t *sums_at(const image_transform *transform, int64_t pixel)
{
    const image_preprocessing *wanted = transform->request.preprocessing;
    int64_t row = pixel / wanted->width;
    int64_t column = pixel % wanted->width;
    row = transform->turn.is_reversed[DOWN] ? wanted->height - 1 - row : row;
    column = transform->turn.is_reversed[ACROSS] ? wanted->width - 1 - column : column;
    int64_t stored =
        transform->turn.is_transposed ? column * wanted->height + row : row * wanted->width + column;
    return transform->sums + stored * transform->channels;
}

/* Grey is the luma of ITU-R BT.601. */
static int level_of(const image_transform *transform, const int32_t *sums, int64_t channel)
{
    if (transform->channels == 1 || transform->request.channels == DATA_COLOUR_CHANNELS) {
        return resample_level(sums[transform->channels == 1 ? 0 : channel]);
    }
    return (299 * resample_level(sums[0]) + 587 * resample_level(sums[1]) + 114 * resample_level(sums[2]) +
            500) /
           1000;
}

void image_transform_read(const image_transform *transform, int64_t first, int64_t count, float *elements)
{
    const image_preprocessing *wanted = transform->request.preprocessing;
    int64_t channels = transform->request.channels;
    int64_t channel = first % channels;
    for (int64_t pixel = first / channels; count > 0; pixel++, channel = 0) {
        const int32_t *sums = sums_at(transform, pixel);
        for (; channel < channels && count > 0; channel++, count--) {
            *elements++ = image_normalise(wanted, level_of(transform, sums, channel) / 255.0, channel);
        }
    }
}
