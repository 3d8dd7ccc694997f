/* The contracts and settings of the ops that apply gradients.
 * ops/kernels/kernel.h explains the notation. */
#ifndef OPS_COMPILE_UPDATES_H
#define OPS_COMPILE_UPDATES_H

#include "ops/compile/primitives.h"
#include "ops/graph/controls.h"

/* Here a gradient is f32 or bf16, and S is the dtype of the state: f32 or bf16, the same for all S operands
 * of a call. State that is narrower than f32 is rounded stochastically, as ops/kernels/narrow_state.h
 * defines, by the controls' `random_key`, the `stream`, and the element's index counted from `first_row`.
 *
 * accumulate: gradient [N], controls, sum S [N] -> (). In place, sum = gradient + sum if the controls'
 *   `keeps_sums` is set, and else just the gradient, whatever the sum held. */
enum { ACCUMULATE_GRADIENT, ACCUMULATE_CONTROLS, ACCUMULATE_SUM };

/* clear_sum: controls, sum [N] -> (). Sets the sum to 0 in place, unless the controls' `keeps_sums` is set.
 */
enum { CLEAR_CONTROLS, CLEAR_SUM };

/* squared_norm: gradient [N], base? -> f64 [1].
 *
 * The updates change the weight and their state in place, all S [N], and have no outputs. They change
 * nothing if the controls' `skips_update` is set. If the squared norm
 * f64 [1] is present, g = gradient * min(1, `clip` / (sqrt(squared norm) + 1e-6)), else g = gradient.
 * adamw: gradient, controls, squared norm?, weight, m, v. With `beta1`, `beta2`, `epsilon`, `weight_decay`:
 *   m = beta1 m + (1 - beta1) g, v = beta2 v + (1 - beta2) g^2, weight = weight (1 - rate * weight_decay)
 *   - rate / first_correction * m / (sqrt(v / second_correction) + epsilon).
 * adamw_8bit: gradient, controls, squared norm?, weight, moments. As adamw, but m and v are stored in
 *   ceil(N / 64) moment_blocks, typed as u8. The weight's step uses them before they are rounded.
 * sgd: gradient, controls, squared norm?, weight, m?. g += `weight_decay` * weight; if m is present,
 *   g = m = `momentum` m + g; weight -= rate * g. */
enum { UPDATE_GRADIENT, UPDATE_CONTROLS, UPDATE_NORM, UPDATE_WEIGHT, UPDATE_FIRST, UPDATE_SECOND };

enum { MOMENT_BLOCK_ELEMENTS = 64 };

/* Both moments of so many neighbouring elements. Those beyond a tensor's end have gradients of 0. */
typedef struct {
    uint8_t first[MOMENT_BLOCK_ELEMENTS];
    uint8_t second[MOMENT_BLOCK_ELEMENTS];
    uint16_t first_scale;
    uint16_t second_scale;
} moment_block;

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
