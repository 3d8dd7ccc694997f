/* Makes accumulation free where it can: the nodes that compute a gradient add it straight to its sum. */
#ifndef OPS_GROUP_SUMS_H
#define OPS_GROUP_SUMS_H

#include "ops/graph/graph.h"

/* Removes the `accumulate` node of each f32 sum whose gradient comes from one layer. That layer's nodes then
 * have the sum as their base and their output, so it must be 0 before an update's first micro-batch. If an
 * update `has_one_micro_batch`, the first of them takes no base, and so gives the bits that it would give
 * without a sum.
 *
 * The result says of each tensor whether it is such a sum. It lives in `scratch`. */
bool *sums_fuse(step_graph *g, bool has_one_micro_batch, step_graph *scratch);

#endif
