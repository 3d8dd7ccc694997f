/* The JSON of data, tokenizers and preprocessors: its limits, and the ways to read it. */
#ifndef DATA_FILES_JSON_FILES_H
#define DATA_FILES_JSON_FILES_H

#include "base/json/fields.h"
#include "base/json/reader.h"
#include "base/json/writer.h"
#include "base/size.h"
#include "data/files/source.h"

/* The limits of one record, or of one file of settings. */
#define LARGEST_RECORD_BYTES (8 * MIB)
#define LARGEST_RECORD_VALUES 400000
#define LARGEST_RECORD_CONTAINERS 50000

/* Streams a source from where `cursor` stands. Release the stream after a failure too. */
trainrt_status data_json_open(json_stream *stream, source_cursor *cursor, trainrt_error *error);
/* Parses a text that is one value. Messages name no place. */
trainrt_status data_json_parse(text_span text, json_t **value, trainrt_error *error);

/* Loads a file of settings, which is one object. `*settings` is NULL if the folder has no such file. */
trainrt_status json_settings_load(const char *folder, const char *name, json_t **settings,
                                  trainrt_error *error);
/* Gives `settings` each key of `others`, which may be NULL, that it lacks. */
trainrt_status json_settings_add_missing(json_t *settings, json_t *others, trainrt_error *error);
/* The same with an object that is given as text. */
trainrt_status json_settings_add_defaults(json_t *settings, const char *defaults, trainrt_error *error);

#endif
