/* cuDNN's operations, from their definitions, on tensors that are held densely as floats. */
#ifndef TESTS_CUDA_EMULATOR_CUDNN_OPERATIONS_H
#define TESTS_CUDA_EMULATOR_CUDNN_OPERATIONS_H

#include "tests/cuda/emulator/cudnn_records.h"

#define RANK 4
#define MOST_OPERATION_INPUTS 3

typedef struct {
    int64_t id;
    cudnnDataType_t type;
    const int64_t *dims;
    const int64_t *strides;
    bool is_virtual;
    bool is_by_value;
    void *address;  /* unless it is either of those */
    float constant; /* if it is by value */
    bool is_output;
    float *values; /* in the order of `dims`, once they are known */
} graph_tensor;

typedef struct graph_operation graph_operation;

/* An attribute of 0 is none. */
typedef struct {
    void (*compute)(const graph_operation *operation);
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t settings;
    cudnnBackendAttributeName_t output;
    cudnnBackendAttributeName_t inputs[MOST_OPERATION_INPUTS];
    cudnnBackendAttributeName_t alpha;
    cudnnBackendAttributeName_t beta;
} operation_kind;

/* Computing it fills the output's values, which are zero before. */
struct graph_operation {
    const operation_kind *kind;
    const record *settings;
    graph_tensor *inputs[MOST_OPERATION_INPUTS];
    graph_tensor *output;
    float alpha;
    float beta;
    bool on_tensor_cores;
};

/* NULL if it is not emulated. */
const operation_kind *find_operation_kind(cudnnBackendDescriptorType_t type);

static inline int64_t element_count(const graph_tensor *tensor)
{
    return tensor->dims[0] * tensor->dims[1] * tensor->dims[2] * tensor->dims[3];
}

/* The elements from the first in memory to the last. */
int64_t span_of(const graph_tensor *tensor);

/* Goes through a tensor's elements in the order of its dims, and keeps their offsets under other strides. */
typedef struct {
    const int64_t *dims;
    const int64_t *strides;
    int64_t position[RANK];
    int64_t offset;
} cursor;

static inline void cursor_advance(cursor *self)
{
    for (int axis = RANK - 1; axis >= 0; axis--) {
        self->offset += self->strides[axis];
        if (++self->position[axis] < self->dims[axis]) {
            return;
        }
        self->offset -= self->dims[axis] * self->strides[axis];
        self->position[axis] = 0;
    }
}

static inline cursor cursor_in_memory(const graph_tensor *tensor)
{
    return (cursor){.dims = tensor->dims, .strides = tensor->strides};
}

#endif
