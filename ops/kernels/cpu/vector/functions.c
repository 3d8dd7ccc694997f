/* The smooth functions of one element that share the op `activation`. */
#include "ops/kernels/cpu/vector/vector.h"
#include "ops/layers/activation.h"

typedef struct {
    floats value;
    floats slope;
} tangent;

INLINE floats logistic(floats x)
{
    return 1 / (1 + exponential(-x));
}

/* The normal distribution's tail is its density times a polynomial in 1 / (1 + p |x|), to within 7.5e-8
 * (Abramowitz and Stegun, 26.2.17). */
INLINE tangent exact_gelu(floats x)
{
    floats density = exponential(x * x * -0.5F) * 0.3989422804F;
    floats t = 1 / (1 + 0.2316419F * larger(x, -x));
    floats polynomial =
        (((t * 1.330274429F - 1.821255978F) * t + 1.781477937F) * t - 0.356563782F) * t + 0.319381530F;
    floats tail = density * polynomial * t;
    floats distribution = choose(x > 0, 1 - tail, tail);
    return (tangent){x * distribution, distribution + x * density};
}

/* Near 0 the series keeps the digits that 2 logistic(2x) - 1 would cancel. */
INLINE tangent hyperbolic_tangent(floats x)
{
    floats square = x * x;
    floats series = x + x * square * (square * (square * (-17.0F / 315) + 2.0F / 15) - 1.0F / 3);
    floats value = choose(square < 0.02F, series, 2 * logistic(2 * x) - 1);
    return (tangent){value, 1 - value * value};
}

INLINE tangent function_at(int64_t function, float factor, floats x)
{
    if (function == FUNCTION_SCALE) {
        return (tangent){x * factor, splat(factor)};
    }
    if (function == FUNCTION_EXACT_GELU) {
        return exact_gelu(x);
    }
    if (function == FUNCTION_TANH) {
        return hyperbolic_tangent(x);
    }
    floats s = logistic(x);
    return function == FUNCTION_SILU ? (tangent){x * s, s + x * s * (1 - s)} : (tangent){s, s * (1 - s)};
}

static void activation_range(const op_call *call, int64_t first, int64_t end)
{
    array x = input_array(call, 0);
    array y = output_array(call, 0);
    int64_t function = SETTINGS_OF(activation_settings, call->signature)->function;
    float factor = (float)SETTINGS_OF(activation_settings, call->signature)->factor;
    for (int64_t at = first; at < end; at += LANES) {
        store(y, at, end - at, function_at(function, factor, load(x, at, end - at)).value);
    }
}

static void backward_range(const op_call *call, int64_t first, int64_t end)
{
    array dy = input_array(call, 0);
    array x = input_array(call, 1);
    array dx = output_array(call, 0);
    int64_t function = SETTINGS_OF(activation_settings, call->signature)->function;
    float factor = (float)SETTINGS_OF(activation_settings, call->signature)->factor;
    for (int64_t at = first; at < end; at += LANES) {
        floats slope = function_at(function, factor, load(x, at, end - at)).slope;
        store(dx, at, end - at, load(dy, at, end - at) * slope);
    }
}

static void activation(const op_call *call)
{
    cpu_for_ranges(call, type_elements(call->signature->outputs), 1, activation_range);
}

static void activation_backward(const op_call *call)
{
    cpu_for_ranges(call, type_elements(call->signature->outputs), 1, backward_range);
}

const cpu_op PER_VARIANT(function_ops)[] = {
    CPU_OP("activation", activation),
    CPU_OP("activation_backward", activation_backward),
    END_OF_OPS,
};
