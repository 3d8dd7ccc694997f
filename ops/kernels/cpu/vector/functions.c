/* Functions of one element, alone or as the gate of another tensor. */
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

/* (1 + tanh(u)) / 2 is the logistic function s of 2u, which takes one exponential and one division, and has
 * the slope s (1 - s). These are the coefficients of 2u in x and x^3. */
#define GELU_LINEAR 1.5957691216057308F
#define GELU_CUBIC (GELU_LINEAR * 0.044715F)

INLINE tangent tanh_gelu(floats x)
{
    floats denominator = 1 + exponential(x * (x * x * -GELU_CUBIC - GELU_LINEAR));
    floats s = 1 / denominator;
    floats inner_slope = x * x * (3 * GELU_CUBIC) + GELU_LINEAR;
    return (tangent){x / denominator, s + s * (1 - s) * x * inner_slope};
}

INLINE tangent function_at(activation_settings settings, floats x)
{
    switch (settings.function) {
    case FUNCTION_SCALE:
        return (tangent){x * (float)settings.factor, splat((float)settings.factor)};
    case FUNCTION_EXACT_GELU:
        return exact_gelu(x);
    case FUNCTION_TANH:
        return hyperbolic_tangent(x);
    case FUNCTION_TANH_GELU:
        return tanh_gelu(x);
    case FUNCTION_RELU:
        return (tangent){rectify(x), keep(x > 0, splat(1))};
    default:
        break;
    }
    floats s = logistic(x);
    return settings.function == FUNCTION_SILU ? (tangent){x * s, s + x * s * (1 - s)}
                                              : (tangent){s, s * (1 - s)};
}

INLINE void forward_range(const op_call *call, activation_settings settings, int64_t first, int64_t end)
{
    array x = input_array(call, 0);
    array y = output_array(call, 0);
    for (int64_t at = first; at < end; at += LANES) {
        store(y, at, end - at, function_at(settings, load(x, at, end - at)).value);
    }
}

INLINE void backward_range(const op_call *call, activation_settings settings, int64_t first, int64_t end)
{
    array dy = input_array(call, 0);
    array x = input_array(call, 1);
    array dx = output_array(call, 0);
    for (int64_t at = first; at < end; at += LANES) {
        floats slope = function_at(settings, load(x, at, end - at)).slope;
        store(dx, at, end - at, load(dy, at, end - at) * slope);
    }
}

static void gelu_range(const op_call *call, int64_t first, int64_t end)
{
    forward_range(call, (activation_settings){.function = FUNCTION_TANH_GELU}, first, end);
}

static void gelu_backward_range(const op_call *call, int64_t first, int64_t end)
{
    backward_range(call, (activation_settings){.function = FUNCTION_TANH_GELU}, first, end);
}

static void activation_range(const op_call *call, int64_t first, int64_t end)
{
    forward_range(call, *SETTINGS_OF(activation_settings, call->signature), first, end);
}

static void activation_backward_range(const op_call *call, int64_t first, int64_t end)
{
    backward_range(call, *SETTINGS_OF(activation_settings, call->signature), first, end);
}

static void gated_range(const op_call *call, int64_t first, int64_t end)
{
    activation_settings settings = *SETTINGS_OF(activation_settings, call->signature);
    array gate = input_array(call, GATED_GATE);
    array x = input_array(call, GATED_X);
    array y = output_array(call, 0);
    for (int64_t at = first; at < end; at += LANES) {
        store(y, at, end - at, function_at(settings, load(gate, at, end - at)).value * load(x, at, end - at));
    }
}

static void gated_backward_range(const op_call *call, int64_t first, int64_t end)
{
    activation_settings settings = *SETTINGS_OF(activation_settings, call->signature);
    array dy = input_array(call, GATED_BACKWARD_DY);
    array gate = input_array(call, GATED_BACKWARD_GATE);
    array x = input_array(call, GATED_BACKWARD_X);
    array dgate = output_array(call, 0);
    array dx = output_array(call, 1);
    for (int64_t at = first; at < end; at += LANES) {
        floats gradient = load(dy, at, end - at);
        tangent point = function_at(settings, load(gate, at, end - at));
        store(dgate, at, end - at, gradient * load(x, at, end - at) * point.slope);
        if (dx.data != NULL) {
            store(dx, at, end - at, gradient * point.value);
        }
    }
}

BY_ELEMENTS(gelu)
BY_ELEMENTS(gelu_backward)
BY_ELEMENTS(activation)
BY_ELEMENTS(activation_backward)
BY_ELEMENTS(gated)
BY_ELEMENTS(gated_backward)

const cpu_op PER_VARIANT(function_ops)[] = {
    CPU_OP("gelu", gelu),
    CPU_OP("gelu_backward", gelu_backward),
    CPU_OP("activation", activation),
    CPU_OP("activation_backward", activation_backward),
    CPU_OP("gated", gated),
    CPU_OP("gated_backward", gated_backward),
    END_OF_OPS,
};
