/* Linear layers and convolutions. A sliced weight gives the output's channels slice by slice. The gradients
 * of input and weight are separate nodes, so neither needs the other's operands. */
#include "ops/families/families.h"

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

#define BACKWARD_INPUT(op_name, op_kind)                                                                     \
    {                                                                                                        \
        .name = (op_name), .input_roles = "rsr", .output_roles = "r",                                        \
        .replaceable = INPUT_BIT(PRODUCT_BACKWARD_BASE), .kind = (op_kind), .flops = backward_input_flops    \
    }
#define BACKWARD_WEIGHT(op_name, op_kind)                                                                    \
    {                                                                                                        \
        .name = (op_name), .input_roles = "rrb", .output_roles = "+", .kind = (op_kind),                     \
        .flops = backward_weight_flops                                                                       \
    }

static const op_def LINEAR_BACKWARD_INPUT = BACKWARD_INPUT("linear_backward_input", OP_MATMUL);
static const op_def LINEAR_BACKWARD_WEIGHT = BACKWARD_WEIGHT("linear_backward_weight", OP_MATMUL);
static const op_def CONV2D_BACKWARD_INPUT = BACKWARD_INPUT("conv2d_backward_input", OP_CONV);
static const op_def CONV2D_BACKWARD_WEIGHT = BACKWARD_WEIGHT("conv2d_backward_weight", OP_CONV);
static const op_def SUM_ROWS = {.name = "sum_rows", .input_roles = "rb", .output_roles = "+"};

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
        gradient_add(g, bias, graph_apply(g, &SUM_ROWS, NULL, INPUTS(as_rows(dy), base), bias.type));
    }
    if (gradient_wanted(g, weight)) {
        const op_def *op = linear ? &LINEAR_BACKWARD_WEIGHT : &CONV2D_BACKWARD_WEIGHT;
        operand base = gradient_take(g, weight, TRAINRT_F32);
        tensor_type type = weight.type;
        type.dtype = TRAINRT_F32;
        gradient_add(g, weight, graph_apply(g, op, attributes, INPUTS(dy, x, base), type));
    }
    gradient_add(g, node_input(node, PRODUCT_BASE), dy);
    if (gradient_wanted(g, x)) {
        const op_def *op = linear ? &LINEAR_BACKWARD_INPUT : &CONV2D_BACKWARD_INPUT;
        operand base = gradient_take(g, x, x.type.dtype);
        gradient_add(g, x, graph_apply(g, op, attributes, INPUTS(dy, weight, base), x.type));
    }
}

/* `y` has the shape that the nodes give it, and `base` is absent for a convolution. */
static void expand_product(expansion *e, operand x, operand base, tensor_type y)
{
    step_graph *g = e->graph;
    const op_def *op = e->layer->op;
    operand_list weights = layer_slices(e, PRODUCT_WEIGHT, e->options->dtype);
    operand bias = emit_convert(g, layer_input(e, PRODUCT_BIAS), TRAINRT_F32);
    operand_list biases =
        is_present(bias) ? emit_split(g, bias, weights.items[0].type.dims[0]) : (operand_list){0};
    bool fuses_base = weights.count == 1;

    operand_list parts = {GRAPH_ARRAY(g, operand, weights.count), weights.count};
    for (int32_t i = 0; i < weights.count; i++) {
        operand_list inputs = INPUTS(x, weights.items[i], biases.count > 0 ? biases.items[i] : NO_OPERAND,
                                     fuses_base ? base : NO_OPERAND);
        inputs.count = op->most_inputs;
        y.dims[y.rank - 1] = weights.items[i].type.dims[0];
        parts.items[i] = graph_apply(g, op, &e->attributes, inputs, y);
    }
    layer_set_result(e, 0, emit_add(g, emit_concat(g, parts), fuses_base ? NO_OPERAND : base));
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

static void linear_expand(expansion *e)
{
    operand x = as_rows(layer_activation(e, PRODUCT_X));
    operand base = as_rows(layer_activation(e, PRODUCT_BASE));
    expand_product(e, x, base, x.type);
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
    if (query->attributes->padding >= weight->dims[1] || query->attributes->padding >= weight->dims[2]) {
        return FAIL(error, TRAINRT_INVALID, "the padding must be smaller than the kernel");
    }
    query->results[0].dims[3] = weight->dims[0];
    return shape_expect(&query->inputs[PRODUCT_BIAS], "the bias", TYPE(TRAINRT_F32, weight->dims[0]), error);
}

static void conv2d_expand(expansion *e)
{
    expand_product(e, layer_activation(e, PRODUCT_X), NO_OPERAND, layer_result_type(e));
}

const op_def OP_CONV2D = {
    .name = "conv2d",
    .required_inputs = 2,
    .most_inputs = 3,
    .settings = (const trainrt_setting[]){{"stride", 1}, {"padding", 0}, {0}},
    .shape = conv2d_shape,
    .expand = conv2d_expand,
    .input_roles = "rss",
    .output_roles = "r",
    .kind = OP_CONV,
    .flops = forward_flops,
    .gradient = product_gradient,
};
