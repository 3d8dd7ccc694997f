/* The weights with which one axis of an image is resized. */
#ifndef DATA_IMAGES_RESAMPLE_H
#define DATA_IMAGES_RESAMPLE_H

#include "data/dataset.h"

/* Weights are fixed-point numbers with this many bits of fraction. */
#define RESAMPLE_BITS 22

/* A stretch of the source is resized, and a stretch of that is kept. */
typedef struct {
    int64_t source_first;
    int64_t source_count;
    int64_t resized_count;
    int64_t kept_first;
    int64_t kept_count;
} axis_plan;

typedef struct {
    int64_t first; /* in the source */
    int64_t count;
    const int32_t *weights;
} resample_span;

/* It starts as zeros. */
typedef struct {
    resample_span *spans; /* one for each pixel that is kept */
    int64_t count;
    int32_t *weights;
} resample_axis;

trainrt_status resample_axis_prepare(resample_axis *axis, axis_plan plan, image_resampling resampling,
                                     trainrt_error *error);
void resample_axis_release(resample_axis *axis);

/* Rounds a weighted sum to a level. */
static inline unsigned char resample_level(int32_t sum)
{
    int32_t level = sum < 0 ? 0 : (sum + (1 << (RESAMPLE_BITS - 1))) >> RESAMPLE_BITS;
    return (unsigned char)(level > UINT8_MAX ? UINT8_MAX : level);
}

#endif
