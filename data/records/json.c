/* Records as JSON Lines, or as one JSON array. */
#include "base/unicode.h"
#include "data/files/folder.h"
#include "data/files/json_files.h"
#include "data/records/record.h"

typedef struct {
    record_visitor *visit;
    void *context;
} visiting;

static text_span after_mark(text_span text, const char *mark)
{
    text = span_trim_start(text, unicode_is_space);
    return span_begins_with(text, span_of_text(mark)) ? span_from(text, 1) : (text_span){"", 0};
}

/* Prose may begin with a bracket too, so the brace of a record must be followed by a quote. */
static trainrt_status recognize_json(const data_origin *origin, bool *is_json, trainrt_error *error)
{
    (void)error;
    text_span head = span_between(origin->head, 0, utf8_valid_bytes(origin->head));
    text_span in_array = after_mark(head, "[");
    *is_json = origin->is_text &&
               (after_mark(after_mark(in_array.bytes > 0 ? in_array : head, "{"), "\"").bytes > 0 ||
                path_has_extension(origin->path, ".jsonl") || path_has_extension(origin->path, ".json") ||
                path_has_extension(origin->path, ".ndjson"));
    return TRAINRT_OK;
}

static trainrt_status visit_value(json_stream *stream, const json_t *key, void *context, trainrt_error *error)
{
    (void)key;
    const visiting *caller = context;
    int next;
    TRY(json_stream_peek(stream, &next, error));
    data_record record = {.line = stream->place.line};
    TRY(json_stream_value(stream, &record.fields, error));
    record.json = span_of_list(&stream->text);
    trainrt_status status = caller->visit(&record, caller->context, error);
    json_decref(record.fields);
    return status;
}

static trainrt_status visit_values(json_stream *stream, const data_source *file, visiting *caller,
                                   trainrt_error *error)
{
    int next;
    source_cursor cursor = {file, 0};
    TRY(data_json_open(stream, &cursor, error));
    TRY(json_stream_peek_outer(stream, &next, error));
    while (next != JSON_STREAM_END) {
        TRY(next == '[' ? json_stream_visit(stream, '[', visit_value, caller, error)
                        : visit_value(stream, NULL, caller, error));
        TRY(json_stream_peek_outer(stream, &next, error));
    }
    return TRAINRT_OK;
}

static trainrt_status visit_json(const data_origin *origin, record_visitor *visit, void *context,
                                 trainrt_error *error)
{
    json_stream stream;
    trainrt_status status = visit_values(&stream, origin->file, &(visiting){visit, context}, error);
    json_stream_release(&stream);
    return status;
}

const record_format json_records = {recognize_json, visit_json};
