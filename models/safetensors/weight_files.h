/* The tensors in a model's safetensors files: what they are and where they lie. No data is read here. */
#ifndef MODELS_SAFETENSORS_WEIGHT_FILES_H
#define MODELS_SAFETENSORS_WEIGHT_FILES_H

#include "base/dtype.h"
#include "trainrt.h"

#define SINGLE_WEIGHT_FILE "model.safetensors"
#define WEIGHT_INDEX_FILE "model.safetensors.index.json"
/* A file begins with the length of its header, as a little-endian number of this size. */
#define HEADER_LENGTH_BYTES 8

typedef struct {
    char *name;
    const char *path;
    const dtype_traits *type;
    trainrt_shape shape;  /* a scalar has the rank 0 */
    int64_t offset_bytes; /* from the start of the file */
} stored_tensor;

typedef struct {
    stored_tensor *tensors; /* sorted by name */
    int32_t tensor_count;
    int32_t tensor_capacity;
    char **paths;
    int32_t path_count;
    int32_t path_capacity;
} weight_files;

/* Lists a folder's model.safetensors, or else the shards that its index names. */
trainrt_status weight_files_create(const char *folder, weight_files **files, trainrt_error *error);
/* Adds all tensors of another file. */
trainrt_status weight_files_add(weight_files *files, const char *path, trainrt_error *error);
void weight_files_destroy(weight_files *files);

/* NULL if there is none of that name. */
const stored_tensor *weight_files_find(const weight_files *files, const char *name);

#endif
