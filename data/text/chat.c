/* Finds a model's chat templates, has Python run them (see data/python/chat_service.py), and encodes the
 * text that comes back. */
#include "data/text/chat.h"

#include "base/text.h"
#include "base/unicode.h"
#include "data/files/folder.h"
#include "data/python/program.h"
#include "data/text/encoder.h"

#define TEMPLATE_ENDING ".jinja"

struct chat_writer {
    data_context *context;
    text_encoder *encoder;
    json_t *templates; /* their sources, by name */
    python_program *program;
    const json_t *reply; /* to the chat that was last received */
    byte_list text;      /* room to work in */
    text_range *ranges;
    int32_t range_capacity;
};

static trainrt_status add_template(chat_writer *writer, const char *name, text_span source,
                                   trainrt_error *error)
{
    if (source.bytes > LARGEST_TEMPLATE_BYTES ||
        json_object_size(writer->templates) == LARGEST_TEMPLATE_COUNT) {
        return FAIL(error, TRAINRT_INVALID, "the chat templates in %s pass the limit of %d, of %s each",
                    writer->encoder->folder, LARGEST_TEMPLATE_COUNT,
                    size_format(LARGEST_TEMPLATE_BYTES).text);
    }
    source = span_without_prefix(source, UTF8_BYTE_ORDER_MARK);
    if (utf8_valid_bytes(source) < source.bytes ||
        utf8_valid_bytes(span_of_text(name)) < (int64_t)strlen(name)) {
        return FAIL(error, TRAINRT_INVALID, "the chat template in %s is not UTF-8; save it as UTF-8",
                    writer->encoder->folder);
    }
    return json_object_set_new(writer->templates, name, json_stringn(source.start, (size_t)source.bytes)) == 0
               ? TRAINRT_OK
               : FAIL_OUT_OF_MEMORY(error);
}

static trainrt_status add_template_file(chat_writer *writer, const char *name, const char *path,
                                        trainrt_error *error)
{
    TRY(text_read_file(path, LARGEST_TEMPLATE_BYTES + 1, &writer->text, error));
    return add_template(writer, name, span_of_list(&writer->text), error);
}

static trainrt_status add_named_file(const char *path, void *writer, trainrt_error *error)
{
    if (!text_ends_with(path, TEMPLATE_ENDING)) {
        return TRAINRT_OK;
    }
    char name[NAME_MAX + 1] = "";
    const char *file_name = path_base_name(path);
    text_append(name, sizeof name, "%.*s", (int)(strlen(file_name) - strlen(TEMPLATE_ENDING)), file_name);
    return add_template_file(writer, name, path, error);
}

/* One template, or a list of named ones, or an object of them. */
static trainrt_status add_stored_templates(chat_writer *writer, json_t *stored, trainrt_error *error)
{
    if (json_is_string(stored)) {
        return add_template(writer, "default", span_of_json(stored), error);
    }
    for (size_t i = 0; i < json_array_size(stored); i++) {
        const json_t *entry = json_array_get(stored, i);
        TRY(add_template(writer, json_text_at(entry, "name"),
                         span_of_json(json_object_get(entry, "template")), error));
    }
    const char *name;
    const json_t *source;
    json_object_foreach(stored, name, source)
    {
        TRY(add_template(writer, name, span_of_json(source), error));
    }
    return TRAINRT_OK;
}

/* As in transformers, any file of a template goes before all that tokenizer_config.json holds. */
static trainrt_status find_templates(chat_writer *writer, const char *folder, trainrt_error *error)
{
    path_text path;
    if (folder_has_file(folder, "chat_template" TEMPLATE_ENDING, &path)) {
        TRY(add_template_file(writer, "default", path.text, error));
    }
    path = path_join(folder, "additional_chat_templates");
    if (path_is_folder(path.text)) {
        TRY(folder_visit(path.text, add_named_file, writer, error));
    }
    if (chat_writer_has_template(writer)) {
        return TRAINRT_OK;
    }
    json_t *config;
    TRY(json_settings_load(folder, "tokenizer_config.json", &config, error));
    trainrt_status status = add_stored_templates(writer, json_object_get(config, "chat_template"), error);
    json_decref(config);
    return status;
}

trainrt_status chat_writer_of(data_context *context, chat_writer **writer, trainrt_error *error)
{
    *writer = context->chats;
    if (*writer) {
        return TRAINRT_OK;
    }
    text_encoder *encoder;
    TRY(text_encoder_of(context, &encoder, error));
    *writer = context->chats = NEW(chat_writer);
    if (!*writer) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    **writer = (chat_writer){.context = context, .encoder = encoder, .templates = json_object()};
    if (!(*writer)->templates) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    return encoder->words ? find_templates(*writer, encoder->folder, error) : TRAINRT_OK;
}

void chat_writer_destroy(chat_writer *writer)
{
    if (!writer) {
        return;
    }
    python_program_destroy(writer->program);
    json_decref(writer->templates);
    memory_free(writer->text.items);
    memory_free(writer->ranges);
    memory_free(writer);
}

bool chat_writer_has_template(const chat_writer *writer)
{
    return json_object_size(writer->templates) > 0;
}

static trainrt_status start_program(chat_writer *writer, trainrt_error *error)
{
    if (!writer->encoder->words) {
        return FAIL(
            error, TRAINRT_INVALID,
            "messages need a tokenizer with a chat template, and this model reads bytes; give the data "
            "as text, or as prompt and completion");
    }
    if (!chat_writer_has_template(writer)) {
        return FAIL(error, TRAINRT_INVALID,
                    "messages need a chat template, and %s has none; name the folder of the model's instruct "
                    "version with --tokenizer, or give the data as prompt and completion",
                    writer->encoder->folder);
    }
    TRY(python_program_create(PYTHON_CHATS, &writer->program, error));
    json_t *setup =
        json_pack("{sO sO? ss?}", "templates", writer->templates, "special_tokens",
                  writer->encoder->special_tokens, "now", writer->context->options->template_time);
    const json_t *reply;
    trainrt_status status =
        setup ? python_program_ask_json(writer->program, setup, &reply, error) : FAIL_OUT_OF_MEMORY(error);
    json_decref(setup);
    return status;
}

static json_t *describe_form(const record_form *form)
{
    if (form->kind != FORM_INSTRUCTION) {
        return form->kind == FORM_PAIR
                   ? json_pack("{ss ss}", "prompt", form->given[0], "completion", form->learnt)
                   : json_pack("{ss}", "messages", form->learnt);
    }
    json_t *keys = json_array();
    for (int32_t i = 0; i < form->given_count; i++) {
        if (json_array_append_new(keys, json_string(form->given[i])) != 0) {
            json_decref(keys);
            return NULL;
        }
    }
    return json_pack("{so ss}", "instruction", keys, "output", form->learnt);
}

/* The record goes as the file spells it, so that the numbers in a tool's arguments stay as they are. */
static trainrt_status write_request(byte_list *text, const data_record *record, const json_t *form,
                                    trainrt_error *error)
{
    text->count = 0;
    TRY(byte_list_append(text, span_of_text("{\"form\": "), error));
    TRY(json_write_tree(text, form, 0, error));
    TRY(byte_list_append(text, span_of_text(", \"record\": "), error));
    TRY(record->json.bytes > 0 ? byte_list_append(text, record->json, error)
                               : json_write_tree(text, record->fields, 0, error));
    for (char *line_break = text->items; (line_break = strchr(line_break, '\n'));) {
        *line_break = ' ';
    }
    return byte_list_append(text, span_of_text("}"), error);
}

static trainrt_status encode_reply(chat_writer *writer, const json_t *reply, token_row *row,
                                   trainrt_error *error)
{
    const json_t *offsets = json_object_get(reply, "learnt");
    int32_t count = (int32_t)(json_array_size(offsets) / 2);
    if (!RESERVE(writer->ranges, writer->range_capacity, count + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (size_t i = 0; i < (size_t)count; i++) {
        writer->ranges[i] = (text_range){json_integer_value(json_array_get(offsets, 2 * i)),
                                         json_integer_value(json_array_get(offsets, 2 * i + 1))};
    }
    return text_encoder_append_marked(writer->encoder, span_of_json(json_object_get(reply, "text")),
                                      writer->ranges, count, writer->context->report->layout.sequence + 1,
                                      &row->tokens, &row->labels, error);
}

static const char *describe_omission(const json_t *omitted)
{
    static const char *const remarks[][2] = {
        {"answer", "an answer in them is null"},
        {"calls", "the chat template has no place for their tool calls"},
        {"tools", "the chat template has no place for their tools"},
        {"documents", "the chat template has no place for their documents"},
        {"reasoning", "the chat template leaves out their reasoning"},
        {"messages", "the chat template leaves out some of their messages"},
        {"stop",
         "the chat template puts no token after their last answer, so they do not teach the model to stop"},
    };
    for (size_t i = 0; i < COUNT_OF(remarks); i++) {
        if (json_is_true(json_object_get(omitted, remarks[i][0]))) {
            return remarks[i][1];
        }
    }
    return NULL;
}

trainrt_status chat_send(chat_writer *writer, const data_record *record, const record_form *form,
                         trainrt_error *error)
{
    TRY(writer->program ? TRAINRT_OK : start_program(writer, error));
    json_t *keys = describe_form(form);
    trainrt_status status =
        keys ? write_request(&writer->text, record, keys, error) : FAIL_OUT_OF_MEMORY(error);
    json_decref(keys);
    TRY(status);
    return python_program_send(writer->program, span_of_list(&writer->text), error);
}

trainrt_status chat_receive(chat_writer *writer, trainrt_error *error)
{
    return python_program_receive(writer->program, &writer->reply, error);
}

trainrt_status chat_encode(chat_writer *writer, token_row *row, trainrt_error *error)
{
    const json_t *reply = writer->reply;
    const json_t *stops = json_object_get(reply, "stops");
    for (size_t i = 0; i < json_array_size(stops); i++) {
        int32_t token = tokenizer_find(writer->encoder->words, span_of_json(json_array_get(stops, i)));
        TRY(tokenizer_is_added(writer->encoder->words, token) ? token_list_append(&row->stops, token, error)
                                                              : TRAINRT_OK);
    }
    row->omission = describe_omission(json_object_get(reply, "omitted"));
    return encode_reply(writer, reply, row, error);
}
