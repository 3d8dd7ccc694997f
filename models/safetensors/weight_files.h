/* The tensors in a model's safetensors files: what they are and where they lie. No data is read here. */
#ifndef MODELS_SAFETENSORS_WEIGHT_FILES_H
#define MODELS_SAFETENSORS_WEIGHT_FILES_H

#include <sys/stat.h>

#include "base/dtype.h"
#include "trainrt.h"

#define SINGLE_WEIGHT_FILE "model.safetensors"
#define WEIGHT_INDEX_FILE "model.safetensors.index.json"
/* A file begins with the length of its header, as a little-endian number of this size. */
#define HEADER_LENGTH_BYTES 8
/* The key in the metadata of an adapter's file that says "nf4" if it was trained on such a base. */
#define BASE_QUANTIZATION_KEY "base_quantization"

typedef struct {
    char *name;
    const char *path;
    const dtype_traits *type;
    trainrt_shape shape;   /* a scalar has the rank 0 */
    int64_t offset_bytes;  /* from the start of the file */
    struct nf4_parts *nf4; /* only if the type is nf4; `offset_bytes` is then that of the codes */
} stored_tensor;

typedef struct {
    stored_tensor *tensors; /* sorted by name */
    int32_t tensor_count;
    int32_t tensor_capacity;
    char **paths;
    int32_t path_count;
    int32_t path_capacity;
    struct stat *listed_files; /* for each path, the file that its tensors were listed from */
    int32_t listed_capacity;
    char base_quantization[16]; /* what the file that was added last has under that key; "" for nothing */
} weight_files;

/* Lists a folder's model.safetensors, or else the shards that its index names. */
trainrt_status weight_files_create(const char *folder, weight_files **files, trainrt_error *error);
/* Adds all tensors of another file. */
trainrt_status weight_files_add(weight_files *files, const char *path, trainrt_error *error);
/* Fails if a file was changed or replaced since it was listed, as its tensors may then lie elsewhere. */
trainrt_status weight_files_check_unchanged(const weight_files *files, trainrt_error *error);
void weight_files_destroy(weight_files *files);

/* NULL if there is none of that name. */
const stored_tensor *weight_files_find(const weight_files *files, const char *name);

/* For NF4, the bytes of its codes. */
int64_t stored_bytes(const stored_tensor *stored);
/* For a tensor whose type `stores_weights`. */
trainrt_dtype stored_dtype(const stored_tensor *stored);

#endif
