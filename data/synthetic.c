/* Random samples without end, for measuring memory and speed. There is nothing in them to learn. */
#include "base/random.h"
#include "base/text.h"
#include "data/format.h"

/* A uniform distribution within the root of 3 has a variance of 1, as normalised pixels do. */
#define PIXEL_LIMIT 1.7320508F

typedef struct {
    uint64_t key;
    sample_layout layout;
} synthetic_reader;

static bool synthetic_recognizes(const data_origin *origin)
{
    return !origin->is_folder && !origin->file;
}

static trainrt_status synthetic_open(void *state, const data_origin *origin, dataset_report *report,
                                     trainrt_error *error)
{
    (void)error;
    synthetic_reader *reader = state;
    reader->key = random_at(origin->options->seed, 1);
    reader->layout = report->layout;
    report->samples[DATA_TRAINING] = TRAINRT_UNLIMITED;
    text_append(report->description, sizeof report->description, "random %s",
                report->layout.kind == DATA_TOKENS ? "tokens" : "images and labels");
    return TRAINRT_OK;
}

static void draw_ids(random_stream stream, int64_t bound, int32_t *ids, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        ids[i] = (int32_t)random_below(&stream, bound);
    }
}

static void draw_pixels(random_stream stream, float *pixels, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        pixels[i] = (float)(2 * random_unit(&stream) - 1) * PIXEL_LIMIT;
    }
}

/* Each sample has a stream of numbers. Tokens are the stream itself; an image is its label, then its pixels.
 */
static trainrt_status synthetic_read(const void *state, sample_part part, void *elements,
                                     trainrt_error *error)
{
    (void)error;
    const synthetic_reader *reader = state;
    random_stream stream = {random_at(reader->key, (uint64_t)part.sample), (uint64_t)part.first};
    if (reader->layout.kind == DATA_TOKENS) {
        stream.index += part.field == DATA_TARGETS;
        draw_ids(stream, reader->layout.vocabulary, elements, part.count);
    } else if (part.field == DATA_TARGETS) {
        draw_ids(stream, reader->layout.classes, elements, part.count);
    } else {
        stream.index++;
        draw_pixels(stream, elements, part.count);
    }
    return TRAINRT_OK;
}

const data_format synthetic_format = {
    .reader_bytes = sizeof(synthetic_reader),
    .recognizes = synthetic_recognizes,
    .open = synthetic_open,
    .read = synthetic_read,
};
