/* What the image codecs share: the limits on size, and EXIF's orientation. */
#include "data/images/decode.h"

#include <inttypes.h>

#define ORIENTATION_TAG 0x0112
#define LAST_ORIENTATION 8
#define TIFF_ENTRY_BYTES 12
#define TIFF_VALUE_OFFSET 8

const image_codec *image_codec_find(text_span head)
{
    if (span_begins_with(head, jpeg_codec.magic)) {
        return &jpeg_codec;
    }
    return span_begins_with(head, png_codec.magic) ? &png_codec : NULL;
}

trainrt_status image_decoding_begin(image_decoding *decoding, image_shape shape, int64_t held_bytes,
                                    trainrt_error *error)
{
    decoding->shape = shape;
    decoding->is_too_large = size_max(shape.height, shape.width) > LARGEST_IMAGE_SIDE ||
                             shape.height * shape.width > LARGEST_IMAGE_PIXELS ||
                             held_bytes > LARGEST_HELD_IMAGE_BYTES;
    if (decoding->is_too_large) {
        return FAIL(error, TRAINRT_INVALID, "at %" PRId64 "x%" PRId64 " pixels it is too large", shape.width,
                    shape.height);
    }
    if (decoding->depth != DECODE_TRANSFORM) {
        return TRAINRT_OK;
    }
    return image_transform_create(decoding->request, shape, &decoding->transform, error);
}

/* Gives 0 beyond the end. */
static int64_t tiff_number(text_span tiff, int64_t offset, int bytes)
{
    int64_t number = 0;
    for (int i = 0; i < bytes && offset + bytes <= tiff.bytes; i++) {
        bool is_big_endian = tiff.start[0] == 'M';
        number = number << 8 | (unsigned char)tiff.start[offset + (is_big_endian ? i : bytes - 1 - i)];
    }
    return number;
}

int exif_orientation(text_span exif)
{
    int64_t directory = tiff_number(exif, 4, 4);
    int64_t entries = tiff_number(exif, directory, 2);
    for (int64_t index = 0; index < entries; index++) {
        int64_t entry = directory + 2 + index * TIFF_ENTRY_BYTES;
        int64_t value = tiff_number(exif, entry + TIFF_VALUE_OFFSET, 2);
        if (tiff_number(exif, entry, 2) == ORIENTATION_TAG && value >= IMAGE_UPRIGHT &&
            value <= LAST_ORIENTATION) {
            return (int)value;
        }
    }
    return IMAGE_UPRIGHT;
}
