/* The JSON documents of a Hugging Face folder. */
#ifndef MODELS_HUB_DOCUMENT_H
#define MODELS_HUB_DOCUMENT_H

#include <jansson.h>
#include <stdbool.h>

#include "base/path.h"
#include "base/size.h"

/* For a configuration, an index and the header of a safetensors file. A header this long lists about 60,000
 * tensors, and a configuration 80,000 labels. */
#define LARGEST_DOCUMENT_BYTES (8 * MIB)
/* Jansson takes up to 250 bytes for a value, however short it is. */
#define MOST_DOCUMENT_VALUES 600000
#define MOST_DOCUMENT_CONTAINERS 300000

/* The one key of the object that stands for Infinity or NaN, as transformers 5 writes them. */
#define SPECIAL_FLOAT_KEY "__float__"

/* Both give an object, for json_decref. Messages name `path`. document_load also takes what Python writes
 * beyond JSON: Infinity and NaN become such objects, and an integer beyond 64 bits becomes a real. */
trainrt_status document_parse(const char *path, const char *text, int64_t bytes, size_t jansson_flags,
                              json_t **object, trainrt_error *error);
trainrt_status document_load(const char *path, json_t **object, trainrt_error *error);
/* Gives the list under a key in the first MiB of a file of any size, or NULL if there is no whole one. */
trainrt_status document_load_early_list(const char *path, const char *quoted_key, json_t **list,
                                        trainrt_error *error);
trainrt_status document_save(const char *path, const json_t *object, trainrt_error *error);

#endif
