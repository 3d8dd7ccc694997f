/* The one place where a user's bytes become text. A byte-order mark says UTF-16 or UTF-8, and bytes without
 * one are UTF-8. What is read is UTF-8 without the mark; whoever parses it checks that it is valid. */
#ifndef BASE_TEXT_READER_H
#define BASE_TEXT_READER_H

#include "base/span.h"

/* Gives the next bytes of `source`. `*read_bytes` is less than `bytes` only at the end. */
typedef trainrt_status byte_reader(void *source, void *buffer, int64_t bytes, int64_t *read_bytes,
                                   trainrt_error *error);

typedef struct text_reader text_reader;

/* Reads a plain or gzipped file. `path` must outlive the reader. */
trainrt_status text_reader_create(const char *path, text_reader **reader, trainrt_error *error);
/* Reads from a source that the caller owns. `path` is for messages. */
trainrt_status text_reader_create_over(byte_reader *read, void *source, const char *path,
                                       text_reader **reader, trainrt_error *error);
void text_reader_destroy(text_reader *reader);

/* Gives the next piece of the text, which lasts until the next call and may end within a character. It is
 * empty only at the end. */
trainrt_status text_reader_next(text_reader *reader, text_span *piece, trainrt_error *error);
bool text_reader_is_utf16(const text_reader *reader);

/* Replaces `text` with that of a file, or with its first `most_bytes`. A zero follows it. */
trainrt_status text_read_file(const char *path, int64_t most_bytes, byte_list *text, trainrt_error *error);

typedef enum { TEXT_UNMARKED, TEXT_MARKED_UTF8, TEXT_MARKED_UTF16 } encoding_mark;

/* The byte-order mark of a file that begins with `head`. Without one, its bytes are its text. */
encoding_mark encoding_mark_of(text_span head);

#endif
