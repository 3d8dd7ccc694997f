/* Reference kernels for linear layers and convolutions.
 *
 * A convolution is one linear layer for each tap of its window, applied to the pixel under that tap:
 *
 *     y[pixel, o] = sum over tap and i of x[source(pixel, tap), i] * weight[o, tap, i]
 *
 * Each gradient is the same sum of products with another of the three tensors left out. A linear layer is the
 * case of images and windows of one pixel, so the same loops serve both. */
#include "ops/compile/primitives.h"
#include "ops/kernels/ref/family.h"
#include "ops/kernels/ref/window.h"
#include "ops/layers/product.h"

static ref_window window_of(const op_call *call, const ref_tensor *x, const ref_tensor *weight,
                            const ref_tensor *y)
{
    if (call->signature->outputs[0].rank == 2) {
        return (ref_window){1, 1, 1, 1, 1, 1, .stride = 1};
    }
    const convolution_settings *settings = SETTINGS_OF(convolution_settings, call->signature);
    return (ref_window){.input_height = x->dims[1],
                        .input_width = x->dims[2],
                        .output_height = y->dims[1],
                        .output_width = y->dims[2],
                        .height = weight->dims[1],
                        .width = weight->dims[2],
                        .stride = settings->stride,
                        .padding = settings->padding,
                        .padding_width = settings->padding_width};
}

/* A weight that is stored in another dtype than x's is first rounded to that. */
static double weight_at(const ref_tensor *weight, int64_t at, const ref_tensor *x)
{
    float value = (float)ref_get(weight, at);
    return x->dtype == TRAINRT_BF16 ? bf16_to_float(bf16_from_float(value)) : value;
}

static double dot_with_weight(const ref_tensor *x, int64_t x_at, const ref_tensor *weight, int64_t weight_row)
{
    if (weight->dtype == x->dtype) {
        return ref_dot(x, x_at, weight, weight_row * x->columns, x->columns);
    }
    double sum = 0;
    for (int64_t i = 0; i < x->columns; i++) {
        sum += ref_get(x, x_at + i) * weight_at(weight, weight_row * x->columns + i, x);
    }
    return sum;
}

static void add_weight_row(double *sums, double factor, const ref_tensor *weight, int64_t weight_row,
                           const ref_tensor *dx)
{
    if (weight->dtype == dx->dtype) {
        ref_add_scaled(sums, factor, weight, weight_row * dx->columns, dx->columns);
        return;
    }
    for (int64_t i = 0; i < dx->columns; i++) {
        sums[i] += factor * weight_at(weight, weight_row * dx->columns + i, dx);
    }
}

REF_KERNEL(product)
{
    ref_tensor x = ref_input(call, PRODUCT_X);
    ref_tensor weight = ref_input(call, PRODUCT_WEIGHT);
    ref_tensor bias = ref_input(call, PRODUCT_BIAS);
    ref_tensor base = ref_input(call, PRODUCT_BASE);
    ref_tensor y = ref_output(call, 0);
    ref_window window = window_of(call, &x, &weight, &y);
    int64_t taps = window_taps(&window);
    double *sums = call->workspace;
    for (int64_t pixel = 0; pixel < y.rows; pixel++) {
        for (int64_t o = 0; o < y.columns; o++) {
            sums[o] = ref_get(&bias, o) + ref_get(&base, pixel * y.columns + o);
        }
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t source = window_source(&window, pixel, tap);
            for (int64_t o = 0; source >= 0 && o < y.columns; o++) {
                sums[o] += dot_with_weight(&x, source * x.columns, &weight, o * taps + tap);
            }
        }
        ref_put_span(&y, pixel * y.columns, sums, y.columns);
    }
}

/* An input pixel gathers from every output pixel that it helped to make, through the same weights. */
REF_KERNEL(product_backward_input)
{
    ref_tensor dy = ref_input(call, PRODUCT_BACKWARD_DY);
    ref_tensor weight = ref_input(call, PRODUCT_BACKWARD_OTHER);
    ref_tensor base = ref_input(call, PRODUCT_BACKWARD_BASE);
    ref_tensor dx = ref_output(call, 0);
    ref_window window = window_of(call, &dx, &weight, &dy);
    int64_t taps = window_taps(&window);
    double *sums = call->workspace;
    for (int64_t pixel = 0; pixel < dx.rows; pixel++) {
        ref_get_span(&base, pixel * dx.columns, sums, dx.columns);
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t target = window_target(&window, pixel, tap);
            for (int64_t o = 0; target >= 0 && o < dy.columns; o++) {
                add_weight_row(sums, ref_get(&dy, target * dy.columns + o), &weight, o * taps + tap, &dx);
            }
        }
        ref_put_span(&dx, pixel * dx.columns, sums, dx.columns);
    }
}

/* A weight is used at every pixel of every image, so its gradient is a sum over all of them. */
REF_KERNEL(product_backward_weight)
{
    ref_tensor dy = ref_input(call, PRODUCT_BACKWARD_DY);
    ref_tensor x = ref_input(call, PRODUCT_BACKWARD_OTHER);
    ref_tensor base = ref_input(call, PRODUCT_BACKWARD_BASE);
    ref_tensor dweight = ref_output(call, 0);
    ref_window window = window_of(call, &x, &dweight, &dy);
    int64_t taps = window_taps(&window);
    double *sums = call->workspace;
    for (int64_t row = 0; row < dweight.rows; row++) {
        int64_t o = row / taps;
        ref_get_span(&base, row * x.columns, sums, x.columns);
        for (int64_t pixel = 0; pixel < dy.rows; pixel++) {
            int64_t source = window_source(&window, pixel, row % taps);
            if (source >= 0) {
                ref_add_scaled(sums, ref_get(&dy, pixel * dy.columns + o), &x, source * x.columns, x.columns);
            }
        }
        ref_put_span(&dweight, row * x.columns, sums, x.columns);
    }
}

/* The gradient of a bias, which was added to every row. */
REF_KERNEL(sum_rows)
{
    ref_tensor x = ref_input(call, REDUCE_X);
    ref_tensor base = ref_input(call, REDUCE_BASE);
    ref_tensor y = ref_output(call, 0);
    double *sums = call->workspace;
    ref_get_span(&base, 0, sums, x.columns);
    for (int64_t row = 0; row < x.rows; row++) {
        ref_add_scaled(sums, 1, &x, row * x.columns, x.columns);
    }
    ref_put_span(&y, 0, sums, x.columns);
}

const op_kernel ref_product_kernels[] = {
    {.op = "linear", .prepare = ref_prepare_row_of_sums, .run = run_product},
    {.op = "conv2d", .prepare = ref_prepare_row_of_sums, .run = run_product},
    {.op = "linear_backward_input", .prepare = ref_prepare_row_of_sums, .run = run_product_backward_input},
    {.op = "conv2d_backward_input", .prepare = ref_prepare_row_of_sums, .run = run_product_backward_input},
    {.op = "linear_backward_weight", .prepare = ref_prepare_row_of_sums, .run = run_product_backward_weight},
    {.op = "conv2d_backward_weight", .prepare = ref_prepare_row_of_sums, .run = run_product_backward_weight},
    {.op = "sum_rows", .prepare = ref_prepare_row_of_sums, .run = run_sum_rows},
    {.op = NULL},
};
