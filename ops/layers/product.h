/* The contracts and settings of linear layers and convolutions.
 * ops/kernels/kernel.h explains the notation. */
#ifndef OPS_LAYERS_PRODUCT_H
#define OPS_LAYERS_PRODUCT_H

#include "ops/graph/signature.h"

/* linear: x [R, I] T, weight [O, I] T, bias? [O], base? -> y [R, O] T = x weight' + bias.
 * conv2d: x [N, H, W, I] T, weight [O, KH, KW, I] T, bias? [O] -> y [N, OH, OW, O] T, a cross-correlation
 *   with `stride` along both axes, `padding` along H and `padding_width` along W. */
enum { PRODUCT_X, PRODUCT_WEIGHT, PRODUCT_BIAS, PRODUCT_BASE };

/* linear_backward_input, conv2d_backward_input: dy T, weight T, base? -> dx T.
 * linear_backward_weight, conv2d_backward_weight: dy T, x T, base? -> dweight, in f32. */
enum { PRODUCT_BACKWARD_DY, PRODUCT_BACKWARD_OTHER, PRODUCT_BACKWARD_BASE };

/* If T is one of a device's `widening_dtypes`, the weight of linear and linear_backward_input may also be
 * bf16, f16 or nf4. It is then used as if it had been converted to T. */

/* Of the three conv2d ops. The linear ones have none. */
typedef struct {
    int64_t stride;
    int64_t padding;
    int64_t padding_width;
} convolution_settings;

/* Whether a convolution is a linear layer over the pixels. */
static inline bool convolution_is_pointwise(const op_signature *signature, const tensor_type *weight)
{
    const convolution_settings *settings = SETTINGS_OF(convolution_settings, signature);
    return weight->dims[1] == 1 && weight->dims[2] == 1 && settings->stride == 1 && settings->padding == 0 &&
           settings->padding_width == 0;
}

#endif
