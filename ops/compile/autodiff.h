/* Reverse-mode differentiation, which appends ordinary nodes. */
#ifndef OPS_COMPILE_AUTODIFF_H
#define OPS_COMPILE_AUTODIFF_H

#include "ops/graph/graph.h"

/* ---- For gradient rules. A gradient has the shape of the view that is passed. ---- */

/* False for an absent view. */
bool gradient_wanted(const step_graph *g, tensor_view x);
/* Absent if nothing has contributed to it. */
tensor_view gradient_of(const step_graph *g, tensor_view x);
/* Adds a contribution, if it is wanted. */
void gradient_add(step_graph *g, tensor_view x, tensor_view dx);

/* Takes the contributions so far, to be the base of a node whose result of `dtype` is then added. That saves
 * a pass over memory. Absent if there are none, or if they have another dtype. */
tensor_view gradient_take(step_graph *g, tensor_view x, trainrt_dtype dtype);

/* ---- For the passes that run autodiff ---- */

/* Starts the gradient of a loss at 1, or at this micro-batch's share of the batch. */
void autodiff_seed(step_graph *g, tensor_view loss);
/* Applies a forward node's rule, once. All nodes that read its outputs have had theirs applied. */
void autodiff_node(step_graph *g, graph_node *node);
/* Differentiates `loss` through the nodes from `first_node` on, in the middle of the forward pass. */
void autodiff_early(step_graph *g, tensor_view loss, int32_t first_node);

#endif
