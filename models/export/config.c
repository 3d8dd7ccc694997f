/* Makes a configuration that transformers 4 and 5 both read. */
#include "models/export/config.h"

#include <inttypes.h>
#include <stdio.h>

#include "models/config/architecture.h"
#include "models/export/generation.h"
#include "models/family.h"
#include "models/hub/document.h"
#include "models/hub/quantization.h"
#include "models/opened.h"

static void put_named_labels(config file, const string_list *names, int64_t classes)
{
    config by_id = {json_object(), .error = file.error};
    config by_label = {json_object(), .error = file.error};
    for (int64_t id = 0; id < classes; id++) {
        char key[24];
        char unnamed[32];
        snprintf(key, sizeof key, "%" PRId64, id);
        snprintf(unnamed, sizeof unnamed, "LABEL_%" PRId64, id);
        const char *label =
            id < names->count && config_is_text(names->items[id]) ? names->items[id] : unnamed;
        config_put(by_id, key, json_string(label));
        config_put(by_label, label, json_integer(id));
    }
    config_put(file, "id2label", by_id.object);
    config_put(file, "label2id", by_label.object);
    json_object_del(file.object, "num_labels");
}

static void put_labels(config file, const model *self)
{
    const string_list *names = &opened_of(self)->class_names;
    int64_t classes = self->settings.classes;
    if (names->count > 0) {
        put_named_labels(file, names, classes);
    } else if ((int64_t)json_object_size(config_get(file, "id2label")) != classes) {
        json_object_del(file.object, "id2label");
        json_object_del(file.object, "label2id");
        config_put(file, "num_labels", json_integer(classes));
    }
}

static void put_fields(config file, const model *self, trainrt_dtype dtype)
{
    static const char *const special_tokens[] = {"bos_token_id", "eos_token_id", "pad_token_id"};
    const hub_architecture *architecture = architecture_of(self);
    config_put(file, "model_type", json_string(architecture->model_type));
    if (architecture->class_name) {
        config_put(file, "architectures", json_pack("[s]", architecture->class_name));
    } else if (!opened_of(self)->config) {
        config_put(file, "model", json_string(self->name));
    }
    config_put(file, "dtype", json_string(dtype_of(dtype)->torch_name));
    config_put(file, "torch_dtype", json_string(dtype_of(dtype)->torch_name));
    model_settings settings = self->settings;
    architecture->fields(file, &settings);
    if (!model_reads_tokens(self)) {
        put_labels(file, self);
    }
    /* The usual ids mean nothing in another vocabulary. */
    for (size_t i = 0; (self->chosen_keys & KEY_VOCABULARY) && i < COUNT_OF(special_tokens); i++) {
        config_put(file, special_tokens[i], json_null());
    }
    generation_add_stop_tokens(self, file);
    json_object_del(file.object, QUANTIZATION_KEY); /* an export holds floats */
    json_object_del(file.object, "_pre_quantization_dtype");
    /* These say where the source lay, on the machine that saved it. */
    json_object_del(file.object, "_name_or_path");
    json_object_del(file.object, "name_or_path");
}

trainrt_status export_config(const model *self, trainrt_dtype dtype, const char *path, trainrt_error *error)
{
    const json_t *original = opened_of(self)->config;
    trainrt_error first = {0};
    config file = {original ? json_deep_copy(original) : json_object(), .is_writing = true, .error = &first};
    put_fields(file, self, dtype);
    trainrt_status status = first.status == TRAINRT_OK ? document_save(path, file.object, error)
                                                       : FAIL(error, first.status, "%s", first.message);
    json_decref(file.object);
    return status;
}
