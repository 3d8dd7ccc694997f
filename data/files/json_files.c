/* Reads JSON within the limits for data. */
#include "data/files/json_files.h"

#include "base/path.h"

#define RECORD_LIMITS                                                                                        \
    .value_bytes = LARGEST_RECORD_BYTES, .inner_values = LARGEST_RECORD_VALUES,                              \
    .inner_containers = LARGEST_RECORD_CONTAINERS, .jansson_flags = JSON_ALLOW_NUL

static const json_rules record_rules = {RECORD_LIMITS};
/* An export may save a tokenizer's settings again, whose model_max_length is often 10^30. */
static const json_rules settings_rules = {RECORD_LIMITS, .file_bytes = 2 * LARGEST_RECORD_BYTES,
                                          .python_numbers = JSON_NUMBERS_KEPT};

trainrt_status data_json_open(json_stream *stream, source_cursor *cursor, trainrt_error *error)
{
    return json_stream_open_over(stream, source_cursor_read, cursor, cursor->source->path, &record_rules,
                                 error);
}

trainrt_status data_json_parse(text_span text, json_t **value, trainrt_error *error)
{
    return json_read_text(text, NULL, &record_rules, value, error);
}

trainrt_status json_settings_load(const char *folder, const char *name, json_t **settings,
                                  trainrt_error *error)
{
    *settings = NULL;
    path_text path = path_join(folder, name);
    if (!path_is_file(path.text)) {
        return TRAINRT_OK;
    }
    TRY(json_read_file(path.text, &settings_rules, settings, error));
    if (!json_is_object(*settings)) {
        json_decref(*settings);
        *settings = NULL;
        return FAIL(error, TRAINRT_INVALID, "%s is not a JSON object", path.text);
    }
    return TRAINRT_OK;
}

/* Jansson's json_object_update_missing leaves out what it has no memory for, and reports success. */
trainrt_status json_settings_add_missing(json_t *settings, json_t *others, trainrt_error *error)
{
    const char *key;
    json_t *value;
    json_object_foreach(others, key, value)
    {
        if (!json_object_get(settings, key) && json_object_set(settings, key, value) != 0) {
            return FAIL_OUT_OF_MEMORY(error);
        }
    }
    return TRAINRT_OK;
}

trainrt_status json_settings_add_defaults(json_t *settings, const char *defaults, trainrt_error *error)
{
    json_t *object;
    TRY(data_json_parse(span_of_text(defaults), &object, error));
    trainrt_status status = json_settings_add_missing(settings, object, error);
    json_decref(object);
    return status;
}
