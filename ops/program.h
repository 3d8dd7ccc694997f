/* From a model to the graph of one program. Expansion turns layers into nodes over slices of the weights,
 * autodiff and the optimizer append theirs, the slicer cuts large activations, and grouping repeats the
 * result for each micro-batch. */
#ifndef OPS_PROGRAM_H
#define OPS_PROGRAM_H

#include "ops/compile/options.h"
#include "ops/graph/model.h"

/* Programs that differ only in `kind` have the same named tensors in the same order, but that PROGRAM_FINISH
 * has no outputs. Their controls, inputs and state come first, with the same ids. Every node has a kernel. */
trainrt_status program_build(const trainrt_graph *model, const program_options *options, step_graph **built,
                             trainrt_error *error);

#endif
