/* Reference kernels that shrink images without weights. */
#include <math.h>

#include "ops/kernels/ref/family.h"
#include "ops/kernels/ref/window.h"
#include "ops/layers/pool.h"

static ref_window window_of(const op_call *call, const ref_tensor *x, const ref_tensor *y)
{
    const pool_settings *settings = SETTINGS_OF(pool_settings, call->signature);
    return (ref_window){.input_height = x->dims[1],
                        .input_width = x->dims[2],
                        .output_height = y->dims[1],
                        .output_width = y->dims[2],
                        .height = settings->window,
                        .width = settings->window,
                        .stride = settings->stride,
                        .padding = settings->padding,
                        .padding_width = settings->padding};
}

/* A NaN counts as larger than any number, so that pooling does not hide a run that has diverged. */
static bool beats(double value, double best)
{
    return value > best || (isnan(value) && !isnan(best));
}

REF_KERNEL(max_pool)
{
    ref_tensor x = ref_input(call, 0);
    ref_tensor y = ref_output(call, 0);
    ref_tensor index = ref_output(call, 1);
    ref_window window = window_of(call, &x, &y);
    for (int64_t at = 0; at < y.elements; at++) {
        double best = 0;
        int64_t best_tap = -1;
        for (int64_t tap = 0; tap < window_taps(&window); tap++) {
            int64_t source = window_source(&window, at / y.columns, tap);
            if (source < 0) {
                continue;
            }
            double value = ref_get(&x, source * x.columns + at % y.columns);
            if (best_tap < 0 || beats(value, best)) {
                best = value;
                best_tap = tap;
            }
        }
        ref_put(&y, at, best);
        ref_put(&index, at, (double)best_tap);
    }
}

/* A window's gradient goes to its winner alone. Windows can overlap, so a pixel may win several. */
REF_KERNEL(max_pool_backward)
{
    ref_tensor dy = ref_input(call, 0);
    const uint8_t *index = call->inputs[1];
    ref_tensor dx = ref_output(call, 0);
    ref_window window = window_of(call, &dx, &dy);
    double *sums = call->workspace;
    for (int64_t pixel = 0; pixel < dx.rows; pixel++) {
        memset(sums, 0, (size_t)dx.columns * sizeof *sums);
        for (int64_t tap = 0; tap < window_taps(&window); tap++) {
            int64_t target = window_target(&window, pixel, tap);
            for (int64_t channel = 0; target >= 0 && channel < dx.columns; channel++) {
                int64_t at = target * dy.columns + channel;
                sums[channel] += index[at] == tap ? ref_get(&dy, at) : 0;
            }
        }
        ref_put_span(&dx, pixel * dx.columns, sums, dx.columns);
    }
}

/* Forward gathers the pixels under a window, and backward the windows over a pixel. */
static void average_over_taps(const op_call *call, bool backward)
{
    ref_tensor from = ref_input(call, 0);
    ref_tensor to = ref_output(call, 0);
    ref_window window = backward ? window_of(call, &to, &from) : window_of(call, &from, &to);
    double *sums = call->workspace;
    for (int64_t pixel = 0; pixel < to.rows; pixel++) {
        memset(sums, 0, (size_t)to.columns * sizeof *sums);
        for (int64_t tap = 0; tap < window_taps(&window); tap++) {
            int64_t other =
                backward ? window_target(&window, pixel, tap) : window_source(&window, pixel, tap);
            if (other >= 0) {
                ref_add_scaled(sums, 1 / (double)window_taps(&window), &from, other * to.columns, to.columns);
            }
        }
        ref_put_span(&to, pixel * to.columns, sums, to.columns);
    }
}

REF_KERNEL(average_pool)
{
    average_over_taps(call, false);
}

REF_KERNEL(average_pool_backward)
{
    average_over_taps(call, true);
}

REF_KERNEL(global_average_pool)
{
    ref_tensor x = ref_input(call, 0);
    ref_tensor y = ref_output(call, 0);
    int64_t pixels = x.dims[1];
    double *sums = call->workspace;
    for (int64_t image = 0; image < y.rows; image++) {
        memset(sums, 0, (size_t)y.columns * sizeof *sums);
        for (int64_t pixel = image * pixels; pixel < (image + 1) * pixels; pixel++) {
            ref_add_scaled(sums, 1 / (double)pixels, &x, pixel * x.columns, x.columns);
        }
        ref_put_span(&y, image * y.columns, sums, y.columns);
    }
}

REF_KERNEL(global_average_pool_backward)
{
    ref_tensor dy = ref_input(call, 0);
    ref_tensor dx = ref_output(call, 0);
    int64_t pixels = dx.dims[1];
    for (int64_t pixel = 0; pixel < dx.rows; pixel++) {
        for (int64_t channel = 0; channel < dx.columns; channel++) {
            double gradient = ref_get(&dy, pixel / pixels * dy.columns + channel);
            ref_put(&dx, pixel * dx.columns + channel, gradient / (double)pixels);
        }
    }
}

const op_kernel ref_pooling_kernels[] = {
    {.op = "max_pool", .run = run_max_pool},
    {.op = "max_pool_backward", .prepare = ref_prepare_row_of_sums, .run = run_max_pool_backward},
    {.op = "average_pool", .prepare = ref_prepare_row_of_sums, .run = run_average_pool},
    {.op = "average_pool_backward", .prepare = ref_prepare_row_of_sums, .run = run_average_pool_backward},
    {.op = "global_average_pool", .prepare = ref_prepare_row_of_sums, .run = run_global_average_pool},
    {.op = "global_average_pool_backward", .run = run_global_average_pool_backward},
    {.op = NULL},
};
