/* The slicer cuts nodes by rows, so that no activation is larger than a limit. The cuts follow from shapes
 * and the limit alone, never from a budget. */
#ifndef OPS_SLICE_SLICE_H
#define OPS_SLICE_SLICE_H

#include "ops/graph/graph.h"

/* Fills the empty graph `sliced`. It leaves out what nothing needs, and has only nodes with kernels. */
void slice_graph(step_graph *whole, int64_t limit_bytes, step_graph *sliced);

#endif
