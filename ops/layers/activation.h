/* The contracts and settings of functions of one element.
 * ops/kernels/kernel.h explains the notation. */
#ifndef OPS_LAYERS_ACTIVATION_H
#define OPS_LAYERS_ACTIVATION_H

#include "ops/graph/signature.h"

/* relu: x [R, C] T -> y, mask?. y may replace x. NaN stays NaN.
 * relu_backward: dy [R, C] T, mask -> dx. dx may replace dy.
 * gelu: x [R, C] T -> y = x/2 (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3))). y may replace x.
 * gelu_backward: dy, x [R, C] T -> dx. dx may replace either. */

/* activation: x [R, C] T -> y, by the `function`. y may replace x.
 * activation_backward: dy, x [R, C] T -> dx. dx may replace either.
 * gated: gate, x [R, C] T -> y = `function`(gate) * x. y may replace either.
 * gated_backward: dy, gate, x [R, C] T -> dgate, dx?. dgate may replace any of the three. */
enum {
    FUNCTION_SCALE,      /* x * `factor` */
    FUNCTION_EXACT_GELU, /* x/2 (1 + erf(x / sqrt(2))) */
    FUNCTION_SILU,       /* x * sigmoid(x) */
    FUNCTION_SIGMOID,
    FUNCTION_TANH,
    FUNCTION_TANH_GELU, /* as the op `gelu` */
    FUNCTION_RELU       /* as the op `relu` */
};

enum { GATED_GATE, GATED_X };
enum { GATED_BACKWARD_DY, GATED_BACKWARD_GATE, GATED_BACKWARD_X };

typedef struct {
    int64_t function;
    double factor;
} activation_settings;

#endif
