/* The JSON files of a Hugging Face folder: their limits, their messages and their layout. */
#ifndef MODELS_HUB_DOCUMENT_H
#define MODELS_HUB_DOCUMENT_H

#include "base/json/reader.h"
#include "base/json/writer.h"
#include "base/path.h"
#include "base/size.h"

/* For a configuration, an index and the header of a safetensors file. A header this long lists about 60,000
 * tensors, and a configuration 80,000 labels. */
#define LARGEST_DOCUMENT_BYTES (8 * MIB)
/* Jansson takes up to 250 bytes for a value, however short it is. */
#define MOST_DOCUMENT_VALUES 600000
#define MOST_DOCUMENT_CONTAINERS 300000

/* Gives an object, for json_decref, with Python's numbers as JSON_NUMBERS_KEPT says. */
trainrt_status document_load(const char *path, json_t **object, trainrt_error *error);
/* The same for the header of a safetensors file, in which no key may be repeated. */
trainrt_status document_parse_header(text_span text, json_t **object, trainrt_error *error);
/* Gives the value under a key in the first MiB of a file of any size, or NULL if there is no whole one. */
trainrt_status document_load_early_value(const char *path, const char *key, json_t **value,
                                         trainrt_error *error);
trainrt_status document_save(const char *path, const json_t *object, trainrt_error *error);

#endif
