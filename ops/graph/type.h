/* The element type and shape under which an op sees a tensor. */
#ifndef OPS_GRAPH_TYPE_H
#define OPS_GRAPH_TYPE_H

#include <assert.h>
#include <stdbool.h>

#include "base/dtype.h"
#include "trainrt.h"

/* A rank of 0 marks an optional operand that is absent. Dimensions past the rank are 0. */
typedef struct {
    trainrt_dtype dtype;
    int32_t rank;
    int64_t dims[TRAINRT_MAX_RANK];
} tensor_type;

/* For code that addresses single elements, which it cannot do in a dtype with larger blocks. */
static inline int64_t dtype_element_bytes(trainrt_dtype dtype)
{
    assert(dtype_of(dtype)->block_elements == 1);
    return dtype_of(dtype)->block_bytes;
}

static inline bool type_is_present(const tensor_type *type)
{
    return type->rank > 0;
}

static inline int64_t type_elements(const tensor_type *type)
{
    int64_t elements = type_is_present(type) ? 1 : 0;
    for (int32_t axis = 0; axis < type->rank; axis++) {
        elements *= type->dims[axis];
    }
    return elements;
}

static inline int64_t type_bytes(const tensor_type *type)
{
    return dtype_storage_bytes(type->dtype, type_elements(type));
}

static inline int64_t type_last_dim(const tensor_type *type)
{
    return type->dims[type->rank - 1];
}

static inline trainrt_shape type_shape(const tensor_type *type)
{
    trainrt_shape shape = {type->rank, {0}};
    for (int32_t axis = 0; axis < type->rank; axis++) {
        shape.dims[axis] = type->dims[axis];
    }
    return shape;
}

/* TYPE(TRAINRT_F32, rows, columns), in C only. */
#define TYPE(element_type, ...)                                                                              \
    ((tensor_type){.dtype = (element_type),                                                                  \
                   .rank = (int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)),                    \
                   .dims = {__VA_ARGS__}})

#endif
