/* Tells text from binary files, and explains those that are no data. */
#include "data/samples/file_kind.h"

#include "base/size.h"
#include "base/text_reader.h"
#include "base/unicode.h"
#include "data/files/folder.h"

/* Binary files that might otherwise pass for tokens. */
static const struct {
    text_span magic;
    const char *explanation;
} foreign_formats[] = {
    {{"PK\3\4", 4},
     "is a zip archive, as .npz and .xlsx files are too; unpack it, or save the sheet as CSV UTF-8"},
    {{"\x28\xb5\x2f\xfd", 4}, "is compressed with zstd; unpack it, or use gzip"},
    {{"\xfd\x37zXZ", 5}, "is compressed with xz; unpack it, or use gzip"},
    {{"BZh91AY", 7}, "is compressed with bzip2; unpack it, or use gzip"},
    {{"\xd0\xcf\x11\xe0", 4}, "is an Office file; save it as text, or the sheet as CSV UTF-8"},
    {{"SQLite format 3", 15}, "is a SQLite database; export its table as CSV"},
    {{"%PDF-", 5}, "is a PDF file; extract its text"},
    {{"\x89PNG", 4}, "is one image; name a folder that has a folder of images for each class"},
    {{"\xff\xd8\xff", 3}, "is one image; name a folder that has a folder of images for each class"},
    {{"\0\0\x08\x03", 4}, "is an IDX file; for those, name their folder"},
    {{"\0\0\x08\x01", 4}, "is an IDX file; for those, name their folder"},
    {{"\xff\xfe\0\0", 4}, "is UTF-32 text; save it as UTF-8"},
    {{"version https://git-lfs", 23}, "is a Git LFS pointer; fetch the file with `git lfs pull`"},
};

static trainrt_status read_head(data_origin *origin, char head[DATA_HEAD_BYTES], trainrt_error *error)
{
    origin->head = (text_span){head, size_min(origin->file->bytes, DATA_HEAD_BYTES)};
    return data_source_read(origin->file, head, origin->head.bytes, 0, error);
}

static trainrt_status copy_text(text_reader *reader, data_source *copy, trainrt_error *error)
{
    text_span piece;
    do {
        TRY(text_reader_next(reader, &piece, error));
        TRY(data_source_append(copy, piece.start, piece.bytes, error));
    } while (piece.bytes > 0);
    return data_source_flush(copy, error);
}

/* The formats then need to know nothing of marks and encodings. */
static trainrt_status replace_by_text(data_origin *origin, trainrt_error *error)
{
    data_source *copy;
    TRY(data_source_create_scratch(origin->path, origin->context->options->scratch_folder, &copy, error));
    source_cursor cursor = {origin->file, 0};
    text_reader *reader;
    trainrt_status status =
        text_reader_create_over(source_cursor_read, &cursor, origin->path, &reader, error);
    status = status == TRAINRT_OK ? copy_text(reader, copy, error) : status;
    text_reader_destroy(reader);
    data_source_destroy(origin->file);
    origin->file = copy;
    return status;
}

/* Tokens without a header may by chance have no zero byte, so a file named .bin must do more to be text. */
static bool looks_like_text(const data_origin *origin)
{
    text_span head = origin->head;
    bool is_named_binary = path_has_extension(origin->path, ".bin");
    for (int64_t i = 0; i < head.bytes; i++) {
        unsigned char byte = (unsigned char)head.start[i];
        if (byte == 0 || (is_named_binary && byte < ' ' && !unicode_is_space(byte))) {
            return false;
        }
    }
    return !is_named_binary || utf8_valid_bytes(head) >= size_min(head.bytes, DATA_HEAD_BYTES - 3);
}

trainrt_status origin_open_file(data_origin *origin, char head[DATA_HEAD_BYTES], trainrt_error *error)
{
    TRY(data_source_create(origin->path, origin->context->options->scratch_folder, &origin->file, error));
    TRY(read_head(origin, head, error));
    for (size_t i = 0; i < COUNT_OF(foreign_formats); i++) {
        if (span_begins_with(origin->head, foreign_formats[i].magic)) {
            return FAIL(error, TRAINRT_INVALID, "%s %s", origin->path, foreign_formats[i].explanation);
        }
    }
    /* Two tokens of a real vocabulary can have the bytes of UTF-8's mark. */
    encoding_mark mark = encoding_mark_of(origin->head);
    if (mark == TEXT_MARKED_UTF16 || (mark == TEXT_MARKED_UTF8 && looks_like_text(origin))) {
        TRY(replace_by_text(origin, error));
        TRY(read_head(origin, head, error));
    }
    origin->is_text = looks_like_text(origin);
    return TRAINRT_OK;
}
