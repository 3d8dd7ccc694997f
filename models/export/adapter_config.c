/* Writes adapter_config.json. */
#include <string.h>

#include "base/json/fields.h"
#include "base/text.h"
#include "models/config/adapter.h"
#include "models/config/config.h"
#include "models/export/adapter_config.h"
#include "models/family.h"
#include "models/hub/document.h"
#include "models/names.h"

/* PEFT adapts the modules whose names end with a target. "dense" alone would take in BERT's head. */
static tensor_name target_of(tensor_name weight)
{
    weight = module_of(weight);
    const char *last = strrchr(weight.text, '.');
    if (text_equal(last, ".dense")) {
        last = memrchr(weight.text, '.', (size_t)(last - weight.text));
    }
    tensor_name target = {""};
    text_append(target.text, sizeof target.text, "%s", last + 1);
    return target;
}

/* These three give NULL if memory is short. */
static json_t *list_of_targets(const inventory *tensors)
{
    json_t *targets = json_array();
    for (int32_t i = 0; i < tensors->count; i++) {
        if (tensors->items[i].role != ROLE_ADAPTED_WEIGHT) {
            continue;
        }
        tensor_name target = target_of(tensors->items[i].name);
        if (!json_array_has_text(targets, target.text) &&
            json_array_append_new(targets, json_string(target.text)) != 0) {
            json_decref(targets);
            return NULL;
        }
    }
    return targets;
}

static json_t *new_config(const model *self, const inventory *tensors)
{
    json_int_t rank = opened_of(self)->lora_rank;
    const char *task = self->family->task == MODEL_NEXT_TOKEN ? "CAUSAL_LM" : NULL;
    return json_pack("{ss ss? sI sI sf ss sb sb so}", "peft_type", "LORA", "task_type", task, "r", rank,
                     "lora_alpha", rank, "lora_dropout", 0.0, "bias", "none", "fan_in_fan_out",
                     self->family->naming.stores_linear_transposed, "inference_mode", true, "target_modules",
                     list_of_targets(tensors));
}

static json_t *list_of_tokens(const token_list *tokens)
{
    json_t *list = json_array();
    for (int32_t i = 0; i < tokens->count; i++) {
        if (json_array_append_new(list, json_integer(tokens->items[i])) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* A plain list is for the embedding, and for a head that is tied to it. */
static void put_token_rows(config file, const model *self)
{
    const token_rows *rows = opened_of(self)->token_rows;
    if (rows[TABLE_HEAD].tokens.count > 0) {
        config by_module = {json_object(), .error = file.error};
        for (token_table_kind kind = 0; kind < TABLE_COUNT; kind++) {
            if (rows[kind].tokens.count > 0) {
                tensor_name table = module_of(name_from(token_table_name(self, kind)));
                config_put(by_module, table.text, list_of_tokens(&rows[kind].tokens));
            }
        }
        config_put(file, "trainable_token_indices", by_module.object);
    } else if (rows[TABLE_EMBEDDING].tokens.count > 0) {
        config_put(file, "trainable_token_indices", list_of_tokens(&rows[TABLE_EMBEDDING].tokens));
    }
}

static void put_classifier(config file, const char *head)
{
    if (!config_get(file, "modules_to_save")) {
        config_put(file, "modules_to_save", json_array());
    }
    json_t *saved = config_get(file, "modules_to_save");
    if (!json_array_has_text(saved, head) && json_array_append_new(saved, json_string(head)) != 0) {
        (void)FAIL_OUT_OF_MEMORY(file.error);
    }
}

trainrt_status adapter_write_config(const model *self, const inventory *tensors, const char *folder,
                                    trainrt_error *error)
{
    const opened_model *opened = opened_of(self);
    trainrt_error first = {0};
    config file = {opened->adapter_config ? json_deep_copy(opened->adapter_config)
                                          : new_config(self, tensors),
                   .is_writing = true, .error = &first};
    path_text base_name = base_origin_name(&opened->base, folder);
    const char *revision = opened->base.revision;
    config_put(file, "base_model_name_or_path",
               json_string(config_is_text(base_name.text) ? base_name.text : ""));
    config_put(file, "revision", revision ? json_string(revision) : json_null());
    put_token_rows(file, self);
    if (!model_reads_tokens(self)) {
        put_classifier(file, self->family->head);
    }
    /* It has paths, which only the making of an adapter needs. */
    json_object_del(file.object, "corda_config");
    path_text path = path_join(folder, ADAPTER_CONFIG_FILE);
    trainrt_status status =
        first.status == TRAINRT_OK ? document_save(path.text, file.object, error) : FAIL_OUT_OF_MEMORY(error);
    json_decref(file.object);
    if (status == TRAINRT_OK && !base_origin_leave_hint(&opened->base, folder)) {
        model_say(self, TRAINRT_NOTE, "the adapter calls its base %s; where that is not found, add --base %s",
                  base_name.text, opened->base.folder);
    }
    return status;
}
