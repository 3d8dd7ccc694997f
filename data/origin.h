/* Goes from a user's paths to their samples. */
#ifndef DATA_ORIGIN_H
#define DATA_ORIGIN_H

#include "data/images/origin.h"
#include "data/samples/format.h"

typedef struct {
    const char *const *paths;
    int32_t count;
    data_split split;
    bool needs_split; /* a path without the split gives nothing; or else, what it has */
    bool is_for_testing;
} origin_request;

/* Whether any path is a folder with the split, such as val.bin beside train.bin, or MNIST's t10k files. */
trainrt_status origin_has_split(data_context *context, origin_request request, bool *has_split,
                                trainrt_error *error);
/* Finds each path's format from its content, and joins their samples in order. */
trainrt_status origin_open(data_context *context, origin_request request, sample_set *set,
                           trainrt_error *error);

#endif
