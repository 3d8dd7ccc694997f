/* The operands of elementwise ops, products and pooling. */
#include "ops/compile/primitives.h"
#include "ops/layers/elementwise.h"
#include "ops/layers/pool.h"
#include "ops/layers/product.h"
#include "runtime/check/conformance/ingredients.h"

/* ---- Elementwise ---- */

static void fill(experiment *e)
{
    tensor_id y = result(e, matrix(e), JUDGE_EXACT);
    CALL("fill", OUTPUTS(y), WITH(fill_settings, choose(e) ? -1.7 : 0));
}

static void convert(experiment *e)
{
    tensor_id x = main_input(e, matrix(e), CONTENT_AWKWARD);
    trainrt_dtype other = e->dtype == TRAINRT_F32 ? TRAINRT_BF16 : TRAINRT_F32;
    tensor_id y = result(e, TYPE(other, DIM(0), DIM(1)), JUDGE_EXACT);
    CALL("convert", INPUTS(x), OUTPUTS(y));
}

static void add(experiment *e)
{
    tensor_id y = result(e, matrix(e), JUDGE_EXACT);
    tensor_id a = may_replace(e, y, main_input(e, matrix(e), CONTENT_AWKWARD));
    tensor_id b = may_replace(e, y, noise(e, matrix(e)));
    CALL("add", INPUTS(a, b), OUTPUTS(y));
}

static void multiply(experiment *e)
{
    tensor_id y = result(e, matrix(e), JUDGE_RELATIVE);
    tensor_id a = may_replace(e, y, main_input(e, matrix(e), CONTENT_NORMAL));
    tensor_id b = may_replace(e, y, noise(e, matrix(e)));
    CALL("multiply", INPUTS(a, b), OUTPUTS(y));
}

static void relu(experiment *e)
{
    tensor_id y = result(e, matrix(e), JUDGE_EXACT);
    tensor_id mask = optional(e, mask_result(e, JUDGE_EXACT));
    tensor_id x = may_replace(e, y, main_input(e, matrix(e), CONTENT_AWKWARD));
    CALL("relu", INPUTS(x), OUTPUTS(y, mask));
}

static void relu_backward(experiment *e)
{
    tensor_id dx = result(e, matrix(e), JUDGE_EXACT);
    tensor_id dy = may_replace(e, dx, noise(e, matrix(e)));
    tensor_id mask = random_mask(e);
    CALL("relu_backward", INPUTS(dy, mask), OUTPUTS(dx));
}

static void smooth(experiment *e, const char *op)
{
    tensor_id y = result(e, matrix(e), JUDGE_ROUNDED);
    tensor_id x = may_replace(e, y, main_input(e, matrix(e), CONTENT_NORMAL));
    CALL(op, INPUTS(x), OUTPUTS(y));
}

static void smooth_backward(experiment *e, const char *op)
{
    tensor_id dx = result(e, matrix(e), JUDGE_ROUNDED);
    tensor_id dy = may_replace(e, dx, noise(e, matrix(e)));
    tensor_id x = may_replace(e, dx, main_input(e, matrix(e), CONTENT_NORMAL));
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
    tensor_id y = result(e, matrix(e), JUDGE_RELATIVE);
    tensor_id x = may_replace(e, y, main_input(e, matrix(e), CONTENT_NORMAL));
    tensor_id step = controls(e);
    bool sliced = choose(e);
    double probability = sliced ? 0.1 : 0.75; /* the second sets the threshold's top bit */
    *CALL("dropout", INPUTS(x, step), OUTPUTS(y), WITH(dropout_settings, probability)) =
        (node_position){.first_row = sliced ? (INT64_C(1) << 33) + 5 : 0, .stream = 7};
}

static void sum_rows(experiment *e)
{
    tensor_id y = result(e, F32(DIM(1)), JUDGE_ROUNDED);
    tensor_id x = main_input(e, matrix(e), CONTENT_NORMAL);
    tensor_id base = base_of(e, y);
    CALL("sum_rows", INPUTS(x, base), OUTPUTS(y));
}

recipe *const elementwise_recipes[] = {fill,          convert, add,      relu,     relu_backward, gelu,
                                       gelu_backward, dropout, sum_rows, multiply, NULL};
recipe *const function_recipes[] = {activation, activation_backward, NULL};

static void concat(experiment *e)
{
    trainrt_dtype other = e->dtype == TRAINRT_F32 ? TRAINRT_I32 : TRAINRT_U8;
    trainrt_dtype dtype = choose(e) ? other : e->dtype;
    tensor_id y = result(e, TYPE(dtype, DIM(0), DIM(1)), JUDGE_EXACT);
    experiment_call call = {"concat", OUTPUTS(y)};
    for (size_t axis = 2; axis < COUNT_OF(e->row->dims) && DIM(axis) > 0; axis++) {
        call.inputs[call.input_count++] = drawn(e, TYPE(dtype, DIM(0), DIM(axis)), CONTENT_UNIFORM, 128, 127);
    }
    add_call(e, call);
}

recipe *const concat_recipes[] = {concat, NULL};

/* ---- Products ---- */

typedef struct {
    tensor_type x, weight, y;
} product_types;

static int64_t window_places(int64_t size, int64_t window, int64_t stride, int64_t padding)
{
    return (size + 2 * padding - window) / stride + 1;
}

static product_types linear_types(const experiment *e)
{
    return (product_types){T(DIM(0), DIM(1)), T(DIM(2), DIM(1)), T(DIM(0), DIM(2))};
}

static product_types convolution_types(const experiment *e)
{
    const convolution_settings *settings = SETTINGS_OF(convolution_settings, e->row);
    int64_t height = window_places(DIM(1), DIM(5), settings->stride, settings->padding);
    int64_t width = window_places(DIM(2), DIM(6), settings->stride, settings->padding_width);
    return (product_types){T(DIM(0), DIM(1), DIM(2), DIM(3)), T(DIM(4), DIM(5), DIM(6), DIM(3)),
                           T(DIM(0), height, width, DIM(4))};
}

/* Small weights keep the sums about as large as the bias and the base, so that neither is lost in them. */
static tensor_id weights(experiment *e, tensor_type type)
{
    return drawn(e, type, CONTENT_NORMAL, 0, 0.125);
}

static void product(experiment *e, const char *op, product_types types)
{
    tensor_id x = noise(e, types.x);
    tensor_id weight = weights(e, types.weight);
    tensor_id y = result(e, types.y, JUDGE_PRODUCT);
    tensor_id bias = optional(e, noise(e, F32(types.weight.dims[0])));
    if (types.x.rank == 2) {
        tensor_id base = base_of(e, y);
        CALL(op, INPUTS(x, weight, bias, base), OUTPUTS(y));
    } else {
        CALL(op, INPUTS(x, weight, bias), OUTPUTS(y));
    }
}

static void product_backward(experiment *e, const char *op, tensor_type dy_type, tensor_type other_type,
                             tensor_type gradient_type)
{
    tensor_id dy = noise(e, dy_type);
    tensor_id other = weights(e, other_type);
    tensor_id gradient = result(e, gradient_type, JUDGE_PRODUCT);
    tensor_id base = base_of(e, gradient);
    CALL(op, INPUTS(dy, other, base), OUTPUTS(gradient));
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
    const pool_settings *settings = SETTINGS_OF(pool_settings, e->row);
    int64_t height = window_places(DIM(1), settings->window, settings->stride, settings->padding);
    int64_t width = window_places(DIM(2), settings->window, settings->stride, settings->padding);
    return TYPE(dtype, DIM(0), height, width, DIM(3));
}

static void pool(experiment *e, content kind, tensor_id index)
{
    tensor_id x = main_input(e, T(DIM(0), DIM(1), DIM(2), DIM(3)), kind);
    tensor_id y = result(e, pooled_type(e, e->dtype), JUDGE_EXACT);
    CALL("max_pool", INPUTS(x), OUTPUTS(y, index));
}

static void max_pool(experiment *e)
{
    tensor_id index = optional(e, result(e, pooled_type(e, TRAINRT_U8), JUDGE_EXACT));
    pool(e, choose(e) ? CONTENT_AWKWARD : CONTENT_WHOLE, index);
}

static void max_pool_backward(experiment *e)
{
    tensor_id index = result(e, pooled_type(e, TRAINRT_U8), JUDGE_EXACT);
    pool(e, CONTENT_NORMAL, index);
    tensor_id dy = noise(e, pooled_type(e, e->dtype));
    tensor_id dx = result(e, T(DIM(0), DIM(1), DIM(2), DIM(3)), JUDGE_ROUNDED);
    CALL("max_pool_backward", INPUTS(dy, index), OUTPUTS(dx));
}

static void average_pool(experiment *e)
{
    tensor_id x = noise(e, T(DIM(0), DIM(1), DIM(2), DIM(3)));
    tensor_id y = result(e, pooled_type(e, e->dtype), JUDGE_ROUNDED);
    CALL("average_pool", INPUTS(x), OUTPUTS(y));
}

static void average_pool_backward(experiment *e)
{
    tensor_id dy = noise(e, pooled_type(e, e->dtype));
    tensor_id dx = result(e, T(DIM(0), DIM(1), DIM(2), DIM(3)), JUDGE_ROUNDED);
    CALL("average_pool_backward", INPUTS(dy), OUTPUTS(dx));
}

static void global_average_pool(experiment *e)
{
    tensor_id x = noise(e, T(DIM(0), DIM(1), DIM(2)));
    tensor_id y = result(e, T(DIM(0), DIM(2)), JUDGE_ROUNDED);
    CALL("global_average_pool", INPUTS(x), OUTPUTS(y));
}

static void global_average_pool_backward(experiment *e)
{
    tensor_id dy = noise(e, T(DIM(0), DIM(2)));
    tensor_id dx = result(e, T(DIM(0), DIM(1), DIM(2)), JUDGE_RELATIVE);
    CALL("global_average_pool_backward", INPUTS(dy), OUTPUTS(dx));
}

recipe *const window_pool_recipes[] = {max_pool, max_pool_backward, average_pool, average_pool_backward,
                                       NULL};
recipe *const global_pool_recipes[] = {global_average_pool, global_average_pool_backward, NULL};
