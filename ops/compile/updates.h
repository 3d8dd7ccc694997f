/* The contracts and settings of the ops that apply gradients.
 * ops/kernels/kernel.h explains the notation. */
#ifndef OPS_COMPILE_UPDATES_H
#define OPS_COMPILE_UPDATES_H

#include "ops/compile/primitives.h"
#include "ops/graph/controls.h"

/* accumulate: gradient [N], controls, sum [N] -> (). In place, sum = gradient + sum if the controls'
 *   `keeps_sums` is set, and else just the gradient, whatever the sum held. */
enum { ACCUMULATE_GRADIENT, ACCUMULATE_CONTROLS, ACCUMULATE_SUM };

/* squared_norm: gradient [N], base? -> f64 [1].
 *
 * The updates change the weight and their state in place, all [N], and have no outputs. If the squared norm
 * f64 [1] is present, g = gradient * min(1, `clip` / (sqrt(squared norm) + 1e-6)), else g = gradient.
 * adamw: gradient, controls, squared norm?, weight, m, v. With `beta1`, `beta2`, `epsilon`, `weight_decay`:
 *   m = beta1 m + (1 - beta1) g, v = beta2 v + (1 - beta2) g^2, weight = weight (1 - rate * weight_decay)
 *   - rate / first_correction * m / (sqrt(v / second_correction) + epsilon).
 * sgd: gradient, controls, squared norm?, weight, m?. g += `weight_decay` * weight; if m is present,
 *   g = m = `momentum` m + g; weight -= rate * g. */
enum { UPDATE_GRADIENT, UPDATE_CONTROLS, UPDATE_NORM, UPDATE_WEIGHT, UPDATE_FIRST, UPDATE_SECOND };

typedef struct {
    double learning_rate; /* before its schedule; kernels take the rate from the controls */
    double weight_decay;
    double clip; /* 0 for none */
    double beta1;
    double beta2;
    double epsilon;
    double momentum;
} update_settings;

#endif
