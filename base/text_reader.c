/* Turns bytes into UTF-8, a piece at a time, with the C library's iconv. */
#include "base/text_reader.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/size.h"
#include "base/unicode.h"

#define PIECE_BYTES 16384

typedef struct {
    text_span bytes;
    const char *encoding; /* iconv's name, or NULL if there is nothing to convert */
} byte_order_mark;

static const byte_order_mark marks[] = {
    {{UTF8_BYTE_ORDER_MARK, 3}, NULL}, {{"\xff\xfe", 2}, "UTF-16LE"}, {{"\xfe\xff", 2}, "UTF-16BE"}};

struct text_reader {
    byte_reader *read;
    void *source;
    const char *path;
    file_reader *file; /* the source, if it is the reader's own */
    iconv_t converter;
    bool is_utf16;
    bool has_ended;
    int64_t read_bytes;
    text_span unread; /* within `input` */
    char input[PIECE_BYTES];
    char output[PIECE_BYTES];
};

static byte_order_mark find_mark(text_span head)
{
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (span_begins_with(head, marks[i].bytes)) {
            return marks[i];
        }
    }
    return (byte_order_mark){{"", 0}, NULL};
}

encoding_mark encoding_mark_of(text_span head)
{
    byte_order_mark mark = find_mark(head);
    return mark.encoding ? TEXT_MARKED_UTF16 : mark.bytes.bytes > 0 ? TEXT_MARKED_UTF8 : TEXT_UNMARKED;
}

static trainrt_status refill(text_reader *self, trainrt_error *error)
{
    if (self->has_ended) {
        return TRAINRT_OK;
    }
    int64_t kept = self->unread.bytes;
    int64_t bytes;
    memmove(self->input, self->unread.start, (size_t)kept);
    TRY(self->read(self->source, self->input + kept, PIECE_BYTES - kept, &bytes, error));
    self->unread = (text_span){self->input, kept + bytes};
    self->read_bytes += bytes;
    self->has_ended = self->unread.bytes < PIECE_BYTES;
    return TRAINRT_OK;
}

static trainrt_status read_mark(text_reader *self, trainrt_error *error)
{
    self->unread = (text_span){self->input, 0};
    TRY(refill(self, error));
    byte_order_mark mark = find_mark(self->unread);
    self->unread = span_from(self->unread, mark.bytes.bytes);
    if (mark.encoding) {
        self->converter = iconv_open("UTF-8", mark.encoding);
        if ((intptr_t)self->converter == -1) {
            return FAIL(error, file_status_of(errno), "cannot convert %s from UTF-16 (%s); save it as UTF-8",
                        self->path, strerror(errno));
        }
        self->is_utf16 = true;
    }
    return TRAINRT_OK;
}

trainrt_status text_reader_create_over(byte_reader *read, void *source, const char *path,
                                       text_reader **reader, trainrt_error *error)
{
    *reader = NULL;
    text_reader *self = NEW(text_reader);
    if (!self) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    self->read = read;
    self->source = source;
    self->path = path;
    trainrt_status status = read_mark(self, error);
    if (status != TRAINRT_OK) {
        text_reader_destroy(self);
        return status;
    }
    *reader = self;
    return TRAINRT_OK;
}

static trainrt_status read_file(void *file, void *buffer, int64_t bytes, int64_t *read_bytes,
                                trainrt_error *error)
{
    return file_reader_read(file, buffer, bytes, read_bytes, error);
}

trainrt_status text_reader_create(const char *path, text_reader **reader, trainrt_error *error)
{
    *reader = NULL;
    file_reader *file;
    TRY(file_reader_create(path, &file, error));
    trainrt_status status = text_reader_create_over(read_file, file, path, reader, error);
    if (status != TRAINRT_OK) {
        file_reader_destroy(file);
        return status;
    }
    (*reader)->file = file;
    return TRAINRT_OK;
}

void text_reader_destroy(text_reader *reader)
{
    if (!reader) {
        return;
    }
    if (reader->is_utf16) {
        iconv_close(reader->converter);
    }
    file_reader_destroy(reader->file);
    memory_free(reader);
}

static trainrt_status convert(text_reader *self, text_span *piece, trainrt_error *error)
{
    char *input = (char *)self->unread.start;
    char *output = self->output;
    size_t input_left = (size_t)self->unread.bytes;
    size_t output_left = sizeof self->output;
    /* It stops at a full buffer, a cut character or a bad one. Only the last stops it again at once. */
    iconv(self->converter, &input, &input_left, &output, &output_left);
    if (output == self->output) {
        return FAIL(error, TRAINRT_INVALID, "%s: the UTF-16 text is damaged at byte %" PRId64, self->path,
                    self->read_bytes - self->unread.bytes);
    }
    self->unread = (text_span){input, (int64_t)input_left};
    *piece = (text_span){self->output, output - self->output};
    return TRAINRT_OK;
}

trainrt_status text_reader_next(text_reader *reader, text_span *piece, trainrt_error *error)
{
    TRY(refill(reader, error));
    if (reader->is_utf16 && reader->unread.bytes > 0) {
        return convert(reader, piece, error);
    }
    *piece = reader->unread;
    reader->unread.bytes = 0;
    return TRAINRT_OK;
}

bool text_reader_is_utf16(const text_reader *reader)
{
    return reader->is_utf16;
}

trainrt_status text_read_file(const char *path, int64_t most_bytes, byte_list *text, trainrt_error *error)
{
    text_reader *reader;
    TRY(text_reader_create(path, &reader, error));
    text->count = 0;
    text_span piece;
    trainrt_status status;
    do {
        status = text_reader_next(reader, &piece, error);
        if (status == TRAINRT_OK) {
            piece.bytes = size_min(piece.bytes, most_bytes - text->count);
            status = byte_list_append(text, piece, error);
        }
    } while (status == TRAINRT_OK && piece.bytes > 0);
    text_reader_destroy(reader);
    return status;
}
