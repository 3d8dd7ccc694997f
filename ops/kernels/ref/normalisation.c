/* Reference kernels for layer norm and batch norm.
 *
 * Both turn a group of n values into normal = (x - mean) / deviation: layer norm a row, and batch norm a
 * column. The mean and the deviation depend on every x of the group, so if g is the gradient of normal,
 *
 *     dx = (g - mean of g - normal * mean of (g * normal)) / deviation
 *
 * The two terms that are taken away are the parts of g that would only shift or stretch the group.
 * Normalising undoes any shift and any stretch. */
#include <math.h>

#include "ops/kernels/ref/family.h"
#include "ops/layers/norm.h"

typedef struct {
    double mean;
    double inverse_deviation;
} spread;

static double normal_of(const ref_tensor *x, int64_t at, spread group)
{
    return (ref_get(x, at) - group.mean) * group.inverse_deviation;
}

/* ---- Layer norm ---- */

static spread measure_row(const ref_tensor *x, int64_t row, const layer_norm_settings *settings)
{
    double sum = 0;
    for (int64_t column = 0; column < x->columns; column++) {
        sum += ref_get(x, row * x->columns + column);
    }
    double mean = settings->uncentered ? 0 : sum / (double)x->columns;
    double squares = 0;
    for (int64_t column = 0; column < x->columns; column++) {
        double difference = ref_get(x, row * x->columns + column) - mean;
        squares += difference * difference;
    }
    return (spread){mean, 1 / sqrt(squares / (double)x->columns + settings->epsilon)};
}

static spread saved_row(const ref_tensor *statistics, int64_t row)
{
    return (spread){ref_get(statistics, 2 * row), ref_get(statistics, 2 * row + 1)};
}

REF_KERNEL(layer_norm)
{
    ref_tensor x = ref_input(call, LAYER_NORM_X);
    ref_tensor scale = ref_input(call, LAYER_NORM_SCALE);
    ref_tensor bias = ref_input(call, LAYER_NORM_BIAS);
    ref_tensor y = ref_output(call, 0);
    ref_tensor statistics = ref_output(call, 1);
    for (int64_t row = 0; row < x.rows; row++) {
        spread group = measure_row(&x, row, SETTINGS_OF(layer_norm_settings, call->signature));
        for (int64_t column = 0; column < x.columns; column++) {
            int64_t at = row * x.columns + column;
            ref_put(&y, at, normal_of(&x, at, group) * ref_get(&scale, column) + ref_get(&bias, column));
        }
        ref_put(&statistics, 2 * row, group.mean);
        ref_put(&statistics, 2 * row + 1, group.inverse_deviation);
    }
}

REF_KERNEL(layer_norm_backward_input)
{
    ref_tensor dy = ref_input(call, LAYER_INPUT_DY);
    ref_tensor x = ref_input(call, LAYER_INPUT_X);
    ref_tensor statistics = ref_input(call, LAYER_INPUT_STATISTICS);
    ref_tensor scale = ref_input(call, LAYER_INPUT_SCALE);
    ref_tensor base = ref_input(call, LAYER_INPUT_BASE);
    ref_tensor dx = ref_output(call, 0);
    for (int64_t row = 0; row < x.rows; row++) {
        spread group = saved_row(&statistics, row);
        double shift = 0;
        double stretch = 0;
        for (int64_t column = 0; column < x.columns; column++) {
            int64_t at = row * x.columns + column;
            double g = ref_get(&dy, at) * ref_get(&scale, column);
            shift +=
                SETTINGS_OF(layer_norm_settings, call->signature)->uncentered ? 0 : g / (double)x.columns;
            stretch += g * normal_of(&x, at, group) / (double)x.columns;
        }
        for (int64_t column = 0; column < x.columns; column++) {
            int64_t at = row * x.columns + column;
            double g = ref_get(&dy, at) * ref_get(&scale, column);
            double gradient = (g - shift - normal_of(&x, at, group) * stretch) * group.inverse_deviation;
            ref_put(&dx, at, gradient + ref_get(&base, at));
        }
    }
}

REF_KERNEL(layer_norm_backward_weights)
{
    ref_tensor dy = ref_input(call, LAYER_WEIGHTS_DY);
    ref_tensor x = ref_input(call, LAYER_WEIGHTS_X);
    ref_tensor statistics = ref_input(call, LAYER_WEIGHTS_STATISTICS);
    ref_tensor scale_base = ref_input(call, LAYER_WEIGHTS_SCALE_BASE);
    ref_tensor bias_base = ref_input(call, LAYER_WEIGHTS_BIAS_BASE);
    ref_tensor dscale = ref_output(call, 0);
    ref_tensor dbias = ref_output(call, 1);
    for (int64_t column = 0; column < x.columns; column++) {
        double scale_sum = ref_get(&scale_base, column);
        double bias_sum = ref_get(&bias_base, column);
        for (int64_t row = 0; row < x.rows; row++) {
            int64_t at = row * x.columns + column;
            scale_sum += ref_get(&dy, at) * normal_of(&x, at, saved_row(&statistics, row));
            bias_sum += ref_get(&dy, at);
        }
        ref_put(&dscale, column, scale_sum);
        ref_put(&dbias, column, bias_sum);
    }
}

/* ---- Batch norm ---- */

/* Unlike variances, the means of x and x^2 of several slices can simply be added up. The subtraction here
 * cancels most digits when the mean is large, which is why moments are doubles. */
static double variance_of(const ref_tensor *moments, int64_t column)
{
    double mean = ref_get(moments, column);
    double variance = ref_get(moments, moments->columns + column) - mean * mean;
    return variance < 0 ? 0 : variance;
}

static spread column_spread(const op_call *call, const ref_tensor *moments, int64_t column)
{
    double epsilon = SETTINGS_OF(batch_norm_settings, call->signature)->epsilon;
    return (spread){ref_get(moments, column), 1 / sqrt(variance_of(moments, column) + epsilon)};
}

REF_KERNEL(batch_moments)
{
    ref_tensor x = ref_input(call, REDUCE_X);
    ref_tensor base = ref_input(call, REDUCE_BASE);
    ref_tensor moments = ref_output(call, 0);
    double count = (double)SETTINGS_OF(batch_norm_settings, call->signature)->count;
    for (int64_t column = 0; column < x.columns; column++) {
        double sum = 0;
        double squares = 0;
        for (int64_t row = 0; row < x.rows; row++) {
            double value = ref_get(&x, row * x.columns + column);
            sum += value;
            squares += value * value;
        }
        ref_put(&moments, column, ref_get(&base, column) + sum / count);
        ref_put(&moments, x.columns + column, ref_get(&base, x.columns + column) + squares / count);
    }
}

REF_KERNEL(running_moments)
{
    ref_tensor means = ref_input(call, 0);
    ref_tensor variances = ref_input(call, 1);
    ref_tensor moments = ref_output(call, 0);
    for (int64_t column = 0; column < moments.columns; column++) {
        double mean = ref_get(&means, column);
        ref_put(&moments, column, mean);
        ref_put(&moments, moments.columns + column, ref_get(&variances, column) + mean * mean);
    }
}

REF_KERNEL(batch_norm)
{
    ref_tensor x = ref_input(call, BATCH_NORM_X);
    ref_tensor moments = ref_input(call, BATCH_NORM_MOMENTS);
    ref_tensor scale = ref_input(call, BATCH_NORM_SCALE);
    ref_tensor bias = ref_input(call, BATCH_NORM_BIAS);
    ref_tensor residual = ref_input(call, BATCH_NORM_RESIDUAL);
    ref_tensor y = ref_output(call, 0);
    ref_tensor mask = ref_output(call, 1);
    for (int64_t column = 0; column < x.columns; column++) {
        spread group = column_spread(call, &moments, column);
        for (int64_t row = 0; row < x.rows; row++) {
            int64_t at = row * x.columns + column;
            double value = normal_of(&x, at, group) * ref_get(&scale, column) + ref_get(&bias, column) +
                           ref_get(&residual, at);
            ref_put(&y, at,
                    SETTINGS_OF(batch_norm_settings, call->signature)->relu && value <= 0 ? 0 : value);
            ref_put_bit(&mask, row, column, value > 0);
        }
    }
}

/* A sample lies closer to its own mean than to the true one; count / (count - 1) makes up for that. */
REF_KERNEL(batch_norm_update)
{
    ref_tensor moments = ref_input(call, BATCH_UPDATE_MOMENTS);
    ref_tensor means = ref_input(call, BATCH_UPDATE_MEAN);
    ref_tensor variances = ref_input(call, BATCH_UPDATE_VARIANCE);
    double momentum = SETTINGS_OF(batch_norm_settings, call->signature)->momentum;
    double count = (double)SETTINGS_OF(batch_norm_settings, call->signature)->count;
    for (int64_t column = 0; column < moments.columns; column++) {
        double mean = ref_get(&moments, column);
        double variance = variance_of(&moments, column) * count / fmax(count - 1, 1);
        ref_put(&means, column, (1 - momentum) * ref_get(&means, column) + momentum * mean);
        ref_put(&variances, column, (1 - momentum) * ref_get(&variances, column) + momentum * variance);
    }
}

/* The operands that both backward kernels begin with. */
typedef struct {
    ref_tensor dy, x, moments, mask, dscale, dbias;
} batch_backward;

static batch_backward batch_backward_of(const op_call *call)
{
    return (batch_backward){
        ref_input(call, BATCH_BACKWARD_DY),      ref_input(call, BATCH_BACKWARD_X),
        ref_input(call, BATCH_BACKWARD_MOMENTS), ref_input(call, BATCH_BACKWARD_MASK),
        ref_input(call, BATCH_BACKWARD_DSCALE),  ref_input(call, BATCH_BACKWARD_DBIAS),
    };
}

static double masked_gradient(const batch_backward *in, int64_t row, int64_t column)
{
    return ref_get_bit(&in->mask, row, column) ? ref_get(&in->dy, row * in->dy.columns + column) : 0;
}

REF_KERNEL(batch_norm_backward_weights)
{
    batch_backward in = batch_backward_of(call);
    ref_tensor dscale = ref_output(call, 0);
    ref_tensor dbias = ref_output(call, 1);
    for (int64_t column = 0; column < in.x.columns; column++) {
        spread group = column_spread(call, &in.moments, column);
        double scale_sum = ref_get(&in.dscale, column);
        double bias_sum = ref_get(&in.dbias, column);
        for (int64_t row = 0; row < in.x.rows; row++) {
            double g = masked_gradient(&in, row, column);
            scale_sum += g * normal_of(&in.x, row * in.x.columns + column, group);
            bias_sum += g;
        }
        ref_put(&dscale, column, scale_sum);
        ref_put(&dbias, column, bias_sum);
    }
}

/* The two sums over the column that dx needs are exactly the gradients of the bias and the scale. */
REF_KERNEL(batch_norm_backward_input)
{
    batch_backward in = batch_backward_of(call);
    ref_tensor scale = ref_input(call, BATCH_BACKWARD_SCALE);
    ref_tensor dx = ref_output(call, 0);
    double count = (double)SETTINGS_OF(batch_norm_settings, call->signature)->count;
    for (int64_t column = 0; column < dx.columns; column++) {
        spread group = column_spread(call, &in.moments, column);
        double shift = ref_get(&in.dbias, column) / count;
        double stretch = ref_get(&in.dscale, column) / count;
        double gain = ref_get(&scale, column) * group.inverse_deviation;
        for (int64_t row = 0; row < dx.rows; row++) {
            int64_t at = row * dx.columns + column;
            double g = masked_gradient(&in, row, column);
            ref_put(&dx, at, (g - shift - normal_of(&in.x, at, group) * stretch) * gain);
        }
    }
}

const op_kernel ref_normalisation_kernels[] = {
    {.op = "layer_norm", .run = run_layer_norm},
    {.op = "layer_norm_backward_input", .run = run_layer_norm_backward_input},
    {.op = "layer_norm_backward_weights", .run = run_layer_norm_backward_weights},
    {.op = "batch_moments", .run = run_batch_moments},
    {.op = "running_moments", .run = run_running_moments},
    {.op = "batch_norm", .run = run_batch_norm},
    {.op = "batch_norm_update", .run = run_batch_norm_update},
    {.op = "batch_norm_backward_weights", .run = run_batch_norm_backward_weights},
    {.op = "batch_norm_backward_input", .run = run_batch_norm_backward_input},
    {.op = NULL},
};
