/* Random samples without end, for measuring memory and speed. There is nothing in them to learn. */
#include "base/random.h"
#include "base/text.h"
#include "data/samples/format.h"

/* A uniform distribution within the root of 3 has a variance of 1, as normalised pixels do. */
#define PIXEL_LIMIT 1.7320508F
#define TEST_SAMPLES 64

typedef struct {
    uint64_t key;
    sample_layout layout;
} synthetic_reader;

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

/* Each sample has a stream of random numbers. Tokens are that stream itself. An image takes its labels from
 * it first, and then its pixels. */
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
        stream.index += reader->layout.target == TARGET_PIXEL_LABELS
                            ? (uint64_t)(reader->layout.height * reader->layout.width)
                            : 1;
        draw_pixels(stream, elements, part.count);
    }
    return TRAINRT_OK;
}

static trainrt_status synthetic_open(data_origin *origin, sample_set *set, trainrt_error *error)
{
    synthetic_reader *reader = NEW(synthetic_reader);
    if (!reader) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    reader->key = origin->is_for_testing ? 0 : random_at(origin->context->options->seed, 1);
    reader->layout = origin->context->report->layout;
    *set = (sample_set){.count = origin->is_for_testing ? TEST_SAMPLES : TRAINRT_UNLIMITED,
                        .sequence = reader->layout.sequence,
                        .state = reader,
                        .read = synthetic_read};
    text_append(set->description, sizeof set->description, "random %s",
                reader->layout.kind == DATA_TOKENS ? "sequences of tokens" : "images");
    return TRAINRT_OK;
}

const data_format synthetic_format = {.open = synthetic_open};
