/* Reading the fields of JSON documents, and writing documents, on Jansson. */
#include "planner/format/json_file.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

static trainrt_status find_field(const json_t *object, const char *key, field_need need, const json_t **field,
                                 trainrt_error *error)
{
    const json_t *found = json_object_get(object, key);
    *field = json_is_null(found) ? NULL : found;
    if (!*field && need == FIELD_REQUIRED) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" is missing", key);
    }
    return TRAINRT_OK;
}

trainrt_status value_whole(const json_t *json, const char *what, int64_t *value, trainrt_error *error)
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

trainrt_status value_index(const json_t *json, const char *what, int32_t *value, trainrt_error *error)
{
    int64_t whole = 0;
    TRY(value_whole(json, what, &whole, error));
    if (whole < 0 || whole > INT32_MAX) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" holds %" PRId64 ", which is not an index", what, whole);
    }
    *value = (int32_t)whole;
    return TRAINRT_OK;
}

trainrt_status field_whole(const json_t *object, const char *key, field_need need, int64_t *value,
                           trainrt_error *error)
{
    const json_t *field;
    TRY(find_field(object, key, need, &field, error));
    return field ? value_whole(field, key, value, error) : TRAINRT_OK;
}

trainrt_status field_index(const json_t *object, const char *key, int32_t *value, trainrt_error *error)
{
    const json_t *field;
    TRY(find_field(object, key, FIELD_REQUIRED, &field, error));
    return value_index(field, key, value, error);
}

trainrt_status field_real(const json_t *object, const char *key, field_need need, double *value,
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

trainrt_status field_flag(const json_t *object, const char *key, bool *value, trainrt_error *error)
{
    const json_t *field;
    TRY(find_field(object, key, FIELD_OPTIONAL, &field, error));
    if (field && !json_is_boolean(field)) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" needs true or false", key);
    }
    *value = field ? json_is_true(field) : *value;
    return TRAINRT_OK;
}

trainrt_status field_text(const json_t *object, const char *key, field_need need, const char **value,
                          trainrt_error *error)
{
    const json_t *field;
    TRY(find_field(object, key, need, &field, error));
    if (field && !json_is_string(field)) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" needs a string", key);
    }
    *value = field ? json_string_value(field) : *value;
    return TRAINRT_OK;
}

trainrt_status field_list(const json_t *object, const char *key, field_need need, const json_t **value,
                          trainrt_error *error)
{
    const json_t *field;
    TRY(find_field(object, key, need, &field, error));
    if (field && !json_is_array(field)) {
        return FAIL(error, TRAINRT_INVALID, "\"%s\" needs a list", key);
    }
    *value = field ? field : *value;
    return TRAINRT_OK;
}

trainrt_status field_choice(const json_t *object, const char *key, const char *const *names,
                            int32_t name_count, int32_t *value, trainrt_error *error)
{
    const char *text = "";
    TRY(field_text(object, key, FIELD_REQUIRED, &text, error));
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

static trainrt_status write_text(file_writer *writer, const char *text, trainrt_error *error)
{
    return file_writer_write(writer, text, (int64_t)strlen(text), error);
}

/* Takes the reference. Seventeen digits bring every double back exactly. */
static trainrt_status write_json(file_writer *writer, json_t *json, size_t flags, trainrt_error *error)
{
    flags |= JSON_REAL_PRECISION(17);
    size_t bytes = json ? json_dumpb(json, NULL, 0, flags) : 0;
    char *text = bytes ? memory_allocate((int64_t)bytes, 1) : NULL;
    trainrt_status status = text && json_dumpb(json, text, bytes, flags) == bytes
                                ? file_writer_write(writer, text, (int64_t)bytes, error)
                                : FAIL_OUT_OF_MEMORY(error);
    memory_free(text);
    json_decref(json);
    return status;
}

static trainrt_status write_list(file_writer *writer, const record_list *list, const void *source,
                                 trainrt_error *error)
{
    TRY(write_text(writer, ",\n\"", error));
    TRY(write_text(writer, list->key, error));
    TRY(write_text(writer, "\": [", error));
    for (int32_t i = 0; i < list->count; i++) {
        TRY(write_text(writer, i ? ",\n " : "\n ", error));
        TRY(write_json(writer, list->make(source, i), 0, error));
    }
    return write_text(writer, "]", error);
}

static trainrt_status write_document(file_writer *writer, json_t *head, const record_list *lists,
                                     int32_t list_count, const void *source, trainrt_error *error)
{
    TRY(write_text(writer, "{", error));
    TRY(write_json(writer, json_incref(head), JSON_EMBED, error));
    for (int32_t i = 0; i < list_count; i++) {
        TRY(write_list(writer, &lists[i], source, error));
    }
    TRY(write_text(writer, "}\n", error));
    return file_writer_commit(writer, error);
}

trainrt_status json_file_save(const char *path, json_t *head, const record_list *lists, int32_t list_count,
                              const void *source, trainrt_error *error)
{
    file_writer *writer;
    trainrt_status status = file_writer_create(path, &writer, error);
    if (status == TRAINRT_OK) {
        status = write_document(writer, head, lists, list_count, source, error);
    }
    file_writer_destroy(writer);
    json_decref(head);
    return status;
}

json_t *record_with(json_t *record, const char *key, json_t *value)
{
    if (json_object_set_new(record, key, value) != 0) {
        json_decref(record);
        return NULL;
    }
    return record;
}

json_t *list_with(json_t *list, json_t *value)
{
    if (json_array_append_new(list, value) != 0) {
        json_decref(list);
        return NULL;
    }
    return list;
}

json_t *text_value(const char *text)
{
    json_t *value = json_string(text);
    char *ascii = value ? NULL : text_duplicate(text);
    if (ascii) {
        for (char *letter = ascii; *letter; letter++) {
            if ((unsigned char)*letter >= 0x80) {
                *letter = '?';
            }
        }
        value = json_string(ascii);
        memory_free(ascii);
    }
    return value;
}
