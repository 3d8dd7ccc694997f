/* For the slicer: where to cut rows. */
#ifndef OPS_SLICE_CUTS_H
#define OPS_SLICE_CUTS_H

#include "ops/slice/partition.h"

typedef struct {
    int64_t limit_bytes; /* of a piece, unless it is one row */
    int64_t batch;
    /* If samples are long, all nodes with a row for each token are cut alike, as if their rows had this many
     * bytes. No slice is then copied between them. Otherwise both are 0. */
    int64_t tokens;
    int64_t token_bytes;
} cut_rule;

static inline bool role_has_rows(char role)
{
    return role == ROLE_ROWS || role == ROLE_OPTIONAL_ROWS;
}

/* For rows that have no cuts to follow. The bounds live in `g`. */
int64_t cuts_rows_per_piece(cut_rule rule, int64_t all_rows, int64_t row_bytes);
row_cuts cuts_for_rows(step_graph *g, cut_rule rule, int64_t rows, int64_t row_bytes);
/* Raises `token_bytes` to the node's widest row, unless a sample would then have more than `most_pieces`. */
void cuts_make_room(cut_rule *rule, const graph_node *node, int64_t most_pieces);
/* For a node of the whole graph, whose inputs are already in the table. */
row_cuts cuts_for_node(const partition_table *table, cut_rule rule, const graph_node *node);

#endif
