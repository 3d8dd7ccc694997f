/* Arithmetic on single elements, and dropout. Nodes see every operand as rows x columns. */

#include "ops/layers/layers.h"

/* The rule of a node whose inputs each get the output's gradient as it is. */
static void pass_gradient_on(step_graph *g, const graph_node *node)
{
    operand dy = gradient_of(g, node_output(node, 0));
    for (int32_t i = 0; i < node->signature.input_count; i++) {
        gradient_add(g, node_input(node, i), dy);
    }
}

/* ---- fill, convert, add ---- */

static const op_def FILL = {.name = "fill", .input_roles = "", .output_roles = "r"};

operand emit_fill(step_graph *g, tensor_type type, double value)
{
    tensor_type rows = as_rows((operand){.type = type}).type;
    return viewed_as(graph_apply(g, &FILL, &(op_attributes){.value = value}, (operand_list){0}, rows), type);
}

static const op_def CONVERT = {
    .name = "convert", .input_roles = "r", .output_roles = "r", .gradient = pass_gradient_on};

operand emit_convert(step_graph *g, operand x, trainrt_dtype dtype)
{
    if (!is_present(x) || x.type.dtype == dtype) {
        return x;
    }
    tensor_type converted = as_rows(x).type;
    converted.dtype = dtype;
    return viewed_as(graph_apply(g, &CONVERT, NULL, INPUTS(as_rows(x)), converted), x.type);
}

operand emit_add(step_graph *g, operand a, operand b)
{
    if (!is_present(b)) {
        return a;
    }
    operand left = as_rows(a);
    operand right = emit_convert(g, viewed_as(b, left.type), a.type.dtype);
    return viewed_as(graph_apply(g, &OP_ADD, NULL, INPUTS(left, right), left.type), a.type);
}

static trainrt_status pair_shape(shape_query *query, trainrt_error *error)
{
    TRY(shape_like_input(query, error));
    return shape_expect(&query->inputs[1], "b", query->inputs[0], error);
}

/* Two losses add up in f32. Anything that is already rounded makes the sum so. */
static void add_expand(expansion *e)
{
    operand a = layer_input(e, 0);
    operand b = layer_input(e, 1);
    layer_set_result(e, 0,
                     a.type.dtype == TRAINRT_BF16 ? emit_add(e->graph, a, b) : emit_add(e->graph, b, a));
}

const op_def OP_ADD = {
    .name = "add",
    .required_inputs = 2,
    .most_inputs = 2,
    .shape = pair_shape,
    .expand = add_expand,
    .input_roles = "rr",
    .output_roles = "r",
    .replaceable = INPUT_BIT(0) | INPUT_BIT(1),
    .gradient = pass_gradient_on,
};

/* ---- multiply ---- */

operand emit_multiply(step_graph *g, operand a, operand b)
{
    return graph_apply(g, &OP_MULTIPLY, NULL, INPUTS(a, b), a.type);
}

static void multiply_expand(expansion *e)
{
    operand a = as_rows(layer_activation(e, 0));
    operand b = as_rows(layer_activation(e, 1));
    layer_set_result(e, 0, emit_multiply(e->graph, a, b));
}

static void multiply_gradient(step_graph *g, const graph_node *node)
{
    operand dy = gradient_of(g, node_output(node, 0));
    for (int32_t i = 0; i < 2; i++) {
        if (gradient_wanted(g, node_input(node, i))) {
            gradient_add(g, node_input(node, i), emit_multiply(g, dy, node_input(node, 1 - i)));
        }
    }
}

const op_def OP_MULTIPLY = {
    .name = "multiply",
    .required_inputs = 2,
    .most_inputs = 2,
    .shape = pair_shape,
    .expand = multiply_expand,
    .input_roles = "rr",
    .output_roles = "r",
    .replaceable = INPUT_BIT(0) | INPUT_BIT(1),
    .gradient = multiply_gradient,
};

/* ---- dropout: backward draws the mask again, so nothing is kept ---- */

static void dropout_expand(expansion *e)
{
    operand x = as_rows(layer_input(e, 0));
    if (program_trains(e->options) && e->attributes.probability > 0) {
        x = graph_apply(e->graph, &OP_DROPOUT, &e->attributes, INPUTS(x, graph_controls(e->graph)), x.type);
    }
    layer_set_result(e, 0, x);
}

static void dropout_gradient(step_graph *g, const graph_node *node)
{
    operand dy = gradient_of(g, node_output(node, 0));
    operand dx =
        graph_apply(g, &OP_DROPOUT, &node->signature.attributes, INPUTS(dy, graph_controls(g)), dy.type);
    gradient_add(g, node_input(node, DROPOUT_X), dx);
}

const op_def OP_DROPOUT = {
    .name = "dropout",
    .required_inputs = 1,
    .most_inputs = 1,
    .settings = (const trainrt_setting[]){{"probability", 0}, {0}},
    .shape = shape_like_input,
    .expand = dropout_expand,
    .input_roles = "rs",
    .output_roles = "r",
    .replaceable = INPUT_BIT(DROPOUT_X),
    .gradient = dropout_gradient,
};
