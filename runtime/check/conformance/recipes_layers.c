/* The operands of elementwise ops, products and pooling. */
#include "runtime/check/conformance/ingredients.h"

/* ---- Elementwise ---- */

static void fill(experiment *e)
{
    operand y = result(e, matrix(e), JUDGE_EXACT);
    CALL("fill", OUTPUTS(y))->value = choose(e) ? -1.7 : 0;
}

static void convert(experiment *e)
{
    operand x = main_input(e, matrix(e), CONTENT_AWKWARD);
    trainrt_dtype other = e->dtype == TRAINRT_F32 ? TRAINRT_BF16 : TRAINRT_F32;
    operand y = result(e, TYPE(other, DIM(0), DIM(1)), JUDGE_EXACT);
    CALL("convert", INPUTS(x), OUTPUTS(y));
}

static void add(experiment *e)
{
    operand y = result(e, matrix(e), JUDGE_EXACT);
    operand a = may_replace(e, y, main_input(e, matrix(e), CONTENT_AWKWARD));
    operand b = may_replace(e, y, noise(e, matrix(e)));
    CALL("add", INPUTS(a, b), OUTPUTS(y));
}

static void multiply(experiment *e)
{
    operand y = result(e, matrix(e), JUDGE_RELATIVE);
    operand a = may_replace(e, y, main_input(e, matrix(e), CONTENT_NORMAL));
    operand b = may_replace(e, y, noise(e, matrix(e)));
    CALL("multiply", INPUTS(a, b), OUTPUTS(y));
}

static void relu(experiment *e)
{
    operand y = result(e, matrix(e), JUDGE_EXACT);
    operand mask = optional(e, mask_result(e, JUDGE_EXACT));
    operand x = may_replace(e, y, main_input(e, matrix(e), CONTENT_AWKWARD));
    CALL("relu", INPUTS(x), OUTPUTS(y, mask));
}

static void relu_backward(experiment *e)
{
    operand dx = result(e, matrix(e), JUDGE_EXACT);
    operand dy = may_replace(e, dx, noise(e, matrix(e)));
    operand mask = random_mask(e);
    CALL("relu_backward", INPUTS(dy, mask), OUTPUTS(dx));
}

static void smooth(experiment *e, const char *op)
{
    operand y = result(e, matrix(e), JUDGE_ROUNDED);
    operand x = may_replace(e, y, main_input(e, matrix(e), CONTENT_NORMAL));
    CALL(op, INPUTS(x), OUTPUTS(y));
}

static void smooth_backward(experiment *e, const char *op)
{
    operand dx = result(e, matrix(e), JUDGE_ROUNDED);
    operand dy = may_replace(e, dx, noise(e, matrix(e)));
    operand x = may_replace(e, dx, main_input(e, matrix(e), CONTENT_NORMAL));
    CALL(op, INPUTS(dy, x), OUTPUTS(dx));
}

static void gelu(experiment *e)
{
    smooth(e, "gelu");
}

static void gelu_backward(experiment *e)
{
    smooth_backward(e, "gelu_backward");
}

static void activation(experiment *e)
{
    smooth(e, "activation");
}

static void activation_backward(experiment *e)
{
    smooth_backward(e, "activation_backward");
}

static void dropout(experiment *e)
{
    operand y = result(e, matrix(e), JUDGE_RELATIVE);
    operand x = may_replace(e, y, main_input(e, matrix(e), CONTENT_NORMAL));
    operand step = controls(e);
    op_attributes *attributes = CALL("dropout", INPUTS(x, step), OUTPUTS(y));
    bool sliced = choose(e);
    attributes->probability = sliced ? 0.1 : 0.75; /* the second sets the threshold's top bit */
    attributes->first_row = sliced ? (INT64_C(1) << 33) + 5 : 0;
    attributes->stream = 7;
}

static void sum_rows(experiment *e)
{
    operand y = result(e, F32(DIM(1)), JUDGE_ROUNDED);
    operand x = main_input(e, matrix(e), CONTENT_NORMAL);
    operand base = base_of(e, y);
    CALL("sum_rows", INPUTS(x, base), OUTPUTS(y));
}

recipe *const elementwise_recipes[] = {fill,          convert, add,      relu,     relu_backward, gelu,
                                       gelu_backward, dropout, sum_rows, multiply, NULL};
recipe *const function_recipes[] = {activation, activation_backward, NULL};

static void concat(experiment *e)
{
    trainrt_dtype other = e->dtype == TRAINRT_F32 ? TRAINRT_I32 : TRAINRT_U8;
    trainrt_dtype dtype = choose(e) ? other : e->dtype;
    operand y = result(e, TYPE(dtype, DIM(0), DIM(1)), JUDGE_EXACT);
    experiment_call call = {"concat", OUTPUTS(y)};
    for (size_t axis = 2; axis < COUNT_OF(e->setting->dims) && DIM(axis) > 0; axis++) {
        call.inputs[call.input_count++] = drawn(e, TYPE(dtype, DIM(0), DIM(axis)), CONTENT_UNIFORM, 128, 127);
    }
    add_call(e, call);
}

recipe *const concat_recipes[] = {concat, NULL};

/* ---- Products ---- */

typedef struct {
    tensor_type x, weight, y;
} product_types;

static int64_t window_places(const experiment *e, int64_t size, int64_t window, bool across)
{
    const op_attributes *attributes = &e->setting->attributes;
    return (size + 2 * (across ? attributes->padding_width : attributes->padding) - window) /
               attributes->stride +
           1;
}

static product_types linear_types(const experiment *e)
{
    return (product_types){T(DIM(0), DIM(1)), T(DIM(2), DIM(1)), T(DIM(0), DIM(2))};
}

/* The row's `window` is the window's height. */
static product_types convolution_types(const experiment *e)
{
    int64_t height = e->setting->attributes.window;
    return (product_types){
        T(DIM(0), DIM(1), DIM(2), DIM(3)), T(DIM(4), height, DIM(5), DIM(3)),
        T(DIM(0), window_places(e, DIM(1), height, false), window_places(e, DIM(2), DIM(5), true), DIM(4))};
}

/* Small weights keep the sums about as large as the bias and the base, so that neither is lost in them. */
static operand weights(experiment *e, tensor_type type)
{
    return drawn(e, type, CONTENT_NORMAL, 0, 0.125);
}

static void product(experiment *e, const char *op, product_types types)
{
    operand x = noise(e, types.x);
    operand weight = weights(e, types.weight);
    operand y = result(e, types.y, JUDGE_PRODUCT);
    operand bias = optional(e, noise(e, F32(types.weight.dims[0])));
    if (types.x.rank == 2) {
        operand base = base_of(e, y);
        CALL(op, INPUTS(x, weight, bias, base), OUTPUTS(y));
    } else {
        CALL(op, INPUTS(x, weight, bias), OUTPUTS(y))->window = 0;
    }
}

static void product_backward(experiment *e, const char *op, tensor_type dy_type, tensor_type other_type,
                             tensor_type gradient_type)
{
    operand dy = noise(e, dy_type);
    operand other = weights(e, other_type);
    operand gradient = result(e, gradient_type, JUDGE_PRODUCT);
    operand base = base_of(e, gradient);
    CALL(op, INPUTS(dy, other, base), OUTPUTS(gradient))->window = 0;
}

static tensor_type in_f32(tensor_type type)
{
    type.dtype = TRAINRT_F32;
    return type;
}

static void linear(experiment *e)
{
    product(e, "linear", linear_types(e));
}

static void linear_backward_input(experiment *e)
{
    product_types types = linear_types(e);
    product_backward(e, "linear_backward_input", types.y, types.weight, types.x);
}

static void linear_backward_weight(experiment *e)
{
    product_types types = linear_types(e);
    product_backward(e, "linear_backward_weight", types.y, types.x, in_f32(types.weight));
}

static void conv2d(experiment *e)
{
    product(e, "conv2d", convolution_types(e));
}

static void conv2d_backward_input(experiment *e)
{
    product_types types = convolution_types(e);
    product_backward(e, "conv2d_backward_input", types.y, types.weight, types.x);
}

static void conv2d_backward_weight(experiment *e)
{
    product_types types = convolution_types(e);
    product_backward(e, "conv2d_backward_weight", types.y, types.x, in_f32(types.weight));
}

recipe *const linear_recipes[] = {linear, linear_backward_input, linear_backward_weight, NULL};
recipe *const convolution_recipes[] = {conv2d, conv2d_backward_input, conv2d_backward_weight, NULL};

/* ---- Pooling ---- */

static tensor_type pooled_type(const experiment *e, trainrt_dtype dtype)
{
    int64_t window = e->setting->attributes.window;
    return TYPE(dtype, DIM(0), window_places(e, DIM(1), window, false),
                window_places(e, DIM(2), window, true), DIM(3));
}

static void pool(experiment *e, content kind, operand index)
{
    operand x = main_input(e, T(DIM(0), DIM(1), DIM(2), DIM(3)), kind);
    operand y = result(e, pooled_type(e, e->dtype), JUDGE_EXACT);
    CALL("max_pool", INPUTS(x), OUTPUTS(y, index));
}

static void max_pool(experiment *e)
{
    operand index = optional(e, result(e, pooled_type(e, TRAINRT_U8), JUDGE_EXACT));
    pool(e, choose(e) ? CONTENT_AWKWARD : CONTENT_WHOLE, index);
}

static void max_pool_backward(experiment *e)
{
    operand index = result(e, pooled_type(e, TRAINRT_U8), JUDGE_EXACT);
    pool(e, CONTENT_NORMAL, index);
    operand dy = noise(e, pooled_type(e, e->dtype));
    operand dx = result(e, T(DIM(0), DIM(1), DIM(2), DIM(3)), JUDGE_ROUNDED);
    CALL("max_pool_backward", INPUTS(dy, index), OUTPUTS(dx));
}

static void average_pool(experiment *e)
{
    operand x = noise(e, T(DIM(0), DIM(1), DIM(2), DIM(3)));
    operand y = result(e, pooled_type(e, e->dtype), JUDGE_ROUNDED);
    CALL("average_pool", INPUTS(x), OUTPUTS(y));
}

static void average_pool_backward(experiment *e)
{
    operand dy = noise(e, pooled_type(e, e->dtype));
    operand dx = result(e, T(DIM(0), DIM(1), DIM(2), DIM(3)), JUDGE_ROUNDED);
    CALL("average_pool_backward", INPUTS(dy), OUTPUTS(dx));
}

static void global_average_pool(experiment *e)
{
    operand x = noise(e, T(DIM(0), DIM(1), DIM(2)));
    operand y = result(e, T(DIM(0), DIM(2)), JUDGE_ROUNDED);
    CALL("global_average_pool", INPUTS(x), OUTPUTS(y));
}

static void global_average_pool_backward(experiment *e)
{
    operand dy = noise(e, T(DIM(0), DIM(2)));
    operand dx = result(e, T(DIM(0), DIM(1), DIM(2)), JUDGE_RELATIVE);
    CALL("global_average_pool_backward", INPUTS(dy), OUTPUTS(dx));
}

recipe *const window_pool_recipes[] = {max_pool, max_pool_backward, average_pool, average_pool_backward,
                                       NULL};
recipe *const global_pool_recipes[] = {global_average_pool, global_average_pool_backward, NULL};
