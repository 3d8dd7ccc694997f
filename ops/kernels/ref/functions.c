/* Reference kernels for functions of one element, alone or as the gate of another tensor. */
#include <math.h>

#include "ops/kernels/ref/family.h"
#include "ops/layers/activation.h"

typedef struct {
    double value;
    double slope;
} tangent;

/* GELU is x times the normal distribution function at x. GPT-2 approximates that function by
 * (1 + tanh(u)) / 2, where u is a cubic in x. */
#define GELU_SCALE 0.79788456080286535588 /* sqrt(2 / pi) */
#define GELU_CUBIC 0.044715

/* The slope follows from the product rule, with tanh' = 1 - tanh^2. */
static tangent tanh_gelu(double x)
{
    double t = tanh(GELU_SCALE * (x + GELU_CUBIC * x * x * x));
    double cubic_slope = GELU_SCALE * (1 + 3 * GELU_CUBIC * x * x);
    return (tangent){x / 2 * (1 + t), (1 + t) / 2 + x / 2 * (1 - t * t) * cubic_slope};
}

static tangent function_at(const activation_settings *settings, double x)
{
    double sigmoid = 1 / (1 + exp(-x));
    switch (settings->function) {
    case FUNCTION_SCALE:
        return (tangent){settings->factor * x, settings->factor};
    case FUNCTION_EXACT_GELU: {
        double distribution = erfc(-x * M_SQRT1_2) / 2;
        return (tangent){x * distribution, distribution + x * exp(-x * x / 2) / sqrt(2 * M_PI)};
    }
    case FUNCTION_SILU:
        return (tangent){x * sigmoid, sigmoid * (1 + x * (1 - sigmoid))};
    case FUNCTION_SIGMOID:
        return (tangent){sigmoid, sigmoid * (1 - sigmoid)};
    case FUNCTION_TANH_GELU:
        return tanh_gelu(x);
    case FUNCTION_RELU:
        return (tangent){x <= 0 ? 0 : x, x > 0};
    default:
        return (tangent){tanh(x), 1 - tanh(x) * tanh(x)};
    }
}

static const activation_settings GELU = {.function = FUNCTION_TANH_GELU};

static void forward(const op_call *call, const activation_settings *settings)
{
    ref_tensor x = ref_input(call, 0);
    ref_tensor y = ref_output(call, 0);
    for (int64_t i = 0; i < y.elements; i++) {
        ref_put(&y, i, function_at(settings, ref_get(&x, i)).value);
    }
}

static void backward(const op_call *call, const activation_settings *settings)
{
    ref_tensor dy = ref_input(call, 0);
    ref_tensor x = ref_input(call, 1);
    ref_tensor dx = ref_output(call, 0);
    for (int64_t i = 0; i < dx.elements; i++) {
        ref_put(&dx, i, ref_get(&dy, i) * function_at(settings, ref_get(&x, i)).slope);
    }
}

REF_KERNEL(gelu)
{
    forward(call, &GELU);
}

REF_KERNEL(gelu_backward)
{
    backward(call, &GELU);
}

REF_KERNEL(activation)
{
    forward(call, SETTINGS_OF(activation_settings, call->signature));
}

REF_KERNEL(activation_backward)
{
    backward(call, SETTINGS_OF(activation_settings, call->signature));
}

REF_KERNEL(gated)
{
    const activation_settings *settings = SETTINGS_OF(activation_settings, call->signature);
    ref_tensor gate = ref_input(call, GATED_GATE);
    ref_tensor x = ref_input(call, GATED_X);
    ref_tensor y = ref_output(call, 0);
    for (int64_t i = 0; i < y.elements; i++) {
        ref_put(&y, i, function_at(settings, ref_get(&gate, i)).value * ref_get(&x, i));
    }
}

REF_KERNEL(gated_backward)
{
    const activation_settings *settings = SETTINGS_OF(activation_settings, call->signature);
    ref_tensor dy = ref_input(call, GATED_BACKWARD_DY);
    ref_tensor gate = ref_input(call, GATED_BACKWARD_GATE);
    ref_tensor x = ref_input(call, GATED_BACKWARD_X);
    ref_tensor dgate = ref_output(call, 0);
    ref_tensor dx = ref_output(call, 1);
    for (int64_t i = 0; i < dgate.elements; i++) {
        double gradient = ref_get(&dy, i);
        tangent point = function_at(settings, ref_get(&gate, i));
        ref_put(&dgate, i, gradient * ref_get(&x, i) * point.slope);
        ref_put(&dx, i, gradient * point.value);
    }
}

const op_kernel ref_function_kernels[] = {
    {.op = "gelu", .run = run_gelu},
    {.op = "gelu_backward", .run = run_gelu_backward},
    {.op = "activation", .run = run_activation},
    {.op = "activation_backward", .run = run_activation_backward},
    {.op = "gated", .run = run_gated},
    {.op = "gated_backward", .run = run_gated_backward},
    {.op = NULL},
};
