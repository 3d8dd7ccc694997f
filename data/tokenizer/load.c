/* Puts a tokenizer together from tokenizer.json, the settings beside it, and the class that they choose. */
#include "base/path.h"
#include "base/text.h"
#include "data/files/json_files.h"
#include "data/tokenizer/added_read.h"
#include "data/tokenizer/file.h"
#include "data/tokenizer/parts.h"

/* The tokens that a post-processor puts around a text. */
typedef struct {
    int32_t leading;
    int32_t trailing;
} text_frame;

static trainrt_status read_template(const json_t *settings, text_frame *frame, trainrt_error *error)
{
    const json_t *items = json_object_get(settings, "single");
    int32_t *token = &frame->leading;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *special = json_object_get(json_array_get(items, i), "SpecialToken");
        if (!special && token == &frame->leading) {
            token = &frame->trailing;
            continue;
        }
        const json_t *entry =
            json_object_get(json_object_get(settings, "special_tokens"), json_text_at(special, "id"));
        const json_t *ids = json_object_get(entry, "ids");
        if (json_array_size(ids) != 1 || *token != NO_TOKEN) {
            return FAIL(
                error, TRAINRT_INVALID,
                "a post-processor that puts several tokens before or after the text is not implemented");
        }
        TRY(token_id_read(json_array_get(ids, 0), token, error));
    }
    return TRAINRT_OK;
}

static trainrt_status read_post_processor(const json_t *settings, text_frame *frame, trainrt_error *error)
{
    const char *type = json_text_at(settings, "type");
    if (!settings || text_equal(type, "ByteLevel")) {
        return TRAINRT_OK;
    }
    if (text_equal(type, "TemplateProcessing")) {
        return read_template(settings, frame, error);
    }
    if (!text_equal(type, "Sequence")) {
        return FAIL(error, TRAINRT_INVALID, "the post-processor \"%s\" is not implemented", type);
    }
    const json_t *members = json_object_get(settings, "processors");
    for (size_t i = 0; i < json_array_size(members); i++) {
        TRY(read_post_processor(json_array_get(members, i), frame, error));
    }
    return TRAINRT_OK;
}

static int32_t named_token(const tokenizer *words, const char *role)
{
    return tokenizer_find(words, span_of_json(json_object_get(words->special_tokens, role)));
}

/* Where the tokenizer names no EOS, the model's config may: as a number, a list or null. */
static int32_t guess_end_token(const tokenizer *words, const json_t *model_config)
{
    const json_t *id = json_object_get(model_config, "eos_token_id");
    int32_t token = NO_TOKEN;
    (void)token_id_read(json_is_array(id) ? json_array_get(id, 0) : id, &token, NULL);
    static const char *const usual[] = {"<|endoftext|>", "<|end_of_text|>", "</s>"};
    for (size_t i = 0; i < COUNT_OF(usual) && token == NO_TOKEN; i++) {
        token = tokenizer_find(words, span_of_text(usual[i]));
    }
    return token;
}

/* The data's format says where a sample ends, so a trailing token is only ever added as its EOS. */
static trainrt_status read_frame(tokenizer *words, const json_t *fields, const tokenizer_settings *settings,
                                 trainrt_error *error)
{
    text_frame frame = {NO_TOKEN, NO_TOKEN};
    if (settings->class->leading_token == LEADING_AS_IN_FILE) {
        TRY(read_post_processor(json_value_at(fields, "post_processor"), &frame, error));
    }
    bool begins_with_bos = settings->class->leading_token == LEADING_BOS;
    if (settings->is_of_first_release) {
        begins_with_bos =
            frame.leading == NO_TOKEN && json_is_true(json_object_get(settings->config, "add_bos_token"));
        frame.trailing = NO_TOKEN;
    }
    words->leading_token = begins_with_bos ? named_token(words, "bos_token") : frame.leading;
    int32_t end = named_token(words, "eos_token");
    if (end != NO_TOKEN && frame.trailing != NO_TOKEN && frame.trailing != end) {
        return FAIL(error, TRAINRT_INVALID,
                    "a post-processor that puts the token %d after the text, where the eos_token is %d, is "
                    "not implemented",
                    frame.trailing, end);
    }
    end = end != NO_TOKEN ? end : frame.trailing;
    words->end_token = end != NO_TOKEN ? end : guess_end_token(words, settings->model_config);
    return TRAINRT_OK;
}

static trainrt_status spell_special_tokens(tokenizer *words, json_t *named, trainrt_error *error)
{
    words->special_tokens = json_object();
    int failure = !words->special_tokens;
    for (void *item = json_object_iter(named); item && !failure; item = json_object_iter_next(named, item)) {
        text_span spelling = token_spelling(json_object_iter_value(item));
        failure = json_object_set_new(words->special_tokens, json_object_iter_key(item),
                                      json_stringn(spelling.start, (size_t)spelling.bytes));
    }
    return failure ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
}

/* A class with the other spelling of a space than the vocabulary's would drop every space of the text. */
static trainrt_status apply_class(const tokenizer *words, json_t *fields, const tokenizer_settings *settings,
                                  trainrt_error *error)
{
    bool has_byte_space = vocabulary_find(&words->model.tokens, span_of_text("Ġ")) != NO_TOKEN;
    bool has_space_mark = vocabulary_find(&words->model.tokens, span_of_text("▁")) != NO_TOKEN;
    if (has_byte_space != has_space_mark && has_byte_space != settings->class->is_byte_level) {
        return FAIL(error, TRAINRT_INVALID,
                    "transformers reads it as a %s, which does not suit its vocab and would lose every "
                    "space; set tokenizer_class to \"TokenizersBackend\" in tokenizer_config.json, or give "
                    "the data as input_ids",
                    settings->class->name);
    }
    json_t *built = settings->class->build(settings->config);
    int failure = json_object_update(fields, built);
    json_decref(built);
    json_object_del(fields, "added_tokens");
    return failure ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
}

static trainrt_status assemble(tokenizer *words, json_t *fields, const tokenizer_settings *settings,
                               trainrt_error *error)
{
    if (settings->class->build && !json_is_true(json_object_get(settings->config, "trust_remote_code"))) {
        TRY(apply_class(words, fields, settings, error));
    }
    TRY(steps_read_normalizer(&words->normalizer, json_value_at(fields, "normalizer"), error));
    TRY(added_tokens_read(words, json_object_get(fields, "added_tokens"), settings, error));
    if (mistral_fix_applies(settings->config, settings->model_config, words->model.tokens.count)) {
        TRY(mistral_fix_apply(fields, error));
    }
    TRY(steps_read_pre_tokenizer(&words->pre_tokenizer, json_value_at(fields, "pre_tokenizer"), error));
    TRY(bpe_configure(&words->model, json_object_get(fields, "model"), words->pre_tokenizer.ends_in_bytes,
                      error));
    words->decoder.is_byte_level = words->model.is_byte_level;
    decoder_read(&words->decoder, json_object_get(fields, "decoder"));
    TRY(spell_special_tokens(words, settings->named_tokens, error));
    return read_frame(words, fields, settings, error);
}

static trainrt_status load(tokenizer *words, const char *path, tokenizer_options options, json_t **fields,
                           tokenizer_settings *settings, trainrt_error *error)
{
    TRY(tokenizer_file_read(path, &words->model, fields, error));
    TRY(tokenizer_settings_load(settings, path_parent(path).text, options, *fields, error));
    trainrt_status status = assemble(words, *fields, settings, error);
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "%s", path);
    }
    return status;
}

trainrt_status tokenizer_create(const char *path, tokenizer **created, trainrt_error *error)
{
    return tokenizer_create_with(path, (tokenizer_options){0}, created, error);
}

trainrt_status tokenizer_create_with(const char *path, tokenizer_options options, tokenizer **created,
                                     trainrt_error *error)
{
    *created = NEW(tokenizer);
    json_t *fields = NULL;
    tokenizer_settings settings = {0};
    trainrt_status status =
        *created ? load(*created, path, options, &fields, &settings, error) : FAIL_OUT_OF_MEMORY(error);
    tokenizer_settings_release(&settings);
    json_decref(fields);
    if (status != TRAINRT_OK) {
        tokenizer_destroy(*created);
        *created = NULL;
    }
    return status;
}

void tokenizer_destroy(tokenizer *words)
{
    if (!words) {
        return;
    }
    added_list_release(&words->raw_tokens);
    added_list_release(&words->normalised_tokens);
    steps_release(&words->normalizer);
    steps_release(&words->pre_tokenizer);
    bpe_release(&words->model);
    vocabulary_release(&words->added_spellings);
    memory_free(words->added_ids.items);
    memory_free(words->special_ids.items);
    json_decref(words->special_tokens);
    memory_free(words->trial.items);
    memory_free(words);
}
