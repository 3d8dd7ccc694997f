/* Describing tensors and operations to cuDNN. */
#include <assert.h>

#include "base/memory.h"
#include "ops/kernels/cuda/dnn_internal.h"

#define LEAST_ALIGNMENT_BYTES 16

static const cudnnDataType_t arithmetic_type = CUDNN_DATA_FLOAT;

trainrt_status dnn_check(cudnnStatus_t result, const char *action, trainrt_error *error)
{
    if (result == CUDNN_STATUS_SUCCESS) {
        return TRAINRT_OK;
    }
    char detail[400] = "";
    cudnnGetLastErrorString(detail, sizeof detail);
    bool lacks_memory = result == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                        result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    trainrt_status status = lacks_memory ? TRAINRT_OUT_OF_MEMORY : TRAINRT_DEVICE_ERROR;
    error_set(error, status, "cannot %s: %s%s%s", action, cudnnGetErrorString(result), detail[0] ? "; " : "",
              detail);
    return status;
}

void dnn_release(cudnnBackendDescriptor_t descriptor)
{
    if (descriptor != NULL) {
        (void)cudnnBackendDestroyDescriptor(descriptor);
    }
}

cudnnStatus_t dnn_build(cudnnBackendDescriptorType_t type, const dnn_attribute *attributes,
                        size_t attribute_count, cudnnBackendDescriptor_t *descriptor)
{
    cudnnBackendDescriptor_t built = NULL;
    cudnnStatus_t result = cudnnBackendCreateDescriptor(type, &built);
    for (size_t i = 0; i < attribute_count && result == CUDNN_STATUS_SUCCESS; i++) {
        const dnn_attribute *attribute = &attributes[i];
        if (attribute->count > 0) {
            result = cudnnBackendSetAttribute(built, attribute->name, attribute->type, attribute->count,
                                              attribute->values);
        }
    }
    if (result == CUDNN_STATUS_SUCCESS) {
        result = cudnnBackendFinalize(built);
    }
    if (result != CUDNN_STATUS_SUCCESS) {
        dnn_release(built);
        built = NULL;
    }
    *descriptor = built;
    return result;
}

cudnnBackendDescriptor_t dnn_add(dnn_graph *graph, cudnnBackendDescriptorType_t type,
                                 const dnn_attribute *attributes, size_t attribute_count)
{
    if (graph->failure.status != TRAINRT_OK || graph->unsupported) {
        return NULL;
    }
    assert(graph->owned_count < DNN_MOST_DESCRIPTORS);
    cudnnBackendDescriptor_t descriptor;
    cudnnStatus_t result = dnn_build(type, attributes, attribute_count, &descriptor);
    if (dnn_is_unsupported(result)) {
        graph->unsupported = true;
    } else if (dnn_check(result, "describe an op to cuDNN", &graph->failure) == TRAINRT_OK) {
        graph->owned[graph->owned_count++] = descriptor;
    }
    return descriptor;
}

trainrt_status dnn_graph_create(const cuda_context *context, dnn_graph **graph, trainrt_error *error)
{
    *graph = NEW(dnn_graph);
    if (*graph == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    (*graph)->context = context;
    return TRAINRT_OK;
}

void dnn_graph_destroy(dnn_graph *graph)
{
    if (graph == NULL) {
        return;
    }
    dnn_release(graph->plan);
    dnn_release(graph->configuration);
    for (int32_t i = graph->owned_count - 1; i >= 0; i--) {
        dnn_release(graph->owned[i]);
    }
    memory_free(graph);
}

static dnn_tensor add_tensor(dnn_graph *graph, int64_t id, dnn_layout layout, int64_t alignment_bytes)
{
    bool is_virtual = id >= DNN_FIRST_VIRTUAL_ID;
    bool is_by_value = id >= DNN_FIRST_CONSTANT_ID && !is_virtual;
    const dnn_attribute attributes[] = {
        {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id},
        {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &layout.type},
        {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, DNN_RANK, layout.dims},
        {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, DNN_RANK, layout.strides},
        {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment_bytes},
        {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &is_virtual},
        {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, &is_by_value},
    };
    return (dnn_tensor){dnn_add(graph, CUDNN_BACKEND_TENSOR_DESCRIPTOR, attributes, COUNT_OF(attributes)),
                        layout};
}

dnn_tensor dnn_operand(dnn_graph *graph, int32_t slot, dnn_layout layout, int64_t alignment_bytes)
{
    assert(slot < DNN_MOST_OPERANDS);
    graph->operand_count = (int32_t)size_max(graph->operand_count, slot + 1);
    return add_tensor(graph, DNN_FIRST_OPERAND_ID + slot, layout, alignment_bytes);
}

dnn_tensor dnn_virtual(dnn_graph *graph, dnn_layout layout)
{
    return add_tensor(graph, DNN_FIRST_VIRTUAL_ID + graph->owned_count, layout, LEAST_ALIGNMENT_BYTES);
}

static dnn_tensor add_constant(dnn_graph *graph, cudnnDataType_t type, dnn_scalar value)
{
    assert(graph->constant_count < DNN_MOST_CONSTANTS);
    int32_t index = graph->constant_count++;
    graph->constants[index] = value;
    dnn_layout scalar = {type, {1, 1, 1, 1}, {1, 1, 1, 1}};
    return add_tensor(graph, DNN_FIRST_CONSTANT_ID + index, scalar, LEAST_ALIGNMENT_BYTES);
}

dnn_tensor dnn_constant(dnn_graph *graph, float value)
{
    return add_constant(graph, CUDNN_DATA_FLOAT, (dnn_scalar){.real = value});
}

dnn_tensor dnn_integer(dnn_graph *graph, int32_t value)
{
    return add_constant(graph, CUDNN_DATA_INT32, (dnn_scalar){.integer = value});
}

static void add_operation(dnn_graph *graph, cudnnBackendDescriptorType_t type,
                          const dnn_attribute *attributes, size_t attribute_count)
{
    assert(graph->operation_count < DNN_MOST_OPERATIONS);
    graph->operations[graph->operation_count++] = dnn_add(graph, type, attributes, attribute_count);
}

dnn_tensor dnn_matmul(dnn_graph *graph, dnn_tensor left, dnn_tensor right, dnn_tensor result)
{
    dnn_attribute arithmetic = {CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &arithmetic_type};
    cudnnBackendDescriptor_t settings = dnn_add(graph, CUDNN_BACKEND_MATMUL_DESCRIPTOR, &arithmetic, 1);
    const dnn_attribute links[] = {
        dnn_link(CUDNN_ATTR_OPERATION_MATMUL_DESC, &settings),
        dnn_link(CUDNN_ATTR_OPERATION_MATMUL_ADESC, &left.descriptor),
        dnn_link(CUDNN_ATTR_OPERATION_MATMUL_BDESC, &right.descriptor),
        dnn_link(CUDNN_ATTR_OPERATION_MATMUL_CDESC, &result.descriptor),
    };
    add_operation(graph, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, links, COUNT_OF(links));
    return result;
}

/* The operands that a mode does not take are NULL. */
typedef struct {
    cudnnPointwiseMode_t mode;
    const cudnnBackendDescriptor_t *first;
    const cudnnBackendDescriptor_t *second;
    const cudnnBackendDescriptor_t *condition;
    const int64_t *axis;
} pointwise;

static dnn_tensor add_pointwise(dnn_graph *graph, pointwise operation, dnn_tensor result)
{
    /* Positions and comparisons are computed in the types of their results. */
    bool is_exact = result.layout.type == CUDNN_DATA_INT32 || result.layout.type == CUDNN_DATA_BOOLEAN;
    const dnn_attribute attributes[] = {
        {CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &operation.mode},
        {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1,
         is_exact ? &result.layout.type : &arithmetic_type},
        {CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, operation.axis != NULL ? 1 : 0, operation.axis},
    };
    cudnnBackendDescriptor_t settings =
        dnn_add(graph, CUDNN_BACKEND_POINTWISE_DESCRIPTOR, attributes, COUNT_OF(attributes));
    const dnn_attribute links[] = {
        dnn_link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, &settings),
        dnn_link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, operation.first),
        dnn_link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, operation.second),
        dnn_link(CUDNN_ATTR_OPERATION_POINTWISE_TDESC, operation.condition),
        dnn_link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, &result.descriptor),
    };
    add_operation(graph, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, links, COUNT_OF(links));
    return result;
}

dnn_tensor dnn_unary(dnn_graph *graph, cudnnPointwiseMode_t mode, dnn_tensor x, dnn_tensor result)
{
    return add_pointwise(graph, (pointwise){.mode = mode, .first = &x.descriptor}, result);
}

dnn_tensor dnn_binary(dnn_graph *graph, cudnnPointwiseMode_t mode, dnn_tensor a, dnn_tensor b,
                      dnn_tensor result)
{
    return add_pointwise(graph, (pointwise){.mode = mode, .first = &a.descriptor, .second = &b.descriptor},
                         result);
}

dnn_tensor dnn_select(dnn_graph *graph, dnn_tensor condition, dnn_tensor if_true, dnn_tensor if_false,
                      dnn_tensor result)
{
    pointwise operation = {.mode = CUDNN_POINTWISE_BINARY_SELECT,
                           .first = &if_true.descriptor,
                           .second = &if_false.descriptor,
                           .condition = &condition.descriptor};
    return add_pointwise(graph, operation, result);
}

dnn_tensor dnn_positions(dnn_graph *graph, dnn_tensor x, int64_t axis, dnn_tensor result)
{
    pointwise operation = {.mode = CUDNN_POINTWISE_GEN_INDEX, .first = &x.descriptor, .axis = &axis};
    return add_pointwise(graph, operation, result);
}

dnn_tensor dnn_reduce(dnn_graph *graph, cudnnReduceTensorOp_t mode, dnn_tensor x, dnn_tensor result)
{
    const dnn_attribute attributes[] = {
        {CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, &mode},
        {CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &arithmetic_type},
    };
    cudnnBackendDescriptor_t settings =
        dnn_add(graph, CUDNN_BACKEND_REDUCTION_DESCRIPTOR, attributes, COUNT_OF(attributes));
    const dnn_attribute links[] = {
        dnn_link(CUDNN_ATTR_OPERATION_REDUCTION_DESC, &settings),
        dnn_link(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, &x.descriptor),
        dnn_link(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, &result.descriptor),
    };
    add_operation(graph, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, links, COUNT_OF(links));
    return result;
}

dnn_tensor dnn_view(dnn_graph *graph, dnn_tensor x, dnn_tensor result)
{
    const dnn_attribute links[] = {
        dnn_link(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, &x.descriptor),
        dnn_link(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, &result.descriptor),
    };
    add_operation(graph, CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, links, COUNT_OF(links));
    return result;
}

/* cuDNN has other names for the same six things in each direction. */
typedef struct {
    cudnnBackendDescriptorType_t operation;
    cudnnBackendAttributeName_t settings, x, weight, y, result_weight, base_weight;
} convolution_names;

static const convolution_names names_by_direction[] = {
    [DNN_FORWARD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    [DNN_BACKWARD_INPUT] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    [DNN_BACKWARD_WEIGHT] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
};

void dnn_convolve(dnn_graph *graph, const dnn_convolution *convolution)
{
    const int64_t axes = 2;
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const int64_t strides[] = {convolution->stride, convolution->stride};
    const int64_t dilations[] = {1, 1};
    const dnn_attribute attributes[] = {
        {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &axes},
        {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &arithmetic_type},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, axes, strides},
        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, axes, convolution->paddings},
        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, axes, convolution->paddings},
        {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, axes, dilations},
    };
    cudnnBackendDescriptor_t settings =
        dnn_add(graph, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, attributes, COUNT_OF(attributes));

    const convolution_names *names = &names_by_direction[convolution->direction];
    const float result_weight = 1.0F;
    const float base_weight = convolution->accumulates ? 1.0F : 0.0F;
    const dnn_attribute links[] = {
        dnn_link(names->settings, &settings),
        dnn_link(names->x, &convolution->x.descriptor),
        dnn_link(names->weight, &convolution->weight.descriptor),
        dnn_link(names->y, &convolution->y.descriptor),
        {names->result_weight, CUDNN_TYPE_FLOAT, 1, &result_weight},
        {names->base_weight, CUDNN_TYPE_FLOAT, 1, &base_weight},
    };
    add_operation(graph, names->operation, links, COUNT_OF(links));
}
