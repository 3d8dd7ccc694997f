/* Writes one safetensors file from a trainer. */
#ifndef MODELS_EXPORT_SHARD_H
#define MODELS_EXPORT_SHARD_H

#include "base/dtype.h"
#include "models/inventory.h"

/* A tensor of the graph, or else a scalar of I64. */
typedef struct {
    tensor_name name; /* in the file */
    const model_tensor *tensor;
    const dtype_traits *type;
    int64_t count;
} exported_tensor;

typedef struct {
    const model *network;
    trainrt_trainer *trainer;
    bool is_adapter; /* else what an adapter changes is merged into the weights */
    bool has_quantized_base;
} export_source;

int64_t exported_bytes(const exported_tensor *item);
/* Makes a new file, and syncs it. It leaves none of it in the page cache. Wider types must come before
 * narrower ones, so that every tensor is aligned. */
trainrt_status shard_write(const export_source *source, const char *path, const exported_tensor *items,
                           int32_t count, trainrt_error *error);

#endif
