/* Any text file, as one stream of tokens. CRLF and CR become LF. Each of several files ends with an EOS, as
 * the text of a record does. */
#include <inttypes.h>

#include "base/unicode.h"
#include "data/text/corpus.h"
#include "data/text/encoder.h"

#define LONGEST_CHARACTER_BYTES 4

typedef struct {
    const data_source *file;
    int64_t offset;
    int64_t line;   /* at which `text` begins */
    byte_list text; /* read, but not yet encoded */
    token_list tokens;
} plain_reader;

static int64_t count_lines(text_span text)
{
    int64_t lines = 0;
    for (int64_t i = 0; i < text.bytes; i++) {
        lines += text.start[i] == '\n';
    }
    return lines;
}

/* Each chunk is read with the byte after it, to see what follows a carriage return. */
static trainrt_status fill(plain_reader *reader, trainrt_error *error)
{
    while (reader->offset < reader->file->bytes && reader->text.count < ENCODER_PART_BYTES) {
        char chunk[DATA_CHUNK_BYTES + 1] = {0};
        int64_t left = reader->file->bytes - reader->offset;
        int64_t bytes = size_min(left, DATA_CHUNK_BYTES);
        TRY(data_source_read(reader->file, chunk, size_min(left, sizeof chunk), reader->offset, error));
        int64_t kept = 0;
        for (int64_t i = 0; i < bytes; i++) {
            if (chunk[i] != '\r' || chunk[i + 1] != '\n') {
                chunk[kept++] = (char)(chunk[i] == '\r' ? '\n' : chunk[i]);
            }
        }
        TRY(byte_list_append(&reader->text, (text_span){chunk, kept}, error));
        reader->offset += bytes;
    }
    return TRAINRT_OK;
}

static trainrt_status encode_next_part(plain_reader *reader, text_encoder *encoder, text_position position,
                                       trainrt_error *error)
{
    bool is_complete = reader->offset == reader->file->bytes;
    text_span text = span_of_list(&reader->text);
    text_span rest = span_between(text, 0, encoder->words ? utf8_valid_bytes(text) : text.bytes);
    if (text.bytes - rest.bytes >= (is_complete ? 1 : LONGEST_CHARACTER_BYTES)) {
        return FAIL(
            error, TRAINRT_INVALID, "%s:%" PRId64 ": the byte 0x%02x is not UTF-8; save the text as UTF-8",
            reader->file->path, reader->line + count_lines(rest), (unsigned char)text.start[rest.bytes]);
    }
    trainrt_status status = text_encoder_take(encoder, &rest, position, is_complete, &reader->tokens, error);
    if (status == TRAINRT_OK && position == TEXT_BEGINS) {
        status = text_encoder_begin(encoder, &reader->tokens, error);
    }
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "%s", reader->file->path);
    }
    int64_t taken = rest.start - text.start;
    reader->line += count_lines(span_between(text, 0, taken));
    reader->text.count -= (int32_t)taken;
    memmove(reader->text.items, rest.start, (size_t)reader->text.count);
    return status;
}

static trainrt_status encode_file(plain_reader *reader, text_corpus *corpus, trainrt_error *error)
{
    text_encoder *encoder;
    token_stream *stream;
    TRY(text_encoder_of(corpus->context, &encoder, error));
    TRY(corpus_stream(corpus, &stream, error));
    TRY(fill(reader, error));
    for (text_position position = TEXT_BEGINS; reader->text.count > 0; position = TEXT_CONTINUES) {
        TRY(encode_next_part(reader, encoder, position, error));
        TRY(fill(reader, error));
        if (reader->text.count == 0 && corpus->has_several_files) {
            TRY(corpus_end_text(corpus, &reader->tokens, NULL, error));
        }
        TRY(token_stream_append(stream, &reader->tokens, error));
    }
    return TRAINRT_OK;
}

trainrt_status corpus_add_plain_text(text_corpus *corpus, const data_origin *origin, trainrt_error *error)
{
    plain_reader reader = {.file = origin->file, .line = 1};
    if (corpus->has_several_files && origin->file->bytes == 0) {
        notice_unread(corpus->context->report, "they are empty", origin->path);
        return TRAINRT_OK;
    }
    trainrt_status status = encode_file(&reader, corpus, error);
    memory_free(reader.text.items);
    memory_free(reader.tokens.items);
    return status;
}
