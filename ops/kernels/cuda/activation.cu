/* Functions of one element, alone or as the gate of another tensor, and their gradients. */
#include "ops/kernels/cuda/pack.cuh"
#include "ops/layers/activation.h"

struct tangent {
    float value;
    float slope;
};

static __device__ inline tangent logistic(float x)
{
    float value = __fdividef(1.0F, 1.0F + __expf(-x));
    return {value, value * (1.0F - value)};
}

/* x logistic(u), given u and its slope. Where the gate is flat, that slope may have overflowed. */
static __device__ inline tangent gated(float x, float u, float u_slope)
{
    tangent gate = logistic(u);
    return {x * gate.value, gate.slope == 0.0F ? gate.value : gate.value + gate.slope * x * u_slope};
}

/* (1 + tanh(u)) / 2 is logistic(2u), which takes one fast exponential and one fast division. */
static __device__ inline tangent tanh_gelu(float x)
{
    constexpr float LINEAR = 1.5957691216057308F; /* 2 sqrt(2 / pi) */
    constexpr float CUBIC = LINEAR * 0.044715F;
    return gated(x, x * (LINEAR + CUBIC * x * x), LINEAR + 3.0F * CUBIC * x * x);
}

static __device__ inline tangent exact_gelu(float x)
{
    constexpr float ROOT_OF_HALF = 0.7071067811865476F;
    constexpr float PEAK_DENSITY = 0.3989422804014327F; /* 1 / sqrt(2 pi) */
    float distribution = 0.5F + 0.5F * erff(x * ROOT_OF_HALF);
    return {x * distribution, distribution + x * PEAK_DENSITY * __expf(-0.5F * x * x)};
}

static __device__ inline tangent hyperbolic_tangent(float x)
{
    float value = tanhf(x);
    return {value, 1.0F - value * value};
}

static __device__ inline tangent rectifier(float x)
{
    return {x <= 0.0F ? 0.0F : x, x > 0.0F ? 1.0F : 0.0F};
}

struct tangents {
    pack values;
    pack slopes;
};

template <typename Function> static __device__ inline tangents each_of(const pack &x, Function function)
{
    tangents result;
#pragma unroll
    for (int i = 0; i < PACK; i++) {
        tangent point = function(x.at[i]);
        result.values.at[i] = point.value;
        result.slopes.at[i] = point.slope;
    }
    return result;
}

/* All threads take the same branch, so the choice costs nothing beside the wait for memory. */
struct activation {
    int function;
    float scale;

    __device__ tangents at(const pack &x) const
    {
        switch (function) {
        case FUNCTION_TANH_GELU:
            return each_of(x, tanh_gelu);
        case FUNCTION_EXACT_GELU:
            return each_of(x, exact_gelu);
        case FUNCTION_SILU:
            return each_of(x, [](float value) { return gated(value, value, 1.0F); });
        case FUNCTION_SIGMOID:
            return each_of(x, logistic);
        case FUNCTION_TANH:
            return each_of(x, hyperbolic_tangent);
        case FUNCTION_RELU:
            return each_of(x, rectifier);
        default:
            return {x * repeated(scale), repeated(scale)};
        }
    }
};

template <bool IS_GELU> static activation activation_of(const op_call *call)
{
    if (IS_GELU) {
        return {FUNCTION_TANH_GELU, 0.0F};
    }
    const activation_settings *settings = SETTINGS_OF(activation_settings, call->signature);
    return {(int)settings->function, (float)settings->factor};
}

template <typename Layout>
KERNEL forward_kernel(matrix_shape shape, activation function, const void *x, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        Layout::store(y, where, function.at(Layout::load(x, where)).values);
    }
}

template <bool IS_GELU> static trainrt_status run_forward(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = flattened(type);
    return LAUNCH_ON_PACKS(context_of(call), error, forward_kernel, type.dtype, shape,
                           activation_of<IS_GELU>(call), input(call, 0), output(call, 0));
}

template <typename Layout>
KERNEL backward_kernel(matrix_shape shape, activation function, const void *dy, const void *x, void *dx)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack gradient = Layout::load(dy, where);
        Layout::store(dx, where, gradient * function.at(Layout::load(x, where)).slopes);
    }
}

template <bool IS_GELU> static trainrt_status run_backward(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = flattened(type);
    return LAUNCH_ON_PACKS(context_of(call), error, backward_kernel, type.dtype, shape,
                           activation_of<IS_GELU>(call), input(call, 0), input(call, 1), output(call, 0));
}

template <typename Layout>
KERNEL gated_kernel(matrix_shape shape, activation function, const void *gate, const void *x, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack values = Layout::load(x, where);
        Layout::store(y, where, function.at(Layout::load(gate, where)).values * values);
    }
}

static trainrt_status run_gated(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = flattened(type);
    return LAUNCH_ON_PACKS(context_of(call), error, gated_kernel, type.dtype, shape,
                           activation_of<false>(call), input(call, GATED_GATE), input(call, GATED_X),
                           output(call, 0));
}

template <typename Layout>
KERNEL gated_backward_kernel(matrix_shape shape, activation function, const void *dy, const void *gate,
                             const void *x, void *dgate, void *dx)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack gradient = Layout::load(dy, where);
        pack values = Layout::load(x, where);
        tangents points = function.at(Layout::load(gate, where));
        Layout::store(dgate, where, gradient * values * points.slopes);
        if (dx != nullptr) {
            Layout::store(dx, where, gradient * points.values);
        }
    }
}

static trainrt_status run_gated_backward(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = flattened(type);
    return LAUNCH_ON_PACKS(context_of(call), error, gated_backward_kernel, type.dtype, shape,
                           activation_of<false>(call), input(call, GATED_BACKWARD_DY),
                           input(call, GATED_BACKWARD_GATE), input(call, GATED_BACKWARD_X), output(call, 0),
                           output(call, 1));
}

extern "C" const op_kernel cuda_activation_kernels[] = {
    {"gelu", nullptr, run_forward<true>, nullptr},
    {"gelu_backward", nullptr, run_backward<true>, nullptr},
    {"activation", nullptr, run_forward<false>, nullptr},
    {"activation_backward", nullptr, run_backward<false>, nullptr},
    {"gated", nullptr, run_gated, nullptr},
    {"gated_backward", nullptr, run_gated_backward, nullptr},
    {},
};
