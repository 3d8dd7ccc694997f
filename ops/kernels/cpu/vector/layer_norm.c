/* Layer norm. A row comes from memory once, and later passes over it find it in the cache. */
#include "ops/kernels/cpu/vector/columns.h"
#include "ops/layers/norm.h"

static float row_mean(array x, int64_t start, int64_t columns)
{
    floats sum = {0};
    for (int64_t column = 0; column < columns; column += LANES) {
        sum += load(x, start + column, columns - column);
    }
    return sum_of_lanes(sum) / (float)columns;
}

static float row_variance(array x, int64_t start, int64_t columns, float mean)
{
    floats sum = {0};
    for (int64_t column = 0; column < columns; column += LANES) {
        int64_t left = columns - column;
        floats difference = load(x, start + column, left) - mean;
        if (left < LANES) {
            difference = keep(lanes_before(left), difference);
        }
        sum += difference * difference;
    }
    return sum_of_lanes(sum) / (float)columns;
}

static void normalise_rows(const op_call *call, int64_t first, int64_t end)
{
    array x = input_array(call, LAYER_NORM_X);
    const float *scale = call->inputs[LAYER_NORM_SCALE];
    array bias = input_array(call, LAYER_NORM_BIAS);
    array y = output_array(call, 0);
    float *statistics = call->outputs[1];
    int64_t columns = call->signature->outputs[0].dims[1];
    float epsilon = (float)SETTINGS_OF(layer_norm_settings, call->signature)->epsilon;
    for (int64_t row = first; row < end; row++) {
        int64_t start = row * columns;
        float mean =
            SETTINGS_OF(layer_norm_settings, call->signature)->uncentered ? 0 : row_mean(x, start, columns);
        float inverse_deviation = 1 / sqrtf(row_variance(x, start, columns, mean) + epsilon);
        for (int64_t column = 0; column < columns; column += LANES) {
            int64_t left = columns - column;
            floats normal = (load(x, start + column, left) - mean) * inverse_deviation;
            store(y, start + column, left,
                  plus(normal * load_floats(scale + column, left), bias, column, left));
        }
        statistics[2 * row] = mean;
        statistics[2 * row + 1] = inverse_deviation;
    }
}

static void layer_norm(const op_call *call)
{
    for_rows_of(call, call->signature->outputs, normalise_rows);
}

static void backward_input_rows(const op_call *call, int64_t first, int64_t end)
{
    array dy = input_array(call, LAYER_INPUT_DY);
    array x = input_array(call, LAYER_INPUT_X);
    const float *statistics = call->inputs[LAYER_INPUT_STATISTICS];
    const float *scale = call->inputs[LAYER_INPUT_SCALE];
    array base = input_array(call, LAYER_INPUT_BASE);
    array dx = output_array(call, 0);
    int64_t columns = call->signature->outputs[0].dims[1];
    for (int64_t row = first; row < end; row++) {
        float mean = statistics[2 * row];
        float inverse_deviation = statistics[2 * row + 1];
        floats sum = {0};
        floats weighted_sum = {0};
        for (int64_t column = 0, at = row * columns; column < columns; column += LANES, at += LANES) {
            int64_t left = columns - column;
            floats g = load(dy, at, left) * load_floats(scale + column, left);
            sum += g;
            weighted_sum += g * (load(x, at, left) - mean);
        }
        float shift = SETTINGS_OF(layer_norm_settings, call->signature)->uncentered
                          ? 0
                          : sum_of_lanes(sum) / (float)columns;
        float stretch = sum_of_lanes(weighted_sum) * inverse_deviation * inverse_deviation / (float)columns;
        for (int64_t column = 0, at = row * columns; column < columns; column += LANES, at += LANES) {
            int64_t left = columns - column;
            floats g = load(dy, at, left) * load_floats(scale + column, left);
            floats gradient = (g - shift - (load(x, at, left) - mean) * stretch) * inverse_deviation;
            store(dx, at, left, plus(gradient, base, at, left));
        }
    }
}

static void backward_input(const op_call *call)
{
    for_rows_of(call, call->signature->outputs, backward_input_rows);
}

static void add_weight_terms(const op_call *call, int64_t first, int64_t end, column_sums sums)
{
    array dy = input_array(call, LAYER_WEIGHTS_DY);
    array x = input_array(call, LAYER_WEIGHTS_X);
    const float *statistics = call->inputs[LAYER_WEIGHTS_STATISTICS];
    int64_t columns = call->signature->inputs[LAYER_WEIGHTS_X].dims[1];
    for (int64_t column = 0; column < columns; column += LANES) {
        floats dscale = {0};
        floats dbias = {0};
        for (int64_t row = first; row < end; row++) {
            floats g = load_in_group(dy, columns, first, end, row, column);
            floats centred = load_in_group(x, columns, first, end, row, column) - statistics[2 * row];
            dscale += g * (centred * statistics[2 * row + 1]);
            dbias += g;
        }
        add_to_doubles(sums.first + column, dscale);
        add_to_doubles(sums.second + column, dbias);
    }
}

static void backward_weights(const op_call *call)
{
    column_sums sums = sum_columns(call, add_weight_terms);
    store_column_sums(call, 0, sums.first, LAYER_WEIGHTS_SCALE_BASE);
    store_column_sums(call, 1, sums.second, LAYER_WEIGHTS_BIAS_BASE);
}

const cpu_op PER_VARIANT(layer_norm_ops)[] = {
    CPU_OP("layer_norm", layer_norm),
    CPU_OP("layer_norm_backward_input", backward_input),
    CPU_OP("layer_norm_backward_weights", backward_weights, column_workspace_bytes),
    END_OF_OPS,
};
