/* Reads and writes a model's JSON files. */
#include "models/hub/document.h"

#include <inttypes.h>

static void explain(const json_fault *fault, trainrt_error *error)
{
    if (fault->kind == JSON_FAULT_FILE_TOO_LONG) {
        error_set(error, TRAINRT_INVALID, "%s is too large: the limit for a model's JSON files is %s",
                  fault->path, size_format(LARGEST_DOCUMENT_BYTES).text);
    } else if (fault->kind == JSON_FAULT_TOO_MANY_VALUES) {
        error_set(
            error, TRAINRT_INVALID,
            "%s is too large: the limits for a model's JSON files are %d values and %d lists or objects",
            fault->path, MOST_DOCUMENT_VALUES, MOST_DOCUMENT_CONTAINERS);
    } else if (fault->kind == JSON_FAULT_TOO_DEEP) {
        error_set(error, TRAINRT_INVALID, "%s is deeper than the limit of %d levels", fault->path,
                  JSON_PARSER_MAX_DEPTH);
    } else {
        error_set(error, TRAINRT_INVALID, "%s is not valid JSON: line %" PRId64 ", column %" PRId64 ": %s",
                  fault->path, fault->place.line, fault->place.column, fault->cause);
    }
}

#define DOCUMENT_RULES                                                                                       \
    .file_bytes = LARGEST_DOCUMENT_BYTES, .inner_values = MOST_DOCUMENT_VALUES,                              \
    .inner_containers = MOST_DOCUMENT_CONTAINERS, .explain = explain

static trainrt_status require_object(const char *path, json_t **value, trainrt_error *error)
{
    if (json_is_object(*value)) {
        return TRAINRT_OK;
    }
    const char *kind = json_is_array(*value) ? "array" : "value";
    json_decref(*value);
    *value = NULL;
    return FAIL(error, TRAINRT_INVALID, "%s holds a JSON %s where an object belongs", path, kind);
}

trainrt_status document_load(const char *path, json_t **object, trainrt_error *error)
{
    static const json_rules rules = {DOCUMENT_RULES, .python_numbers = JSON_NUMBERS_KEPT};
    TRY(json_read_file(path, &rules, object, error));
    return require_object(path, object, error);
}

trainrt_status document_parse_header(text_span text, json_t **object, trainrt_error *error)
{
    static const json_rules rules = {DOCUMENT_RULES, .python_numbers = JSON_NUMBERS_BLANKED_FLOATS,
                                     .jansson_flags = JSON_REJECT_DUPLICATES};
    TRY(json_read_text(text, "its header", &rules, object, error));
    return require_object("its header", object, error);
}

trainrt_status document_load_early_value(const char *path, const char *key, json_t **value,
                                         trainrt_error *error)
{
    static const json_rules rules = {.file_bytes = MIB};
    *value = NULL;
    json_stream stream;
    trainrt_status status = json_stream_open(&stream, path, &rules, error);
    if (status == TRAINRT_OK) {
        status = json_stream_find(&stream, key, value, error);
        status = status == TRAINRT_INVALID ? TRAINRT_OK : status;
    }
    json_stream_release(&stream);
    return status;
}

trainrt_status document_save(const char *path, const json_t *object, trainrt_error *error)
{
    return json_write_file(path, object, JSON_INDENT(2) | JSON_REAL_PRECISION(15), error);
}
