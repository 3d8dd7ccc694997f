/* Reads adapter_config.json, which is PEFT's LoraConfig. Every key is implemented, harmless or refused. */
#include "models/config/adapter.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json/fields.h"
#include "base/text.h"
#include "models/config/architecture.h"
#include "models/family.h"
#include "models/hub/document.h"
#include "models/names.h"

#define USUAL_RANK 8
#define USUAL_ALPHA 8
#define DOWN_SUFFIX ".lora_A.weight"

/* A key that is not listed here must be empty, as "use_dora", "rank_pattern" and "target_parameters" are when
 * they are off. */
static const char *const accepted_keys[] = {
    /* Implemented, or checked below. */
    "peft_type", "task_type", "auto_mapping", "base_model_name_or_path", "revision", "r", "lora_alpha",
    "lora_dropout", "use_rslora", "bias", "init_lora_weights", "target_modules", "exclude_modules",
    "layers_to_transform", "layers_pattern", "modules_to_save", "ensure_weight_tying",
    "trainable_token_indices",
    /* PEFT finds this one out for itself, and these say nothing about the mathematics. */
    "fan_in_fan_out", "peft_version", "inference_mode", "runtime_config",
    /* These count only with a key that is refused, or for the initializer of an adapter. */
    "megatron_core", "qalora_group_size", "loftq_config", "eva_config", "corda_config"};

static bool is_accepted(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(accepted_keys); i++) {
        if (text_equal(accepted_keys[i], key)) {
            return true;
        }
    }
    return false;
}

/* Some ways to start an adapter change the base model's weights too. */
static void require_plain_start(config file)
{
    const char *start = json_string_value(config_get(file, "init_lora_weights"));
    if (start && !text_equal(start, "gaussian") && !text_equal(start, "eva") &&
        !text_equal(start, "orthogonal")) {
        config_refuse(file, "init_lora_weights");
    }
}

static void require_names(config file, const char *key)
{
    const json_t *names = config_get(file, key);
    bool is_valid = !names || json_is_array(names);
    for (size_t i = 0; i < json_array_size(names); i++) {
        is_valid = is_valid && json_is_string(json_array_get(names, i));
    }
    if (!is_valid) {
        config_fail(file, "\"%s\" must be a list of names", key);
    }
}

static void read_fields(config file, opened_model *opened)
{
    double alpha;
    bool is_rank_stabilised = false;
    config_require_text(file, "peft_type", "LORA");
    config_count(file, "r", &opened->lora_rank, USUAL_RANK, LARGEST_LORA_RANK);
    config_positive(file, "lora_alpha", &alpha, USUAL_ALPHA);
    config_probability(file, "lora_dropout", &opened->lora_dropout, 0);
    config_flag(file, "use_rslora", &is_rank_stabilised, false);
    double rank = (double)opened->lora_rank;
    opened->lora_scale = alpha / (is_rank_stabilised ? sqrt(rank) : rank);
    config_require_text(file, "bias", "none");
    require_plain_start(file);
    require_names(file, "modules_to_save");
    for (void *at = json_object_iter(file.object); at; at = json_object_iter_next(file.object, at)) {
        if (!is_accepted(json_object_iter_key(at))) {
            config_require_empty(file, json_object_iter_key(at));
        }
    }
}

static const char *optional_text(config file, const char *key)
{
    const char *text = config_text(file, key, "");
    return text[0] ? text : NULL;
}

static trainrt_status conclude(const char *folder, const trainrt_error *first, trainrt_error *error)
{
    return first->status == TRAINRT_OK
               ? TRAINRT_OK
               : FAIL(error, first->status, "%s/" ADAPTER_CONFIG_FILE ": %s", folder, first->message);
}

trainrt_status adapter_read_config(const char *folder, opened_model *opened, adapter_base *base,
                                   trainrt_error *error)
{
    path_text path = path_join(folder, ADAPTER_CONFIG_FILE);
    TRY(document_load(path.text, &opened->adapter_config, error));
    trainrt_error first = {0};
    config file = {.object = opened->adapter_config, .error = &first};
    read_fields(file, opened);
    *base = (adapter_base){optional_text(file, "base_model_name_or_path"), optional_text(file, "revision")};
    return conclude(folder, &first, error);
}

/* PEFT has no task for masked tokens or for images, so people give those any task that adds no other head. */
static void check_task(config file, const model *self)
{
    const char *task = config_text(file, "task_type", "FEATURE_EXTRACTION");
    bool is_own = model_reads_tokens(self)
                      ? text_equal(task, "CAUSAL_LM")
                      : text_equal(task, "SEQ_CLS") || text_equal(task, "IMAGE_CLASSIFICATION");
    if (!is_own && !text_equal(task, "FEATURE_EXTRACTION")) {
        config_refuse(file, "task_type");
    }
    const char *class_name =
        json_string_value(json_object_get(config_get(file, "auto_mapping"), "base_model_class"));
    if (class_name && !architecture_has_class(architecture_of(self), class_name)) {
        config_fail(file, "\"auto_mapping\" names the class %.80s, whose head trainrt does not implement",
                    class_name);
    }
}

static bool list_names_module(const json_t *list, const char *path)
{
    for (const char *end = path; end; end = strchr(end, '.') ? strchr(end, '.') + 1 : NULL) {
        if (json_array_has_text(list, end)) {
            return true;
        }
    }
    return false;
}

/* `layers` is a number, a list or NULL. */
static bool is_in_layers(const json_t *layers, const char *path)
{
    json_int_t layer = -1;
    for (const char *dot = strchr(path, '.'); dot && layer < 0; dot = strchr(dot + 1, '.')) {
        layer = dot[1] >= '0' && dot[1] <= '9' ? strtoll(dot + 1, NULL, 10) : -1;
    }
    bool is_listed = json_array_size(layers) == 0;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        is_listed = is_listed || json_integer_value(json_array_get(layers, i)) == layer;
    }
    return json_is_integer(layers) ? json_integer_value(layers) == layer : is_listed;
}

/* The key by which PEFT would leave a module alone, or NULL. A regular expression is taken on trust. */
static const char *key_against(config file, const char *path)
{
    const json_t *targets = config_get(file, "target_modules");
    if (list_names_module(config_get(file, "exclude_modules"), path)) {
        return "exclude_modules";
    }
    if (!json_is_array(targets) || json_array_has_text(targets, path)) {
        return NULL;
    }
    if (!list_names_module(targets, path)) {
        return "target_modules";
    }
    return is_in_layers(config_get(file, "layers_to_transform"), path) ? NULL : "layers_to_transform";
}

/* We adapt the layers that have tensors, and PEFT those that the settings name, so the two must agree. */
static void check_targets(config file, const weight_files *files)
{
    for (int32_t i = 0; i < files->tensor_count; i++) {
        const stored_tensor *stored = &files->tensors[i];
        if (is_from_adapter(stored) && text_ends_with(stored->name, DOWN_SUFFIX)) {
            tensor_name path =
                name_replace(name_from(stored->name + strlen(ADAPTER_PREFIX)), DOWN_SUFFIX, "");
            const char *key = key_against(file, path.text);
            if (key) {
                config_fail(file, "\"%s\" leaves out %s, for which the adapter has weights", key, path.text);
            }
        }
    }
}

/* An adapter that was trained with added tokens brings the longer tables. */
static void follow_vocabulary(model *self)
{
    const char *name = self->family->naming.embedding;
    const stored_tensor *table = name ? find_stored(self, name) : NULL;
    if (table && is_from_adapter(table) && table->shape.rank == 2 && table->shape.dims[0] > 0 &&
        table->shape.dims[0] <= MOST_LABELS) {
        self->settings.vocabulary = table->shape.dims[0];
    }
}

static void read_tokens(config file, const json_t *list, int64_t vocabulary, token_rows *rows)
{
    bool is_valid = json_is_array(list) && rows->stored_count == 0;
    for (size_t i = 0; is_valid && i < json_array_size(list) && file.error->status == TRAINRT_OK; i++) {
        const json_t *item = json_array_get(list, i);
        json_int_t token = json_is_integer(item) ? json_integer_value(item) : -1;
        is_valid = token >= 0 && token < vocabulary;
        if (is_valid && token_list_append(&rows->tokens, (int32_t)token, file.error) == TRAINRT_OK) {
            rows->stored_count++;
        }
    }
    if (!is_valid) {
        config_fail(file, "\"trainable_token_indices\" must have one list of the model's tokens for a table");
    }
}

/* TABLE_COUNT if the name ends that of neither. */
static token_table_kind table_named(const model *self, const char *name)
{
    token_table_kind kind = 0;
    while (
        kind < TABLE_COUNT &&
        !text_ends_with(module_of(spell(self, token_table_name(self, kind), SPELLING_MODULE)).text, name)) {
        kind++;
    }
    return kind;
}

static void read_token_rows(config file, model *self)
{
    static const char key[] = "trainable_token_indices";
    json_t *indices = config_get(file, key);
    token_rows *rows = self->opened->token_rows;
    if (self->family->task != MODEL_NEXT_TOKEN || !self->family->naming.embedding) {
        config_require_empty(file, key);
        return;
    }
    if (indices && !json_is_object(indices)) {
        read_tokens(file, indices, self->settings.vocabulary, &rows[TABLE_EMBEDDING]);
    }
    for (void *at = json_object_iter(indices); at; at = json_object_iter_next(indices, at)) {
        token_table_kind kind = table_named(self, json_object_iter_key(at));
        if (kind == TABLE_COUNT) {
            config_refuse(file, key);
        } else {
            read_tokens(file, json_object_iter_value(at), self->settings.vocabulary, &rows[kind]);
        }
    }
}

trainrt_status adapter_fit_base(model *self, trainrt_error *error)
{
    trainrt_error first = {0};
    config file = {.object = self->opened->adapter_config, .error = &first};
    check_task(file, self);
    check_targets(file, self->opened->weights);
    follow_vocabulary(self);
    read_token_rows(file, self);
    return conclude(self->opened->adapter_folder, &first, error);
}
