/* Reads the fields of JSON objects. */
#include "base/json/fields.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"

text_span span_of_json(const json_t *value)
{
    const char *text = json_string_value(value);
    return (text_span){text ? text : "", (int64_t)json_string_length(value)};
}

const char *json_text_at(const json_t *object, const char *key)
{
    return span_of_json(json_object_get(object, key)).start;
}

const json_t *json_value_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

bool json_array_has_text(const json_t *list, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = json_string_value(json_array_get(list, i));
        if (item && text_equal(item, text)) {
            return true;
        }
    }
    return false;
}

static trainrt_status find_field(const json_t *object, const char *key, json_field_need need,
                                 const json_t **field, trainrt_error *error)
{
    *field = json_value_at(object, key);
    if (!*field && need == JSON_REQUIRED) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" is missing", key);
    }
    return TRAINRT_OK;
}

trainrt_status json_value_whole(const json_t *json, const char *what, int64_t *value, trainrt_error *error)
{
    if (json_is_integer(json)) {
        *value = json_integer_value(json);
        return TRAINRT_OK;
    }
    double real = json_real_value(json);
    if (!json_is_real(json) || real != floor(real)) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" needs a whole number", what);
    }
    if (fabs(real) >= 0x1p63) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" holds %g, which is too large", what, real);
    }
    *value = (int64_t)real;
    return TRAINRT_OK;
}

trainrt_status json_value_index(const json_t *json, const char *what, int32_t *value, trainrt_error *error)
{
    int64_t whole = 0;
    TRY(json_value_whole(json, what, &whole, error));
    if (whole < 0 || whole > INT32_MAX) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" holds %" PRId64 ", which is not an index", what, whole);
    }
    *value = (int32_t)whole;
    return TRAINRT_OK;
}

trainrt_status json_field_whole(const json_t *object, const char *key, json_field_need need, int64_t *value,
                                trainrt_error *error)
{
    const json_t *field;
    TRY(find_field(object, key, need, &field, error));
    return field ? json_value_whole(field, key, value, error) : TRAINRT_OK;
}

trainrt_status json_field_index(const json_t *object, const char *key, int32_t *value, trainrt_error *error)
{
    const json_t *field;
    TRY(find_field(object, key, JSON_REQUIRED, &field, error));
    return json_value_index(field, key, value, error);
}

trainrt_status json_field_real(const json_t *object, const char *key, json_field_need need, double *value,
                               trainrt_error *error)
{
    const json_t *field;
    TRY(find_field(object, key, need, &field, error));
    if (field && !json_is_number(field)) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" needs a number", key);
    }
    *value = field ? json_number_value(field) : *value;
    return TRAINRT_OK;
}

trainrt_status json_field_flag(const json_t *object, const char *key, bool *value, trainrt_error *error)
{
    const json_t *field;
    TRY(find_field(object, key, JSON_OPTIONAL, &field, error));
    if (field && !json_is_boolean(field)) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" needs true or false", key);
    }
    *value = field ? json_is_true(field) : *value;
    return TRAINRT_OK;
}

trainrt_status json_field_text(const json_t *object, const char *key, json_field_need need,
                               const char **value, trainrt_error *error)
{
    const json_t *field;
    TRY(find_field(object, key, need, &field, error));
    if (field && !json_is_string(field)) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" needs a string", key);
    }
    *value = field ? json_string_value(field) : *value;
    return TRAINRT_OK;
}

trainrt_status json_field_list(const json_t *object, const char *key, json_field_need need,
                               const json_t **value, trainrt_error *error)
{
    const json_t *field;
    TRY(find_field(object, key, need, &field, error));
    if (field && !json_is_array(field)) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" needs a list", key);
    }
    *value = field ? field : *value;
    return TRAINRT_OK;
}

trainrt_status json_field_choice(const json_t *object, const char *key, const char *const *names,
                                 int32_t name_count, int32_t *value, trainrt_error *error)
{
    const char *text = "";
    TRY(json_field_text(object, key, JSON_REQUIRED, &text, error));
    for (int32_t i = 0; i < name_count; i++) {
        if (text_equal(text, names[i])) {
            *value = i;
            return TRAINRT_OK;
        }
    }
    char known[256] = "";
    for (int32_t i = 0; i < name_count; i++) {
        text_append_item(known, sizeof known, names[i]);
    }
    return FAIL(error, TRAINRT_INVALID, "\"%s\" is \"%.60s\", not one of %s", key, text, known);
}
