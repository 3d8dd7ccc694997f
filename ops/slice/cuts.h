/* For the slicer: where to cut rows. */
#ifndef OPS_SLICE_CUTS_H
#define OPS_SLICE_CUTS_H

#include "ops/slice/partition.h"

typedef struct {
    int64_t limit_bytes; /* of a piece, unless it is one row */
    int64_t batch;
} cut_rule;

static inline bool role_has_rows(char role)
{
    return role == ROLE_ROWS || role == ROLE_OPTIONAL_ROWS;
}

/* For rows that have no cuts to follow. The bounds live in `g`. */
int64_t cuts_rows_per_piece(cut_rule rule, int64_t all_rows, int64_t row_bytes);
row_cuts cuts_for_rows(step_graph *g, cut_rule rule, int64_t rows, int64_t row_bytes);
/* For a node of the whole graph, whose inputs are already in the table. */
row_cuts cuts_for_node(const partition_table *table, cut_rule rule, const graph_node *node);

#endif
