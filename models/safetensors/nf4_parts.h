/* A weight in NF4, as bitsandbytes saves it: the codes under the weight's own name, and their scales and a
 * description in further tensors whose names begin with it. */
#ifndef MODELS_SAFETENSORS_NF4_PARTS_H
#define MODELS_SAFETENSORS_NF4_PARTS_H

#include "base/nf4.h"
#include "models/safetensors/weight_files.h"

typedef struct nf4_parts {
    stored_tensor scales;     /* "absmax": floats or, if they are nested, bytes that index `nested_levels` */
    int64_t blocks_per_scale; /* a file's block may be several of ours */
    bool is_nested;           /* the rest are for this "double quantisation" only */
    stored_tensor group_scales; /* "nested_absmax" */
    int64_t scales_per_group;
    float offset;
    float nested_levels[NF4_NESTED_LEVEL_COUNT];
} nf4_parts;

/* Checks the parts of each such weight, and gives it the type nf4, its true shape and its `nf4`. `*count` is
 * how many there are. */
trainrt_status nf4_parts_gather(weight_files *files, int32_t *count, trainrt_error *error);
/* Whether a stored tensor's name is that of a part other than the codes. */
bool nf4_parts_include(const char *name);
/* Whether a weight's codes and scales, one after the other, are the bytes of a trainer's tensor. */
bool nf4_parts_are_plain(const stored_tensor *weight);

#endif
