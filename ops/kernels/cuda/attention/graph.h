/* One piece of attention as a graph of cuDNN's. */
#ifndef OPS_KERNELS_CUDA_ATTENTION_GRAPH_H
#define OPS_KERNELS_CUDA_ATTENTION_GRAPH_H

#include "ops/kernels/cuda/attention/pieces.h"
#include "ops/kernels/cuda/dnn.h"

typedef struct {
    const attention_problem *problem;
    piece_form form;
    int64_t samples;
    int64_t key_heads; /* with all the heads that share them */
    dnn_graph *graph;
} attention_graph;

/* Adds the operations to the graph. Only the strides of `call` are read. Its results are bf16 and have no
 * bases. */
void attention_graph_describe(const attention_graph *self, const attention_call *call);
/* The views begin at the piece. Backward, `row_sums` has room for a float for each query of each head. */
trainrt_status attention_graph_run(const attention_graph *self, const attention_call *call, void *row_sums,
                                   trainrt_error *error);

#endif
