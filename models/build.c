/* Builds a model's graph, and checks it against its weights and what freezes and quantises them. */
#include "base/memory.h"
#include "models/family.h"
#include "models/graph/builder.h"
#include "models/graph/forward.h"
#include "models/hub/quantization.h"
#include "models/import/import.h"
#include "models/names.h"
#include "models/opened.h"

static trainrt_status check_pattern(const model *self, const inventory *tensors, const char *pattern,
                                    trainrt_error *error)
{
    for (int32_t i = 0; i < tensors->count; i++) {
        const model_tensor *tensor = &tensors->items[i];
        if (!is_buffer(tensor->role) && pattern_matches(self, pattern, tensor->name.text)) {
            return TRAINRT_OK;
        }
    }
    return FAIL(error, TRAINRT_INVALID,
                "the pattern '%s' matches no parameter of %s to freeze; the names are like %s, %s and %s",
                pattern, self->name, tensors->items[0].name.text,
                tensors->items[tensors->count / 2].name.text, tensors->items[tensors->count - 1].name.text);
}

static trainrt_status check_freezing(const model *self, const inventory *tensors, trainrt_error *error)
{
    const string_list *patterns = &opened_of(self)->frozen_patterns;
    for (int32_t i = 0; i < patterns->count; i++) {
        TRY(check_pattern(self, tensors, patterns->items[i], error));
    }
    for (int32_t i = 0; i < tensors->count; i++) {
        if (tensors->items[i].is_trained) {
            return TRAINRT_OK;
        }
    }
    return opened_of(self)->evaluates_only
               ? TRAINRT_OK
               : FAIL(error, TRAINRT_INVALID, "every parameter of %s is frozen, so there is nothing to train",
                      self->name);
}

/* What an adapter trains whole, it trains from the dequantised values. */
static bool trains_quantized_weight(const model *self, const model_tensor *tensor)
{
    const stored_tensor *stored = find_stored(self, tensor->name.text);
    return tensor->is_trained && stored && stored->nf4 && opened_of(self)->lora_rank == 0 &&
           (model_reads_tokens(self) || !is_in_head(self, tensor->name.text));
}

static trainrt_status check_quantization(const model *self, const inventory *tensors, trainrt_error *error)
{
    const opened_model *opened = opened_of(self);
    bool is_transformer = self->family->keys & KEY_HEADS;
    bool is_configured = is_transformer && quantization_is_configured(opened->config);
    bool is_quantized = inventory_is_quantized(tensors);
    bool trains_quantized = is_configured && !opened->weights && !is_quantized;
    for (int32_t i = 0; i < tensors->count; i++) {
        trains_quantized = trains_quantized || trains_quantized_weight(self, &tensors->items[i]);
    }
    if (trains_quantized) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the linear weights of %s are stored in NF4, which cannot be trained; add --lora RANK, or name "
            "the 16-bit model to train them in full",
            self->name);
    }
    if (!opened->quantizes || is_quantized) {
        return TRAINRT_OK;
    }
    if (!is_transformer) {
        return FAIL(error, TRAINRT_INVALID,
                    "--quantize is for a transformer's linear layers, and %s is no transformer", self->name);
    }
    return FAIL(error, TRAINRT_INVALID,
                "--quantize is for frozen linear weights, and %s has none; add --lora RANK, or --freeze some "
                "of its blocks",
                self->name);
}

trainrt_status model_build(const model *self, int64_t batch, int64_t sequence, trainrt_graph **graph,
                           trainrt_error *error)
{
    inventory tensors;
    TRY(forward_build(self, batch, sequence, graph, &tensors, error));
    trainrt_status status = import_check(self, &tensors, error);
    status = status == TRAINRT_OK ? check_freezing(self, &tensors, error) : status;
    status = status == TRAINRT_OK ? check_quantization(self, &tensors, error) : status;
    memory_free(tensors.items);
    if (status != TRAINRT_OK) {
        trainrt_graph_destroy(*graph);
        *graph = NULL;
    }
    return status;
}
