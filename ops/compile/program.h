/* From a model to the graph of one program. Expansion turns layers into nodes over slices of the weights,
 * autodiff and the optimizer append theirs, and the slicer cuts large activations. */
#ifndef OPS_COMPILE_PROGRAM_H
#define OPS_COMPILE_PROGRAM_H

#include "ops/compile/optimizer.h"
#include "ops/graph/graph.h"
#include "ops/graph/model.h"

typedef enum {
    PROGRAM_STEP,       /* forward, backward and update */
    PROGRAM_ACCUMULATE, /* forward and backward, into the sums of gradients */
    PROGRAM_EVALUATE,
} program_kind;

typedef struct {
    program_kind kind;
    bool accumulates; /* the sums of gradients exist, and a step adds to them first */
    bool frozen;      /* no program changes any state */
    trainrt_dtype dtype;
    int64_t slice_limit_bytes;
    optimizer optimizer;
} program_options;

static inline bool program_trains(const program_options *options)
{
    return options->kind != PROGRAM_EVALUATE;
}

/* Programs that differ only in `kind` have the same named tensors in the same order. Their controls,
 * inputs and state come first, with the same ids. Every node has a kernel. */
trainrt_status program_build(const trainrt_graph *model, const program_options *options, step_graph **built,
                             trainrt_error *error);

#endif
