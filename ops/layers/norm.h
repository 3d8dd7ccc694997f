/* The contracts and settings of layer norm, RMS norm and batch norm.
 * ops/kernels/kernel.h explains the notation. */
#ifndef OPS_LAYERS_NORM_H
#define OPS_LAYERS_NORM_H

#include "ops/compile/primitives.h"

/* layer_norm: x [R, C] T, scale [C], bias? [C] -> y T, statistics [R, 2]: the mean and
 *   1 / sqrt(variance + `epsilon`). y may replace x. If `uncentered`, which makes it RMS norm, the mean is
 *   taken to be 0, here and in layer_norm_backward_input. */
enum { LAYER_NORM_X, LAYER_NORM_SCALE, LAYER_NORM_BIAS };

/* layer_norm_backward_input: dy T, x T, statistics, scale, base? -> dx T. dx may replace dy. */
enum { LAYER_INPUT_DY, LAYER_INPUT_X, LAYER_INPUT_STATISTICS, LAYER_INPUT_SCALE, LAYER_INPUT_BASE };

/* layer_norm_backward_weights: dy T, x T, statistics, base?, base? -> dscale [C], dbias [C]. */
enum {
    LAYER_WEIGHTS_DY,
    LAYER_WEIGHTS_X,
    LAYER_WEIGHTS_STATISTICS,
    LAYER_WEIGHTS_SCALE_BASE,
    LAYER_WEIGHTS_BIAS_BASE
};

typedef struct {
    double epsilon;
    int64_t uncentered;
} layer_norm_settings;

/* Batch norm is several nodes, so that it can be sliced and replayed. `count` is the number of rows of the
 * logical tensor. Moments are f64 [2, C]: the means of x and of x^2. From them, mean = m[0],
 * variance = max(m[1] - m[0]^2, 0) and normal = (x - mean) / sqrt(variance + `epsilon`).
 *
 * batch_moments: x [R, C] T, base? -> moments: the sums over these rows, over `count`. The sums must survive
 *   a mean that is a thousand times the deviation.
 * running_moments: mean [C], variance [C] -> moments.
 * batch_norm: x [R, C] T, moments, scale [C], bias [C], residual? T -> y T, mask?.
 *   y = normal * scale + bias + residual, and then ReLU if `relu`. y may replace x or the residual. */
enum { BATCH_NORM_X, BATCH_NORM_MOMENTS, BATCH_NORM_SCALE, BATCH_NORM_BIAS, BATCH_NORM_RESIDUAL };

/* batch_norm_update: moments, running mean, running variance -> (). Moves both in place by `momentum` of the
 *   way to the batch's mean and to its variance * count / max(count - 1, 1). */
enum { BATCH_UPDATE_MOMENTS, BATCH_UPDATE_MEAN, BATCH_UPDATE_VARIANCE };

/* In both of these, g is dy where the mask is set or absent, and 0 elsewhere.
 * batch_norm_backward_weights: dy T, x T, moments, mask?, base?, base? -> dscale = sum of g * normal,
 *   dbias = sum of g.
 * batch_norm_backward_input: dy T, x T, moments, mask?, dscale, dbias, scale -> dx T =
 *   (g - (dbias + normal * dscale) / count) * scale / sqrt(variance + epsilon). dx may replace dy or x. */
enum {
    BATCH_BACKWARD_DY,
    BATCH_BACKWARD_X,
    BATCH_BACKWARD_MOMENTS,
    BATCH_BACKWARD_MASK,
    BATCH_BACKWARD_DSCALE, /* or its base */
    BATCH_BACKWARD_DBIAS,  /* likewise */
    BATCH_BACKWARD_SCALE
};

typedef struct {
    double epsilon;
    double momentum;
    int64_t relu;
    int64_t count;
} batch_norm_settings;

#endif
