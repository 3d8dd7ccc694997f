/* Batch norm. Each kernel is one pass over memory: what depends only on the channel is worked out first, in
 * double, and kept in the workspace. */
#include "ops/kernels/cpu/vector/columns.h"
#include "ops/layers/norm.h"

/* ---- Moments ---- */

/* Sums of x and x^2 in f32 would lose the variance under a large mean, so they are taken about the first
 * row, which is near the mean, and moved back in double. */
static void add_moment_terms(const op_call *call, int64_t first, int64_t end, column_sums sums)
{
    array x = input_array(call, REDUCE_X);
    int64_t columns = call->signature->inputs[REDUCE_X].dims[1];
    for (int64_t column = 0; column < columns; column += LANES) {
        floats origin = load(x, column, columns - column);
        floats sum = {0};
        floats squares = {0};
        for (int64_t row = first; row < end; row++) {
            floats difference = load_in_group(x, columns, first, end, row, column) - origin;
            sum += difference;
            squares += difference * difference;
        }
        add_to_doubles(sums.first + column, sum);
        add_to_doubles(sums.second + column, squares);
    }
}

static void batch_moments(const op_call *call)
{
    column_sums sums = sum_columns(call, add_moment_terms);
    array x = input_array(call, REDUCE_X);
    const double *base = call->inputs[REDUCE_BASE];
    double *moments = call->outputs[0];
    double rows = (double)call->signature->inputs[REDUCE_X].dims[0];
    double count = (double)SETTINGS_OF(batch_norm_settings, call->signature)->count;
    int64_t columns = call->signature->inputs[REDUCE_X].dims[1];
    for (int64_t column = 0; column < columns; column++) {
        double origin =
            x.bf16 ? bf16_to_float(((const uint16_t *)x.data)[column]) : ((const float *)x.data)[column];
        double sum = sums.first[column] + rows * origin;
        double squares = sums.second[column] + origin * (sums.first[column] + sum);
        moments[column] = sum / count + (base != NULL ? base[column] : 0);
        moments[columns + column] = squares / count + (base != NULL ? base[columns + column] : 0);
    }
}

static double inverse_deviation(const op_call *call, const double *moments, int64_t columns, int64_t column)
{
    double variance = moments[columns + column] - moments[column] * moments[column];
    return 1 /
           sqrt((variance < 0 ? 0 : variance) + SETTINGS_OF(batch_norm_settings, call->signature)->epsilon);
}

/* ---- Passes that write the tensor ---- */

/* y = (x - mean) * slope + offset, and dx = g * gain + (x - mean) * slope + offset. */
typedef struct {
    float *mean, *slope, *offset, *gain;
} coefficients;

static int64_t coefficient_bytes(const cpu_context *context, const op_signature *signature)
{
    (void)context;
    return 4 * size_round_up(signature->outputs[0].dims[1], LINE_FLOATS) * (int64_t)sizeof(float);
}

static coefficients coefficients_of(const op_call *call)
{
    int64_t padded = size_round_up(call->signature->outputs[0].dims[1], LINE_FLOATS);
    float *first = call->workspace;
    return (coefficients){first, first + padded, first + 2 * padded, first + 3 * padded};
}

static void normalise_rows(const op_call *call, int64_t first, int64_t end)
{
    array x = input_array(call, BATCH_NORM_X);
    array residual = input_array(call, BATCH_NORM_RESIDUAL);
    array y = output_array(call, 0);
    uint8_t *mask = call->outputs[1];
    coefficients c = coefficients_of(call);
    int64_t columns = call->signature->outputs[0].dims[1];
    floats lowest = splat(SETTINGS_OF(batch_norm_settings, call->signature)->relu ? 0 : -INFINITY);
    for (int64_t row = first; row < end; row++) {
        for (int64_t column = 0, at = row * columns; column < columns; column += LANES, at += LANES) {
            int64_t left = columns - column;
            floats centred = load(x, at, left) - load_whole(c.mean + column);
            floats values = centred * load_whole(c.slope + column) + load_whole(c.offset + column);
            values = plus(values, residual, at, left);
            store(y, at, left, larger(lowest, values));
            if (mask != NULL) {
                store_mask(mask + row * mask_row_bytes(columns), column, left, values > 0);
            }
        }
    }
}

static void batch_norm(const op_call *call)
{
    const double *moments = call->inputs[BATCH_NORM_MOMENTS];
    const float *scale = call->inputs[BATCH_NORM_SCALE];
    const float *bias = call->inputs[BATCH_NORM_BIAS];
    coefficients c = coefficients_of(call);
    int64_t columns = call->signature->outputs[0].dims[1];
    for (int64_t column = 0; column < columns; column++) {
        double slope = scale[column] * inverse_deviation(call, moments, columns, column);
        c.mean[column] = (float)moments[column];
        c.slope[column] = (float)slope;
        c.offset[column] = (float)(bias[column] + (c.mean[column] - moments[column]) * slope);
    }
    for_rows_of(call, call->signature->outputs, normalise_rows);
}

/* What both backward kernels read for each element. */
typedef struct {
    array dy, x;
    const uint8_t *mask;
    int64_t columns;
} backward_inputs;

static backward_inputs backward_inputs_of(const op_call *call)
{
    return (backward_inputs){input_array(call, BATCH_BACKWARD_DY), input_array(call, BATCH_BACKWARD_X),
                             call->inputs[BATCH_BACKWARD_MASK], call->signature->inputs[0].dims[1]};
}

INLINE floats masked(backward_inputs in, int64_t row, int64_t column, floats g)
{
    int64_t left = in.columns - column;
    return in.mask != NULL ? keep(load_mask(in.mask + row * mask_row_bytes(in.columns), column, left), g) : g;
}

static void backward_input_rows(const op_call *call, int64_t first, int64_t end)
{
    backward_inputs in = backward_inputs_of(call);
    array dx = output_array(call, 0);
    coefficients c = coefficients_of(call);
    for (int64_t row = first; row < end; row++) {
        for (int64_t column = 0, at = row * in.columns; column < in.columns; column += LANES, at += LANES) {
            int64_t left = in.columns - column;
            floats centred = load(in.x, at, left) - load_whole(c.mean + column);
            floats correction = centred * load_whole(c.slope + column) + load_whole(c.offset + column);
            floats g = masked(in, row, column, load(in.dy, at, left));
            store(dx, at, left, g * load_whole(c.gain + column) + correction);
        }
    }
}

static void backward_input(const op_call *call)
{
    const double *moments = call->inputs[BATCH_BACKWARD_MOMENTS];
    const float *dscale = call->inputs[BATCH_BACKWARD_DSCALE];
    const float *dbias = call->inputs[BATCH_BACKWARD_DBIAS];
    const float *scale = call->inputs[BATCH_BACKWARD_SCALE];
    coefficients c = coefficients_of(call);
    int64_t columns = call->signature->outputs[0].dims[1];
    double share = 1 / (double)SETTINGS_OF(batch_norm_settings, call->signature)->count;
    for (int64_t column = 0; column < columns; column++) {
        double inverse = inverse_deviation(call, moments, columns, column);
        double gain = scale[column] * inverse;
        c.mean[column] = (float)moments[column];
        c.gain[column] = (float)gain;
        c.slope[column] = (float)(-gain * share * dscale[column] * inverse);
        c.offset[column] = (float)(-gain * share * dbias[column]);
    }
    for_rows_of(call, call->signature->outputs, backward_input_rows);
}

/* ---- The weights' gradients ---- */

INLINE floats load_doubles(const double *from, int64_t left)
{
    float narrow[LANES] = {0};
    if (USUALLY(left >= LANES)) {
        for (int lane = 0; lane < LANES; lane++) {
            narrow[lane] = (float)from[lane];
        }
        return load_whole(narrow);
    }
    for (int lane = 0; lane < left; lane++) {
        narrow[lane] = (float)from[lane];
    }
    return load_whole(narrow);
}

static void add_weight_terms(const op_call *call, int64_t first, int64_t end, column_sums sums)
{
    backward_inputs in = backward_inputs_of(call);
    const double *means = call->inputs[BATCH_BACKWARD_MOMENTS];
    for (int64_t column = 0; column < in.columns; column += LANES) {
        floats mean = load_doubles(means + column, in.columns - column);
        floats weighted_sum = {0};
        floats sum = {0};
        for (int64_t row = first; row < end; row++) {
            floats g = masked(in, row, column, load_in_group(in.dy, in.columns, first, end, row, column));
            weighted_sum += g * (load_in_group(in.x, in.columns, first, end, row, column) - mean);
            sum += g;
        }
        add_to_doubles(sums.first + column, weighted_sum);
        add_to_doubles(sums.second + column, sum);
    }
}

static void backward_weights(const op_call *call)
{
    column_sums sums = sum_columns(call, add_weight_terms);
    int64_t columns = call->signature->inputs[0].dims[1];
    for (int64_t column = 0; column < columns; column++) {
        sums.first[column] *= inverse_deviation(call, call->inputs[BATCH_BACKWARD_MOMENTS], columns, column);
    }
    store_column_sums(call, 0, sums.first, BATCH_BACKWARD_DSCALE);
    store_column_sums(call, 1, sums.second, BATCH_BACKWARD_DBIAS);
}

const cpu_op PER_VARIANT(batch_norm_ops)[] = {
    CPU_OP("batch_moments", batch_moments, column_workspace_bytes),
    CPU_OP("batch_norm", batch_norm, coefficient_bytes),
    CPU_OP("batch_norm_backward_input", backward_input, coefficient_bytes),
    CPU_OP("batch_norm_backward_weights", backward_weights, column_workspace_bytes),
    END_OF_OPS,
};
