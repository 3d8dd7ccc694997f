/* Multiplication of single elements, and dropout. Nodes see every operand as rows x columns. */
#include "ops/layers/elementwise.h"

#include "ops/layers/shared.h"

extern const op_def OP_MULTIPLY, OP_DROPOUT;

/* ---- multiply ---- */

tensor_view emit_multiply(step_graph *g, tensor_view a, tensor_view b)
{
    return graph_apply(g, &OP_MULTIPLY, NO_OP_SETTINGS, INPUTS(a, b), a.type);
}

static void multiply_expand(expansion *e)
{
    tensor_view a = as_rows(layer_activation(e, 0));
    tensor_view b = as_rows(layer_activation(e, 1));
    tensor_view y = emit_gated(e->graph, a, b);
    y = is_present(y) ? y : emit_gated(e->graph, b, a);
    layer_set_result(e, 0, is_present(y) ? y : emit_multiply(e->graph, a, b));
}

static void multiply_gradient(step_graph *g, const graph_node *node)
{
    tensor_view dy = gradient_of(g, node_output(node, 0));
    for (int32_t i = 0; i < 2; i++) {
        if (gradient_wanted(g, node_input(node, i))) {
            gradient_add(g, node_input(node, i), emit_multiply(g, dy, node_input(node, 1 - i)));
        }
    }
}

const op_def OP_MULTIPLY = {
    .name = "multiply",
    .inputs = "a, b",
    .summary = "The elementwise product of two tensors of one shape.",
    .required_inputs = 2,
    .most_inputs = 2,
    .shape = shape_like_both_inputs,
    .expand = multiply_expand,
    .input_roles = "rr",
    .output_roles = "r",
    .replaceable = INPUT_BIT(0) | INPUT_BIT(1),
    .gradient = multiply_gradient,
};

/* ---- dropout: backward draws the mask again, so nothing is kept ---- */

static void dropout_expand(expansion *e)
{
    tensor_view x = as_rows(layer_input(e, 0));
    if (program_trains(e->options) && SETTINGS_OF(dropout_settings, e)->probability > 0) {
        x = graph_apply(e->graph, &OP_DROPOUT, e->settings, INPUTS(x, graph_controls(e->graph)), x.type);
    }
    layer_set_result(e, 0, x);
}

static void dropout_gradient(step_graph *g, const graph_node *node)
{
    tensor_view dy = gradient_of(g, node_output(node, 0));
    tensor_view dx =
        graph_apply(g, &OP_DROPOUT, node->signature.settings, INPUTS(dy, graph_controls(g)), dy.type);
    gradient_add(g, node_input(node, DROPOUT_X), dx);
}

const op_def OP_DROPOUT = {
    .name = "dropout",
    .inputs = "x",
    .summary = "In training, zeroes each element with the `probability` and scales the others up.",
    .required_inputs = 1,
    .most_inputs = 1,
    .settings =
        SETTINGS_DEF(dropout_settings, SETTING(dropout_settings, probability, 0, FROM_ZERO_BELOW_ONE)),
    .shape = shape_like_input,
    .expand = dropout_expand,
    .input_roles = "rs",
    .output_roles = "r",
    .replaceable = INPUT_BIT(DROPOUT_X),
    .gradient = dropout_gradient,
};
