/* Writes generation_config.json, so that a model stops where its data taught it to. */
#include "models/export/generation.h"

#include "base/file.h"
#include "models/family.h"
#include "models/hub/document.h"
#include "models/hub/file_names.h"
#include "models/opened.h"

#define STOP_KEY "eos_token_id"

/* What transformers takes from config.json for a model that has no generation_config.json. */
static const char *const inherited_keys[] = {
    "bos_token_id",  "eos_token_id",        "pad_token_id",        "max_length",      "min_length",
    "do_sample",     "num_beams",           "early_stopping",      "temperature",     "top_k",
    "top_p",         "typical_p",           "repetition_penalty",  "length_penalty",  "no_repeat_ngram_size",
    "bad_words_ids", "forced_bos_token_id", "forced_eos_token_id", "suppress_tokens", "begin_suppress_tokens",
    "use_cache"};

/* `stops` is a number, a list or NULL. */
static bool stops_at(const json_t *stops, int32_t token)
{
    for (size_t i = 0; i < json_array_size(stops); i++) {
        const json_t *item = json_array_get(stops, i);
        if (json_is_integer(item) && json_integer_value(item) == token) {
            return true;
        }
    }
    return json_is_integer(stops) && json_integer_value(stops) == token;
}

/* NULL if memory is short. */
static json_t *with_stop(const json_t *stops, int32_t token)
{
    if (json_is_integer(stops)) {
        return json_pack("[Ii]", json_integer_value(stops), token);
    }
    if (!json_is_array(stops)) {
        return json_integer(token);
    }
    json_t *longer = json_deep_copy(stops);
    if (json_array_append_new(longer, json_integer(token)) != 0) {
        json_decref(longer);
        return NULL;
    }
    return longer;
}

int32_t generation_add_stop_tokens(const model *self, config file)
{
    const token_list *taught = &opened_of(self)->stop_tokens;
    int32_t first_missing = -1;
    for (int32_t i = 0; i < taught->count; i++) {
        if (!stops_at(config_get(file, STOP_KEY), taught->items[i])) {
            config_put(file, STOP_KEY, with_stop(config_get(file, STOP_KEY), taught->items[i]));
            first_missing = first_missing < 0 ? taught->items[i] : first_missing;
        }
    }
    return first_missing;
}

static void inherit_from_config(const model *self, config file)
{
    /* The usual ids mean nothing in another vocabulary. */
    config source = {.object = self->chosen_keys & KEY_VOCABULARY ? NULL : opened_of(self)->config};
    for (size_t i = 0; i < COUNT_OF(inherited_keys); i++) {
        if (config_get(source, inherited_keys[i])) {
            config_put(file, inherited_keys[i], json_deep_copy(config_get(source, inherited_keys[i])));
        }
    }
}

/* An adapter's own comes before its base's. NULL if there is none. */
static const char *find_file(const opened_model *opened, path_text *path)
{
    const char *const folders[] = {opened->adapter_folder, opened->base.folder, opened->folder};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (folders[i] && folder_has(folders[i], GENERATION_FILE)) {
            *path = path_join(folders[i], GENERATION_FILE);
            return path->text;
        }
    }
    return NULL;
}

/* Like transformers, this passes over a file that is no JSON. `*settings` is then NULL. */
static trainrt_status read_settings(const model *self, const char *path, json_t **settings,
                                    trainrt_error *error)
{
    trainrt_error fault;
    trainrt_status status = document_load(path, settings, &fault);
    if (status == TRAINRT_INVALID) {
        model_say(self, TRAINRT_WARNING, "%s; the export gets a new one", fault.message);
    } else if (status != TRAINRT_OK) {
        return FAIL(error, status, "%s", fault.message);
    }
    return TRAINRT_OK;
}

trainrt_status generation_export(const model *self, const char *folder, bool is_adapter, trainrt_error *error)
{
    path_text found;
    const char *source = find_file(opened_of(self), &found);
    path_text destination = path_join(folder, GENERATION_FILE);
    if (opened_of(self)->stop_tokens.count == 0) {
        return source ? file_copy(source, destination.text, error) : TRAINRT_OK;
    }
    trainrt_error first = {0};
    config file = {.is_writing = true, .error = &first};
    if (source) {
        TRY(read_settings(self, source, &file.object, error));
    }
    if (!file.object) {
        file.object = json_object();
        inherit_from_config(self, file);
    }
    int32_t missing = generation_add_stop_tokens(self, file);
    if (missing >= 0 && is_adapter) {
        model_say(self, TRAINRT_NOTE,
                  "the base model does not stop at the token %d, and PEFT follows the base: give generate() "
                  "the adapter's " GENERATION_FILE ", or export a merged model",
                  missing);
    }
    trainrt_status status = first.status == TRAINRT_OK ? document_save(destination.text, file.object, error)
                                                       : FAIL_OUT_OF_MEMORY(error);
    json_decref(file.object);
    return status;
}
