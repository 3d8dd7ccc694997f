/* The contracts and settings of rotary position embeddings.
 * ops/kernels/kernel.h explains the notation. */
#ifndef OPS_LAYERS_ROTARY_H
#define OPS_LAYERS_ROTARY_H

#include <math.h>

#include "base/random.h"
#include "ops/graph/signature.h"

/* rotary_table: positions? [S] i32 -> [S, D]: for each position, the cosines and then the sines of
 *   rotary_angle(settings, position, pair, D / 2). Positions may be any numbers. If they are absent, they are
 *   0 to S - 1. The signature always counts the input. */
typedef struct {
    double theta;
    double factor;
    double original_context; /* 0: all frequencies are divided by `factor` */
    double low_factor;
    double high_factor;
} rotary_scaling;

/* Llama 3 leaves a pair alone if it turns more than `high_factor` times within the original context, slows it
 * by `factor` if it turns less than `low_factor` times, and blends the two in between. The last product is in
 * f32, as in the code that trained the published weights. */
SHARED_INLINE float rotary_angle(rotary_scaling scaling, int64_t position, int64_t pair, int64_t pairs)
{
    double frequency = pow(scaling.theta, -(double)pair / (double)pairs);
    double unscaled = 0;
    if (scaling.original_context > 0) {
        double turns = scaling.original_context * frequency / (2 * M_PI);
        unscaled =
            fmin(fmax((turns - scaling.low_factor) / (scaling.high_factor - scaling.low_factor), 0.0), 1.0);
    }
    return (float)position * (float)(frequency * (unscaled + (1 - unscaled) / scaling.factor));
}

/* rotary: x [R, H D] T, table [S, D] -> y T. Row r uses the table's row (`first_row` + r) % S, or with
 *   `has_own_table`, where S is R, its row r. In each head, elements i and i + D / 2 are a point that turns
 * by the angle times `direction`. y may replace x. */
enum { ROTARY_X, ROTARY_TABLE };

typedef struct {
    double direction; /* 1, or -1 for backward */
    int64_t has_own_table;
} rotation_settings;

/* Row r of a call of rotary uses the table's row (this + r) % S. */
static inline int64_t rotary_first_table_row(const op_signature *signature)
{
    return SETTINGS_OF(rotation_settings, signature)->has_own_table != 0 ? 0 : signature->position.first_row;
}

#endif
