/* Reverse-mode differentiation, which appends ordinary nodes. */
#ifndef OPS_COMPILE_AUTODIFF_H
#define OPS_COMPILE_AUTODIFF_H

#include "ops/graph/graph.h"

/* ---- For gradient rules. A gradient has the shape of the operand that is passed. ---- */

/* False for an absent operand. */
bool gradient_wanted(const step_graph *g, operand x);
/* Absent if nothing has contributed to it. */
operand gradient_of(const step_graph *g, operand x);
/* Adds a contribution, if it is wanted. */
void gradient_add(step_graph *g, operand x, operand dx);

/* Takes the contributions so far, to be the base of a node whose result of `dtype` is then added. That saves
 * a pass over memory. Absent if there are none, or if they have another dtype. */
operand gradient_take(step_graph *g, operand x, trainrt_dtype dtype);

/* ---- For those who drive it ---- */

/* Starts the gradient of a loss at 1, or at this part's share of the batch. */
void autodiff_seed(step_graph *g, operand loss);
/* Applies a forward node's rule, once. All nodes that read its outputs have had theirs applied. */
void autodiff_node(step_graph *g, graph_node *node);
/* Differentiates `loss` through the nodes from `first_node` on, in the middle of the forward pass. */
void autodiff_early(step_graph *g, operand loss, int32_t first_node);

#endif
