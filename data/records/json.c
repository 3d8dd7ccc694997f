/* Records as JSON Lines, or as one JSON array. A bare list of messages is a record too. */
#include "base/unicode.h"
#include "data/files/folder.h"
#include "data/files/json_files.h"
#include "data/records/form.h"

typedef struct {
    record_visitor *visit;
    void *context;
    bool has_bare_chats; /* each outermost list is one */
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

static bool begins_with_message(text_span head)
{
    text_span key =
        after_mark(after_mark(after_mark(span_between(head, 0, utf8_valid_bytes(head)), "["), "{"), "\"");
    return span_begins_with(key, span_of_text("role\"")) || span_begins_with(key, span_of_text("from\""));
}

static trainrt_status visit_bare_chat(const visiting *caller, data_record messages, trainrt_error *error)
{
    data_record record = {json_pack("{sO}", "messages", messages.fields), .line = messages.line};
    trainrt_status status =
        record.fields ? caller->visit(&record, caller->context, error) : FAIL_OUT_OF_MEMORY(error);
    json_decref(record.fields);
    return status;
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
    trainrt_status status = json_is_array(record.fields) ? visit_bare_chat(caller, record, error)
                                                         : caller->visit(&record, caller->context, error);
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
        TRY(next == '[' && !caller->has_bare_chats
                ? json_stream_visit(stream, '[', visit_value, caller, error)
                : visit_value(stream, NULL, caller, error));
        TRY(json_stream_peek_outer(stream, &next, error));
    }
    return TRAINRT_OK;
}

static trainrt_status visit_json(const data_origin *origin, record_visitor *visit, void *context,
                                 trainrt_error *error)
{
    visiting caller = {visit, context,
                       begins_with_message(origin->head) &&
                           !form_names_columns(&origin->context->options->columns)};
    json_stream stream;
    trainrt_status status = visit_values(&stream, origin->file, &caller, error);
    json_stream_release(&stream);
    return status;
}

const record_format json_records = {recognize_json, visit_json};
