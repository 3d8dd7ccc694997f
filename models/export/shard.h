/* Writes one safetensors file from a trainer. */
#ifndef MODELS_EXPORT_SHARD_H
#define MODELS_EXPORT_SHARD_H

#include "models/inventory.h"

/* A tensor of the graph, or else a scalar of I64. */
typedef struct {
    tensor_name name; /* in the file */
    const model_tensor *tensor;
    int64_t count;
} exported_tensor;

typedef struct {
    const model *network;
    trainrt_trainer *trainer;
    trainrt_dtype dtype;
    bool is_adapter; /* else what an adapter changes is merged into the weights */
} export_source;

int64_t exported_bytes(const export_source *source, const exported_tensor *item);
/* Makes a new file, and syncs it. It leaves none of it in the page cache. */
trainrt_status shard_write(const export_source *source, const char *path, const exported_tensor *items,
                           int32_t count, trainrt_error *error);

#endif
