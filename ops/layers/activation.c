/* Functions of one element. Nodes see every operand as rows x columns. */
#include "ops/layers/activation.h"

#include "base/size.h"
#include "ops/layers/shared.h"

extern const op_def OP_RELU, OP_GELU;

tensor_type mask_type(const tensor_type *rows)
{
    return TYPE(TRAINRT_U8, rows->dims[0], size_divide_up(rows->dims[1], 8));
}

/* ---- relu: backward keeps one bit of each element ---- */

static const op_def RELU_BACKWARD = {
    .name = "relu_backward", .input_roles = "rr", .output_roles = "r", .replaceable = INPUT_BIT(0)};

tensor_view emit_masked(step_graph *g, tensor_view dy, tensor_view mask)
{
    return graph_apply(g, &RELU_BACKWARD, NO_OP_SETTINGS, INPUTS(dy, mask), dy.type);
}

static void relu_expand(expansion *e)
{
    tensor_view x = as_rows(layer_input(e, 0));
    graph_node *node =
        graph_emit(e->graph, &OP_RELU, NO_OP_SETTINGS, INPUTS(x), OUTPUTS(x.type, mask_type(&x.type)));
    layer_set_result(e, 0, node_output(node, 0));
}

static void relu_gradient(step_graph *g, const graph_node *node)
{
    tensor_view dy = gradient_of(g, node_output(node, 0));
    gradient_add(g, node_input(node, 0), emit_masked(g, dy, node_output(node, 1)));
}

const op_def OP_RELU = {
    .name = "relu",
    .inputs = "x",
    .summary = "max(x, 0).",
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
    tensor_view x = node_input(node, 0);
    tensor_view dy = gradient_of(g, node_output(node, 0));
    bool linear = SETTINGS_OF(activation_settings, &node->signature)->function == FUNCTION_SCALE;
    gradient_add(g, x,
                 graph_apply(g, linear ? node->op : &ACTIVATION_BACKWARD, node->signature.settings,
                             linear ? INPUTS(dy) : INPUTS(dy, x), x.type));
}

static const op_def ACTIVATION = {.name = "activation",
                                  .input_roles = "r",
                                  .output_roles = "r",
                                  .replaceable = INPUT_BIT(0),
                                  .gradient = activation_gradient};

tensor_view emit_activation(step_graph *g, tensor_view x, int64_t function)
{
    return graph_apply(g, &ACTIVATION, OP_SETTINGS(activation_settings, .function = function), INPUTS(x),
                       x.type);
}

tensor_view emit_scale(step_graph *g, tensor_view x, double factor)
{
    op_settings settings = OP_SETTINGS(activation_settings, .function = FUNCTION_SCALE, .factor = factor);
    return graph_apply(g, &ACTIVATION, settings, INPUTS(x), x.type);
}

static void expand_function(expansion *e, int64_t function)
{
    layer_set_result(e, 0, emit_activation(e->graph, as_rows(layer_input(e, 0)), function));
}

static void silu_expand(expansion *e)
{
    expand_function(e, FUNCTION_SILU);
}

static void sigmoid_expand(expansion *e)
{
    expand_function(e, FUNCTION_SIGMOID);
}

static void tanh_expand(expansion *e)
{
    expand_function(e, FUNCTION_TANH);
}

static void scale_expand(expansion *e)
{
    double factor = SETTINGS_OF(activation_settings, e)->factor;
    layer_set_result(e, 0, emit_scale(e->graph, as_rows(layer_input(e, 0)), factor));
}

#define ONE_INPUT .inputs = "x", .required_inputs = 1, .most_inputs = 1, .shape = shape_like_input

const op_def OP_SILU = {.name = "silu", .summary = "x times sigmoid(x).", ONE_INPUT, .expand = silu_expand};
const op_def OP_SIGMOID = {
    .name = "sigmoid", .summary = "1 / (1 + exp(-x)).", ONE_INPUT, .expand = sigmoid_expand};
const op_def OP_TANH = {
    .name = "tanh", .summary = "The hyperbolic tangent.", ONE_INPUT, .expand = tanh_expand};
const op_def OP_SCALE = {
    .name = "scale",
    .summary = "x times a constant.",
    ONE_INPUT,
    .settings =
        SETTINGS_DEF(activation_settings, SETTING(activation_settings, factor, SETTING_REQUIRED, ANY_FINITE)),
    .expand = scale_expand,
};

/* ---- gelu ---- */

/* Of the layer. The kernels have none, since the exact form is an `activation`. */
typedef struct {
    int64_t exact;
} gelu_settings;

static const op_def GELU_BACKWARD = {.name = "gelu_backward",
                                     .input_roles = "rr",
                                     .output_roles = "r",
                                     .replaceable = INPUT_BIT(0) | INPUT_BIT(1)};

static void gelu_expand(expansion *e)
{
    tensor_view x = as_rows(layer_input(e, 0));
    bool exact = SETTINGS_OF(gelu_settings, e)->exact != 0;
    layer_set_result(e, 0,
                     exact ? emit_activation(e->graph, x, FUNCTION_EXACT_GELU)
                           : graph_apply(e->graph, &OP_GELU, NO_OP_SETTINGS, INPUTS(x), x.type));
}

static void gelu_gradient(step_graph *g, const graph_node *node)
{
    tensor_view x = node_input(node, 0);
    tensor_view dy = gradient_of(g, node_output(node, 0));
    gradient_add(g, x, graph_apply(g, &GELU_BACKWARD, NO_OP_SETTINGS, INPUTS(dy, x), x.type));
}

const op_def OP_GELU = {
    .name = "gelu",
    .inputs = "x",
    .summary = "GELU in its tanh form, or with erf if `exact`.",
    .required_inputs = 1,
    .most_inputs = 1,
    .settings = SETTINGS_DEF(gelu_settings, SETTING(gelu_settings, exact, 0, ZERO_OR_ONE)),
    .shape = shape_like_input,
    .expand = gelu_expand,
    .input_roles = "r",
    .output_roles = "r",
    .replaceable = INPUT_BIT(0),
    .gradient = gelu_gradient,
};

/* ---- gated: a function's result times another tensor, as in SwiGLU ---- */

static const op_def GATED_BACKWARD = {.name = "gated_backward",
                                      .input_roles = "rrr",
                                      .output_roles = "ro",
                                      .replaceable = INPUT_BIT(GATED_BACKWARD_DY) |
                                                     INPUT_BIT(GATED_BACKWARD_GATE) |
                                                     INPUT_BIT(GATED_BACKWARD_X)};

static void gated_gradient(step_graph *g, const graph_node *node)
{
    tensor_view dy = gradient_of(g, node_output(node, 0));
    tensor_view gate = node_input(node, GATED_GATE);
    tensor_view x = node_input(node, GATED_X);
    graph_node *backward = graph_emit(g, &GATED_BACKWARD, node->signature.settings, INPUTS(dy, gate, x),
                                      OUTPUTS(gate.type, x.type));
    gradient_add(g, gate, node_output(backward, 0));
    gradient_add(g, x, node_output(backward, 1));
}

static const op_def GATED = {.name = "gated",
                             .input_roles = "rr",
                             .output_roles = "r",
                             .replaceable = INPUT_BIT(GATED_GATE) | INPUT_BIT(GATED_X),
                             .gradient = gated_gradient};

static bool find_function(const graph_node *node, activation_settings *found)
{
    if (node->op == &ACTIVATION) {
        *found = *SETTINGS_OF(activation_settings, &node->signature);
        return true;
    }
    *found = (activation_settings){.function = node->op == &OP_GELU ? FUNCTION_TANH_GELU : FUNCTION_RELU};
    return node->op == &OP_GELU || node->op == &OP_RELU;
}

/* The function's own node stays in the graph, and the slicer drops it unless something else reads it. */
tensor_view emit_gated(step_graph *g, tensor_view activated, tensor_view x)
{
    const graph_tensor *result = g->tensors[activated.tensor];
    activation_settings settings;
    if (result->producer == NULL || result->first_reader != NULL ||
        !find_function(result->producer, &settings)) {
        return NO_VIEW;
    }
    tensor_view gate = viewed_as(node_input(result->producer, 0), x.type);
    if (g->tensors[gate.tensor]->kind == TRAINRT_BUFFER) { /* it may have been updated since */
        return NO_VIEW;
    }
    return graph_apply(g, &GATED, (op_settings){&settings, sizeof settings}, INPUTS(gate, x), x.type);
}
