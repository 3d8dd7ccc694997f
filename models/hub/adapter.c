/* Reads and writes adapter_config.json. */
#include "models/hub/adapter.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "models/family.h"
#include "models/hub/document.h"

#define USUAL_RANK 8
#define USUAL_ALPHA 8

/* Some ways to start an adapter change the base model's weights too. */
static void require_plain_start(config file)
{
    const char *start = json_string_value(config_get(file, "init_lora_weights"));
    if (start && !text_equal(start, "gaussian") && !text_equal(start, "eva") &&
        !text_equal(start, "orthogonal")) {
        config_refuse(file, "init_lora_weights");
    }
}

static void read_fields(config file, model_extras *extras)
{
    double alpha;
    bool is_rank_stabilised = false;
    config_require_text(file, "peft_type", "LORA");
    config_count(file, "r", &extras->lora_rank, USUAL_RANK, LARGEST_LORA_RANK);
    config_positive(file, "lora_alpha", &alpha, USUAL_ALPHA);
    config_probability(file, "lora_dropout", &extras->lora_dropout, 0);
    config_flag(file, "use_rslora", &is_rank_stabilised, false);
    double rank = (double)extras->lora_rank;
    extras->lora_scale = alpha / (is_rank_stabilised ? sqrt(rank) : rank);
    config_require_text(file, "bias", "none");
    config_require_flag(file, "lora_bias", false);
    config_require_flag(file, "use_dora", false);
    config_require_empty(file, "rank_pattern");
    config_require_empty(file, "alpha_pattern");
    config_require_empty(file, "layer_replication");
    config_require_empty(file, "alora_invocation_tokens");
    require_plain_start(file);
}

trainrt_status adapter_read_config(const char *folder, model_extras *extras, const char **base_name,
                                   trainrt_error *error)
{
    path_text path = path_join(folder, ADAPTER_CONFIG_FILE);
    TRY(document_load(path.text, &extras->adapter_config, error));
    trainrt_error first = {0};
    config file = {.object = extras->adapter_config, .error = &first};
    read_fields(file, extras);
    *base_name = config_text(file, "base_model_name_or_path", "");
    if ((*base_name)[0] == '\0') {
        config_fail(file, "it has no \"base_model_name_or_path\"");
    }
    return first.status == TRAINRT_OK ? TRAINRT_OK
                                      : FAIL(error, first.status, "%s: %s", path.text, first.message);
}

/* PEFT adapts the modules whose names end with a target. "dense" alone would take in BERT's head. */
static tensor_name target_of(tensor_name weight)
{
    *strrchr(weight.text, '.') = '\0';
    const char *last = strrchr(weight.text, '.');
    if (text_equal(last, ".dense")) {
        last = memrchr(weight.text, '.', (size_t)(last - weight.text));
    }
    tensor_name target = {""};
    text_append(target.text, sizeof target.text, "%s", last + 1);
    return target;
}

static bool list_has(const json_t *list, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (text_equal(json_string_value(json_array_get(list, i)), text)) {
            return true;
        }
    }
    return false;
}

/* These two give NULL if memory is short. */
static json_t *list_of_targets(const inventory *tensors)
{
    json_t *targets = json_array();
    for (int32_t i = 0; i < tensors->count; i++) {
        if (tensors->items[i].role != ROLE_ADAPTED_WEIGHT) {
            continue;
        }
        tensor_name target = target_of(tensors->items[i].name);
        if (!list_has(targets, target.text) &&
            json_array_append_new(targets, json_string(target.text)) != 0) {
            json_decref(targets);
            return NULL;
        }
    }
    return targets;
}

static json_t *new_config(const model *self, const inventory *tensors)
{
    json_int_t rank = extras_of(self)->lora_rank;
    const char *task = self->family->task == MODEL_NEXT_TOKEN ? "CAUSAL_LM" : NULL;
    return json_pack("{ss ss? sI sI sf ss sb sb so}", "peft_type", "LORA", "task_type", task, "r", rank,
                     "lora_alpha", rank, "lora_dropout", 0.0, "bias", "none", "fan_in_fan_out",
                     architecture_of(self)->stores_linear_transposed, "inference_mode", true,
                     "target_modules", list_of_targets(tensors));
}

trainrt_status adapter_write_config(const model *self, const inventory *tensors, const char *folder,
                                    trainrt_error *error)
{
    const model_extras *extras = extras_of(self);
    trainrt_error first = {0};
    config file = {extras->adapter_config ? json_deep_copy(extras->adapter_config)
                                          : new_config(self, tensors),
                   .is_writing = true, .error = &first};
    config_put(file, "base_model_name_or_path", json_string_nocheck(extras->base_name));
    if (!model_reads_tokens(self)) {
        config_put(file, "modules_to_save", json_pack("[s]", self->family->head));
    }
    path_text path = path_join(folder, ADAPTER_CONFIG_FILE);
    trainrt_status status =
        first.status == TRAINRT_OK ? document_save(path.text, file.object, error) : FAIL_OUT_OF_MEMORY(error);
    json_decref(file.object);
    return status;
}
