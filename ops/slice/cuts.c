/* Chooses pieces that stay within the limit, and that nest with those of the nodes before. */
#include "ops/slice/cuts.h"

#include "base/size.h"

typedef struct {
    int64_t rows;
    int64_t row_bytes;    /* of the widest row operand */
    int64_t shared_bytes; /* that every piece goes through again */
} node_extent;

static void measure_operands(const tensor_type *types, int32_t count, const char *roles, node_extent *extent)
{
    for (int32_t i = 0; i < count; i++) {
        if (type_is_present(&types[i]) && role_has_rows(op_role(roles, i))) {
            extent->rows = types[i].dims[0];
            extent->row_bytes = size_max(extent->row_bytes, type_bytes(&types[i]) / extent->rows);
        } else {
            extent->shared_bytes = size_max(extent->shared_bytes, type_bytes(&types[i]));
        }
    }
}

static node_extent extent_of(const graph_node *node)
{
    const op_signature *signature = &node->signature;
    node_extent extent = {.rows = 1, .row_bytes = 1};
    measure_operands(signature->inputs, signature->input_count, node->op->input_roles, &extent);
    measure_operands(signature->outputs, signature->output_count, node->op->output_roles, &extent);
    return extent;
}

static int64_t power_of_two_within(int64_t value)
{
    int64_t power = 1;
    while (power <= value / 2) {
        power *= 2;
    }
    return power;
}

/* Pieces are a power of two of samples, or a sample halved some times, so that the cuts of different nodes
 * nest and most slices pass from one to the next without a copy. */
int64_t cuts_rows_per_piece(cut_rule rule, int64_t all_rows, int64_t row_bytes)
{
    int64_t most_rows = size_max(rule.limit_bytes / size_max(row_bytes, 1), 1);
    if (all_rows <= most_rows) {
        return all_rows;
    }
    int64_t rows = all_rows % rule.batch == 0 ? all_rows / rule.batch : 1;
    if (rows <= most_rows) {
        return rows * power_of_two_within(most_rows / rows);
    }
    while (rows > most_rows && rows % 2 == 0) {
        rows /= 2;
    }
    return rows <= most_rows ? rows : power_of_two_within(most_rows);
}

row_cuts cuts_for_rows(step_graph *g, cut_rule rule, int64_t rows, int64_t row_bytes)
{
    int64_t step = cuts_rows_per_piece(rule, rows, row_bytes);
    int64_t count = size_divide_up(rows, step);
    row_cuts cuts = {GRAPH_ARRAY(g, int64_t, count + 1), (int32_t)count};
    for (int32_t i = 0; i <= cuts.count; i++) {
        cuts.bounds[i] = size_min(i * step, rows);
    }
    return cuts;
}

void cuts_make_room(cut_rule *rule, const graph_node *node, int64_t most_pieces)
{
    node_extent extent = extent_of(node);
    if (extent.rows == rule->tokens &&
        cuts_rows_per_piece(*rule, extent.rows, extent.row_bytes) * most_pieces >=
            rule->tokens / rule->batch) {
        rule->token_bytes = size_max(rule->token_bytes, extent.row_bytes);
    }
}

/* The cuts that an input already has, or none if they do not suit the node. They do not if a
 * piece is over the limit, or is needlessly smaller than the weight that each piece has to read again. */
static row_cuts inherited_cuts(const partition_table *table, cut_rule rule, tensor_view input,
                               const node_extent *extent)
{
    slice_list slices = table->newest[input.tensor]->slices;
    int64_t row_elements = type_elements(&input.type) / extent->rows;
    row_cuts cuts = {GRAPH_ARRAY(table->whole, int64_t, slices.count + 1), slices.count};
    for (int32_t i = 0; i < slices.count; i++) {
        int64_t rows = slices.items[i].elements / row_elements;
        if (slices.items[i].elements % row_elements != 0 ||
            (rows > 1 && rows * extent->row_bytes > rule.limit_bytes)) {
            return (row_cuts){0};
        }
        cuts.bounds[i + 1] = cuts.bounds[i] + rows;
    }
    bool too_fine = cuts.bounds[1] * extent->row_bytes < extent->shared_bytes &&
                    cuts.bounds[1] < cuts_rows_per_piece(rule, extent->rows, extent->row_bytes);
    return too_fine ? (row_cuts){0} : cuts;
}

/* Follows the largest row input, since that is the costliest to regroup. */
row_cuts cuts_for_node(const partition_table *table, cut_rule rule, const graph_node *node)
{
    const op_signature *signature = &node->signature;
    node_extent extent = extent_of(node);
    if (extent.rows == rule.tokens && extent.row_bytes <= rule.token_bytes) {
        return cuts_for_rows(table->whole, rule, rule.tokens, rule.token_bytes);
    }
    tensor_view largest = NO_VIEW;
    for (int32_t i = 0; i < signature->input_count; i++) {
        if (role_has_rows(op_role(node->op->input_roles, i)) &&
            type_bytes(&signature->inputs[i]) > type_bytes(&largest.type)) {
            largest = node_input(node, i);
        }
    }
    row_cuts cuts = is_present(largest) ? inherited_cuts(table, rule, largest, &extent) : (row_cuts){0};
    return cuts.count > 0 ? cuts : cuts_for_rows(table->whole, rule, extent.rows, extent.row_bytes);
}
