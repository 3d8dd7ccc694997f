/* Layer norm, RMS norm and batch norm. */
#include "ops/layers/norm.h"

#include "ops/layers/shared.h"

extern const op_def OP_LAYER_NORM, OP_RMS_NORM, OP_BATCH_NORM;

/* The inputs from the second up to `end` have one element for each channel. */
static trainrt_status check_channels(shape_query *query, int32_t end, trainrt_error *error)
{
    static const char *const NAMES[] = {"x", "the scale", "the bias", "the mean", "the variance"};
    TRY(shape_like_input(query, error));
    tensor_type channels = TYPE(TRAINRT_F32, type_last_dim(&query->inputs[0]));
    for (int32_t i = 1; i < end; i++) {
        TRY(shape_expect(&query->inputs[i], NAMES[i], channels, error));
    }
    return TRAINRT_OK;
}

static tensor_view channel_input(expansion *e, int32_t index)
{
    return emit_convert(e->graph, layer_input(e, index), TRAINRT_F32);
}

/* ---- layer_norm, and rms_norm, which is one without the mean and the bias ---- */

static const op_def LAYER_BACKWARD_INPUT = {.name = "layer_norm_backward_input",
                                            .input_roles = "rrrsr",
                                            .output_roles = "r",
                                            .replaceable =
                                                INPUT_BIT(LAYER_INPUT_DY) | INPUT_BIT(LAYER_INPUT_BASE)};
static const op_def LAYER_BACKWARD_WEIGHTS = {
    .name = "layer_norm_backward_weights", .input_roles = "rrrbb", .output_roles = "++"};

static trainrt_status layer_norm_shape(shape_query *query, trainrt_error *error)
{
    return check_channels(query, query->input_count, error);
}

static void layer_norm_expand(expansion *e)
{
    tensor_view x = as_rows(layer_activation(e, LAYER_NORM_X));
    tensor_view scale = channel_input(e, LAYER_NORM_SCALE);
    bool uncentered = e->layer->op == &OP_RMS_NORM;
    op_settings settings =
        OP_SETTINGS(layer_norm_settings, SETTINGS_OF(layer_norm_settings, e)->epsilon, uncentered);
    tensor_view bias = uncentered ? NO_VIEW : channel_input(e, LAYER_NORM_BIAS);
    graph_node *node = graph_emit(e->graph, &OP_LAYER_NORM, settings, INPUTS(x, scale, bias),
                                  OUTPUTS(x.type, TYPE(TRAINRT_F32, x.type.dims[0], 2)));
    layer_set_result(e, 0, node_output(node, 0));
}

static void layer_norm_gradient(step_graph *g, const graph_node *node)
{
    tensor_view dy = gradient_of(g, node_output(node, 0));
    tensor_view statistics = node_output(node, 1);
    tensor_view x = node_input(node, LAYER_NORM_X);
    tensor_view scale = node_input(node, LAYER_NORM_SCALE);
    tensor_view bias = node_input(node, LAYER_NORM_BIAS);
    if (gradient_wanted(g, scale) || gradient_wanted(g, bias)) {
        tensor_view scale_base = gradient_take(g, scale, TRAINRT_F32);
        tensor_view bias_base = gradient_take(g, bias, TRAINRT_F32);
        graph_node *sums =
            graph_emit(g, &LAYER_BACKWARD_WEIGHTS, NO_OP_SETTINGS,
                       INPUTS(dy, x, statistics, scale_base, bias_base), OUTPUTS(scale.type, scale.type));
        gradient_add(g, scale, node_output(sums, 0));
        gradient_add(g, bias, node_output(sums, 1));
    }
    if (gradient_wanted(g, x)) {
        tensor_view base = gradient_take(g, x, x.type.dtype);
        gradient_add(g, x,
                     graph_apply(g, &LAYER_BACKWARD_INPUT, node->signature.settings,
                                 INPUTS(dy, x, statistics, scale, base), x.type));
    }
}

const op_def OP_LAYER_NORM = {
    .name = "layer_norm",
    .inputs = "x, scale, bias",
    .summary = "Normalises along the last axis.",
    .required_inputs = 3,
    .most_inputs = 3,
    .settings = SETTINGS_DEF(layer_norm_settings, SETTING(layer_norm_settings, epsilon, 1e-5, ABOVE_ZERO)),
    .shape = layer_norm_shape,
    .expand = layer_norm_expand,
    .input_roles = "rss",
    .output_roles = "rr",
    .replaceable = INPUT_BIT(LAYER_NORM_X),
    .gradient = layer_norm_gradient,
};

const op_def OP_RMS_NORM = {
    .name = "rms_norm",
    .inputs = "x, scale",
    .summary = "Divides by the root mean square along the last axis.",
    .required_inputs = 2,
    .most_inputs = 2,
    .settings = SETTINGS_DEF(layer_norm_settings, SETTING(layer_norm_settings, epsilon, 1e-6, ABOVE_ZERO)),
    .shape = layer_norm_shape,
    .expand = layer_norm_expand,
};

/* ---- batch_norm ----
 *
 * The moments are a node of their own, so that they span all slices of the batch. So is the update of the
 * running statistics, which thus happens once however often the others are replayed. */

enum { LAYER_X, LAYER_SCALE, LAYER_BIAS, LAYER_MEAN, LAYER_VARIANCE, LAYER_RESIDUAL };

/* The backward nodes account for the way that x acts through the moments. */
static const op_def BATCH_MOMENTS = {
    .name = "batch_moments", .input_roles = "rb", .output_roles = "+", .stops_gradient = true};
static const op_def RUNNING_MOMENTS = {.name = "running_moments", .input_roles = "ss", .output_roles = "s"};
static const op_def BATCH_UPDATE = {.name = "batch_norm_update", .input_roles = "suu", .output_roles = ""};
static const op_def BATCH_BACKWARD_WEIGHTS = {
    .name = "batch_norm_backward_weights", .input_roles = "rrsrbb", .output_roles = "++"};
static const op_def BATCH_BACKWARD_INPUT = {.name = "batch_norm_backward_input",
                                            .input_roles = "rrsrsss",
                                            .output_roles = "r",
                                            .replaceable =
                                                INPUT_BIT(BATCH_BACKWARD_DY) | INPUT_BIT(BATCH_BACKWARD_X)};

static trainrt_status batch_norm_shape(shape_query *query, trainrt_error *error)
{
    TRY(check_channels(query, LAYER_VARIANCE + 1, error));
    batch_norm_settings *settings = query->settings;
    settings->count = type_elements(&query->inputs[LAYER_X]) / type_last_dim(&query->inputs[LAYER_X]);
    if (query->kinds[LAYER_MEAN] != TRAINRT_BUFFER || query->kinds[LAYER_VARIANCE] != TRAINRT_BUFFER) {
        return FAIL(error, TRAINRT_INVALID, "the mean and the variance must be buffers");
    }
    return shape_expect(&query->inputs[LAYER_RESIDUAL], "the residual", query->inputs[LAYER_X], error);
}

static tensor_view emit_moments(expansion *e, tensor_view x)
{
    step_graph *g = e->graph;
    tensor_view mean = layer_input(e, LAYER_MEAN);
    tensor_view variance = layer_input(e, LAYER_VARIANCE);
    if (mean.tensor == variance.tensor || g->tensors[mean.tensor]->kind != TRAINRT_BUFFER ||
        g->tensors[variance.tensor]->kind != TRAINRT_BUFFER) {
        graph_fail(g, TRAINRT_INVALID, "the mean and the variance of %s must be two vectors", e->layer->name);
    }
    int64_t channels = x.type.dims[1];
    tensor_type type = TYPE(TRAINRT_F64, 2, channels);
    if (!program_trains(e->options)) {
        return graph_apply(g, &RUNNING_MOMENTS, NO_OP_SETTINGS, INPUTS(mean, variance), type);
    }
    tensor_view moments = graph_apply(g, &BATCH_MOMENTS, e->settings, INPUTS(x, NO_VIEW), type);
    graph_emit(g, &BATCH_UPDATE, e->settings, INPUTS(moments, mean, variance), (type_list){0});
    return moments;
}

static void batch_norm_expand(expansion *e)
{
    tensor_view x = as_rows(layer_activation(e, LAYER_X));
    tensor_view residual = as_rows(layer_activation(e, LAYER_RESIDUAL));
    tensor_view scale = channel_input(e, LAYER_SCALE);
    tensor_view bias = channel_input(e, LAYER_BIAS);
    tensor_view moments = emit_moments(e, x);
    tensor_type mask = SETTINGS_OF(batch_norm_settings, e)->relu != 0 ? mask_type(&x.type) : NO_TYPE;
    graph_node *node = graph_emit(e->graph, &OP_BATCH_NORM, e->settings,
                                  INPUTS(x, moments, scale, bias, residual), OUTPUTS(x.type, mask));
    layer_set_result(e, 0, node_output(node, 0));
}

static void batch_norm_gradient(step_graph *g, const graph_node *node)
{
    op_settings settings = node->signature.settings;
    tensor_view dy = gradient_of(g, node_output(node, 0));
    tensor_view mask = node_output(node, 1);
    tensor_view x = node_input(node, BATCH_NORM_X);
    tensor_view moments = node_input(node, BATCH_NORM_MOMENTS);
    tensor_view scale = node_input(node, BATCH_NORM_SCALE);
    tensor_view residual = node_input(node, BATCH_NORM_RESIDUAL);
    /* The residual needs the masked gradient as a tensor. Otherwise the kernels mask it as they read. */
    if (is_present(mask) && gradient_wanted(g, residual)) {
        dy = emit_masked(g, dy, mask);
        mask = NO_VIEW;
    }
    gradient_add(g, residual, dy);

    /* dx needs these sums of this use alone, so they take no base. */
    graph_node *sums =
        graph_emit(g, &BATCH_BACKWARD_WEIGHTS, settings, INPUTS(dy, x, moments, mask, NO_VIEW, NO_VIEW),
                   OUTPUTS(scale.type, scale.type));
    tensor_view dscale = node_output(sums, 0);
    tensor_view dbias = node_output(sums, 1);
    gradient_add(g, scale, dscale);
    gradient_add(g, node_input(node, BATCH_NORM_BIAS), dbias);
    if (gradient_wanted(g, x)) {
        view_list inputs = INPUTS(dy, x, moments, mask, dscale, dbias, scale);
        gradient_add(g, x, graph_apply(g, &BATCH_BACKWARD_INPUT, settings, inputs, x.type));
    }
}

const op_def OP_BATCH_NORM = {
    .name = "batch_norm",
    .inputs = "x, scale, bias, mean, variance, [residual]",
    .summary = "Normalises each channel of the last axis. The running mean and variance are buffers. With "
               "`relu`, a ReLU follows the residual.",
    .required_inputs = 5,
    .most_inputs = 6,
    .settings = SETTINGS_DEF(batch_norm_settings, SETTING(batch_norm_settings, epsilon, 1e-5, ABOVE_ZERO),
                             SETTING(batch_norm_settings, momentum, 0.1, FROM_ZERO_BELOW_ONE),
                             SETTING(batch_norm_settings, relu, 0, ZERO_OR_ONE)),
    .shape = batch_norm_shape,
    .expand = batch_norm_expand,
    .input_roles = "rsssr",
    .output_roles = "ro",
    .replaceable = INPUT_BIT(BATCH_NORM_X) | INPUT_BIT(BATCH_NORM_RESIDUAL),
    .gradient = batch_norm_gradient,
};
