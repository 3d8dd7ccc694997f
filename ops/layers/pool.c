/* Pooling over images. */
#include "ops/layers/pool.h"

#include "ops/layers/shared.h"

extern const op_def OP_MAX_POOL, OP_AVERAGE_POOL, OP_GLOBAL_AVERAGE_POOL;

#define WINDOW_SETTINGS                                                                                      \
    SETTINGS_DEF(pool_settings, SETTING(pool_settings, window, SETTING_REQUIRED, WHOLE_BETWEEN(1, 15)),      \
                 SETTING(pool_settings, stride, 1, WHOLE_BETWEEN(1, 1024)),                                  \
                 SETTING(pool_settings, padding, 0, WHOLE_BETWEEN(0, 1024)))

static trainrt_status window_shape(shape_query *query, trainrt_error *error)
{
    const pool_settings *settings = query->settings;
    if (2 * settings->padding > settings->window) {
        return FAIL(error, TRAINRT_INVALID, "the padding must be at most half the window");
    }
    image_window window = {settings->window, settings->window, settings->stride, settings->padding,
                           settings->padding};
    return shape_slide_window(query, window, error);
}

/* ---- max_pool: backward keeps a byte for each result ---- */

static const op_def MAX_POOL_BACKWARD = {
    .name = "max_pool_backward", .input_roles = "rr", .output_roles = "r"};

static void max_pool_expand(expansion *e)
{
    tensor_view x = layer_activation(e, 0);
    tensor_type y = layer_result_type(e);
    tensor_type index = y;
    index.dtype = TRAINRT_U8;
    graph_node *node = graph_emit(e->graph, &OP_MAX_POOL, e->settings, INPUTS(x), OUTPUTS(y, index));
    layer_set_result(e, 0, node_output(node, 0));
}

static void max_pool_gradient(step_graph *g, const graph_node *node)
{
    tensor_view x = node_input(node, 0);
    view_list inputs = INPUTS(gradient_of(g, node_output(node, 0)), node_output(node, 1));
    gradient_add(g, x, graph_apply(g, &MAX_POOL_BACKWARD, node->signature.settings, inputs, x.type));
}

const op_def OP_MAX_POOL = {
    .name = "max_pool",
    .inputs = "x",
    .summary = "The largest element in each square window of an image.",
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
    tensor_view x = node_input(node, 0);
    tensor_view dy = gradient_of(g, node_output(node, 0));
    gradient_add(g, x, graph_apply(g, op, node->signature.settings, INPUTS(dy), x.type));
}

static void average_expand(expansion *e)
{
    tensor_view x = layer_activation(e, 0);
    layer_set_result(e, 0,
                     graph_apply(e->graph, &OP_AVERAGE_POOL, e->settings, INPUTS(x), layer_result_type(e)));
}

const op_def OP_AVERAGE_POOL = {
    .name = "average_pool",
    .inputs = "x",
    .summary = "The mean of each square window of an image. The padding counts, as zeros.",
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
    return shape_expect_dtype(x, "x", TRAINRT_F32, 4, error);
}

static void global_expand(expansion *e)
{
    tensor_view x = layer_activation(e, 0);
    const int64_t *dims = x.type.dims;
    tensor_view pixels = viewed_as(x, TYPE(x.type.dtype, dims[0], dims[1] * dims[2], dims[3]));
    layer_set_result(
        e, 0,
        graph_apply(e->graph, &OP_GLOBAL_AVERAGE_POOL, NO_OP_SETTINGS, INPUTS(pixels), layer_result_type(e)));
}

const op_def OP_GLOBAL_AVERAGE_POOL = {
    .name = "global_average_pool",
    .inputs = "x",
    .summary = "The mean over each image's pixels, as N x C.",
    .required_inputs = 1,
    .most_inputs = 1,
    .shape = global_shape,
    .expand = global_expand,
    .input_roles = "r",
    .output_roles = "r",
    .gradient = average_gradient,
};
