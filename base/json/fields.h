/* The fields of JSON objects, as C values. */
#ifndef BASE_JSON_FIELDS_H
#define BASE_JSON_FIELDS_H

#include <jansson.h>

#include "base/span.h"

/* Is empty for anything but a string. */
text_span span_of_json(const json_t *value);
/* The string at `key`, or "". */
const char *json_text_at(const json_t *object, const char *key);
/* The value at `key`, or NULL if it is absent or null. */
const json_t *json_value_at(const json_t *object, const char *key);
/* False for anything but a list. */
bool json_array_has_text(const json_t *list, const char *text);

/* An optional field that is absent or null leaves the result as it was. Messages name the field, and the
 * caller adds where its object is. */
typedef enum { JSON_OPTIONAL, JSON_REQUIRED } json_field_need;

trainrt_status json_field_whole(const json_t *object, const char *key, json_field_need need, int64_t *value,
                                trainrt_error *error);
trainrt_status json_field_index(const json_t *object, const char *key, int32_t *value, trainrt_error *error);
trainrt_status json_field_real(const json_t *object, const char *key, json_field_need need, double *value,
                               trainrt_error *error);
trainrt_status json_field_flag(const json_t *object, const char *key, bool *value, trainrt_error *error);
/* The text belongs to `object`. */
trainrt_status json_field_text(const json_t *object, const char *key, json_field_need need,
                               const char **value, trainrt_error *error);
trainrt_status json_field_list(const json_t *object, const char *key, json_field_need need,
                               const json_t **value, trainrt_error *error);
/* A required field that holds one of `names`. */
trainrt_status json_field_choice(const json_t *object, const char *key, const char *const *names,
                                 int32_t name_count, int32_t *value, trainrt_error *error);

/* `what` names the value in messages. 1e6 and 1024.0 are whole numbers too. */
trainrt_status json_value_whole(const json_t *json, const char *what, int64_t *value, trainrt_error *error);
trainrt_status json_value_index(const json_t *json, const char *what, int32_t *value, trainrt_error *error);

#endif
