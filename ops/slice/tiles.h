/* For the slicer: attention over a sample that is larger than the limit. */
#ifndef OPS_SLICE_TILES_H
#define OPS_SLICE_TILES_H

#include "ops/slice/cuts.h"

/* Whether the node is attention, forward or backward, and one sample of it is too large. */
bool tiles_are_needed(cut_rule rule, const graph_node *node);
/* The rule with common cuts for the tokens, if any node of the whole graph needs tiles. */
cut_rule tiles_align_tokens(cut_rule rule, const step_graph *whole);
/* Appends the node as tiles. `is_needed` goes by the whole graph's tensors. */
void tiles_emit(partition_table *table, cut_rule rule, const graph_node *node, const bool *is_needed);

#endif
