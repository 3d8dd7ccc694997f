/* Ops on single elements. Their nodes see every operand as rows x columns. */
#include "base/size.h"
#include "ops/families/families.h"

tensor_type mask_type(const tensor_type *rows)
{
    return TYPE(TRAINRT_U8, rows->dims[0], size_divide_up(rows->dims[1], 8));
}

/* The rule of a node whose inputs each get the output's gradient as it is. */
static void pass_gradient_on(step_graph *g, const graph_node *node)
{
    operand dy = gradient_of(g, node_output(node, 0));
    for (int32_t i = 0; i < node->signature.input_count; i++) {
        gradient_add(g, node_input(node, i), dy);
    }
}

/* ---- fill, convert, add ---- */

const op_def OP_FILL = {.name = "fill", .input_roles = "", .output_roles = "r"};

operand emit_fill(step_graph *g, tensor_type type, double value)
{
    tensor_type rows = as_rows((operand){.type = type}).type;
    return viewed_as(graph_apply(g, &OP_FILL, &(op_attributes){.value = value}, (operand_list){0}, rows),
                     type);
}

const op_def OP_CONVERT = {
    .name = "convert", .input_roles = "r", .output_roles = "r", .gradient = pass_gradient_on};

operand emit_convert(step_graph *g, operand x, trainrt_dtype dtype)
{
    if (!is_present(x) || x.type.dtype == dtype) {
        return x;
    }
    tensor_type converted = as_rows(x).type;
    converted.dtype = dtype;
    return viewed_as(graph_apply(g, &OP_CONVERT, NULL, INPUTS(as_rows(x)), converted), x.type);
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

static trainrt_status add_shape(shape_query *query, trainrt_error *error)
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
    .shape = add_shape,
    .expand = add_expand,
    .input_roles = "rr",
    .output_roles = "r",
    .replaceable = INPUT_BIT(0) | INPUT_BIT(1),
    .gradient = pass_gradient_on,
};

/* ---- relu: backward keeps one bit of each element ---- */

const op_def OP_RELU_BACKWARD = {
    .name = "relu_backward", .input_roles = "rr", .output_roles = "r", .replaceable = INPUT_BIT(0)};

static void relu_expand(expansion *e)
{
    operand x = as_rows(layer_input(e, 0));
    graph_node *node = graph_emit(e->graph, &OP_RELU, NULL, INPUTS(x), OUTPUTS(x.type, mask_type(&x.type)));
    layer_set_result(e, 0, node_output(node, 0));
}

static void relu_gradient(step_graph *g, const graph_node *node)
{
    operand dy = gradient_of(g, node_output(node, 0));
    operand dx = graph_apply(g, &OP_RELU_BACKWARD, NULL, INPUTS(dy, node_output(node, 1)), dy.type);
    gradient_add(g, node_input(node, 0), dx);
}

const op_def OP_RELU = {
    .name = "relu",
    .required_inputs = 1,
    .most_inputs = 1,
    .shape = shape_like_input,
    .expand = relu_expand,
    .input_roles = "r",
    .output_roles = "ro",
    .replaceable = INPUT_BIT(0),
    .gradient = relu_gradient,
};

/* ---- gelu ---- */

static const op_def GELU_BACKWARD = {.name = "gelu_backward",
                                     .input_roles = "rr",
                                     .output_roles = "r",
                                     .replaceable = INPUT_BIT(0) | INPUT_BIT(1)};

static void gelu_expand(expansion *e)
{
    operand x = as_rows(layer_input(e, 0));
    layer_set_result(e, 0, graph_apply(e->graph, &OP_GELU, NULL, INPUTS(x), x.type));
}

static void gelu_gradient(step_graph *g, const graph_node *node)
{
    operand x = node_input(node, 0);
    operand dy = gradient_of(g, node_output(node, 0));
    gradient_add(g, x, graph_apply(g, &GELU_BACKWARD, NULL, INPUTS(dy, x), x.type));
}

const op_def OP_GELU = {
    .name = "gelu",
    .required_inputs = 1,
    .most_inputs = 1,
    .shape = shape_like_input,
    .expand = gelu_expand,
    .input_roles = "r",
    .output_roles = "r",
    .replaceable = INPUT_BIT(0),
    .gradient = gelu_gradient,
};

/* ---- dropout: backward draws the mask again, so nothing is kept ---- */

static void dropout_expand(expansion *e)
{
    operand x = as_rows(layer_input(e, 0));
    if (e->options->training && e->attributes.probability > 0) {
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
