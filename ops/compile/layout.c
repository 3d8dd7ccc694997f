/* The records of the primitives that only move elements: concat and columns along the last axis, split and
 * join along the first. */
#include "base/size.h"
#include "ops/compile/autodiff.h"
#include "ops/compile/emit.h"
#include "ops/compile/expand.h"

static view_list outputs_of(step_graph *g, const graph_node *node)
{
    int32_t count = node->signature.output_count;
    view_list outputs = {GRAPH_ARRAY(g, tensor_view, count), count};
    for (int32_t i = 0; i < count; i++) {
        outputs.items[i] = node_output(node, i);
    }
    return outputs;
}

static view_list gradients_or_zeros(step_graph *g, const graph_node *node)
{
    view_list parts = outputs_of(g, node);
    for (int32_t i = 0; i < parts.count; i++) {
        tensor_view gradient = gradient_of(g, parts.items[i]);
        parts.items[i] = is_present(gradient) ? gradient : emit_fill(g, parts.items[i].type, 0);
    }
    return parts;
}

/* ---- concat ---- */

tensor_view emit_window(step_graph *g, view_list parts, int64_t start, tensor_type window)
{
    return graph_apply(g, &OP_CONCAT, OP_SETTINGS(concat_settings, start), parts, window);
}

tensor_view emit_concat(step_graph *g, view_list parts)
{
    if (parts.count == 1) {
        return as_rows(parts.items[0]);
    }
    view_list rows = {GRAPH_ARRAY(g, tensor_view, parts.count), parts.count};
    tensor_type result = as_rows(parts.items[0]).type;
    result.dims[1] = 0;
    for (int32_t i = 0; i < parts.count; i++) {
        rows.items[i] = as_rows(parts.items[i]);
        result.dims[1] += rows.items[i].type.dims[1];
    }
    return emit_window(g, rows, 0, result);
}

static trainrt_status concat_shape(shape_query *query, trainrt_error *error)
{
    TRY(shape_like_input(query, error));
    int32_t last_axis = query->inputs[0].rank - 1;
    for (int32_t i = 1; i < query->input_count; i++) {
        tensor_type expected = query->inputs[0];
        expected.dims[last_axis] = type_last_dim(&query->inputs[i]);
        TRY(shape_expect(&query->inputs[i], "an input", expected, error));
        query->results[0].dims[last_axis] += expected.dims[last_axis];
    }
    return TRAINRT_OK;
}

static void concat_expand(expansion *e)
{
    view_list parts = {GRAPH_ARRAY(e->graph, tensor_view, e->layer->input_count), e->layer->input_count};
    for (int32_t i = 0; i < parts.count; i++) {
        parts.items[i] = layer_activation(e, i);
    }
    layer_set_result(e, 0, emit_concat(e->graph, parts));
}

/* Each input's gradient is its window of the columns. */
static void concat_gradient(step_graph *g, const graph_node *node)
{
    tensor_view dy = gradient_of(g, node_output(node, 0));
    int64_t start = 0;
    for (int32_t i = 0; i < node->signature.input_count; i++) {
        tensor_view part = node_input(node, i);
        if (gradient_wanted(g, part)) {
            gradient_add(g, part, emit_window(g, INPUTS(dy), start, part.type));
        }
        start += part.type.dims[1];
    }
}

/* It reads only the columns that it writes. */
static double concat_read_bytes(const op_signature *signature)
{
    return (double)type_bytes(&signature->outputs[0]);
}

const op_def OP_CONCAT = {
    .name = "concat",
    .inputs = "any number of tensors",
    .summary = "Joins its inputs along the last axis.",
    .required_inputs = 1,
    .most_inputs = MOST_LAYER_INPUTS,
    .shape = concat_shape,
    .expand = concat_expand,
    .input_roles = "r",
    .output_roles = "r",
    .gradient = concat_gradient,
    .only_copies = true,
    .read_bytes = concat_read_bytes,
};

/* ---- columns, which the slicer turns into one concat for each output ---- */

view_list emit_columns(step_graph *g, tensor_view x, const int64_t *widths, int32_t count)
{
    x = as_rows(x);
    type_list types = {GRAPH_ARRAY(g, tensor_type, count), count};
    for (int32_t i = 0; i < count; i++) {
        types.items[i] = TYPE(x.type.dtype, x.type.dims[0], widths[i]);
    }
    return outputs_of(g, graph_emit(g, &OP_COLUMNS, NO_OP_SETTINGS, INPUTS(x), types));
}

static void columns_gradient(step_graph *g, const graph_node *node)
{
    gradient_add(g, node_input(node, 0), emit_concat(g, gradients_or_zeros(g, node)));
}

const op_def OP_COLUMNS = {.name = "columns", .gradient = columns_gradient};

/* ---- split and join, each the other's gradient ---- */

view_list emit_split(step_graph *g, tensor_view x, int64_t rows_per_part)
{
    int64_t rows = x.type.dims[0];
    int64_t count = size_divide_up(rows, rows_per_part);
    if (count == 1) {
        return graph_list_of(g, x);
    }
    type_list types = {GRAPH_ARRAY(g, tensor_type, count), (int32_t)count};
    for (int32_t i = 0; i < count; i++) {
        types.items[i] = x.type;
        types.items[i].dims[0] = size_min(rows_per_part, rows - i * rows_per_part);
    }
    return outputs_of(g, graph_emit(g, &OP_SPLIT, NO_OP_SETTINGS, INPUTS(x), types));
}

tensor_view emit_join(step_graph *g, view_list parts)
{
    if (parts.count == 1) {
        return parts.items[0];
    }
    tensor_type joined = parts.items[0].type;
    for (int32_t i = 1; i < parts.count; i++) {
        joined.dims[0] += parts.items[i].type.dims[0];
    }
    return graph_apply(g, &OP_JOIN, NO_OP_SETTINGS, parts, joined);
}

static void split_gradient(step_graph *g, const graph_node *node)
{
    gradient_add(g, node_input(node, 0), emit_join(g, gradients_or_zeros(g, node)));
}

static void join_gradient(step_graph *g, const graph_node *node)
{
    view_list parts = emit_split(g, gradient_of(g, node_output(node, 0)), node->signature.inputs[0].dims[0]);
    for (int32_t i = 0; i < parts.count; i++) {
        gradient_add(g, node_input(node, i), parts.items[i]);
    }
}

const op_def OP_SPLIT = {.name = "split", .gradient = split_gradient};
const op_def OP_JOIN = {.name = "join", .gradient = join_gradient};
