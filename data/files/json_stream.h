/* Walks through a JSON file of any size. Only one value at a time becomes a Jansson tree. */
#ifndef DATA_FILES_JSON_STREAM_H
#define DATA_FILES_JSON_STREAM_H

#include <jansson.h>

#include "base/size.h"
#include "data/buffer.h"
#include "data/files/source.h"

/* The limits of one tree. */
#define LARGEST_RECORD_BYTES (8 * MIB)
#define LARGEST_RECORD_VALUES 400000
#define LARGEST_RECORD_CONTAINERS 50000

#define JSON_STREAM_END (-1)

typedef struct {
    const data_source *source;
    int64_t offset; /* of the next byte */
    int64_t line;   /* of that byte, from 1 */
    char chunk[DATA_CHUNK_BYTES];
    int64_t chunk_offset;
    int64_t chunk_bytes;
    byte_list text; /* of the latest value */
} json_stream;

/* Starts after the byte-order mark, if there is one. Messages of the functions below name file and line. */
trainrt_status json_stream_start(json_stream *stream, const data_source *source, trainrt_error *error);
void json_stream_finish(json_stream *stream);

/* Skips white space, and gives the next byte or JSON_STREAM_END without taking it. */
trainrt_status json_stream_peek(json_stream *stream, int *next, trainrt_error *error);
/* The caller frees `*value` with json_decref. */
trainrt_status json_stream_value(json_stream *stream, json_t **value, trainrt_error *error);

/* Is called with the stream at a value, which it must take. `key` is NULL in an array. */
typedef trainrt_status json_visitor(json_stream *stream, const json_t *key, void *context,
                                    trainrt_error *error);
/* Goes through the object or array that comes next. `opening` is '{' or '['. */
trainrt_status json_stream_visit(json_stream *stream, char opening, json_visitor *visit, void *context,
                                 trainrt_error *error);

/* Parses a text that is one value, as the stream does. The caller frees `*value` with json_decref. */
trainrt_status json_parse(text_span text, json_t **value, trainrt_error *error);
/* Appends a value as JSON, in one line. */
trainrt_status json_append(byte_list *text, const json_t *value, trainrt_error *error);

/* Loads a file of settings, which is one object. `*settings` is NULL if the folder has no such file. */
trainrt_status json_settings_load(const char *folder, const char *name, json_t **settings,
                                  trainrt_error *error);

/* Is empty for anything but a string. */
text_span span_of_json(const json_t *value);
/* The string at `key`, or "". */
const char *json_text_at(const json_t *object, const char *key);
/* The value at `key`, or NULL if it is absent or null. */
const json_t *json_value_at(const json_t *object, const char *key);

#endif
