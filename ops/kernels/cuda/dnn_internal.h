/* What dnn_graph.c, which describes graphs, shares with dnn_engine.c, which plans and runs them. */
#ifndef OPS_KERNELS_CUDA_DNN_INTERNAL_H
#define OPS_KERNELS_CUDA_DNN_INTERNAL_H

#include "ops/kernels/cuda/dnn.h"

#define DNN_MOST_CONSTANTS 8
#define DNN_MOST_OPERATIONS 40
#define DNN_MOST_DESCRIPTORS (4 * DNN_MOST_OPERATIONS)

/* cuDNN knows a tensor by an id. The operands have the first ids, in the order of their slots. Constants and
 * virtual tensors have the later ones. */
enum {
    DNN_FIRST_OPERAND_ID = 1,
    DNN_FIRST_CONSTANT_ID = DNN_FIRST_OPERAND_ID + DNN_MOST_OPERANDS,
    DNN_FIRST_VIRTUAL_ID = DNN_FIRST_CONSTANT_ID + DNN_MOST_CONSTANTS,
};

typedef union {
    float real;
    int32_t integer;
} dnn_scalar;

struct dnn_graph {
    const cuda_context *context;
    trainrt_error failure;
    bool unsupported; /* cuDNN found no fault with the description, but cannot do what it says */

    cudnnBackendDescriptor_t owned[DNN_MOST_DESCRIPTORS];
    cudnnBackendDescriptor_t operations[DNN_MOST_OPERATIONS];
    dnn_scalar constants[DNN_MOST_CONSTANTS];
    int32_t owned_count;
    int32_t operation_count;
    int32_t constant_count;
    int32_t operand_count;

    cudnnBackendDescriptor_t configuration;
    cudnnBackendDescriptor_t plan;
    int64_t workspace_bytes;
};

/* One attribute of a descriptor. It is left out if its count is 0. */
typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} dnn_attribute;

/* Creates a descriptor, sets its attributes and finalises it. After a failure `*descriptor` is NULL. */
cudnnStatus_t dnn_build(cudnnBackendDescriptorType_t type, const dnn_attribute *attributes,
                        size_t attribute_count, cudnnBackendDescriptor_t *descriptor);
/* The same for a descriptor that the graph owns. NULL if it, or anything before it, failed. */
cudnnBackendDescriptor_t dnn_add(dnn_graph *graph, cudnnBackendDescriptorType_t type,
                                 const dnn_attribute *attributes, size_t attribute_count);
/* Takes NULL. */
void dnn_release(cudnnBackendDescriptor_t descriptor);

static inline bool dnn_is_unsupported(cudnnStatus_t result)
{
    return CUDNN_STATUS_CATEGORY(result) == CUDNN_STATUS_NOT_SUPPORTED;
}

static inline dnn_attribute dnn_link(cudnnBackendAttributeName_t name,
                                     const cudnnBackendDescriptor_t *descriptor)
{
    return (dnn_attribute){name, CUDNN_TYPE_BACKEND_DESCRIPTOR, descriptor != NULL ? 1 : 0, descriptor};
}

#endif
