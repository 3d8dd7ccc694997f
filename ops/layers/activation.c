/* Functions of one element. Nodes see every operand as rows x columns. */
#include "base/size.h"
#include "ops/layers/layers.h"

tensor_type mask_type(const tensor_type *rows)
{
    return TYPE(TRAINRT_U8, rows->dims[0], size_divide_up(rows->dims[1], 8));
}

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

/* ---- The smooth functions that share a kernel ---- */

static const op_def ACTIVATION_BACKWARD = {.name = "activation_backward",
                                           .input_roles = "rr",
                                           .output_roles = "r",
                                           .replaceable = INPUT_BIT(0) | INPUT_BIT(1)};

/* Scaling is its own backward, so it keeps nothing. */
static void activation_gradient(step_graph *g, const graph_node *node)
{
    const op_attributes *attributes = &node->signature.attributes;
    operand x = node_input(node, 0);
    operand dy = gradient_of(g, node_output(node, 0));
    bool linear = attributes->function == FUNCTION_SCALE;
    gradient_add(g, x,
                 graph_apply(g, linear ? node->op : &ACTIVATION_BACKWARD, attributes,
                             linear ? INPUTS(dy) : INPUTS(dy, x), x.type));
}

static const op_def ACTIVATION = {.name = "activation",
                                  .input_roles = "r",
                                  .output_roles = "r",
                                  .replaceable = INPUT_BIT(0),
                                  .gradient = activation_gradient};

operand emit_activation(step_graph *g, operand x, int64_t function)
{
    return graph_apply(g, &ACTIVATION, &(op_attributes){.function = function}, INPUTS(x), x.type);
}

operand emit_scale(step_graph *g, operand x, double factor)
{
    op_attributes attributes = {.function = FUNCTION_SCALE, .value = factor};
    return graph_apply(g, &ACTIVATION, &attributes, INPUTS(x), x.type);
}

static void activation_expand(expansion *e)
{
    const op_def *op = e->layer->op;
    e->attributes.function = op == &OP_SCALE     ? FUNCTION_SCALE
                             : op == &OP_SILU    ? FUNCTION_SILU
                             : op == &OP_SIGMOID ? FUNCTION_SIGMOID
                                                 : FUNCTION_TANH;
    operand x = as_rows(layer_input(e, 0));
    layer_set_result(e, 0, graph_apply(e->graph, &ACTIVATION, &e->attributes, INPUTS(x), x.type));
}

#define ACTIVATION_LAYER                                                                                     \
    .required_inputs = 1, .most_inputs = 1, .shape = shape_like_input, .expand = activation_expand

const op_def OP_SCALE = {.name = "scale",
                         .settings = (const trainrt_setting[]){{"factor", SETTING_REQUIRED}, {0}},
                         ACTIVATION_LAYER};
const op_def OP_SILU = {.name = "silu", ACTIVATION_LAYER};
const op_def OP_SIGMOID = {.name = "sigmoid", ACTIVATION_LAYER};
const op_def OP_TANH = {.name = "tanh", ACTIVATION_LAYER};

/* ---- gelu ---- */

static const op_def GELU_BACKWARD = {.name = "gelu_backward",
                                     .input_roles = "rr",
                                     .output_roles = "r",
                                     .replaceable = INPUT_BIT(0) | INPUT_BIT(1)};

static void gelu_expand(expansion *e)
{
    operand x = as_rows(layer_input(e, 0));
    bool exact = e->attributes.function != 0;
    layer_set_result(e, 0,
                     exact ? emit_activation(e->graph, x, FUNCTION_EXACT_GELU)
                           : graph_apply(e->graph, &OP_GELU, NULL, INPUTS(x), x.type));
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
    .settings = (const trainrt_setting[]){{"exact", 0}, {0}},
    .shape = shape_like_input,
    .expand = gelu_expand,
    .input_roles = "r",
    .output_roles = "r",
    .replaceable = INPUT_BIT(0),
    .gradient = gelu_gradient,
};
