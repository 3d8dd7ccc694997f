/* Graphs of cuDNN operations: describing one, fixing its engine, and running it. */
#ifndef OPS_KERNELS_CUDA_DNN_H
#define OPS_KERNELS_CUDA_DNN_H

#include <cudnn_graph.h>

#include "ops/kernels/cuda/context.h"

#define DNN_RANK 4
#define DNN_MOST_OPERANDS 16

/* A graph remembers its first error, which dnn_choose_engine reports. After an error, every other call
 * on the graph does nothing. */
typedef struct dnn_graph dnn_graph;

/* Strides are in elements. */
typedef struct {
    cudnnDataType_t type;
    int64_t dims[DNN_RANK];
    int64_t strides[DNN_RANK];
} dnn_layout;

typedef struct {
    cudnnBackendDescriptor_t descriptor;
    dnn_layout layout;
} dnn_tensor;

typedef enum { DNN_FORWARD, DNN_BACKWARD_INPUT, DNN_BACKWARD_WEIGHT } dnn_direction;

typedef struct {
    dnn_direction direction;
    dnn_tensor x; /* or the gradient of each, as the direction has it */
    dnn_tensor weight;
    dnn_tensor y;
    int64_t stride;
    int64_t paddings[2]; /* along the height and the width */
    bool accumulates;    /* adds to what the result holds */
} dnn_convolution;

/* Engines are never taken that are not deterministic, that sum in less than f32, or that transform their
 * operands (Winograd, FFT), which costs digits. */
typedef struct {
    bool allows_tensor_cores;      /* which round f32 operands to TF32 */
    int64_t workspace_limit_bytes; /* if no engine keeps to it, the one that needs least is taken */
} dnn_wishes;

trainrt_status dnn_graph_create(const cuda_context *context, dnn_graph **graph, trainrt_error *error);
void dnn_graph_destroy(dnn_graph *graph);

/* A tensor in memory, whose address dnn_run finds at `slot`. Slots count up from 0 without gaps. */
dnn_tensor dnn_operand(dnn_graph *graph, int32_t slot, dnn_layout layout, int64_t alignment_bytes);
/* A tensor that exists only between operations. */
dnn_tensor dnn_virtual(dnn_graph *graph, dnn_layout layout);
dnn_tensor dnn_constant(dnn_graph *graph, float value);
dnn_tensor dnn_integer(dnn_graph *graph, int32_t value);

/* Each adds an operation that writes `result`, and returns that. */
dnn_tensor dnn_matmul(dnn_graph *graph, dnn_tensor left, dnn_tensor right, dnn_tensor result);
dnn_tensor dnn_unary(dnn_graph *graph, cudnnPointwiseMode_t mode, dnn_tensor x, dnn_tensor result);
dnn_tensor dnn_binary(dnn_graph *graph, cudnnPointwiseMode_t mode, dnn_tensor a, dnn_tensor b,
                      dnn_tensor result);
dnn_tensor dnn_select(dnn_graph *graph, dnn_tensor condition, dnn_tensor if_true, dnn_tensor if_false,
                      dnn_tensor result);
/* Every element's position along `axis`. */
dnn_tensor dnn_positions(dnn_graph *graph, dnn_tensor x, int64_t axis, dnn_tensor result);
/* Along the axes on which `result` has one element. */
dnn_tensor dnn_reduce(dnn_graph *graph, cudnnReduceTensorOp_t mode, dnn_tensor x, dnn_tensor result);
/* The same memory under the result's layout. */
dnn_tensor dnn_view(dnn_graph *graph, dnn_tensor x, dnn_tensor result);
void dnn_convolve(dnn_graph *graph, const dnn_convolution *convolution);

/* Takes the first acceptable engine in the order of cuDNN's heuristics, and times nothing. It succeeds, with
 * `*found` false, if cuDNN has none for the graph. */
trainrt_status dnn_choose_engine(dnn_graph *graph, dnn_wishes wishes, bool *found, trainrt_error *error);
int64_t dnn_workspace_bytes(const dnn_graph *graph);
trainrt_status dnn_run(const dnn_graph *graph, void *const *addresses, void *workspace, trainrt_error *error);

/* Like cuda_check. */
trainrt_status dnn_check(cudnnStatus_t result, const char *action, trainrt_error *error);

#endif
