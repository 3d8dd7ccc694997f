/* Exports a model: chooses its tensors, deals them into shards, and carries its other files along. */
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "models/config/adapter.h"
#include "models/export/adapter_config.h"
#include "models/export/config.h"
#include "models/export/generation.h"
#include "models/export/shard.h"
#include "models/graph/forward.h"
#include "models/hub/companions.h"
#include "models/hub/document.h"
#include "models/import/import.h"
#include "models/names.h"

#define USUAL_SHARD_BYTES INT64_C(5000000000)
/* Enough for a tensor's entries in a header and in an index. */
#define ENTRY_BYTES 320

typedef struct {
    export_source source;
    const char *folder;
    model_export_options options;
    inventory tensors;
    exported_tensor *items; /* with room for two for each tensor */
    int32_t item_count;
} exporter;

/* PyTorch keeps a count of batches beside a batch norm's statistics. */
static trainrt_status list_counters(exporter *export, trainrt_error *error)
{
    const model *self = export->source.network;
    trainrt_trainer_report report = {.size = sizeof report};
    TRY(trainrt_trainer_describe(export->source.trainer, &report, error));
    for (int32_t i = 0; i < export->tensors.count; i++) {
        tensor_name name = export->tensors.items[i].name;
        if (text_ends_with(name.text, ".running_var")) {
            name = name_replace(name, ".running_var", ".num_batches_tracked");
            exported_tensor *item = &export->items[export->item_count++];
            item->name = spell(self, name.text, SPELLING_STORED);
            item->type = dtype_find_safetensors("I64");
            TRY(import_counter(find_stored(self, name.text), &item->count, error));
            item->count = size_min(item->count, INT64_MAX - report.steps) + report.steps;
        }
    }
    return TRAINRT_OK;
}

static int32_t end_of_shard(const exporter *export, int32_t first)
{
    int64_t bytes = exported_bytes(&export->items[first]);
    int32_t end = first + 1;
    for (; end < export->item_count; end++) {
        bytes += exported_bytes(&export->items[end]);
        if (bytes > export->options.shard_bytes) {
            break;
        }
    }
    return end;
}

static trainrt_status write_shards(const exporter *export, int32_t shard_count, json_t *weight_map,
                                   trainrt_error *error)
{
    int32_t first = 0;
    for (int32_t shard = 1; shard <= shard_count; shard++) {
        char name[64];
        snprintf(name, sizeof name, "model-%05d-of-%05d.safetensors", shard, shard_count);
        path_text path = path_join(export->folder, name);
        int32_t end = end_of_shard(export, first);
        TRY(shard_write(&export->source, path.text, export->items + first, end - first, error));
        for (; first < end; first++) {
            if (json_object_set_new(weight_map, export->items[first].name.text, json_string(name)) != 0) {
                return FAIL_OUT_OF_MEMORY(error);
            }
        }
    }
    return TRAINRT_OK;
}

static trainrt_status write_indexed(const exporter *export, int32_t shard_count, trainrt_error *error)
{
    json_int_t total_bytes = 0;
    for (int32_t i = 0; i < export->item_count; i++) {
        total_bytes += exported_bytes(&export->items[i]);
    }
    json_t *index = json_pack("{s{sI} s{}}", "metadata", "total_size", total_bytes, "weight_map");
    trainrt_status status =
        index ? write_shards(export, shard_count, json_object_get(index, "weight_map"), error)
              : FAIL_OUT_OF_MEMORY(error);
    if (status == TRAINRT_OK) {
        path_text path = path_join(export->folder, WEIGHT_INDEX_FILE);
        status = document_save(path.text, index, error);
    }
    json_decref(index);
    return status;
}

/* A weight that is still what its file holds keeps that file's dtype, and so its bytes. Any other frozen
 * one is f32, since rounding a merged weight to 16 bits would lose much of what its adapter learnt. */
static const dtype_traits *exported_type(const exporter *export, const model_tensor *tensor)
{
    const model *self = export->source.network;
    bool is_merged = !export->source.is_adapter &&
                     (tensor->role == ROLE_ADAPTED_WEIGHT || tensor->role == ROLE_ADAPTED_TABLE);
    bool is_unchanged =
        tensor->is_frozen && !is_merged && tensor->dtype != TRAINRT_NF4 && tensor->role != ROLE_TOKEN_ROWS;
    const stored_tensor *stored =
        is_unchanged && is_loaded(self, tensor) ? find_stored(self, tensor->name.text) : NULL;
    if (export->options.converts_all || !tensor->is_frozen) {
        return dtype_of(export->options.dtype);
    }
    return stored && !stored->nf4 ? stored->type : dtype_of(TRAINRT_F32);
}

/* transformers converts every weight to the configuration's dtype, so that must hold them all. */
static trainrt_dtype common_dtype(const exporter *export)
{
    const dtype_traits *common = NULL;
    for (int32_t i = 0; i < export->item_count; i++) {
        const exported_tensor *item = &export->items[i];
        if (item->tensor) {
            common = !common || common == item->type ? item->type : dtype_of(TRAINRT_F32);
        }
    }
    return common ? (trainrt_dtype)(common - dtype_table) : TRAINRT_F32;
}

static void add_item(exporter *export, tensor_name name, const model_tensor *tensor)
{
    export->items[export->item_count] =
        (exported_tensor){name, tensor, exported_type(export, tensor), .count = 0};
    export->item_count++;
}

static trainrt_status list_whole_model(exporter *export, trainrt_error *error)
{
    const model *self = export->source.network;
    TRY(list_counters(export, error));
    for (int32_t i = 0; i < export->tensors.count; i++) {
        const model_tensor *tensor = &export->tensors.items[i];
        if (tensor->role != ROLE_ADAPTER && tensor->role != ROLE_TOKEN_ROWS &&
            tensor->role != ROLE_REDIRECTS) {
            add_item(export, spell(self, tensor->name.text, SPELLING_STORED), tensor);
        }
        /* With the head's weight untied, transformers unties its bias too. */
        const char *tied = tied_name_of(self, tensor->name.text);
        if (tied && self->settings.has_own_head) {
            add_item(export, spell(self, tied, SPELLING_STORED), tensor);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status write_whole_model(const exporter *export, trainrt_error *error)
{
    int32_t shard_count = 0;
    for (int32_t first = 0; first < export->item_count; first = end_of_shard(export, first)) {
        shard_count++;
    }
    path_text single = path_join(export->folder, SINGLE_WEIGHT_FILE);
    TRY(shard_count == 1 ? shard_write(&export->source, single.text, export->items, export->item_count, error)
                         : write_indexed(export, shard_count, error));
    path_text path = path_join(export->folder, "config.json");
    return export_config(export->source.network, common_dtype(export), path.text, error);
}

static bool belongs_to_adapter(const model *self, const model_tensor *tensor)
{
    const char *name = tensor->name.text;
    return tensor->role == ROLE_ADAPTER || tensor->role == ROLE_TOKEN_ROWS ||
           (!model_reads_tokens(self) && is_in_head(self, name)) || adapter_saves_module(self, name) ||
           is_from_adapter(find_stored(self, name));
}

/* An adapter that was opened keeps its names, which go with the targets in its configuration. `name` is the
 * tensor's own or its tied one. */
static tensor_name name_in_adapter(const model *self, const model_tensor *tensor, const char *name)
{
    tensor_name usual = spell_for_adapter(self, name, SPELLING_MODULE);
    if (tensor->role == ROLE_ADAPTED_TABLE) {
        return name_replace(usual, ".weight", WRAPPED_TABLE_SUFFIX);
    }
    const stored_tensor *stored = find_in_adapter(self, name);
    return stored ? name_from(stored->name) : usual;
}

static void list_adapter(exporter *export)
{
    const model *self = export->source.network;
    for (int32_t i = 0; i < export->tensors.count; i++) {
        const model_tensor *tensor = &export->tensors.items[i];
        const char *tied = tied_name_of(self, tensor->name.text);
        if (belongs_to_adapter(self, tensor)) {
            add_item(export, name_in_adapter(self, tensor, tensor->name.text), tensor);
        }
        if (tied && find_in_adapter(self, tied)) {
            add_item(export, name_in_adapter(self, tensor, tied), tensor);
        }
    }
}

static trainrt_status write_adapter(const exporter *export, trainrt_error *error)
{
    const model *self = export->source.network;
    path_text path = path_join(export->folder, ADAPTER_WEIGHT_FILE);
    TRY(shard_write(&export->source, path.text, export->items, export->item_count, error));
    if (!model_reads_tokens(self)) {
        path = path_join(export->folder, ADAPTER_BASE_CONFIG_FILE);
        TRY(export_config(self, common_dtype(export), path.text, error));
    }
    return adapter_write_config(self, &export->tensors, export->folder, error);
}

/* A folder that is gone would otherwise pass for one without a tokenizer. It may be NULL. */
static trainrt_status check_still_there(const char *folder, trainrt_error *error)
{
    return folder == NULL || path_is_folder(folder)
               ? TRAINRT_OK
               : FAIL(error, TRAINRT_IO_ERROR, "%s is no longer there, and the export needs its files",
                      folder);
}

static trainrt_status write_folder(const exporter *export, trainrt_error *error)
{
    const model *self = export->source.network;
    const opened_model *opened = opened_of(self);
    const model_export_options *options = &export->options;
    if (opened->lora_rank > 0 && !options->merges_lora && !opened->weights) {
        model_say(self, TRAINRT_NOTE, "%s has no stored weights for an adapter to go with, so LoRA is merged",
                  self->name);
    }
    const char *tokenizer_folder = options->tokenizer_folder ? options->tokenizer_folder : opened->folder;
    TRY(check_still_there(opened->folder, error));
    TRY(check_still_there(tokenizer_folder, error));
    TRY(export->source.is_adapter ? write_adapter(export, error) : write_whole_model(export, error));
    TRY(generation_export(self, export->folder, export->source.is_adapter, error));
    TRY(companions_copy(tokenizer_folder, COMPANIONS_OF_TOKENIZER, export->folder, error));
    return companions_copy(opened->folder, COMPANIONS_OF_PROCESSOR, export->folder, error);
}

/* By insertion, which keeps the order of those with equally wide types. */
static void put_wider_first(exported_tensor *items, int32_t count)
{
    for (int32_t i = 1; i < count; i++) {
        exported_tensor item = items[i];
        int32_t place = i;
        while (place > 0 && items[place - 1].type->block_bytes < item.type->block_bytes) {
            place--;
        }
        memmove(items + place + 1, items + place, (size_t)(i - place) * sizeof *items);
        items[place] = item;
    }
}

/* Lists what an export holds. It needs exporter_release after a failure too. */
static trainrt_status exporter_start(exporter *export, const model *self, trainrt_trainer *trainer,
                                     model_export_options options, trainrt_error *error)
{
    const opened_model *opened = opened_of(self);
    options.shard_bytes = options.shard_bytes > 0 ? options.shard_bytes : USUAL_SHARD_BYTES;
    *export =
        (exporter){.source = {self, trainer,
                              .is_adapter = opened->lora_rank > 0 && !options.merges_lora && opened->weights},
                   .options = options};
    if (!dtype_exists(options.dtype) || !dtype_of(options.dtype)->from_f32) {
        return FAIL(error, TRAINRT_INVALID, "weights are exported as f32, bf16 or f16");
    }
    TRY(model_take_inventory(self, &export->tensors, error));
    export->source.has_quantized_base = inventory_is_quantized(&export->tensors);
    export->items = NEW_ARRAY(exported_tensor, 2 * export->tensors.count);
    if (!export->items) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    if (export->source.is_adapter) {
        list_adapter(export);
    } else {
        TRY(list_whole_model(export, error));
    }
    put_wider_first(export->items, export->item_count);
    return TRAINRT_OK;
}

static void exporter_release(exporter *export)
{
    memory_free(export->items);
    memory_free(export->tensors.items);
}

trainrt_status model_export(const model *self, trainrt_trainer *trainer, const char *folder,
                            model_export_options options, trainrt_error *error)
{
    exporter export;
    trainrt_status status = exporter_start(&export, self, trainer, options, error);
    export.folder = folder;
    status = status == TRAINRT_OK ? write_folder(&export, error) : status;
    exporter_release(&export);
    return status;
}

trainrt_status model_export_bytes(const model *self, trainrt_trainer *trainer, model_export_options options,
                                  int64_t *bytes, trainrt_error *error)
{
    exporter export;
    trainrt_status status = exporter_start(&export, self, trainer, options, error);
    *bytes = 0;
    for (int32_t i = 0; i < export.item_count; i++) {
        *bytes += ENTRY_BYTES + exported_bytes(&export.items[i]);
    }
    exporter_release(&export);
    return status;
}
