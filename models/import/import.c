/* Streams the weights that a trainer does not read in place into it, and hashes them as they pass. */
#include "models/import/import.h"

#include <string.h>
#include <xxhash.h>

#include "base/json/writer.h"
#include "base/memory.h"
#include "base/text.h"
#include "models/graph/forward.h"
#include "models/import/quantizer.h"
#include "models/names.h"
#include "models/opened.h"
#include "models/safetensors/nf4_parts.h"
#include "models/safetensors/pieces.h"
#include "models/safetensors/reader.h"
#include "models/state.h"

#define SAMPLE_BYTES (4 * KIB)
#define SAMPLES_OF_A_TENSOR 4

trainrt_status import_counter(const stored_tensor *stored, int64_t *count, trainrt_error *error)
{
    *count = 0;
    if (!stored || !text_equal(stored->type->safetensors_name, "I64") || stored->shape.rank != 0) {
        return TRAINRT_OK;
    }
    weight_reader reader = {0};
    trainrt_status status = weight_reader_read(&reader, stored, 0, sizeof *count, count, error);
    weight_reader_close(&reader);
    return status;
}

typedef struct {
    trainrt_trainer *trainer; /* NULL: the weights are only hashed */
    XXH3_state_t *hash;       /* of the names and the values, as the graph has them */
    float *buffer;            /* two pieces long */
    weight_reader reader;
    const model_tensor *tensor;
    const stored_tensor *stored;
    bool is_sampled; /* the tensor's values do not go into the hash as they pass */
    quantizer nf4;   /* for a tensor of that dtype */
} loader;

/* Spoils `values`. */
static trainrt_status put_values(loader *from, int64_t first, float *values, int64_t count,
                                 trainrt_error *error)
{
    if (from->tensor->dtype == TRAINRT_NF4) {
        return quantizer_add(&from->nf4, values, count, error);
    }
    if (!from->is_sampled) {
        XXH3_64bits_update(from->hash, values, (size_t)count * sizeof *values);
    }
    return from->trainer
               ? state_write_floats(from->trainer, from->tensor->name.text, first, count, values, error)
               : TRAINRT_OK;
}

/* Copies all of `form`, from and to the given elements of the two tensors. */
static trainrt_status copy_form(loader *from, const stored_form *form, int64_t stored_first,
                                int64_t graph_first, trainrt_error *error)
{
    for (piece part = piece_at(form, 0); part.count > 0; part = piece_at(form, part.first + part.count)) {
        for (int64_t run = 0; run < part.run_count; run++) {
            TRY(weight_reader_read_run(&from->reader, from->stored,
                                       stored_first + part.stored_first + run * part.run_stride,
                                       part.run_elements, from->buffer + run * part.run_elements, error));
        }
        float *values = piece_to_graph_order(part, from->buffer, from->buffer + PIECE_ELEMENTS);
        TRY(put_values(from, graph_first + part.first, values, part.count, error));
        /* The runs of the next piece lie between these, on the same pages. */
        if (part.run_count == 1) {
            weight_reader_advance(&from->reader);
        }
    }
    weight_reader_advance(&from->reader);
    return TRAINRT_OK;
}

static trainrt_status copy_row(loader *from, int64_t stored_row, int64_t graph_row, trainrt_error *error)
{
    const stored_form *whole = &from->tensor->form;
    int64_t elements = shape_elements(&whole->shape) / whole->shape.dims[0];
    stored_form row = {{1, {elements}}, whole->rows, elements / whole->rows};
    return copy_form(from, &row, stored_row * elements, graph_row * elements, error);
}

static trainrt_status copy_head_rows(loader *from, const int64_t *stored_rows, trainrt_error *error)
{
    for (int64_t i = 0; i < from->tensor->form.shape.dims[0]; i++) {
        TRY(copy_row(from, stored_rows[i], i, error));
    }
    return TRAINRT_OK;
}

static trainrt_status copy_token_rows(const model *self, loader *from, trainrt_error *error)
{
    token_table_kind kind = token_table_of(self, from->tensor->name.text);
    const token_rows *rows = &opened_of(self)->token_rows[kind];
    for (int32_t i = 0; i < rows->stored_count; i++) {
        TRY(copy_row(from, i, i, error));
    }
    from->stored = find_stored(self, token_table_name(self, kind));
    for (int32_t i = rows->stored_count; i < rows->tokens.count; i++) {
        TRY(copy_row(from, rows->tokens.items[i], i, error));
    }
    return TRAINRT_OK;
}

static trainrt_status write_redirects(const model *self, loader *from, trainrt_error *error)
{
    const token_list *tokens =
        &opened_of(self)->token_rows[token_table_of(self, from->tensor->name.text)].tokens;
    const stored_form *form = &from->tensor->form;
    for (piece part = piece_at(form, 0); part.count > 0; part = piece_at(form, part.first + part.count)) {
        memset(from->buffer, 0, (size_t)part.count * sizeof *from->buffer);
        for (int32_t i = 0; i < tokens->count; i++) {
            if (tokens->items[i] >= part.first && tokens->items[i] < part.first + part.count) {
                from->buffer[tokens->items[i] - part.first] = (float)(i + 1);
            }
        }
        TRY(put_values(from, part.first, from->buffer, part.count, error));
    }
    return TRAINRT_OK;
}

/* Evenly spaced runs of its bytes, which are all of a small tensor. */
static trainrt_status hash_samples(loader *from, const stored_tensor *stored, trainrt_error *error)
{
    int64_t bytes = stored_bytes(stored);
    int64_t stride_bytes = size_max(size_divide_up(bytes, SAMPLES_OF_A_TENSOR), SAMPLE_BYTES);
    XXH3_64bits_update(from->hash, stored->type->name, strlen(stored->type->name) + 1);
    for (int64_t offset_bytes = 0; offset_bytes < bytes; offset_bytes += stride_bytes) {
        int64_t sample_bytes = size_min(bytes - offset_bytes, SAMPLE_BYTES);
        TRY(weight_reader_read(&from->reader, stored, offset_bytes, sample_bytes, from->buffer, error));
        XXH3_64bits_update(from->hash, from->buffer, (size_t)sample_bytes);
    }
    return TRAINRT_OK;
}

static trainrt_status copy_whole(loader *from, trainrt_error *error)
{
    stored_form form = import_form(from->tensor, from->stored);
    if (from->tensor->dtype != TRAINRT_NF4) {
        return copy_form(from, &form, 0, 0, error);
    }
    quantizer_release(&from->nf4);
    TRY(quantizer_start(&from->nf4, from->trainer, from->tensor->name.text, from->stored, error));
    TRY(from->stored->nf4 ? quantizer_copy(&from->nf4, &from->reader, error)
                          : copy_form(from, &form, 0, 0, error));
    return quantizer_finish(&from->nf4, error);
}

static trainrt_status load_frozen_matrix(loader *from, trainrt_error *error)
{
    TRY(hash_samples(from, from->stored, error));
    TRY(from->stored->nf4 ? hash_samples(from, &from->stored->nf4->scales, error) : TRAINRT_OK);
    return from->trainer && !from->tensor->is_in_file ? copy_whole(from, error) : TRAINRT_OK;
}

static trainrt_status load_tensor(const model *self, loader *from, const model_tensor *tensor,
                                  trainrt_error *error)
{
    const int64_t *head_rows = opened_of(self)->head_rows;
    from->tensor = tensor;
    from->stored = find_stored(self, tensor->name.text);
    from->is_sampled = false;
    XXH3_64bits_update(from->hash, tensor->name.text, strlen(tensor->name.text) + 1);
    if (tensor->role == ROLE_TOKEN_ROWS) {
        return copy_token_rows(self, from, error);
    }
    if (tensor->role == ROLE_REDIRECTS) {
        return write_redirects(self, from, error);
    }
    if (head_rows && is_in_head(self, tensor->name.text)) {
        return copy_head_rows(from, head_rows, error);
    }
    from->is_sampled = tensor->is_frozen && tensor->form.shape.rank > 1;
    return from->is_sampled ? load_frozen_matrix(from, error) : copy_whole(from, error);
}

/* Neither the layout of the file counts, nor the key that tells where the model lies. */
static trainrt_status hash_document(XXH3_state_t *hash, const json_t *document, const char *path_key,
                                    trainrt_error *error)
{
    if (!document) {
        return TRAINRT_OK;
    }
    json_t *copy = json_deep_copy(document);
    json_object_del(copy, path_key);
    byte_list text = {0};
    trainrt_status status = json_write_tree(&text, copy, JSON_COMPACT | JSON_SORT_KEYS, error);
    XXH3_64bits_update(hash, text.items, (size_t)text.count);
    memory_free(text.items);
    json_decref(copy);
    return status;
}

static trainrt_status load_all(const model *self, const inventory *tensors, loader *from,
                               trainrt_error *error)
{
    opened_model *opened = self->opened;
    TRY(import_check(self, tensors, error));
    if (from->trainer) {
        TRY(import_explain(self, tensors, error));
    }
    XXH3_64bits_reset(from->hash);
    TRY(hash_document(from->hash, opened->config, "_name_or_path", error));
    TRY(hash_document(from->hash, opened->adapter_config, "base_model_name_or_path", error));
    for (int32_t i = 0; i < tensors->count; i++) {
        if (is_loaded(self, &tensors->items[i])) {
            TRY(load_tensor(self, from, &tensors->items[i], error));
        }
    }
    TRY(opened->weights ? weight_files_check_unchanged(opened->weights, error) : TRAINRT_OK);
    opened->weights_hash = XXH3_64bits_digest(from->hash);
    opened->has_weights_hash = true;
    return TRAINRT_OK;
}

static trainrt_status stream_weights(const model *self, trainrt_trainer *trainer, trainrt_error *error)
{
    inventory tensors;
    TRY(model_take_inventory(self, &tensors, error));
    loader from = {trainer, XXH3_createState(), .buffer = NEW_ARRAY(float, 2 * PIECE_ELEMENTS)};
    trainrt_status status =
        from.hash && from.buffer ? load_all(self, &tensors, &from, error) : FAIL_OUT_OF_MEMORY(error);
    weight_reader_close(&from.reader);
    quantizer_release(&from.nf4);
    XXH3_freeState(from.hash);
    memory_free(from.buffer);
    memory_free(tensors.items);
    return status;
}

trainrt_status model_load(const model *self, trainrt_trainer *trainer, trainrt_error *error)
{
    return opened_of(self)->weights ? stream_weights(self, trainer, error) : TRAINRT_OK;
}

trainrt_status model_weights_hash(const model *self, uint64_t *hash, trainrt_error *error)
{
    const opened_model *opened = opened_of(self);
    if (opened->config && !opened->has_weights_hash) {
        TRY(stream_weights(self, NULL, error));
    }
    *hash = opened->weights_hash;
    return TRAINRT_OK;
}
