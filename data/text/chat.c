/* A chat template is a Jinja program, which is not run. Its family is told from its text, and so are the ways
 * in which the members of a family differ: a BOS, a default system message, trimming, Llama 3.1's dates and
 * Qwen3's reasoning. */
#include "data/text/chat.h"

#include "base/text.h"
#include "data/json_stream.h"
#include "data/unicode.h"

/* Llama 3.2's template would take the day of the run, but a batch must not depend on that. */
#define LLAMA_DATES "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n"
#define THINK "<think>"
#define END_THINK "</think>"
#define WAY_ROUND                                                                                            \
    "apply the template beforehand with apply_chat_template, and give the data as prompt and completion, "   \
    "or "                                                                                                    \
    "as input_ids and labels"

typedef struct {
    const char *before_role;
    const char *after_role;
    const char *end_of_turn;
    const char *after_turn; /* nothing, or one token */
} chat_family;

static const chat_family families[] = {
    {"<|im_start|>", "\n", "<|im_end|>", "\n"},
    {"<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>", ""},
};

struct chat_writer {
    text_encoder *encoder;
    const chat_family *family;
    int32_t end_of_turn;
    bool begins_with_bos;
    bool trims;
    bool has_dates;
    bool has_reasoning;
    byte_list default_system;
    byte_list text;
    token_list header;
    size_t last_query; /* the user's last message in the present chat, or else the count of messages */
};

typedef struct {
    const char *role;
    text_span content;
    text_span reasoning;
    bool is_opening; /* a system message at the very start */
    bool shows_reasoning;
    bool counts;
} chat_turn;

static trainrt_status append_unescaped(byte_list *list, text_span literal, trainrt_error *error)
{
    for (int64_t i = 0; i < literal.bytes; i++) {
        char byte = literal.start[i];
        if (byte == '\\' && i + 1 < literal.bytes) {
            i++;
            byte = (char)(literal.start[i] == 'n' ? '\n' : literal.start[i]);
        }
        TRY(byte_list_append(list, (text_span){&byte, 1}, error));
    }
    return TRAINRT_OK;
}

/* A default is a whole system turn within one string of the template. */
static trainrt_status find_default_system(chat_writer *writer, const char *template, trainrt_error *error)
{
    const char *opening = "<|im_start|>system";
    for (const char *turn = strstr(template, opening); turn; turn = strstr(turn + 1, opening)) {
        const char *start = turn + strlen(opening);
        start += start[0] == '\n' ? 1 : strncmp(start, "\\n", 2) == 0 ? 2 : 0;
        const char *end = strstr(start, writer->family->end_of_turn);
        text_span literal = {start, end ? end - start : 0};
        if (literal.bytes > 0 && !strchr("'\"", start[0]) && !memchr(start, '{', (size_t)literal.bytes)) {
            return append_unescaped(&writer->default_system, literal, error);
        }
    }
    return TRAINRT_OK;
}

/* Some templates have a family's tokens, but do more than is implemented. */
static bool has_unknown_parts(const chat_writer *writer, const char *template)
{
    bool has_dates = strstr(template, "strftime_now") != NULL;
    bool has_other_default = strstr(template, "default_system") || strstr(template, "system_message = '") ||
                             strstr(template, "system_prompt");
    return strstr(template, "<|im_sep|>") || (strstr(template, THINK) && !writer->has_reasoning) ||
           ((has_dates || has_other_default) && !writer->has_dates);
}

static trainrt_status recognize(chat_writer *writer, trainrt_error *error)
{
    const text_encoder *encoder = writer->encoder;
    const char *template = encoder->chat_template;
    if (!encoder->words) {
        return FAIL(
            error, TRAINRT_INVALID,
            "messages need a tokenizer with a chat template, and this model reads bytes; give the data "
            "as text, or as prompt and completion");
    }
    if (!template) {
        return FAIL(
            error, TRAINRT_INVALID,
            "messages need a chat template, and %s has none; put the chat_template.jinja of the model's "
            "instruct version there, or give the data as prompt and completion",
            encoder->folder);
    }
    if (strlen(template) > LARGEST_TEMPLATE_BYTES) {
        return FAIL(error, TRAINRT_INVALID,
                    "the chat template in %s is longer than the limit of %s; " WAY_ROUND, encoder->folder,
                    size_format(LARGEST_TEMPLATE_BYTES).text);
    }
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (strstr(template, families[i].before_role) && strstr(template, families[i].end_of_turn)) {
            writer->family = &families[i];
            writer->end_of_turn = tokenizer_find(encoder->words, span_of_text(families[i].end_of_turn));
        }
    }
    writer->begins_with_bos = strstr(template, "bos_token") != NULL;
    writer->trims = strstr(template, "| trim") || strstr(template, "|trim");
    writer->has_dates = strstr(template, "Cutting Knowledge Date: December 2023") != NULL;
    writer->has_reasoning = strstr(template, "last_query_index") != NULL;
    if (!writer->family || writer->end_of_turn == NO_TOKEN || has_unknown_parts(writer, template)) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the chat template in %s is not implemented, only those of ChatML and Llama 3 are; " WAY_ROUND,
            encoder->folder);
    }
    return find_default_system(writer, template, error);
}

trainrt_status chat_writer_create(text_encoder *encoder, chat_writer **writer, trainrt_error *error)
{
    *writer = NEW(chat_writer);
    if (!*writer) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    (*writer)->encoder = encoder;
    trainrt_status status = recognize(*writer, error);
    if (status != TRAINRT_OK) {
        chat_writer_destroy(*writer);
        *writer = NULL;
    }
    return status;
}

void chat_writer_destroy(chat_writer *writer)
{
    if (!writer) {
        return;
    }
    memory_free(writer->default_system.items);
    memory_free(writer->text.items);
    memory_free(writer->header.items);
    memory_free(writer);
}

static bool is_new_line(int32_t character)
{
    return character == '\n';
}

static trainrt_status append_texts(byte_list *list, const text_span *texts, size_t count,
                                   trainrt_error *error)
{
    for (size_t i = 0; i < count; i++) {
        TRY(byte_list_append(list, texts[i], error));
    }
    return TRAINRT_OK;
}

static trainrt_status append_body(chat_writer *writer, chat_turn turn, trainrt_error *error)
{
    if (writer->has_dates && turn.is_opening) {
        TRY(byte_list_append(&writer->text, span_of_text(LLAMA_DATES), error));
    }
    if (turn.shows_reasoning) {
        const text_span block[] = {span_of_text(THINK "\n"),
                                   span_trim_end(span_trim_start(turn.reasoning, is_new_line), is_new_line),
                                   span_of_text("\n" END_THINK "\n\n")};
        TRY(append_texts(&writer->text, block, COUNT_OF(block), error));
        turn.content = span_trim_start(turn.content, is_new_line);
    }
    if (writer->trims) {
        turn.content = span_trim_end(span_trim_start(turn.content, unicode_is_space), unicode_is_space);
    }
    const text_span rest[] = {turn.content, span_of_text(writer->family->end_of_turn),
                              span_of_text(writer->family->after_turn)};
    return append_texts(&writer->text, rest, COUNT_OF(rest), error);
}

/* A turn begins with an added token, so it has the same tokens alone as within the conversation. The loss
 * goes from the first token that is not purely the header's to the end of the turn. */
static trainrt_status write_turn(chat_writer *writer, chat_turn turn, int64_t enough, token_row *row,
                                 trainrt_error *error)
{
    const text_span header[] = {span_of_text(writer->family->before_role), span_of_text(turn.role),
                                span_of_text(writer->family->after_role)};
    writer->text.count = 0;
    writer->header.count = 0;
    TRY(append_texts(&writer->text, header, COUNT_OF(header), error));
    TRY(text_encoder_append(writer->encoder, span_of_list(&writer->text), enough, &writer->header, error));
    TRY(append_body(writer, turn, error));
    int32_t first = row->tokens.count;
    TRY(text_encoder_append(writer->encoder, span_of_list(&writer->text), enough, &row->tokens, error));
    first += token_list_shared(&writer->header, &row->tokens, first);
    int32_t end = row->tokens.count;
    if (end >= 2 && writer->family->after_turn[0] != '\0' &&
        row->tokens.items[end - 2] == writer->end_of_turn) {
        end--;
    }
    return token_row_label(row, first, turn.counts ? end : 0, error);
}

static const char *role_at(const json_t *messages, size_t index)
{
    return json_text_at(json_array_get(messages, index), "role");
}

/* Qwen3 keeps the reasoning only of what the assistant says after the user's last message. */
static void separate_reasoning(chat_turn *turn, const json_t *messages, size_t index, size_t last_query)
{
    const json_t *given = json_value_at(json_array_get(messages, index), "reasoning_content");
    turn->reasoning = span_of_json(given);
    int64_t end = span_find(turn->content, span_of_text(END_THINK));
    if (!given && end >= 0) {
        int64_t start = span_find(span_between(turn->content, 0, end), span_of_text(THINK));
        turn->reasoning = span_between(turn->content, start < 0 ? 0 : start + (int64_t)strlen(THINK), end);
        turn->reasoning = span_trim_start(turn->reasoning, is_new_line);
        turn->content =
            span_trim_start(span_from(turn->content, end + (int64_t)strlen(END_THINK)), is_new_line);
    }
    turn->shows_reasoning =
        index > last_query && (index + 1 == json_array_size(messages) || turn->reasoning.bytes > 0);
}

static trainrt_status read_turn(const chat_writer *writer, const json_t *messages, size_t index,
                                chat_turn *turn, trainrt_error *error)
{
    const json_t *message = json_array_get(messages, index);
    const json_t *content = json_object_get(message, "content");
    *turn = (chat_turn){.role = role_at(messages, index), .content = span_of_json(content)};
    turn->counts = text_equal(turn->role, "assistant");
    turn->is_opening = index == 0 && text_equal(turn->role, "system");
    if (text_equal(turn->role, "tool") || json_array_size(json_object_get(message, "tool_calls")) > 0) {
        return FAIL(error, TRAINRT_INVALID, "message %zu uses tools, which is not implemented; " WAY_ROUND,
                    index + 1);
    }
    if (!turn->counts && !text_equal(turn->role, "user") && !text_equal(turn->role, "system")) {
        return FAIL(error, TRAINRT_INVALID, "message %zu has the role \"%s\", not system, user or assistant",
                    index + 1, turn->role);
    }
    if (!json_is_string(content)) {
        return FAIL(error, TRAINRT_INVALID, "message %zu has no content that is a string", index + 1);
    }
    if (turn->counts && writer->has_reasoning) {
        separate_reasoning(turn, messages, index, writer->last_query);
    }
    return TRAINRT_OK;
}

trainrt_status chat_write(chat_writer *writer, const json_t *messages, size_t first_counted, int64_t enough,
                          token_row *row, trainrt_error *error)
{
    writer->last_query = json_array_size(messages);
    for (size_t i = 0; i < json_array_size(messages); i++) {
        writer->last_query = text_equal(role_at(messages, i), "user") ? i : writer->last_query;
    }
    if (writer->begins_with_bos) {
        TRY(text_encoder_append(writer->encoder, span_of_text(writer->encoder->begin_spelling), enough,
                                &row->tokens, error));
        TRY(token_row_label(row, 0, 0, error));
    }
    if (!text_equal(role_at(messages, 0), "system") &&
        (writer->has_dates || writer->default_system.count > 0)) {
        chat_turn turn = {
            .role = "system", .content = span_of_list(&writer->default_system), .is_opening = true};
        TRY(write_turn(writer, turn, enough, row, error));
    }
    for (size_t index = 0; index < json_array_size(messages) && row->tokens.count <= enough; index++) {
        chat_turn turn;
        TRY(read_turn(writer, messages, index, &turn, error));
        turn.counts &= index >= first_counted;
        TRY(write_turn(writer, turn, enough, row, error));
    }
    return TRAINRT_OK;
}
