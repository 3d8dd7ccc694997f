/* Any text file, with each byte as a token. The samples are its consecutive stretches of one sequence each.
 *
 * A byte-order mark is skipped and UTF-16 becomes UTF-8. All else is data, the line ends too. */
#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "data/format.h"
#include "data/utf16.h"

#define UTF8_MARK "\xef\xbb\xbf"
#define UTF8_MARK_BYTES 3

typedef struct {
    const data_source *source;
    data_source *converted; /* NULL unless the file is UTF-16 */
    int64_t start;
    int64_t sequence;
} text_reader;

static bool text_recognizes(const data_origin *origin)
{
    return origin->file && (utf16_is_marked(origin->head, origin->head_bytes) ||
                            !memchr(origin->head, 0, (size_t)origin->head_bytes));
}

static trainrt_status find_text(text_reader *reader, const data_origin *origin, trainrt_error *error)
{
    reader->source = origin->file;
    if (origin->head_bytes >= UTF8_MARK_BYTES && memcmp(origin->head, UTF8_MARK, UTF8_MARK_BYTES) == 0) {
        reader->start = UTF8_MARK_BYTES;
    } else if (utf16_is_marked(origin->head, origin->head_bytes)) {
        TRY(data_source_create_scratch(origin->file->path, origin->options->scratch_folder,
                                       &reader->converted, error));
        TRY(utf16_convert(origin->file, reader->converted, error));
        reader->source = reader->converted;
    }
    return TRAINRT_OK;
}

static trainrt_status check_vocabulary(const text_reader *reader, int64_t vocabulary, trainrt_error *error)
{
    if (vocabulary > UINT8_MAX) {
        return TRAINRT_OK;
    }
    byte_histogram histogram;
    TRY(data_source_histogram(reader->source, reader->start, &histogram, error));
    if (histogram.largest >= vocabulary) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s holds the byte %d, which is beyond the model's vocab of %" PRId64
                    "; 256 holds any text",
                    reader->source->path, histogram.largest, vocabulary);
    }
    return TRAINRT_OK;
}

static trainrt_status text_open(void *state, const data_origin *origin, dataset_report *report,
                                trainrt_error *error)
{
    text_reader *reader = state;
    TRY(find_text(reader, origin, error));
    int64_t bytes = reader->source->bytes - reader->start;
    if (bytes < 2) {
        return FAIL(error, TRAINRT_INVALID, "%s %s, so there is nothing to predict", reader->source->path,
                    bytes == 0 ? "is empty" : "has only one byte");
    }
    TRY(check_vocabulary(reader, report->layout.vocabulary, error));
    reader->sequence = report->layout.sequence;
    report->samples[DATA_TRAINING] = size_max((bytes - 1) / reader->sequence, 1);
    text_append(report->description, sizeof report->description,
                "%s of text, as %" PRId64 " sequence%s of bytes", size_format(bytes).text,
                report->samples[DATA_TRAINING], report->samples[DATA_TRAINING] == 1 ? "" : "s");
    return TRAINRT_OK;
}

/* Only a text that is shorter than one sequence has a sample that runs past its end. */
static trainrt_status text_read(const void *state, sample_part part, void *elements, trainrt_error *error)
{
    const text_reader *reader = state;
    int32_t *tokens = elements;
    bool is_target = part.field == DATA_TARGETS;
    int64_t offset = reader->start + part.sample * reader->sequence + part.first + is_target;
    int64_t present = size_max(size_min(part.count, reader->source->bytes - offset), 0);
    for (int64_t i = present; i < part.count; i++) {
        tokens[i] = is_target ? DATA_NO_TARGET : 0;
    }
    return data_source_read_widened(reader->source, tokens, present, offset, error);
}

static void text_close(void *state)
{
    text_reader *reader = state;
    data_source_destroy(reader->converted);
}

const data_format byte_text_format = {
    .kind = DATA_TOKENS,
    .reader_bytes = sizeof(text_reader),
    .recognizes = text_recognizes,
    .open = text_open,
    .read = text_read,
    .close = text_close,
};
