/* Crops, resizes and turns an image while its rows arrive, so that a large one is never held whole. The
 * levels equal those of Pillow's resize. */
#ifndef DATA_IMAGES_TRANSFORM_H
#define DATA_IMAGES_TRANSFORM_H

#include "data/dataset.h"

/* EXIF's orientations are from 1 to 8. */
#define IMAGE_UPRIGHT 1

typedef struct {
    int64_t height; /* as the rows are stored */
    int64_t width;
    int channels; /* 1 or 3 */
    int orientation;
} image_shape;

/* The orientations from 5 on exchange height and width. */
static inline bool image_is_transposed(image_shape shape)
{
    return shape.orientation > 4;
}

typedef struct {
    const image_preprocessing *preprocessing;
    int64_t channels;
    bool augments;
    uint64_t key;
} image_request;

/* `level` is from 0 to 1. Channels beyond the third are treated as the first is. */
static inline float image_normalise(const image_preprocessing *preprocessing, double level, int64_t channel)
{
    channel = channel < DATA_COLOUR_CHANNELS ? channel : 0;
    return (float)((level - preprocessing->mean[channel]) / preprocessing->deviation[channel]);
}

typedef struct image_transform image_transform;

trainrt_status image_transform_create(image_request request, image_shape shape, image_transform **transform,
                                      trainrt_error *error);
void image_transform_destroy(image_transform *transform);

/* Takes the stored rows from the top, one a call. */
void image_transform_add_row(image_transform *transform, const unsigned char *levels);
/* Gives normalised elements of the result, after the last row. */
void image_transform_read(const image_transform *transform, int64_t first, int64_t count, float *elements);

#endif
