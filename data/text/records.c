/* JSON Lines, or one JSON array, of records. Those with `text` are joined into one stream. The others are
 * rows: `input_ids` with optional `labels`, `messages`, or `prompt` and `completion`. Other keys are ignored.
 */
#include <inttypes.h>

#include "base/text.h"
#include "data/folder.h"
#include "data/json_stream.h"
#include "data/text/chat.h"
#include "data/text/stream.h"
#include "data/unicode.h"

#define IGNORED_LABEL (-100)

typedef struct {
    data_origin *origin;
    sample_set *set;
    int64_t line;
    int64_t enough_tokens; /* a row with more is cut */
    token_stream *stream;  /* the first record decides which of these two there is */
    row_store *rows;
    chat_writer *chat;
    token_row row;
    token_list prompt;
    byte_list text;
} record_reader;

static text_span after_mark(text_span text, const char *mark)
{
    text = span_trim_start(text, unicode_is_space);
    return span_begins_with(text, span_of_text(mark)) ? span_from(text, 1) : (text_span){"", 0};
}

/* Prose may begin with a bracket too, so the brace of a record must be followed by a quote. */
static bool records_recognize(const data_origin *origin)
{
    if (!origin->is_text) {
        return false;
    }
    text_span head = span_from(origin->head, utf8_mark_bytes(origin->head));
    head = span_between(head, 0, utf8_valid_bytes(head));
    text_span in_array = after_mark(head, "[");
    return after_mark(after_mark(in_array.bytes > 0 ? in_array : head, "{"), "\"").bytes > 0 ||
           path_has_extension(origin->path, ".jsonl") || path_has_extension(origin->path, ".json") ||
           path_has_extension(origin->path, ".ndjson");
}

static trainrt_status add_text(record_reader *reader, const json_t *value, trainrt_error *error)
{
    text_span text = span_of_json(value);
    if (!json_is_string(value) && !json_is_null(value)) {
        return FAIL(error, TRAINRT_INVALID, "its text is not a string");
    }
    if (text.bytes == 0) {
        notice_skipped(reader->origin->context->report, "their text is empty", reader->origin->path,
                       reader->line);
        return TRAINRT_OK;
    }
    text_encoder *encoder;
    TRY(text_encoder_of(reader->origin->context, &encoder, error));
    token_list *tokens = &reader->row.tokens;
    for (text_position position = TEXT_BEGINS; text.bytes > 0; position = TEXT_CONTINUES) {
        TRY(text_encoder_take(encoder, &text, position, true, tokens, error));
        if (position == TEXT_BEGINS) {
            TRY(text_encoder_begin(encoder, tokens, error));
        }
        if (text.bytes == 0) {
            TRY(text_encoder_end(encoder, tokens, error));
        }
        TRY(token_stream_append(reader->stream, tokens, error));
    }
    return TRAINRT_OK;
}

static trainrt_status read_number(const json_t *list, const char *key, size_t index, int32_t *number,
                                  trainrt_error *error)
{
    const json_t *item = json_array_get(list, index);
    double value = json_is_boolean(item) ? json_is_true(item) : json_number_value(item);
    bool is_number = json_is_number(item) || (json_is_boolean(item) && text_equal(key, "attention_mask"));
    if (!is_number || value < INT32_MIN || value > INT32_MAX || value != (int32_t)value) {
        return FAIL(error, TRAINRT_INVALID, "item %zu of its %s is not a whole number of 32 bits", index + 1,
                    key);
    }
    *number = (int32_t)value;
    return TRAINRT_OK;
}

/* What an attention mask hides is padding, and is left out. */
static trainrt_status read_ids(const json_t *record, token_row *row, trainrt_error *error)
{
    enum { IDS, LABELS, MASK, LIST_COUNT };
    static const char *const keys[LIST_COUNT] = {"input_ids", "labels", "attention_mask"};
    const json_t *lists[LIST_COUNT];
    for (int i = 0; i < LIST_COUNT; i++) {
        lists[i] = json_value_at(record, keys[i]);
        if (lists[i] && !json_is_array(lists[i])) {
            return FAIL(error, TRAINRT_INVALID, "its %s is not a list", keys[i]);
        }
        if (lists[i] && json_array_size(lists[i]) != json_array_size(lists[IDS])) {
            return FAIL(error, TRAINRT_INVALID, "it has %zu input_ids but %zu %s",
                        json_array_size(lists[IDS]), json_array_size(lists[i]), keys[i]);
        }
    }
    for (size_t index = 0; index < json_array_size(lists[IDS]); index++) {
        int32_t numbers[LIST_COUNT] = {[MASK] = 1};
        for (int i = 0; i < LIST_COUNT; i++) {
            TRY(lists[i] ? read_number(lists[i], keys[i], index, &numbers[i], error) : TRAINRT_OK);
        }
        int32_t label = numbers[lists[LABELS] ? LABELS : IDS];
        if (numbers[MASK] != 0) {
            TRY(token_list_append(&row->tokens, numbers[IDS], error));
            TRY(token_list_append(&row->labels, label == IGNORED_LABEL ? DATA_NO_TARGET : label, error));
        }
    }
    return TRAINRT_OK;
}

static trainrt_status read_messages(record_reader *reader, const json_t *messages, size_t first_counted,
                                    trainrt_error *error)
{
    if (!json_is_array(messages)) {
        return FAIL(error, TRAINRT_INVALID, "its messages are not a list");
    }
    if (!reader->chat) {
        text_encoder *encoder;
        TRY(text_encoder_of(reader->origin->context, &encoder, error));
        TRY(chat_writer_create(encoder, &reader->chat, error));
    }
    return chat_write(reader->chat, messages, first_counted, reader->enough_tokens, &reader->row, error);
}

/* The two are encoded as one text, as the model will meet them. A token that spans the joint counts. */
static trainrt_status read_completion(record_reader *reader, text_span prompt, text_span completion,
                                      trainrt_error *error)
{
    text_encoder *encoder;
    TRY(text_encoder_of(reader->origin->context, &encoder, error));
    token_list *tokens = &reader->row.tokens;
    reader->text.count = 0;
    reader->prompt.count = 0;
    TRY(byte_list_append(&reader->text, prompt, error));
    TRY(byte_list_append(&reader->text, completion, error));
    TRY(text_encoder_append(encoder, prompt, reader->enough_tokens, &reader->prompt, error));
    TRY(text_encoder_begin(encoder, &reader->prompt, error));
    TRY(text_encoder_append(encoder, span_of_list(&reader->text), reader->enough_tokens, tokens, error));
    TRY(text_encoder_begin(encoder, tokens, error));
    if (completion.bytes > 0) {
        TRY(text_encoder_end(encoder, tokens, error));
    }
    return token_row_label(&reader->row, token_list_shared(&reader->prompt, tokens, 0), tokens->count, error);
}

static trainrt_status read_pair(record_reader *reader, json_t *record, trainrt_error *error)
{
    json_t *prompt = json_object_get(record, "prompt");
    json_t *completion = json_object_get(record, "completion");
    if (json_is_string(prompt) && json_is_string(completion)) {
        return read_completion(reader, span_of_json(prompt), span_of_json(completion), error);
    }
    if (!json_is_array(prompt) || !json_is_array(completion)) {
        return FAIL(error, TRAINRT_INVALID,
                    "its prompt and completion are not both strings, or both messages");
    }
    size_t first_counted = json_array_size(prompt);
    if (json_array_extend(prompt, completion) != 0) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    return read_messages(reader, prompt, first_counted, error);
}

static trainrt_status add_row(record_reader *reader, json_t *record, trainrt_error *error)
{
    const json_t *messages = json_value_at(record, "messages");
    if (json_value_at(record, "input_ids")) {
        TRY(read_ids(record, &reader->row, error));
    } else if (messages && json_array_size(json_object_get(record, "tools")) > 0) {
        return FAIL(
            error, TRAINRT_INVALID,
            "tools are not implemented; apply the template beforehand, and give input_ids and labels");
    } else {
        TRY(messages ? read_messages(reader, messages, 0, error) : read_pair(reader, record, error));
    }
    return row_store_add(reader->rows, &reader->row, reader->line, error);
}

static trainrt_status refuse_keys(json_t *record, trainrt_error *error)
{
    char keys[200] = "";
    for (void *item = json_object_iter(record); item; item = json_object_iter_next(record, item)) {
        text_append_item(keys, sizeof keys, json_object_iter_key(item));
    }
    return FAIL(
        error, TRAINRT_INVALID,
        "a record must be an object with text, messages, input_ids, or prompt and completion; this has %s",
        keys[0] ? keys : "no keys");
}

static trainrt_status add_record(record_reader *reader, json_t *record, trainrt_error *error)
{
    bool is_row = json_value_at(record, "input_ids") || json_value_at(record, "messages") ||
                  (json_value_at(record, "prompt") && json_value_at(record, "completion"));
    const json_t *text = json_object_get(record, "text");
    if (!is_row && !text) {
        return refuse_keys(record, error);
    }
    if (!reader->rows && !reader->stream) {
        TRY(is_row ? row_store_create(reader->origin, reader->set, &reader->rows, error)
                   : token_stream_create(reader->origin, reader->set, &reader->stream, error));
    }
    if (is_row != (reader->rows != NULL)) {
        return FAIL(error, TRAINRT_INVALID,
                    "records with only text are joined, and cannot share a file with those that are rows");
    }
    return is_row ? add_row(reader, record, error) : add_text(reader, text, error);
}

static trainrt_status visit_record(json_stream *stream, const json_t *key, void *context,
                                   trainrt_error *error)
{
    (void)key;
    record_reader *reader = context;
    int next;
    TRY(json_stream_peek(stream, &next, error));
    reader->line = stream->line;
    json_t *record;
    TRY(json_stream_value(stream, &record, error));
    trainrt_status status = add_record(reader, record, error);
    json_decref(record);
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "%s:%" PRId64, reader->origin->path, reader->line);
    }
    return status;
}

static trainrt_status read_records(record_reader *reader, json_stream *stream, trainrt_error *error)
{
    int next;
    TRY(json_stream_start(stream, reader->origin->file, error));
    TRY(json_stream_peek(stream, &next, error));
    while (next != JSON_STREAM_END) {
        TRY(next == '[' ? json_stream_visit(stream, '[', visit_record, reader, error)
                        : visit_record(stream, NULL, reader, error));
        TRY(json_stream_peek(stream, &next, error));
    }
    if (reader->stream) {
        return token_stream_finish(reader->stream, reader->origin, reader->set, error);
    }
    return reader->rows
               ? row_store_finish(reader->rows, error)
               : FAIL(error, TRAINRT_INVALID, "%s is empty: it holds no records", reader->origin->path);
}

static trainrt_status records_open(data_origin *origin, sample_set *set, trainrt_error *error)
{
    record_reader reader = {
        .origin = origin, .set = set, .enough_tokens = origin->context->report->layout.sequence + 1};
    json_stream stream;
    trainrt_status status = read_records(&reader, &stream, error);
    json_stream_finish(&stream);
    chat_writer_destroy(reader.chat);
    token_row_release(&reader.row);
    memory_free(reader.prompt.items);
    memory_free(reader.text.items);
    return status;
}

const data_format record_format = {DATA_TOKENS, records_recognize, records_open};
