/* Finds what a model's name stands for, and reads its configuration and the list of its weights. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "models/family.h"
#include "models/hub/adapter.h"
#include "models/hub/cache.h"
#include "models/hub/companions.h"
#include "models/hub/names.h"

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
    path_text path = path_join(self->extras->folder, "tokenizer.json");
    if (self->family->task != MODEL_MASKED_TOKEN || !path_is_file(path.text)) {
        return TRAINRT_OK;
    }
    json_t *tokens;
    TRY(document_load_early_list(path.text, "\"added_tokens\"", &tokens, error));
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
    TRY(text_list_add(&self->extras->sources, path, error));
    json_decref(self->extras->config);
    TRY(document_load(path, &self->extras->config, error));
    trainrt_status status = architecture_read(self, error);
    if (status != TRAINRT_OK) {
        error_add_context(error, "%s", path);
        return status;
    }
    return read_mask_id(self, error);
}

static trainrt_status open_config_alone(model *self, const char *path, trainrt_error *error)
{
    path_text folder = path_parent(path);
    if (text_ends_with(path, ".safetensors") || text_ends_with(path, ".bin")) {
        return FAIL(error, TRAINRT_INVALID, "%s holds only weights; name its folder, %s", path, folder.text);
    }
    TRY(keep_text(&self->extras->folder, folder.text, error));
    TRY(read_config(self, path, error));
    if (folder_has(folder.text, SINGLE_WEIGHT_FILE) || folder_has(folder.text, WEIGHT_INDEX_FILE)) {
        model_say(self, TRAINRT_NOTE, "%s alone starts from random weights; to load those beside it, name %s",
                  path, folder.text);
    }
    return TRAINRT_OK;
}

/* Where a folder's or a hub model's files are. */
typedef struct {
    path_text folder;
    const char *hub_name; /* NULL for a folder that was named as such */
} location;

static trainrt_status locate(const char *name, location *found, trainrt_error *error)
{
    *found = (location){.folder = {""}};
    if (path_is_folder(name)) {
        text_append(found->folder.text, sizeof found->folder.text, "%s", name);
        return TRAINRT_OK;
    }
    if (!is_hub_name(name)) {
        return FAIL(error, TRAINRT_INVALID, "there is no file or folder %s", name);
    }
    found->hub_name = name;
    if (cache_find(name, &found->folder)) {
        return TRAINRT_OK;
    }
    if (!strchr(name, '/')) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s is no built-in model, file or folder; `trainrt models` lists the first", name);
    }
    return FAIL(error, TRAINRT_INVALID,
                "%s is no folder, and is not in the Hugging Face cache at %s; fetch it with: hf download %s",
                name, cache_root().text, name);
}

static trainrt_status open_whole_model(model *self, const location *at, trainrt_error *error)
{
    const char *folder = at->folder.text;
    bool has_config = folder_has(folder, "config.json");
    bool has_weights = folder_has(folder, SINGLE_WEIGHT_FILE) || folder_has(folder, WEIGHT_INDEX_FILE) ||
                       folder_has(folder, "pytorch_model.bin");
    if (at->hub_name && !(has_config && has_weights)) {
        return FAIL(error, TRAINRT_INVALID,
                    "the Hugging Face cache has only a part of %s; fetch it with: hf download %s",
                    at->hub_name, at->hub_name);
    }
    if (!has_config) {
        return FAIL(error, TRAINRT_INVALID, "%s has no config.json, so it is not a model's folder", folder);
    }
    char absolute[PATH_MAX];
    const char *base_name = realpath(folder, absolute) ? absolute : folder;
    TRY(keep_text(&self->extras->base_name, at->hub_name ? at->hub_name : base_name, error));
    TRY(keep_text(&self->extras->folder, folder, error));
    TRY(text_list_add(&self->extras->sources, folder, error));
    if (folder_has(folder, WEIGHT_INDEX_FILE)) {
        TRY(text_list_add(&self->extras->sources, path_join(folder, WEIGHT_INDEX_FILE).text, error));
    }
    path_text path = path_join(folder, "config.json");
    TRY(read_config(self, path.text, error));
    return weight_files_create(folder, &self->extras->weights, error);
}

static trainrt_status open_adapter(model *self, const char *folder, trainrt_error *error)
{
    const char *base_name;
    location base;
    TRY(adapter_read_config(folder, self->extras, &base_name, error));
    TRY(text_list_add(&self->extras->sources, folder, error));
    TRY(text_list_add(&self->extras->sources, path_join(folder, ADAPTER_CONFIG_FILE).text, error));
    trainrt_status status = locate(base_name, &base, error);
    status = status == TRAINRT_OK ? open_whole_model(self, &base, error) : status;
    if (status != TRAINRT_OK) {
        error_add_context(error, "the base model of the adapter %s", folder);
        return status;
    }
    if (folder_has(folder, "tokenizer.json") || folder_has(folder, "preprocessor_config.json")) {
        TRY(keep_text(&self->extras->folder, folder, error));
    }
    path_text path = path_join(folder, ADAPTER_BASE_CONFIG_FILE);
    if (path_is_file(path.text)) {
        TRY(read_config(self, path.text, error));
    }
    path = path_join(folder, ADAPTER_WEIGHT_FILE);
    return weight_files_add(self->extras->weights, path.text, error);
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
        json_object_del(self->extras->config, "id2label");
    }
    self->extras->stored_classes = head ? self->settings.classes : 0;
}

static trainrt_status open_stored(model *self, const char *name, trainrt_error *error)
{
    TRY(keep_text(&self->extras->name, name, error));
    self->name = self->extras->name;
    if (!path_is_folder(name) && access(name, F_OK) == 0) {
        return open_config_alone(self, name, error);
    }
    location found;
    TRY(locate(name, &found, error));
    bool is_adapter = folder_has(found.folder.text, ADAPTER_CONFIG_FILE);
    TRY(is_adapter ? open_adapter(self, found.folder.text, error) : open_whole_model(self, &found, error));
    count_stored_classes(self);
    return TRAINRT_OK;
}

trainrt_status model_open(const char *name, trainrt_log *log, void *log_context, model *self,
                          trainrt_error *error)
{
    *self = (model){0};
    model_extras *extras = NEW(model_extras);
    if (!extras) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *extras = (model_extras){.log = log, .log_context = log_context};
    const model *built_in = model_find(name);
    *self = built_in ? *built_in : (model){0};
    self->extras = extras;
    if (built_in && folder_has(name, "config.json")) {
        model_say(self, TRAINRT_WARNING, "%s is the built-in model, with random weights; the folder is ./%s",
                  name, name);
    }
    trainrt_status status = built_in ? TRAINRT_OK : open_stored(self, name, error);
    if (status != TRAINRT_OK) {
        model_close(self);
    }
    return status;
}

trainrt_status model_visit_files(const model *self, model_file_visitor *visitor, void *context,
                                 trainrt_error *error)
{
    const model_extras *extras = extras_of(self);
    for (int32_t i = 0; i < extras->sources.count; i++) {
        const char *source = extras->sources.items[i];
        TRY(visitor(source, context, error));
        TRY(companions_visit(path_is_folder(source) ? source : NULL, visitor, context, error));
    }
    for (int32_t i = 0; extras->weights && i < extras->weights->path_count; i++) {
        TRY(visitor(extras->weights->paths[i], context, error));
    }
    return companions_visit(extras->weights ? NULL : extras->folder, visitor, context, error);
}
