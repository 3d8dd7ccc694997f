/* Decodes JPEG and PNG files row by row, to 8-bit grey or RGB. Alpha is dropped, as Pillow drops it. */
#ifndef DATA_IMAGES_DECODE_H
#define DATA_IMAGES_DECODE_H

#include <stdio.h>

#include "base/size.h"
#include "base/token_list.h"
#include "data/images/transform.h"

#define LARGEST_IMAGE_SIDE 65500
#define LARGEST_IMAGE_PIXELS (128 * MIB)
/* A progressive JPEG and an interlaced PNG must be held whole, in at most this. */
#define LARGEST_HELD_IMAGE_BYTES (40 * MIB)
#define IMAGE_LIMITS_TEXT "134 million pixels, 65,500 a side, and 40 MiB if progressive or interlaced"

typedef enum {
    DECODE_HEADER, /* only checks that */
    DECODE_CHECK,  /* goes through all the data, and fails at any damage */
    DECODE_TRANSFORM,
} decode_depth;

typedef struct {
    FILE *file;
    decode_depth depth;
    image_request request;
    image_transform *transform; /* the result, which the caller destroys, after a failure too */
    image_shape shape;          /* once the header is read */
    bool is_too_large;          /* as the cause of a failure */
} image_decoding;

typedef struct {
    text_span magic;
    text_span ending; /* of a file that is not cut off */
    /* A bad file is TRAINRT_INVALID, with a message that does not name it. */
    trainrt_status (*decode)(image_decoding *decoding, trainrt_error *error);
} image_codec;

extern const image_codec jpeg_codec;
extern const image_codec png_codec;

/* By the first bytes of a file; NULL for any other. */
const image_codec *image_codec_find(text_span head);

/* For codecs: checks the limits, with what the codec must hold, and makes the transform if one is wanted. */
trainrt_status image_decoding_begin(image_decoding *decoding, image_shape shape, int64_t held_bytes,
                                    trainrt_error *error);
/* From the TIFF structure of EXIF data. IMAGE_UPRIGHT if it has none, or is damaged. */
int exif_orientation(text_span exif);

#endif
