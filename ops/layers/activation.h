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
 * activation_backward: dy, x [R, C] T -> dx. dx may replace either. */
enum {
    FUNCTION_SCALE,      /* x * `factor` */
    FUNCTION_EXACT_GELU, /* x/2 (1 + erf(x / sqrt(2))) */
    FUNCTION_SILU,       /* x * sigmoid(x) */
    FUNCTION_SIGMOID,
    FUNCTION_TANH
};

typedef struct {
    int64_t function;
    double factor;
} activation_settings;

#endif
