/* Linear layers and convolutions. A sliced weight gives the output's channels slice by slice. The gradients
 * of input and weight are separate nodes, so neither needs the other's operands. */
#include "ops/layers/layers.h"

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

#define BACKWARD_INPUT                                                                                       \
    .input_roles = "rsr", .output_roles = "r", .replaceable = INPUT_BIT(PRODUCT_BACKWARD_BASE),              \
    .flops = backward_input_flops
#define BACKWARD_WEIGHT .input_roles = "rrb", .output_roles = "+", .flops = backward_weight_flops

static const op_def LINEAR_BACKWARD_INPUT = {
    .name = "linear_backward_input", .kind = OP_MATMUL, BACKWARD_INPUT};
static const op_def LINEAR_BACKWARD_WEIGHT = {
    .name = "linear_backward_weight", .kind = OP_MATMUL, BACKWARD_WEIGHT};
static const op_def CONV2D_BACKWARD_INPUT = {
    .name = "conv2d_backward_input", .kind = OP_CONV, BACKWARD_INPUT};
static const op_def CONV2D_BACKWARD_WEIGHT = {
    .name = "conv2d_backward_weight", .kind = OP_CONV, BACKWARD_WEIGHT};
const op_def OP_SUM_ROWS = {.name = "sum_rows", .input_roles = "rb", .output_roles = "+"};

static void add_weight_gradient(step_graph *g, const op_def *op, const op_attributes *attributes,
                                operand weight, operand dy, operand x)
{
    if (gradient_wanted(g, weight)) {
        operand base = gradient_take(g, weight, TRAINRT_F32);
        tensor_type type = weight.type;
        type.dtype = TRAINRT_F32;
        gradient_add(g, weight, graph_apply(g, op, attributes, INPUTS(dy, x, base), type));
    }
}

/* The weight's gradient comes first, after which x may die and leave its place to its own gradient. */
static void product_gradient(step_graph *g, const graph_node *node)
{
    bool linear = node->op == &OP_LINEAR;
    const op_attributes *attributes = &node->signature.attributes;
    operand dy = gradient_of(g, node_output(node, 0));
    operand x = node_input(node, PRODUCT_X);
    operand weight = node_input(node, PRODUCT_WEIGHT);
    operand bias = node_input(node, PRODUCT_BIAS);
    if (gradient_wanted(g, bias)) {
        operand base = gradient_take(g, bias, TRAINRT_F32);
        gradient_add(g, bias, graph_apply(g, &OP_SUM_ROWS, NULL, INPUTS(as_rows(dy), base), bias.type));
    }
    add_weight_gradient(g, linear ? &LINEAR_BACKWARD_WEIGHT : &CONV2D_BACKWARD_WEIGHT, attributes, weight, dy,
                        x);
    gradient_add(g, node_input(node, PRODUCT_BASE), dy);
    if (gradient_wanted(g, x)) {
        const op_def *op = linear ? &LINEAR_BACKWARD_INPUT : &CONV2D_BACKWARD_INPUT;
        operand base = gradient_take(g, x, x.type.dtype);
        gradient_add(g, x, graph_apply(g, op, attributes, INPUTS(dy, weight, base), x.type));
    }
}

product_weights layer_product_weights(expansion *e, int32_t weight_index, int32_t bias_index)
{
    step_graph *g = e->graph;
    operand_list weights = layer_slices(e, weight_index, e->options->dtype);
    operand bias = emit_convert(g, layer_input(e, bias_index), TRAINRT_F32);
    return (product_weights){weights, is_present(bias)
                                          ? emit_split(g, bias, weights.items[0].type.dims[0]).items
                                          : GRAPH_ARRAY(g, operand, weights.count)};
}

/* `y` has the shape that the nodes give it, but for its channels. `base` is absent for a convolution. */
static operand emit_product(step_graph *g, const op_def *op, const op_attributes *attributes, operand x,
                            product_weights slices, operand base, tensor_type y)
{
    int32_t count = slices.weights.count;
    operand_list parts = {GRAPH_ARRAY(g, operand, count), count};
    for (int32_t i = 0; i < count; i++) {
        operand_list inputs =
            INPUTS(x, slices.weights.items[i], slices.biases[i], count == 1 ? base : NO_OPERAND);
        inputs.count = op->most_inputs;
        y.dims[y.rank - 1] = slices.weights.items[i].type.dims[0];
        parts.items[i] = graph_apply(g, op, attributes, inputs, y);
    }
    return emit_add(g, emit_concat(g, parts), count == 1 ? NO_OPERAND : base);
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

operand emit_linear(step_graph *g, operand x, product_weights weights, operand base)
{
    return emit_product(g, &OP_LINEAR, NULL, as_rows(x), weights, as_rows(base), as_rows(x).type);
}

static void linear_expand(expansion *e)
{
    operand x = layer_activation(e, PRODUCT_X);
    operand base = layer_activation(e, PRODUCT_BASE);
    layer_set_result(e, 0,
                     emit_linear(e->graph, x, layer_product_weights(e, PRODUCT_WEIGHT, PRODUCT_BIAS), base));
}

const op_def OP_LINEAR = {
    .name = "linear",
    .required_inputs = 2,
    .most_inputs = 4,
    .shape = linear_shape,
    .expand = linear_expand,
    .input_roles = "rssr",
    .output_roles = "r",
    .replaceable = INPUT_BIT(PRODUCT_BASE),
    .kind = OP_MATMUL,
    .flops = forward_flops,
    .gradient = product_gradient,
};

/* ---- conv2d ---- */

static trainrt_status conv2d_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *weight = &query->inputs[PRODUCT_WEIGHT];
    TRY(shape_expect_kind(weight, "the weight", TRAINRT_F32, 4, error));
    TRY(shape_slide_window(query, weight->dims[1], weight->dims[2], error));
    tensor_type expected = *weight;
    expected.dims[3] = query->inputs[PRODUCT_X].dims[3];
    TRY(shape_expect(weight, "the weight", expected, error));
    if (query->attributes->padding >= weight->dims[1] ||
        query->attributes->padding_width >= weight->dims[2]) {
        return FAIL(error, TRAINRT_INVALID, "the padding must be smaller than the kernel");
    }
    query->results[0].dims[3] = weight->dims[0];
    return shape_expect(&query->inputs[PRODUCT_BIAS], "the bias", TYPE(TRAINRT_F32, weight->dims[0]), error);
}

static void conv2d_expand(expansion *e)
{
    operand x = layer_activation(e, PRODUCT_X);
    product_weights weights = layer_product_weights(e, PRODUCT_WEIGHT, PRODUCT_BIAS);
    layer_set_result(
        e, 0,
        emit_product(e->graph, &OP_CONV2D, &e->attributes, x, weights, NO_OPERAND, layer_result_type(e)));
}

const op_def OP_CONV2D = {
    .name = "conv2d",
    .required_inputs = 2,
    .most_inputs = 3,
    .settings =
        (const trainrt_setting[]){{"stride", 1}, {"padding", 0}, {"padding_width", SETTING_UNSET}, {0}},
    .shape = conv2d_shape,
    .expand = conv2d_expand,
    .input_roles = "rss",
    .output_roles = "r",
    .kind = OP_CONV,
    .flops = forward_flops,
    .gradient = product_gradient,
};

/* ---- conv_transpose2d: a convolution's backward, whose backward is then the convolution ---- */

static void transposed_gradient(step_graph *g, const graph_node *node)
{
    const op_attributes *attributes = &node->signature.attributes;
    operand dy = gradient_of(g, node_output(node, 0));
    operand x = node_input(node, PRODUCT_BACKWARD_DY);
    operand weight = node_input(node, PRODUCT_BACKWARD_OTHER);
    add_weight_gradient(g, &CONV2D_BACKWARD_WEIGHT, attributes, weight, x, dy);
    if (gradient_wanted(g, x)) {
        gradient_add(g, x, graph_apply(g, &OP_CONV2D, attributes, INPUTS(dy, weight, NO_OPERAND), x.type));
    }
}

static const op_def TRANSPOSED = {
    .name = "conv2d_backward_input", .kind = OP_CONV, .gradient = transposed_gradient, BACKWARD_INPUT};

static trainrt_status transposed_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *x = &query->inputs[PRODUCT_X];
    const tensor_type *weight = &query->inputs[PRODUCT_WEIGHT];
    op_attributes *attributes = query->attributes;
    TRY(shape_expect_kind(x, "x", TRAINRT_F32, 4, error));
    TRY(shape_expect_kind(weight, "the weight", TRAINRT_F32, 4, error));
    const int64_t *dims = weight->dims;
    TRY(shape_expect(weight, "the weight", TYPE(TRAINRT_F32, x->dims[3], dims[1], dims[2], dims[3]), error));
    if (attributes->padding >= dims[1] || attributes->padding >= dims[2]) {
        return FAIL(error, TRAINRT_INVALID, "the padding must be smaller than the kernel");
    }
    attributes->padding_width = attributes->padding;
    query->results[0] = TYPE(TRAINRT_F32, x->dims[0], 0, 0, dims[3]);
    for (int32_t axis = 1; axis <= 2; axis++) {
        query->results[0].dims[axis] =
            (x->dims[axis] - 1) * attributes->stride + dims[axis] - 2 * attributes->padding;
    }
    return shape_expect(&query->inputs[PRODUCT_BIAS], "the bias", TYPE(TRAINRT_F32, dims[3]), error);
}

static void transposed_expand(expansion *e)
{
    step_graph *g = e->graph;
    operand x = layer_activation(e, PRODUCT_X);
    operand weight = emit_join(g, layer_slices(e, PRODUCT_WEIGHT, e->options->dtype));
    operand bias = layer_input(e, PRODUCT_BIAS);
    operand y = as_rows(
        graph_apply(g, &TRANSPOSED, &e->attributes, INPUTS(x, weight, NO_OPERAND), layer_result_type(e)));
    layer_set_result(e, 0, is_present(bias) ? emit_broadcast(g, bias, y, y.type) : y);
}

const op_def OP_CONV_TRANSPOSE2D = {
    .name = "conv_transpose2d",
    .required_inputs = 2,
    .most_inputs = 3,
    .settings = (const trainrt_setting[]){{"stride", 1}, {"padding", 0}, {0}},
    .shape = transposed_shape,
    .expand = transposed_expand,
};
