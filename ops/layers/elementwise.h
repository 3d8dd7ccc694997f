/* The contracts and settings of multiplication and dropout.
 * ops/kernels/kernel.h explains the notation. */
#ifndef OPS_LAYERS_ELEMENTWISE_H
#define OPS_LAYERS_ELEMENTWISE_H

#include "ops/graph/signature.h"

/* multiply: a, b [R, C] T -> y. y may replace either. */

/* dropout: x [R, C] T, controls -> y = x / (1 - `probability`) where it is kept, else 0. Row r draws from
 *   dropout_row_key(controls, `stream`, `first_row` + r). y may replace x. It is its own backward. */
enum { DROPOUT_X, DROPOUT_CONTROLS };

typedef struct {
    double probability;
} dropout_settings;

#endif
