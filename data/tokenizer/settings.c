/* Reads tokenizer_config.json, and the older special_tokens_map.json and added_tokens.json. */
#include "data/tokenizer/settings.h"

#include <stdio.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "data/files/json_files.h"

#define CONFIG_NAME "tokenizer_config.json"

/* Special tokens that the vocabulary lacks get their ids in this order. */
static const char *const usual_roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                          "pad_token", "cls_token", "mask_token"};

text_span token_spelling(const json_t *token)
{
    return span_of_json(json_is_object(token) ? json_object_get(token, "content") : token);
}

static bool is_token(const json_t *value)
{
    return json_is_string(value) || json_is_string(json_object_get(value, "content"));
}

static trainrt_status check_memory(int jansson_result, trainrt_error *error)
{
    return jansson_result == 0 ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

/* The classes that are implemented read no other key that changes an id. They read add_bos_token and
 * add_eos_token only in the absence of a tokenizer.json. */
static trainrt_status check_keys(const json_t *config, trainrt_error *error)
{
    const json_t *code = json_value_at(config, "auto_map");
    if (json_is_array(code) || json_value_at(code, "AutoTokenizer")) {
        return FAIL(error, TRAINRT_INVALID,
                    "its auto_map names Python code of its own, which is not run; tokenize the data "
                    "beforehand and give it as input_ids");
    }
    static const char *const refused[] = {"fast_tokenizer_files", "init_inputs", "post_processor",
                                          "tokenizer_object"};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        const json_t *value = json_value_at(config, refused[i]);
        if (value && !(json_is_array(value) && json_array_size(value) == 0)) {
            return FAIL(error, TRAINRT_INVALID, "the setting %s is not implemented", refused[i]);
        }
    }
    static const char *const switches[] = {"add_prefix_space", "legacy", "split_special_tokens",
                                           "fix_mistral_regex", "trust_remote_code"};
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        const json_t *value = json_value_at(config, switches[i]);
        if (value && !json_is_boolean(value)) {
            return FAIL(error, TRAINRT_INVALID, "its %s is neither true nor false", switches[i]);
        }
    }
    const json_t *added = json_object_get(config, "added_tokens_decoder");
    if (added && !json_is_object(added)) {
        return FAIL(error, TRAINRT_INVALID, "its added_tokens_decoder is not an object");
    }
    return TRAINRT_OK;
}

/* additional_special_tokens is the older name of extra_special_tokens. Where that is an object, it gives
 * roles to tokens, and is read with the other roles. */
static trainrt_status take_extra_tokens(tokenizer_settings *settings, json_t *file, trainrt_error *error)
{
    json_t *extra = json_object_get(file, "extra_special_tokens");
    extra = extra ? extra : json_object_get(file, "additional_special_tokens");
    if (json_object_size(extra) > 0) {
        return check_memory(json_object_set(settings->config, "model_specific_special_tokens", extra), error);
    }
    if (!json_is_array(extra)) {
        return TRAINRT_OK;
    }
    if (!settings->extra_tokens) {
        settings->extra_tokens = json_incref(extra);
        return TRAINRT_OK;
    }
    bool extends = json_object_get(file, "extra_special_tokens") != NULL;
    return extends ? check_memory(json_array_extend(settings->extra_tokens, extra), error) : TRAINRT_OK;
}

static trainrt_status declare_token(tokenizer_settings *settings, const json_t *id, json_t *token,
                                    trainrt_error *error)
{
    char key[32];
    snprintf(key, sizeof key, "%" JSON_INTEGER_FORMAT, json_integer_value(id));
    if (!json_is_integer(id) || json_integer_value(id) < 0) {
        json_decref(token);
        return FAIL(error, TRAINRT_INVALID, "the id of an added token is not a whole number");
    }
    return check_memory(json_object_set_new(settings->added_tokens, key, token), error);
}

/* A token of added_tokens.json is normalised unless it is special. */
static trainrt_status declare_plain_tokens(tokenizer_settings *settings, json_t *ids, trainrt_error *error)
{
    json_t *special = json_object();
    int failure = !special;
    for (size_t i = 0; i < json_array_size(settings->extra_tokens); i++) {
        failure |= json_object_set(special, token_spelling(json_array_get(settings->extra_tokens, i)).start,
                                   json_true());
    }
    for (size_t i = 0; i < COUNT_OF(usual_roles); i++) {
        failure |= json_object_set(
            special, token_spelling(json_object_get(settings->config, usual_roles[i])).start, json_true());
    }
    trainrt_status status = check_memory(failure, error);
    for (void *item = json_object_iter(ids); item && status == TRAINRT_OK;
         item = json_object_iter_next(ids, item)) {
        const char *spelling = json_object_iter_key(item);
        json_t *token =
            json_pack("{ss sb}", "content", spelling, "special", json_object_get(special, spelling) != NULL);
        status = declare_token(settings, json_object_iter_value(item), token, error);
    }
    json_decref(special);
    return status;
}

/* These count only where tokenizer_config.json has no added_tokens_decoder. */
static trainrt_status read_older_files(tokenizer_settings *settings, const char *folder, const json_t *fields,
                                       trainrt_error *error)
{
    json_t *file;
    TRY(json_settings_load(folder, "special_tokens_map.json", &file, error));
    trainrt_status status =
        file ? check_memory(json_object_update(settings->config, file), error) : TRAINRT_OK;
    status = status == TRAINRT_OK ? take_extra_tokens(settings, file, error) : status;
    json_decref(file);
    TRY(status);

    TRY(json_settings_load(folder, "added_tokens.json", &file, error));
    settings->added_tokens = json_object();
    status = settings->added_tokens ? declare_plain_tokens(settings, file, error) : FAIL_OUT_OF_MEMORY(error);
    json_decref(file);
    const json_t *added = json_object_get(fields, "added_tokens");
    for (size_t i = 0; i < json_array_size(added) && status == TRAINRT_OK; i++) {
        json_t *token = json_array_get(added, i);
        status = declare_token(settings, json_object_get(token, "id"), json_incref(token), error);
    }
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "the tokenizer in %s", folder);
    }
    return status;
}

static trainrt_status add_defaults(tokenizer_settings *settings, const json_t *fields, trainrt_error *error)
{
    TRY(json_settings_add_defaults(settings->config, settings->class->default_tokens, error));
    json_t *padding = json_object_get(json_object_get(fields, "padding"), "pad_token");
    if (padding && !json_object_get(settings->config, "pad_token")) {
        return check_memory(json_object_set(settings->config, "pad_token", padding), error);
    }
    return TRAINRT_OK;
}

static trainrt_status name_tokens(tokenizer_settings *settings, json_t *tokens, bool needs_suffix,
                                  trainrt_error *error)
{
    for (void *item = json_object_iter(tokens); item; item = json_object_iter_next(tokens, item)) {
        const char *role = json_object_iter_key(item);
        if (is_token(json_object_iter_value(item)) && (!needs_suffix || text_ends_with(role, "_token"))) {
            TRY(check_memory(json_object_set(settings->named_tokens, role, json_object_iter_value(item)),
                             error));
        }
    }
    return TRAINRT_OK;
}

static trainrt_status collect_named_tokens(tokenizer_settings *settings, trainrt_error *error)
{
    json_t *config = settings->config;
    settings->named_tokens = json_object();
    TRY(check_memory(!settings->named_tokens, error));
    for (size_t i = 0; i < COUNT_OF(usual_roles); i++) {
        json_t *token = json_object_get(config, usual_roles[i]);
        if (is_token(token)) {
            TRY(check_memory(json_object_set(settings->named_tokens, usual_roles[i], token), error));
        } else if (token && !json_is_null(token)) {
            return FAIL(error, TRAINRT_INVALID, "its %s is not a token", usual_roles[i]);
        }
    }
    TRY(name_tokens(settings, config, true, error));
    return name_tokens(settings, json_object_get(config, "model_specific_special_tokens"), false, error);
}

static trainrt_status in_config(const char *folder, trainrt_status status, trainrt_error *error)
{
    if (status == TRAINRT_INVALID) {
        error_add_context(error, "%s/" CONFIG_NAME, folder);
    }
    return status;
}

/* An adapter that trainrt exported has its base's config.json under another name. */
static trainrt_status load_model_config(const char *folder, json_t **config, trainrt_error *error)
{
    return json_settings_load(folder, folder_has(folder, "config.json") ? "config.json" : "base_config.json",
                              config, error);
}

static trainrt_status load_configs(tokenizer_settings *settings, const char *folder, trainrt_error *error)
{
    TRY(load_model_config(folder, &settings->model_config, error));
    TRY(json_settings_load(folder, CONFIG_NAME, &settings->config, error));
    settings->config = settings->config ? settings->config : json_object();
    return check_memory(!settings->config, error);
}

static trainrt_status choose_class(tokenizer_settings *settings, const char *folder, const char *model_folder,
                                   trainrt_error *error)
{
    json_t *model_config = NULL;
    TRY(model_folder ? load_model_config(model_folder, &model_config, error) : TRAINRT_OK);
    const char *name = tokenizer_class_forced_by(model_config);
    json_decref(model_config);
    name = name ? name : tokenizer_class_name(folder, settings->config, settings->model_config);
    return in_config(folder, tokenizer_class_find(name, &settings->class, error), error);
}

static trainrt_status read_as_first_release(tokenizer_settings *settings, const char *folder,
                                            trainrt_error *error)
{
    settings->is_of_first_release = true;
    json_object_del(settings->config, "split_special_tokens");
    json_object_del(settings->config, "fix_mistral_regex");
    json_t *map;
    TRY(json_settings_load(folder, "special_tokens_map.json", &map, error));
    trainrt_status status = json_settings_add_missing(settings->config, map, error);
    json_decref(map);
    TRY(status);
    TRY(tokenizer_class_find("TokenizersBackend", &settings->class, error));
    return in_config(folder, collect_named_tokens(settings, error), error);
}

trainrt_status tokenizer_settings_load(tokenizer_settings *settings, const char *folder,
                                       tokenizer_options options, const json_t *fields, trainrt_error *error)
{
    TRY(load_configs(settings, folder, error));
    if (options.is_of_first_release) {
        return read_as_first_release(settings, folder, error);
    }
    TRY(in_config(folder, check_keys(settings->config, error), error));
    TRY(choose_class(settings, folder, options.model_folder, error));
    TRY(take_extra_tokens(settings, settings->config, error));
    settings->added_tokens = json_incref(json_object_get(settings->config, "added_tokens_decoder"));
    if (!settings->added_tokens) {
        TRY(read_older_files(settings, folder, fields, error));
    }
    TRY(add_defaults(settings, fields, error));
    return in_config(folder, collect_named_tokens(settings, error), error);
}

void tokenizer_settings_release(tokenizer_settings *settings)
{
    json_decref(settings->config);
    json_decref(settings->model_config);
    json_decref(settings->added_tokens);
    json_decref(settings->named_tokens);
    json_decref(settings->extra_tokens);
}

static trainrt_status save_class(const char *name, json_t *config, const char *folder, trainrt_error *error)
{
    TRY(check_memory(json_object_set_new(config, "tokenizer_class", json_string(name)), error));
    byte_list text = {0};
    trainrt_status status = json_write_tree(&text, config, JSON_INDENT(2), error);
    if (status == TRAINRT_OK) {
        status = file_replace(path_join(folder, CONFIG_NAME).text, text.items, text.count, error);
    }
    memory_free(text.items);
    return status;
}

trainrt_status tokenizer_keep_class(const char *source_folder, const char *copy_folder, trainrt_error *error)
{
    if (!folder_has(copy_folder, "tokenizer.json")) {
        return TRAINRT_OK;
    }
    tokenizer_settings source = {0};
    json_t *model_config = NULL;
    trainrt_status status = load_configs(&source, source_folder, error);
    status =
        status == TRAINRT_OK ? json_settings_load(copy_folder, "config.json", &model_config, error) : status;
    const char *name = tokenizer_class_name(source_folder, source.config, source.model_config);
    if (status == TRAINRT_OK && !text_equal(name, tokenizer_class_name("", source.config, model_config))) {
        status = save_class(name, source.config, copy_folder, error);
    }
    json_decref(model_config);
    tokenizer_settings_release(&source);
    /* Settings that cannot be read have played no part in the run, and are no reason to lose its export. */
    return status == TRAINRT_INVALID ? TRAINRT_OK : status;
}
