/* Finds what a model's name stands for, and reads its configuration and the list of its weights. */
#include <inttypes.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "models/config/adapter.h"
#include "models/config/architecture.h"
#include "models/family.h"
#include "models/hub/companions.h"
#include "models/hub/document.h"
#include "models/hub/other_formats.h"
#include "models/hub/quantization.h"
#include "models/import/tying.h"
#include "models/names.h"
#include "models/safetensors/nf4_parts.h"

static trainrt_status keep_text(char **field, const char *text, trainrt_error *error)
{
    char *copy = text_duplicate(text);
    memory_free(*field);
    *field = copy;
    return copy ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

/* A tokenizer knows its mask better than a configuration does. */
static trainrt_status read_mask_id(model *self, trainrt_error *error)
{
    path_text path = path_join(self->opened->folder, "tokenizer.json");
    if (self->family->task != MODEL_MASKED_TOKEN || !path_is_file(path.text)) {
        return TRAINRT_OK;
    }
    json_t *tokens;
    TRY(document_load_early_value(path.text, "added_tokens", &tokens, error));
    if (!tokens) {
        model_say(self, TRAINRT_WARNING,
                  "%s does not begin with its added_tokens, so the mask is token %" PRId64, path.text,
                  self->settings.mask_id);
    }
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const char *content = json_string_value(json_object_get(json_array_get(tokens, i), "content"));
        int64_t id = json_integer_value(json_object_get(json_array_get(tokens, i), "id"));
        if (content && text_equal(content, "[MASK]") && id >= 0 && id < self->settings.vocabulary) {
            self->settings.mask_id = id;
        }
    }
    json_decref(tokens);
    return TRAINRT_OK;
}

static trainrt_status read_config(model *self, const char *path, trainrt_error *error)
{
    TRY(string_list_add(&self->opened->sources, path, error));
    json_decref(self->opened->config);
    TRY(document_load(path, &self->opened->config, error));
    trainrt_status status = architecture_read(self, error);
    if (status != TRAINRT_OK) {
        error_add_context(error, "%s", path);
        return status;
    }
    return read_mask_id(self, error);
}

static bool has_weights(const char *folder)
{
    return folder_has(folder, SINGLE_WEIGHT_FILE) || folder_has(folder, WEIGHT_INDEX_FILE);
}

static trainrt_status open_config_alone(model *self, const char *path, trainrt_error *error)
{
    path_text folder = path_parent(path);
    TRY(other_formats_check_file(path, error));
    TRY(keep_text(&self->opened->folder, folder.text, error));
    TRY(read_config(self, path, error));
    if (has_weights(folder.text)) {
        model_say(self, TRAINRT_NOTE, "%s alone starts from random weights; to load those beside it, name %s",
                  path, folder.text);
    }
    return TRAINRT_OK;
}

/* transformers goes by the configuration, and can load neither kind of folder that contradicts it. */
static trainrt_status gather_quantized(const model *self, const char *config_path, trainrt_error *error)
{
    int32_t count;
    TRY(nf4_parts_gather(self->opened->weights, &count, error));
    bool is_configured = quantization_is_configured(self->opened->config);
    if (is_configured && count == 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has a \"" QUANTIZATION_KEY
                    "\", but no weight beside it is stored in NF4; if they are floats, "
                    "remove that key, and add --quantize nf4 for 4 bits",
                    config_path);
    }
    if (!is_configured && count > 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has no \"" QUANTIZATION_KEY
                    "\", but weights beside it are stored in NF4; use the config.json "
                    "that was saved with them",
                    config_path);
    }
    return TRAINRT_OK;
}

static trainrt_status open_whole_model(model *self, const location *at, trainrt_error *error)
{
    const char *folder = at->folder.text;
    bool has_config = folder_has(folder, "config.json");
    if (!has_weights(folder)) {
        TRY(other_formats_check_folder(folder, error));
    }
    if (at->hub_name && !(has_config && has_weights(folder))) {
        return FAIL(error, TRAINRT_INVALID,
                    "the Hugging Face cache has only a part of %s; fetch it with: hf download %s%s%s",
                    at->hub_name, at->hub_name, at->revision ? " --revision " : "",
                    at->revision ? at->revision : "");
    }
    if (!has_config) {
        return FAIL(error, TRAINRT_INVALID, "%s has no config.json, so it is not a model's folder", folder);
    }
    TRY(base_origin_keep(at, &self->opened->base, error));
    TRY(keep_text(&self->opened->folder, folder, error));
    TRY(string_list_add(&self->opened->sources, folder, error));
    if (folder_has(folder, WEIGHT_INDEX_FILE)) {
        TRY(string_list_add(&self->opened->sources, path_join(folder, WEIGHT_INDEX_FILE).text, error));
    }
    path_text path = path_join(folder, "config.json");
    TRY(read_config(self, path.text, error));
    TRY(weight_files_create(folder, &self->opened->weights, error));
    return gather_quantized(self, path.text, error);
}

/* As in transformers, a whole model in an adapter's folder comes before the base that the adapter names,
 * unless the adapter was named by its hub name. */
static trainrt_status find_base(const location *adapter, adapter_base named, location *base,
                                trainrt_error *error)
{
    const char *folder = adapter->folder.text;
    if (!adapter->hub_name && folder_has(folder, "config.json") && has_weights(folder)) {
        *base = *adapter;
        return TRAINRT_OK;
    }
    trainrt_error fault = {.status = TRAINRT_INVALID, .message = "it has no \"base_model_name_or_path\""};
    if (named.name && location_find_base(folder, named.name, named.revision, base, &fault) == TRAINRT_OK) {
        return TRAINRT_OK;
    }
    return FAIL(error, fault.status, "%s; or say where it is with --base", fault.message);
}

/* An adapter has learnt to go with its base as that was stored, rounding and all. */
static trainrt_status follow_base_quantization(model *self, const char *path, trainrt_error *error)
{
    const char *format = self->opened->weights->base_quantization;
    if (!format[0] || quantization_is_configured(self->opened->config)) {
        return TRAINRT_OK;
    }
    if (!text_equal(format, dtype_name(TRAINRT_NF4))) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s: its \"" BASE_QUANTIZATION_KEY "\" is %s, which trainrt does not implement", path,
                    format);
    }
    model_say(self, TRAINRT_NOTE, "%s was trained on a base in NF4, so its base is quantised again",
              self->name);
    return model_quantize(self, format, error);
}

/* An adapter's copy of the configuration has its labels, but does not say how the base in use is stored. */
static trainrt_status read_adapters_config(model *self, const char *path, trainrt_error *error)
{
    json_t *quantization = json_incref(json_object_get(self->opened->config, QUANTIZATION_KEY));
    trainrt_status status = read_config(self, path, error);
    json_object_del(self->opened->config, QUANTIZATION_KEY);
    if (status == TRAINRT_OK && quantization &&
        json_object_set(self->opened->config, QUANTIZATION_KEY, quantization) != 0) {
        status = FAIL_OUT_OF_MEMORY(error);
    }
    json_decref(quantization);
    return status;
}

static trainrt_status open_adapter(model *self, const location *at, const char *base_name,
                                   trainrt_error *error)
{
    const char *folder = at->folder.text;
    opened_model *opened = self->opened;
    adapter_base named;
    TRY(adapter_read_config(folder, opened, &named, error));
    if (!folder_has(folder, ADAPTER_WEIGHT_FILE) && folder_has(folder, "adapter_model.bin")) {
        TRY(other_formats_check_folder(folder, error));
    }
    TRY(keep_text(&opened->adapter_folder, folder, error));
    TRY(string_list_add(&opened->sources, folder, error));
    TRY(string_list_add(&opened->sources, path_join(folder, ADAPTER_CONFIG_FILE).text, error));
    location base = {.hub_name = NULL};
    trainrt_status status =
        base_name ? location_find(base_name, NULL, &base, error) : find_base(at, named, &base, error);
    status = status == TRAINRT_OK ? open_whole_model(self, &base, error) : status;
    if (status != TRAINRT_OK) {
        error_add_context(error, "the base model of the adapter %s", folder);
        return status;
    }
    if (folder_has(folder, "tokenizer.json") || folder_has(folder, "preprocessor_config.json") ||
        folder_has(folder, "processor_config.json")) {
        TRY(keep_text(&opened->folder, folder, error));
    }
    path_text path = path_join(folder, ADAPTER_BASE_CONFIG_FILE);
    if (path_is_file(path.text)) {
        TRY(read_adapters_config(self, path.text, error));
    }
    path = path_join(folder, ADAPTER_WEIGHT_FILE);
    TRY(weight_files_add(opened->weights, path.text, error));
    TRY(follow_base_quantization(self, path.text, error));
    return adapter_fit_base(self, error);
}

static void count_stored_classes(model *self)
{
    tensor_name name = name_from(self->family->head);
    text_append(name.text, sizeof name.text, ".weight");
    const stored_tensor *head = model_reads_tokens(self) ? NULL : find_stored(self, name.text);
    /* An adapter of another program may bring a head of its own, without a word about its labels. */
    if (head && is_from_adapter(head) && head->shape.dims[0] != self->settings.classes &&
        head->shape.dims[0] > 0 && head->shape.dims[0] <= MOST_LABELS) {
        self->settings.classes = head->shape.dims[0];
        json_object_del(self->opened->config, "id2label");
    }
    self->opened->stored_classes = head ? self->settings.classes : 0;
}

static trainrt_status open_stored(model *self, const char *name, const char *base_name, trainrt_error *error)
{
    TRY(keep_text(&self->opened->name, name, error));
    self->name = self->opened->name;
    if (!path_is_folder(name) && access(name, F_OK) == 0) {
        return open_config_alone(self, name, error);
    }
    location found;
    TRY(location_find(name, NULL, &found, error));
    bool is_adapter = folder_has(found.folder.text, ADAPTER_CONFIG_FILE);
    TRY(is_adapter ? open_adapter(self, &found, base_name, error) : open_whole_model(self, &found, error));
    count_stored_classes(self);
    return tying_follow_weights(self, error);
}

trainrt_status model_open(const char *name, trainrt_log *log, void *log_context, model *self,
                          trainrt_error *error)
{
    return model_open_with_base(name, NULL, log, log_context, self, error);
}

trainrt_status model_open_with_base(const char *name, const char *base_name, trainrt_log *log,
                                    void *log_context, model *self, trainrt_error *error)
{
    *self = (model){0};
    opened_model *opened = NEW(opened_model);
    if (!opened) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *opened = (opened_model){.log = log, .log_context = log_context};
    const model *built_in = model_find(name);
    *self = built_in ? *built_in : (model){0};
    self->opened = opened;
    if (built_in && folder_has(name, "config.json")) {
        model_say(self, TRAINRT_WARNING, "%s is the built-in model, with random weights; the folder is ./%s",
                  name, name);
    }
    trainrt_status status = built_in ? TRAINRT_OK : open_stored(self, name, base_name, error);
    if (status == TRAINRT_OK && base_name && !opened->adapter_config) {
        status =
            FAIL(error, TRAINRT_INVALID, "--base names the base of an adapter, and %s is no adapter", name);
    }
    if (status != TRAINRT_OK) {
        model_close(self);
    }
    return status;
}

trainrt_status model_visit_files(const model *self, model_file_visitor *visitor, void *context,
                                 trainrt_error *error)
{
    const opened_model *opened = opened_of(self);
    for (int32_t i = 0; i < opened->sources.count; i++) {
        const char *source = opened->sources.items[i];
        TRY(visitor(source, context, error));
        TRY(companions_visit(path_is_folder(source) ? source : NULL, visitor, context, error));
    }
    for (int32_t i = 0; opened->weights && i < opened->weights->path_count; i++) {
        TRY(visitor(opened->weights->paths[i], context, error));
    }
    return companions_visit(opened->weights ? NULL : opened->folder, visitor, context, error);
}
