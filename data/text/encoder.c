/* Loads a tokenizer with its special tokens and its chat template, and encodes texts of any length. */
#include "data/text/encoder.h"

#include <inttypes.h>

#include "base/path.h"
#include "base/text.h"
#include "data/json_stream.h"
#include "data/unicode.h"

/* Earlier files go before later ones. */
enum { TOKENIZER_CONFIG, SPECIAL_TOKENS_MAP, MODEL_CONFIG, SETTINGS_COUNT };
static const char *const settings_names[SETTINGS_COUNT] = {"tokenizer_config.json", "special_tokens_map.json",
                                                           "config.json"};

/* A special token is a string, or an object with that string as its content. */
static text_span special_spelling(json_t *const *settings, const char *key)
{
    const json_t *token = json_value_at(settings[TOKENIZER_CONFIG], key);
    token = token ? token : json_value_at(settings[SPECIAL_TOKENS_MAP], key);
    return span_of_json(json_is_object(token) ? json_object_get(token, "content") : token);
}

/* GPT-2's files leave the EOS to the model's config, where it is a number, a list or null. */
static int32_t find_end_token(const tokenizer *words, json_t *const *settings)
{
    static const char *const usual[] = {"<|endoftext|>", "<|end_of_text|>", "</s>"};
    int32_t token = tokenizer_find(words, special_spelling(settings, "eos_token"));
    const json_t *id = json_object_get(settings[MODEL_CONFIG], "eos_token_id");
    id = json_is_array(id) ? json_array_get(id, 0) : id;
    if (token == NO_TOKEN && json_is_integer(id) && json_integer_value(id) >= 0) {
        token = (int32_t)size_min(json_integer_value(id), INT32_MAX);
    }
    for (size_t i = 0; i < COUNT_OF(usual) && token == NO_TOKEN; i++) {
        token = tokenizer_find(words, span_of_text(usual[i]));
    }
    return token;
}

static trainrt_status read_template_file(text_encoder *encoder, const char *path, trainrt_error *error)
{
    data_source *file;
    TRY(data_source_create(path, NULL, &file, error));
    int64_t bytes = size_min(file->bytes, LARGEST_TEMPLATE_BYTES + 1);
    encoder->chat_template = NEW_ARRAY(char, bytes + 1);
    trainrt_status status = encoder->chat_template
                                ? data_source_read(file, encoder->chat_template, bytes, 0, error)
                                : FAIL_OUT_OF_MEMORY(error);
    data_source_destroy(file);
    return status;
}

static trainrt_status find_chat_template(text_encoder *encoder, const json_t *config, trainrt_error *error)
{
    path_text path = path_join(encoder->folder, "chat_template.jinja");
    if (path_is_file(path.text)) {
        return read_template_file(encoder, path.text, error);
    }
    const json_t *given = json_object_get(config, "chat_template");
    const char *text = json_string_value(given);
    for (size_t i = 0; i < json_array_size(given); i++) {
        if (text_equal(json_text_at(json_array_get(given, i), "name"), "default")) {
            text = json_text_at(json_array_get(given, i), "template");
        }
    }
    encoder->chat_template = text ? text_duplicate(text) : NULL;
    return text && !encoder->chat_template ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
}

static trainrt_status read_settings(text_encoder *encoder, json_t **settings, trainrt_error *error)
{
    for (int i = 0; i < SETTINGS_COUNT; i++) {
        TRY(json_settings_load(encoder->folder, settings_names[i], &settings[i], error));
    }
    text_span begin = special_spelling(settings, "bos_token");
    encoder->begin_spelling = text_duplicate(begin.start);
    if (!encoder->begin_spelling) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    encoder->begin_token = tokenizer_leading_token(encoder->words);
    if (encoder->begin_token == NO_TOKEN &&
        json_is_true(json_object_get(settings[TOKENIZER_CONFIG], "add_bos_token"))) {
        encoder->begin_token = tokenizer_find(encoder->words, begin);
    }
    encoder->end_token = find_end_token(encoder->words, settings);
    return find_chat_template(encoder, settings[TOKENIZER_CONFIG], error);
}

static trainrt_status load(text_encoder *encoder, const char *folder, trainrt_error *error)
{
    path_text path = path_join(folder, "tokenizer.json");
    if (!path_is_file(path.text)) {
        return FAIL(error, TRAINRT_INVALID,
                    "the folder %s has no tokenizer.json to encode text with; save one there with "
                    "AutoTokenizer's save_pretrained, or give the data as input_ids",
                    folder);
    }
    encoder->folder = text_duplicate(folder);
    if (!encoder->folder) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    TRY(tokenizer_create(path.text, &encoder->words, error));
    json_t *settings[SETTINGS_COUNT] = {0};
    trainrt_status status = read_settings(encoder, settings, error);
    for (int i = 0; i < SETTINGS_COUNT; i++) {
        json_decref(settings[i]);
    }
    return status;
}

trainrt_status text_encoder_of(data_context *context, text_encoder **encoder, trainrt_error *error)
{
    *encoder = context->encoder;
    if (*encoder) {
        return TRAINRT_OK;
    }
    *encoder = context->encoder = NEW(text_encoder);
    if (!*encoder) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    **encoder = (text_encoder){
        .vocabulary = context->options->layout.vocabulary, .begin_token = NO_TOKEN, .end_token = '\n'};
    const char *folder = context->options->tokenizer_folder;
    return folder ? load(*encoder, folder, error) : TRAINRT_OK;
}

void text_encoder_destroy(text_encoder *encoder)
{
    if (!encoder) {
        return;
    }
    tokenizer_destroy(encoder->words);
    memory_free(encoder->folder);
    memory_free(encoder->begin_spelling);
    memory_free(encoder->chat_template);
    memory_free(encoder);
}

static trainrt_status check_token(const text_encoder *encoder, int32_t token, trainrt_error *error)
{
    if (token < encoder->vocabulary) {
        return TRAINRT_OK;
    }
    return FAIL(error, TRAINRT_INVALID,
                "the text holds the %s %d, which is beyond the model's vocab of %" PRId64 "; %s",
                encoder->words ? "token" : "byte", token, encoder->vocabulary,
                encoder->words ? "the tokenizer is not this model's" : "256 holds any text");
}

static trainrt_status encode_part(text_encoder *encoder, text_span text, text_position position,
                                  token_list *tokens, trainrt_error *error)
{
    int32_t first = tokens->count;
    if (encoder->words) {
        TRY(tokenizer_encode(encoder->words, text, position, tokens, error));
    } else {
        for (int64_t i = 0; i < text.bytes; i++) {
            TRY(token_list_append(tokens, (unsigned char)text.start[i], error));
        }
    }
    for (int32_t i = first; i < tokens->count; i++) {
        TRY(check_token(encoder, tokens->items[i], error));
    }
    return TRAINRT_OK;
}

trainrt_status text_encoder_take(text_encoder *encoder, text_span *text, text_position position,
                                 bool is_complete, token_list *tokens, trainrt_error *error)
{
    int64_t cut = size_min(text->bytes, ENCODER_PART_BYTES);
    if (encoder->words && (cut < text->bytes || !is_complete)) {
        cut = cut < text->bytes ? utf8_character_start(*text, cut) : cut;
        TRY(tokenizer_find_cut(encoder->words, span_between(*text, 0, cut), &cut, error));
    }
    text_span part = span_between(*text, 0, cut);
    *text = span_from(*text, cut);
    return encode_part(encoder, part, position, tokens, error);
}

trainrt_status text_encoder_append(text_encoder *encoder, text_span text, int64_t enough, token_list *tokens,
                                   trainrt_error *error)
{
    for (text_position position = TEXT_BEGINS; text.bytes > 0 && tokens->count <= enough;
         position = TEXT_CONTINUES) {
        TRY(text_encoder_take(encoder, &text, position, true, tokens, error));
    }
    return TRAINRT_OK;
}

trainrt_status text_encoder_begin(const text_encoder *encoder, token_list *tokens, trainrt_error *error)
{
    if (encoder->begin_token == NO_TOKEN || (tokens->count > 0 && tokens->items[0] == encoder->begin_token)) {
        return TRAINRT_OK;
    }
    TRY(token_list_append(tokens, 0, error));
    memmove(tokens->items + 1, tokens->items, (size_t)(tokens->count - 1) * sizeof *tokens->items);
    tokens->items[0] = encoder->begin_token;
    return check_token(encoder, encoder->begin_token, error);
}

trainrt_status text_encoder_end(const text_encoder *encoder, token_list *tokens, trainrt_error *error)
{
    if (encoder->end_token == NO_TOKEN ||
        (tokens->count > 0 && tokens->items[tokens->count - 1] == encoder->end_token)) {
        return TRAINRT_OK;
    }
    TRY(check_token(encoder, encoder->end_token, error));
    return token_list_append(tokens, encoder->end_token, error);
}
