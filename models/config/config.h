/* The fields of a config.json. One list of calls describes an architecture in both directions: each call
 * reads its key into the field or, when writing, the field into its key.
 *
 * The first error is remembered, and asked for once at the end. */
#ifndef MODELS_CONFIG_CONFIG_H
#define MODELS_CONFIG_CONFIG_H

#include <jansson.h>

#include "base/error.h"
#include "models/models.h"

typedef struct {
    json_t *object;
    bool is_writing;
    trainrt_error *error; /* starts as all zero; views of inner objects share it */
} config;

void config_fail(config file, const char *format, ...) PRINTF_LIKE(2, 3);
/* NULL if the key is absent or null. */
json_t *config_get(config file, const char *key);
/* Takes over `content`, which is NULL if its allocation failed. */
void config_put(config file, const char *key, json_t *content);

/* `usual` stands for a key that is absent or null. A count is from 1 to `largest`. When writing, a count of 0
 * removes the key. */
void config_count(config file, const char *key, int64_t *field, int64_t usual, int64_t largest);
/* As above, from 0. */
void config_index(config file, const char *key, int64_t *field, int64_t usual, int64_t largest);
/* A list of up to `most` counts, and zeros after it. An absent key leaves the fields alone. */
void config_counts(config file, const char *key, int64_t *fields, int32_t most, int64_t largest);
void config_positive(config file, const char *key, double *field, double usual);
void config_probability(config file, const char *key, double *field, double usual);
void config_flag(config file, const char *key, bool *field, bool usual);
void config_activation(config file, const char *key, model_activation *field, model_activation usual);
/* Only reads. */
const char *config_text(config file, const char *key, const char *usual);

/* Settings that change the mathematics and are implemented in one form only. Absent and null pass. */
void config_refuse(config file, const char *key);
void config_require_flag(config file, const char *key, bool implemented);
void config_require_text(config file, const char *key, const char *implemented);
/* What Python takes for false passes: also 0, and an empty string, list or object. */
void config_require_empty(config file, const char *key);

/* Only reads "pad_token_id", once the vocabulary is known. `usual` is negative for none. */
void config_padding(config file, model_settings *settings, int64_t usual);
/* Only reads: the number of labels, as transformers finds it. */
void config_classes(config file, int64_t *classes);
/* NULL if the configuration does not name it. */
const char *config_label(const json_t *object, int64_t index);

/* A name that is not UTF-8, as a folder's may be, cannot go into JSON. */
bool config_is_text(const char *text);

#endif
