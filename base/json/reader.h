/* The reader of JSON. Jansson's trees take ten to eighty times the bytes of their text, so a stream walks
 * through the outer lists and objects of a file, and makes a tree of one value at a time. Files may be
 * gzipped, and are text as base/text_reader.h defines it. An allocation that fails is TRAINRT_OUT_OF_MEMORY,
 * and never changes what is read. The caller releases each value that it is given with json_decref. After a
 * failure the value is NULL. */
#ifndef BASE_JSON_READER_H
#define BASE_JSON_READER_H

#include <jansson.h>

#include "base/json/python_numbers.h"
#include "base/text_reader.h"

/* Both count from 1. Columns count characters. */
typedef struct {
    int64_t line;
    int64_t column;
} json_place;

typedef enum {
    JSON_FAULT_SYNTAX,      /* within a value */
    JSON_FAULT_PUNCTUATION, /* between values */
    JSON_FAULT_TOO_DEEP,
    JSON_FAULT_TOO_LONG,
    JSON_FAULT_TOO_MANY_VALUES,
    JSON_FAULT_FILE_TOO_LONG,
} json_fault_kind;

typedef struct {
    json_fault_kind kind;
    const char *path;
    json_place place;   /* for a limit, where the value begins */
    int64_t first_line; /* of the value */
    const char *cause;  /* for syntax and punctuation */
} json_fault;

/* What one kind of file may hold. Zero means no limit, and NULL rules are all zeros. */
typedef struct {
    int64_t file_bytes; /* as UTF-8, after decompression */
    int64_t value_bytes;
    int32_t inner_values;     /* within one value */
    int32_t inner_containers; /* lists and objects within one value */
    json_python_numbers python_numbers;
    size_t jansson_flags; /* JSON_ALLOW_NUL or JSON_REJECT_DUPLICATES */
    /* Sets the message for a fault, with TRAINRT_INVALID. By default it begins "path:line: ". */
    void (*explain)(const json_fault *fault, trainrt_error *error);
} json_rules;

/* ---- One value ---- */

/* Reads a file that holds one value and nothing else. */
trainrt_status json_read_file(const char *path, const json_rules *rules, json_t **value,
                              trainrt_error *error);
/* The same for a text in memory. `name` stands for the path in messages; with NULL they name no place. */
trainrt_status json_read_text(text_span text, const char *name, const json_rules *rules, json_t **value,
                              trainrt_error *error);

/* ---- Streams ---- */

#define JSON_STREAM_END (-1)

/* Callers may read the first five fields. */
typedef struct {
    const char *path;
    json_place place; /* of the next byte */
    int64_t offset;   /* of that byte in the text */
    text_span ahead;  /* some of the bytes from there on, after a peek */
    byte_list text;   /* of the latest value, as the file has it */

    json_rules rules;
    text_reader *reader;
    byte_list strict_text;
} json_stream;

/* `path` must outlive the stream. Release a stream after a failure to open it, too. */
trainrt_status json_stream_open(json_stream *stream, const char *path, const json_rules *rules,
                                trainrt_error *error);
/* Reads from a source that the caller owns. */
trainrt_status json_stream_open_over(json_stream *stream, byte_reader *read, void *source, const char *path,
                                     const json_rules *rules, trainrt_error *error);
void json_stream_release(json_stream *stream);

/* Skips white space, and gives the next byte or JSON_STREAM_END without taking it. */
trainrt_status json_stream_peek(json_stream *stream, int *next, trainrt_error *error);
/* The same between the outermost values, where files that were joined have their byte-order marks. */
trainrt_status json_stream_peek_outer(json_stream *stream, int *next, trainrt_error *error);
trainrt_status json_stream_value(json_stream *stream, json_t **value, trainrt_error *error);
/* Fails if anything but white space is left. */
trainrt_status json_stream_end(json_stream *stream, trainrt_error *error);

/* Is called with the stream at a value, which it must take. `key` is NULL in a list. */
typedef trainrt_status json_visitor(json_stream *stream, const json_t *key, void *context,
                                    trainrt_error *error);
/* Goes through the object or list that comes next. `opening` is '{' or '['. */
trainrt_status json_stream_visit(json_stream *stream, char opening, json_visitor *visit, void *context,
                                 trainrt_error *error);
/* Reads the object that comes next only as far as `key`. `*value` is NULL if there is no such key. */
trainrt_status json_stream_find(json_stream *stream, const char *key, json_t **value, trainrt_error *error);

#endif
