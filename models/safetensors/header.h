/* Reads and checks the header of one safetensors file. */
#ifndef MODELS_SAFETENSORS_HEADER_H
#define MODELS_SAFETENSORS_HEADER_H

#include <jansson.h>

#include "models/safetensors/weight_files.h"

/* The one key of a header that is no tensor. */
#define HEADER_METADATA "__metadata__"

typedef struct {
    json_t *entries; /* by name; for json_decref */
    int64_t data_offset_bytes;
    int64_t data_bytes;
    struct stat file; /* as it was when the header was read */
} safetensors_header;

trainrt_status safetensors_read_header(const char *path, safetensors_header *header, trainrt_error *error);
/* Fills the type, shape and offset of a tensor from its entry, which must lie within the file. */
trainrt_status safetensors_describe(const safetensors_header *header, const json_t *entry,
                                    stored_tensor *tensor, trainrt_error *error);

#endif
