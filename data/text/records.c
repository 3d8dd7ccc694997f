/* Makes samples of records. Those with only text are joined into one stream, and the others are rows. */
#include <float.h>
#include <inttypes.h>

#include "base/text.h"
#include "base/unicode.h"
#include "data/text/chat.h"
#include "data/text/corpus.h"
#include "data/text/encoder.h"
#include "data/text/ids.h"

typedef struct {
    const data_origin *origin;
    text_corpus *corpus;
    bool has_records;
    bool has_text; /* which cannot share a file with rows, since a row that lacks a key would pass for it */
    bool has_rows;
    int64_t line;      /* of the record at hand, for messages */
    int64_t sent_line; /* of the chat that Python is laying out, or 0 */
    token_row row;
    token_list prompt;
    byte_list text;
} record_reader;

static trainrt_status append_field(const data_record *record, const char *key, byte_list *text,
                                   trainrt_error *error)
{
    const json_t *value = json_object_get(record->fields, key);
    if (json_is_number(value)) {
        return json_write_tree(text, value, JSON_REAL_PRECISION(DBL_DIG), error);
    }
    return json_is_string(value) || !value_is_filled(value)
               ? byte_list_append(text, span_of_json(value), error)
               : FAIL(error, TRAINRT_INVALID, "its %s is not a string", key);
}

static trainrt_status add_text(record_reader *reader, const data_record *record, const char *key,
                               trainrt_error *error)
{
    const json_t *value = json_object_get(record->fields, key);
    if (!json_is_string(value)) {
        return FAIL(error, TRAINRT_INVALID, "its %s is not a string", key);
    }
    text_encoder *encoder;
    token_stream *stream;
    TRY(text_encoder_of(reader->origin->context, &encoder, error));
    TRY(corpus_stream(reader->corpus, &stream, error));
    token_list *tokens = &reader->row.tokens;
    text_span text = span_of_json(value);
    for (text_position position = TEXT_BEGINS; text.bytes > 0; position = TEXT_CONTINUES) {
        TRY(text_encoder_take(encoder, &text, position, true, tokens, error));
        if (position == TEXT_BEGINS) {
            TRY(text_encoder_begin(encoder, tokens, error));
        }
        if (text.bytes == 0) {
            TRY(corpus_end_text(reader->corpus, tokens, NULL, error));
        }
        TRY(token_stream_append(stream, tokens, error));
    }
    return TRAINRT_OK;
}

/* The text is encoded whole, as the model will meet it. A token that spans the joint is learnt, and nothing
 * after the token that ends the answer is. */
static trainrt_status encode_answer(record_reader *reader, int64_t prompt_bytes, trainrt_error *error)
{
    data_context *context = reader->origin->context;
    int64_t enough = context->report->layout.sequence + 1;
    text_span text = span_of_list(&reader->text);
    token_row *row = &reader->row;
    text_encoder *encoder;
    TRY(text_encoder_of(context, &encoder, error));
    reader->prompt.count = 0;
    TRY(text_encoder_append(encoder, span_between(text, 0, prompt_bytes), enough, &reader->prompt, error));
    TRY(text_encoder_begin(encoder, &reader->prompt, error));
    TRY(text_encoder_append(encoder, text, enough, &row->tokens, error));
    TRY(text_encoder_begin(encoder, &row->tokens, error));
    int32_t end;
    TRY(corpus_end_text(reader->corpus, &row->tokens, &end, error));
    row->tokens.count = end;
    return token_row_label(row, token_list_shared(&reader->prompt, &row->tokens, 0), end, error);
}

static trainrt_status read_pair(record_reader *reader, const data_record *record, const record_form *form,
                                trainrt_error *error)
{
    reader->text.count = 0;
    TRY(append_field(record, form->given[0], &reader->text, error));
    int64_t prompt_bytes = reader->text.count;
    TRY(append_field(record, form->learnt, &reader->text, error));
    return encode_answer(reader, prompt_bytes, error);
}

static trainrt_status append_section(const data_record *record, const char *heading, const char *key,
                                     byte_list *text, trainrt_error *error)
{
    if (!value_is_filled(record_value_at(record, key))) {
        return TRAINRT_OK;
    }
    TRY(byte_list_append(text, span_of_text(heading), error));
    TRY(append_field(record, key, text, error));
    return byte_list_append(text, span_of_text("\n\n"), error);
}

/* For a model without a chat template, under Alpaca's headings. */
static trainrt_status read_plain_instruction(record_reader *reader, const data_record *record,
                                             const record_form *form, trainrt_error *error)
{
    const char *key = record_filled_key(record, TEMPLATE_KEYS);
    if (key) {
        return FAIL(error, TRAINRT_INVALID,
                    "its %s needs a chat template, and the model has none; name the folder of the model's "
                    "instruct version with --tokenizer",
                    key);
    }
    byte_list *text = &reader->text;
    text->count = 0;
    TRY(append_section(record, "", record_filled_key(record, SYSTEM_KEYS), text, error));
    int32_t preamble_bytes = text->count;
    for (int32_t i = 0; i < form->given_count; i++) {
        const char *heading = text->count == preamble_bytes ? "### Instruction:\n" : "### Input:\n";
        TRY(append_section(record, heading, form->given[i], text, error));
    }
    TRY(byte_list_append(text, span_of_text("### Response:\n"), error));
    int64_t prompt_bytes = text->count;
    TRY(append_field(record, form->learnt, text, error));
    return encode_answer(reader, prompt_bytes, error);
}

static trainrt_status store_row(record_reader *reader, trainrt_error *error)
{
    row_store *rows;
    TRY(corpus_rows(reader->corpus, &rows, error));
    return row_store_add(rows, &reader->row, reader->origin->path, reader->line, error);
}

/* Stores the chat that Python has been laying out, if there is one. Before it encodes that, it sends the
 * record at hand, unless that is NULL. */
static trainrt_status exchange_chats(record_reader *reader, const data_record *record,
                                     const record_form *form, trainrt_error *error)
{
    chat_writer *writer = reader->origin->context->chats;
    int64_t line = reader->line;
    int64_t earlier_line = reader->sent_line;
    reader->line = earlier_line;
    TRY(earlier_line > 0 ? chat_receive(writer, error) : TRAINRT_OK);
    reader->line = line;
    TRY(record ? chat_send(writer, record, form, error) : TRAINRT_OK);
    reader->sent_line = record ? line : 0;
    if (earlier_line > 0) {
        reader->line = earlier_line;
        TRY(chat_encode(writer, &reader->row, error));
        TRY(store_row(reader, error));
        reader->line = line;
    }
    return TRAINRT_OK;
}

static trainrt_status add_row(record_reader *reader, const data_record *record, const record_form *form,
                              trainrt_error *error)
{
    bool has_lists = form->given_count > 0 && (record_has_messages_at(record, form->given[0]) ||
                                               record_has_messages_at(record, form->learnt));
    if (form->kind == FORM_MESSAGES || form->kind == FORM_INSTRUCTION || has_lists) {
        chat_writer *writer;
        TRY(chat_writer_of(reader->origin->context, &writer, error));
        if (form->kind != FORM_INSTRUCTION || chat_writer_has_template(writer)) {
            return exchange_chats(reader, record, form, error);
        }
    }
    TRY(exchange_chats(reader, NULL, NULL, error));
    TRY(form->kind == FORM_IDS    ? ids_read(record, &reader->row, error)
        : form->kind == FORM_PAIR ? read_pair(reader, record, form, error)
                                  : read_plain_instruction(reader, record, form, error));
    return store_row(reader, error);
}

static trainrt_status note_other_keys(const data_origin *origin, const data_record *record,
                                      const record_form *form, trainrt_error *error)
{
    const dataset_options *options = origin->context->options;
    if (form_names_columns(&options->columns) || options->is_of_first_release) {
        return TRAINRT_OK;
    }
    key_list keys;
    int32_t count;
    TRY(form_check_other_keys(record, form, &keys, &count, error));
    notice_unread_keys(origin->context->report, keys.text, count, origin->path);
    return TRAINRT_OK;
}

static trainrt_status add_record(record_reader *reader, const data_record *record, trainrt_error *error)
{
    const data_origin *origin = reader->origin;
    record_form form;
    TRY(form_of_record(record, origin->context->options, &form, error));
    TRY(reader->has_records ? TRAINRT_OK : note_other_keys(origin, record, &form, error));
    reader->has_records = true;
    if (form.reason_to_skip) {
        notice_skipped(origin->context->report, form.reason_to_skip, origin->path, record->line);
        return TRAINRT_OK;
    }
    reader->has_text |= form.kind == FORM_TEXT;
    reader->has_rows |= form.kind != FORM_TEXT;
    if (reader->has_text && reader->has_rows) {
        return FAIL(error, TRAINRT_INVALID,
                    "records with only text are joined, and cannot share a file with those that are rows");
    }
    return form.kind == FORM_TEXT ? add_text(reader, record, form.learnt, error)
                                  : add_row(reader, record, &form, error);
}

static trainrt_status blame_line(const record_reader *reader, trainrt_status status, trainrt_error *error)
{
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "%s:%" PRId64, reader->origin->path, reader->line);
    }
    return status;
}

static trainrt_status visit_record(const data_record *record, void *context, trainrt_error *error)
{
    record_reader *reader = context;
    reader->line = record->line;
    return blame_line(reader, add_record(reader, record, error), error);
}

trainrt_status corpus_add_records(text_corpus *corpus, const data_origin *origin, const record_format *format,
                                  trainrt_error *error)
{
    record_reader reader = {.origin = origin, .corpus = corpus};
    trainrt_status status = format->visit(origin, visit_record, &reader, error);
    if (status == TRAINRT_OK) {
        status = blame_line(&reader, exchange_chats(&reader, NULL, NULL, error), error);
    }
    token_row_release(&reader.row);
    memory_free(reader.prompt.items);
    memory_free(reader.text.items);
    if (status == TRAINRT_OK && !reader.has_records && !corpus->has_several_files) {
        return FAIL(error, TRAINRT_INVALID, "%s is empty: it holds no records", origin->path);
    }
    return status;
}
