/* Linear layers and convolutions. A sliced weight gives the output's channels slice by slice. The gradients
 * of input and weight are separate nodes, so neither needs the other's operands. */
#include "ops/layers/product.h"

#include "base/text.h"
#include "ops/layers/shared.h"

extern const op_def OP_LINEAR, OP_CONV2D;

/* A multiply and an add for each element of the weight and each position of the output. */
static double product_flops(const tensor_type *weight, const tensor_type *y)
{
    return 2 * (double)type_elements(weight) * (double)type_elements(y) / (double)type_last_dim(y);
}

static double forward_flops(const op_signature *signature)
{
    return product_flops(&signature->inputs[PRODUCT_WEIGHT], &signature->outputs[0]);
}

static double backward_input_flops(const op_signature *signature)
{
    return product_flops(&signature->inputs[PRODUCT_BACKWARD_OTHER], &signature->inputs[PRODUCT_BACKWARD_DY]);
}

static double backward_weight_flops(const op_signature *signature)
{
    return product_flops(&signature->outputs[0], &signature->inputs[PRODUCT_BACKWARD_DY]);
}

/* Forward and the input's gradient both have the weight as their second input. */
static const tensor_type *weight_input(const op_signature *signature)
{
    return &signature->inputs[PRODUCT_WEIGHT];
}

static const tensor_type *weight_output(const op_signature *signature)
{
    return &signature->outputs[0];
}

/* The window and the stride choose the algorithm. Few channels, as in a first layer, cannot fill a vector. */
static void append_window(const op_signature *signature, const tensor_type *weight, char *text,
                          size_t capacity)
{
    enum { FEW_CHANNELS = 8 };
    text_append(text, capacity, " %dx%d/%d%s", (int)weight->dims[1], (int)weight->dims[2],
                (int)SETTINGS_OF(convolution_settings, signature)->stride,
                weight->dims[3] < FEW_CHANNELS ? " thin" : "");
}

static void append_input_window(const op_signature *signature, char *text, size_t capacity)
{
    append_window(signature, weight_input(signature), text, capacity);
}

static void append_output_window(const op_signature *signature, char *text, size_t capacity)
{
    append_window(signature, weight_output(signature), text, capacity);
}

/* Widening a stored weight takes time of its own. */
static void append_stored_dtype(const op_signature *signature, char *text, size_t capacity)
{
    trainrt_dtype dtype = weight_input(signature)->dtype;
    if (dtype != signature->inputs[0].dtype) {
        text_append(text, capacity, " %s", dtype_name(dtype));
    }
}

#define BACKWARD_INPUT                                                                                       \
    .input_roles = "rsr", .output_roles = "r", .replaceable = INPUT_BIT(PRODUCT_BACKWARD_BASE),              \
    .flops = backward_input_flops, .weight = weight_input
#define BACKWARD_WEIGHT                                                                                      \
    .input_roles = "rrb", .output_roles = "+", .flops = backward_weight_flops, .weight = weight_output
#define CONVOLUTION_BACKWARD_INPUT                                                                           \
    .name = "conv2d_backward_input", .op_class = OP_CLASS_CONV, .append_variant = append_input_window,       \
    BACKWARD_INPUT

static const op_def LINEAR_BACKWARD_INPUT = {.name = "linear_backward_input",
                                             .op_class = OP_CLASS_MATMUL,
                                             .append_variant = append_stored_dtype,
                                             BACKWARD_INPUT};
static const op_def LINEAR_BACKWARD_WEIGHT = {
    .name = "linear_backward_weight", .op_class = OP_CLASS_MATMUL, BACKWARD_WEIGHT};
static const op_def CONV2D_BACKWARD_INPUT = {CONVOLUTION_BACKWARD_INPUT};
static const op_def CONV2D_BACKWARD_WEIGHT = {.name = "conv2d_backward_weight",
                                              .op_class = OP_CLASS_CONV,
                                              .append_variant = append_output_window,
                                              BACKWARD_WEIGHT};

static void add_weight_gradient(step_graph *g, const op_def *op, op_settings settings, tensor_view weight,
                                tensor_view dy, tensor_view x)
{
    if (gradient_wanted(g, weight)) {
        tensor_view base = gradient_take(g, weight, TRAINRT_F32);
        tensor_type type = weight.type;
        type.dtype = TRAINRT_F32;
        gradient_add(g, weight, graph_apply(g, op, settings, INPUTS(dy, x, base), type));
    }
}

/* The weight's gradient comes first, after which x may die and leave its place to its own gradient. */
static void product_gradient(step_graph *g, const graph_node *node)
{
    bool linear = node->op == &OP_LINEAR;
    op_settings settings = node->signature.settings;
    tensor_view dy = gradient_of(g, node_output(node, 0));
    tensor_view x = node_input(node, PRODUCT_X);
    tensor_view weight = node_input(node, PRODUCT_WEIGHT);
    tensor_view bias = node_input(node, PRODUCT_BIAS);
    if (gradient_wanted(g, bias)) {
        tensor_view base = gradient_take(g, bias, TRAINRT_F32);
        gradient_add(g, bias, emit_sum_rows(g, dy, base));
    }
    add_weight_gradient(g, linear ? &LINEAR_BACKWARD_WEIGHT : &CONV2D_BACKWARD_WEIGHT, settings, weight, dy,
                        x);
    gradient_add(g, node_input(node, PRODUCT_BASE), dy);
    if (gradient_wanted(g, x)) {
        const op_def *op = linear ? &LINEAR_BACKWARD_INPUT : &CONV2D_BACKWARD_INPUT;
        tensor_view base = gradient_take(g, x, x.type.dtype);
        gradient_add(g, x, graph_apply(g, op, settings, INPUTS(dy, weight, base), x.type));
    }
}

product_weights layer_product_weights(expansion *e, int32_t weight_index, int32_t bias_index)
{
    step_graph *g = e->graph;
    view_list weights = layer_product_slices(e, weight_index);
    tensor_view bias = emit_convert(g, layer_input(e, bias_index), TRAINRT_F32);
    return (product_weights){weights, is_present(bias)
                                          ? emit_split(g, bias, weights.items[0].type.dims[0]).items
                                          : GRAPH_ARRAY(g, tensor_view, weights.count)};
}

/* `y` has the shape that the nodes give it, but for its channels. `base` is absent for a convolution. */
static tensor_view emit_product(step_graph *g, const op_def *op, op_settings settings, tensor_view x,
                                product_weights slices, tensor_view base, tensor_type y)
{
    int32_t count = slices.weights.count;
    view_list parts = {GRAPH_ARRAY(g, tensor_view, count), count};
    for (int32_t i = 0; i < count; i++) {
        view_list inputs = INPUTS(x, slices.weights.items[i], slices.biases[i], count == 1 ? base : NO_VIEW);
        inputs.count = op->most_inputs;
        y.dims[y.rank - 1] = slices.weights.items[i].type.dims[0];
        parts.items[i] = graph_apply(g, op, settings, inputs, y);
    }
    return emit_add(g, emit_concat(g, parts), count == 1 ? NO_VIEW : base);
}

/* ---- linear ---- */

static trainrt_status linear_shape(shape_query *query, trainrt_error *error)
{
    TRY(shape_like_input(query, error));
    tensor_type *y = &query->results[0];
    const tensor_type *weight = &query->inputs[PRODUCT_WEIGHT];
    TRY(shape_expect(weight, "the weight", TYPE(TRAINRT_F32, weight->dims[0], type_last_dim(y)), error));
    TRY(shape_expect(&query->inputs[PRODUCT_BIAS], "the bias", TYPE(TRAINRT_F32, weight->dims[0]), error));
    y->dims[y->rank - 1] = weight->dims[0];
    return shape_expect(&query->inputs[PRODUCT_BASE], "the residual", *y, error);
}

tensor_view emit_linear(step_graph *g, tensor_view x, product_weights weights, tensor_view base)
{
    return emit_product(g, &OP_LINEAR, NO_OP_SETTINGS, as_rows(x), weights, as_rows(base), as_rows(x).type);
}

static void linear_expand(expansion *e)
{
    tensor_view x = layer_activation(e, PRODUCT_X);
    tensor_view base = layer_activation(e, PRODUCT_BASE);
    layer_set_result(e, 0,
                     emit_linear(e->graph, x, layer_product_weights(e, PRODUCT_WEIGHT, PRODUCT_BIAS), base));
}

const op_def OP_LINEAR = {
    .name = "linear",
    .inputs = "x, weight O x I, [bias], [residual]",
    .summary = "x times the transposed weight, along the last axis.",
    .required_inputs = 2,
    .most_inputs = 4,
    .shape = linear_shape,
    .expand = linear_expand,
    .input_roles = "rssr",
    .output_roles = "r",
    .replaceable = INPUT_BIT(PRODUCT_BASE),
    .op_class = OP_CLASS_MATMUL,
    .append_variant = append_stored_dtype,
    .flops = forward_flops,
    .weight = weight_input,
    .gradient = product_gradient,
};

/* ---- conv2d ---- */

static trainrt_status conv2d_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *weight = &query->inputs[PRODUCT_WEIGHT];
    TRY(shape_expect_dtype(weight, "the weight", TRAINRT_F32, 4, error));
    convolution_settings *settings = query->settings;
    if (settings->padding_width == SETTING_UNSET) {
        settings->padding_width = settings->padding;
    }
    image_window window = {weight->dims[1], weight->dims[2], settings->stride, settings->padding,
                           settings->padding_width};
    TRY(shape_slide_window(query, window, error));
    tensor_type expected = *weight;
    expected.dims[3] = query->inputs[PRODUCT_X].dims[3];
    TRY(shape_expect(weight, "the weight", expected, error));
    if (settings->padding >= weight->dims[1] || settings->padding_width >= weight->dims[2]) {
        return FAIL(error, TRAINRT_INVALID, "the padding must be smaller than the kernel");
    }
    query->results[0].dims[3] = weight->dims[0];
    return shape_expect(&query->inputs[PRODUCT_BIAS], "the bias", TYPE(TRAINRT_F32, weight->dims[0]), error);
}

static void conv2d_expand(expansion *e)
{
    tensor_view x = layer_activation(e, PRODUCT_X);
    product_weights weights = layer_product_weights(e, PRODUCT_WEIGHT, PRODUCT_BIAS);
    layer_set_result(
        e, 0, emit_product(e->graph, &OP_CONV2D, e->settings, x, weights, NO_VIEW, layer_result_type(e)));
}

#define STRIDE_AND_PADDING                                                                                   \
    SETTING(convolution_settings, stride, 1, WHOLE_BETWEEN(1, 1024)),                                        \
        SETTING(convolution_settings, padding, 0, WHOLE_BETWEEN(0, 1024))

const op_def OP_CONV2D = {
    .name = "conv2d",
    .inputs = "x, weight O x KH x KW x I, [bias]",
    .summary = "A convolution over images. `padding_width` is `padding` unless it is given.",
    .required_inputs = 2,
    .most_inputs = 3,
    .settings =
        SETTINGS_DEF(convolution_settings, STRIDE_AND_PADDING,
                     SETTING(convolution_settings, padding_width, SETTING_UNSET, WHOLE_BETWEEN(0, 1024))),
    .shape = conv2d_shape,
    .expand = conv2d_expand,
    .input_roles = "rss",
    .output_roles = "r",
    .op_class = OP_CLASS_CONV,
    .append_variant = append_input_window,
    .flops = forward_flops,
    .weight = weight_input,
    .gradient = product_gradient,
};

/* ---- conv_transpose2d: a convolution's backward, whose backward is then the convolution ---- */

static void transposed_gradient(step_graph *g, const graph_node *node)
{
    op_settings settings = node->signature.settings;
    tensor_view dy = gradient_of(g, node_output(node, 0));
    tensor_view x = node_input(node, PRODUCT_BACKWARD_DY);
    tensor_view weight = node_input(node, PRODUCT_BACKWARD_OTHER);
    add_weight_gradient(g, &CONV2D_BACKWARD_WEIGHT, settings, weight, x, dy);
    if (gradient_wanted(g, x)) {
        gradient_add(g, x, graph_apply(g, &OP_CONV2D, settings, INPUTS(dy, weight, NO_VIEW), x.type));
    }
}

static const op_def TRANSPOSED = {CONVOLUTION_BACKWARD_INPUT, .gradient = transposed_gradient};

static trainrt_status transposed_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *x = &query->inputs[PRODUCT_X];
    const tensor_type *weight = &query->inputs[PRODUCT_WEIGHT];
    convolution_settings *settings = query->settings;
    TRY(shape_expect_dtype(x, "x", TRAINRT_F32, 4, error));
    TRY(shape_expect_dtype(weight, "the weight", TRAINRT_F32, 4, error));
    const int64_t *dims = weight->dims;
    TRY(shape_expect(weight, "the weight", TYPE(TRAINRT_F32, x->dims[3], dims[1], dims[2], dims[3]), error));
    if (settings->padding >= dims[1] || settings->padding >= dims[2]) {
        return FAIL(error, TRAINRT_INVALID, "the padding must be smaller than the kernel");
    }
    settings->padding_width = settings->padding;
    query->results[0] = TYPE(TRAINRT_F32, x->dims[0], 0, 0, dims[3]);
    for (int32_t axis = 1; axis <= 2; axis++) {
        query->results[0].dims[axis] =
            (x->dims[axis] - 1) * settings->stride + dims[axis] - 2 * settings->padding;
    }
    return shape_expect(&query->inputs[PRODUCT_BIAS], "the bias", TYPE(TRAINRT_F32, dims[3]), error);
}

static void transposed_expand(expansion *e)
{
    step_graph *g = e->graph;
    tensor_view x = layer_activation(e, PRODUCT_X);
    tensor_view weight = emit_join(g, layer_slices(e, PRODUCT_WEIGHT, e->options->dtype));
    tensor_view bias = layer_input(e, PRODUCT_BIAS);
    tensor_view y =
        as_rows(graph_apply(g, &TRANSPOSED, e->settings, INPUTS(x, weight, NO_VIEW), layer_result_type(e)));
    layer_set_result(e, 0, is_present(bias) ? emit_broadcast(g, bias, y, y.type) : y);
}

const op_def OP_CONV_TRANSPOSE2D = {
    .name = "conv_transpose2d",
    .inputs = "x, weight I x KH x KW x O, [bias]",
    .summary = "A transposed convolution over images.",
    .required_inputs = 2,
    .most_inputs = 3,
    .settings = SETTINGS_DEF(convolution_settings, STRIDE_AND_PADDING),
    .shape = transposed_shape,
    .expand = transposed_expand,
};
