/* Pooling over images. */

#include "ops/layers/layers.h"

static const trainrt_setting WINDOW_SETTINGS[] = {
    {"window", SETTING_REQUIRED}, {"stride", 1}, {"padding", 0}, {0}};

static trainrt_status window_shape(shape_query *query, trainrt_error *error)
{
    int64_t window = query->attributes->window;
    if (2 * query->attributes->padding > window) {
        return FAIL(error, TRAINRT_INVALID, "the padding must be at most half the window");
    }
    query->attributes->padding_width = query->attributes->padding;
    return shape_slide_window(query, window, window, error);
}

/* ---- max_pool: backward keeps a byte for each result ---- */

static const op_def MAX_POOL_BACKWARD = {
    .name = "max_pool_backward", .input_roles = "rr", .output_roles = "r"};

static void max_pool_expand(expansion *e)
{
    operand x = layer_activation(e, 0);
    tensor_type y = layer_result_type(e);
    tensor_type index = y;
    index.dtype = TRAINRT_U8;
    graph_node *node = graph_emit(e->graph, &OP_MAX_POOL, &e->attributes, INPUTS(x), OUTPUTS(y, index));
    layer_set_result(e, 0, node_output(node, 0));
}

static void max_pool_gradient(step_graph *g, const graph_node *node)
{
    operand x = node_input(node, 0);
    operand_list inputs = INPUTS(gradient_of(g, node_output(node, 0)), node_output(node, 1));
    gradient_add(g, x, graph_apply(g, &MAX_POOL_BACKWARD, &node->signature.attributes, inputs, x.type));
}

const op_def OP_MAX_POOL = {
    .name = "max_pool",
    .required_inputs = 1,
    .most_inputs = 1,
    .settings = WINDOW_SETTINGS,
    .shape = window_shape,
    .expand = max_pool_expand,
    .input_roles = "r",
    .output_roles = "ro",
    .gradient = max_pool_gradient,
};

/* ---- average_pool and global_average_pool: backward needs nothing from forward ---- */

static const op_def AVERAGE_BACKWARD = {
    .name = "average_pool_backward", .input_roles = "r", .output_roles = "r"};
static const op_def GLOBAL_BACKWARD = {
    .name = "global_average_pool_backward", .input_roles = "r", .output_roles = "r"};

static void average_gradient(step_graph *g, const graph_node *node)
{
    const op_def *op = node->op == &OP_AVERAGE_POOL ? &AVERAGE_BACKWARD : &GLOBAL_BACKWARD;
    operand x = node_input(node, 0);
    operand dy = gradient_of(g, node_output(node, 0));
    gradient_add(g, x, graph_apply(g, op, &node->signature.attributes, INPUTS(dy), x.type));
}

static void average_expand(expansion *e)
{
    operand x = layer_activation(e, 0);
    layer_set_result(
        e, 0, graph_apply(e->graph, &OP_AVERAGE_POOL, &e->attributes, INPUTS(x), layer_result_type(e)));
}

const op_def OP_AVERAGE_POOL = {
    .name = "average_pool",
    .required_inputs = 1,
    .most_inputs = 1,
    .settings = WINDOW_SETTINGS,
    .shape = window_shape,
    .expand = average_expand,
    .input_roles = "r",
    .output_roles = "r",
    .gradient = average_gradient,
};

static trainrt_status global_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *x = &query->inputs[0];
    query->results[0] = TYPE(TRAINRT_F32, x->dims[0], type_last_dim(x));
    return shape_expect_kind(x, "x", TRAINRT_F32, 4, error);
}

static void global_expand(expansion *e)
{
    operand x = layer_activation(e, 0);
    const int64_t *dims = x.type.dims;
    operand pixels = viewed_as(x, TYPE(x.type.dtype, dims[0], dims[1] * dims[2], dims[3]));
    layer_set_result(
        e, 0, graph_apply(e->graph, &OP_GLOBAL_AVERAGE_POOL, NULL, INPUTS(pixels), layer_result_type(e)));
}

const op_def OP_GLOBAL_AVERAGE_POOL = {
    .name = "global_average_pool",
    .required_inputs = 1,
    .most_inputs = 1,
    .shape = global_shape,
    .expand = global_expand,
    .input_roles = "r",
    .output_roles = "r",
    .gradient = average_gradient,
};
