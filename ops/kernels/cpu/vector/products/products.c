/* Linear layers and convolutions, each as one or a few matrix products.
 *
 * With channels last, a convolution is a linear layer whose rows are the patches under its window, and a
 * linear layer is a convolution of images of one pixel. */
#include "base/text.h"
#include "ops/kernels/cpu/vector/products/convolution.h"
#include "ops/kernels/cpu/vector/products/multiply.h"
#include "ops/kernels/cpu/vector/products/winograd.h"
#include "ops/layers/product.h"

/* The window at (y, x) of a grid has its corner on pixel (top + y * stride, left + x * stride). */
typedef struct {
    int64_t grid_height, grid_width;
    int64_t height, width;
    int64_t stride, top, left;
} window_grid;

static matrix patches_of(const image_batch *images, window_grid grid)
{
    int64_t channels = images->channels;
    if (grid.height * grid.width == 1 && grid.stride == 1 && grid.top == 0 && grid.left == 0 &&
        grid.grid_height == images->height && grid.grid_width == images->width) {
        return ordinary_matrix(images->values, 0, channels);
    }
    int64_t line = images->width * channels;
    return (matrix){.values = images->values,
                    .origin = grid.top * line + grid.left * channels,
                    .height = grid.grid_height,
                    .width = grid.grid_width,
                    .image_stride = images->height * line,
                    .y_stride = grid.stride * line,
                    .x_stride = grid.stride * channels,
                    .patch = {.run_elements = grid.width * channels,
                              .line_elements = line,
                              .line_count = images->height,
                              .top = grid.top,
                              .line_step = grid.stride,
                              .left = grid.left * channels}};
}

static matrix input_patches(const convolution *v)
{
    return patches_of(&v->x, (window_grid){v->y.height, v->y.width, v->weight.height, v->weight.width,
                                           v->stride, -v->padding, -v->padding_width});
}

static int64_t pixels_of(const image_batch *images)
{
    return images->count * images->height * images->width;
}

static int64_t patch_elements(const convolution *v)
{
    return v->weight.height * v->weight.width * v->weight.channels;
}

/* y = patches weight' */
static matrix_product forward_product(const convolution *v)
{
    return (matrix_product){.rows = pixels_of(&v->y),
                            .columns = v->y.channels,
                            .depth = patch_elements(v),
                            .a = input_patches(v),
                            .b = ordinary_matrix(v->weight.values, 0, patch_elements(v)),
                            .b_transposed = true,
                            .c = ordinary_matrix(v->y.values, 0, v->y.channels),
                            .base = v->base,
                            .bias = v->bias};
}

/* dweight = dy' patches */
static matrix_product weight_product(const convolution *v)
{
    return (matrix_product){.rows = v->y.channels,
                            .columns = patch_elements(v),
                            .depth = pixels_of(&v->y),
                            .a = ordinary_matrix(v->y.values, 0, v->y.channels),
                            .a_transposed = true,
                            .b = input_patches(v),
                            .c = ordinary_matrix(v->weight.values, 0, patch_elements(v)),
                            .base = v->base};
}

/* Along one axis, the input pixels offset, offset + stride, ... all meet the same taps: every stride-th one.
 * Taken backwards, those taps are a window of stride 1 over dy. */
typedef struct {
    int64_t pixels;
    int64_t taps, last_tap;
    int64_t start; /* where in dy the first pixel's window begins */
} phase;

static phase phase_of(const convolution *v, int64_t offset, int64_t size, int64_t window, int64_t padding)
{
    int64_t first_tap = (offset + padding) % v->stride;
    int64_t taps = size_divide_up(window - first_tap, v->stride);
    return (phase){.pixels = size_divide_up(size - offset, v->stride),
                   .taps = taps,
                   .last_tap = first_tap + (taps - 1) * v->stride,
                   .start = (offset + padding) / v->stride - (taps - 1)};
}

/* dx = patches of dy times the turned weights, for the pixels of one phase along each axis. */
static matrix_product input_product(const convolution *v, int64_t first_row, int64_t first_column)
{
    phase down = phase_of(v, first_row, v->x.height, v->weight.height, v->padding);
    phase across = phase_of(v, first_column, v->x.width, v->weight.width, v->padding_width);
    int64_t channels = v->x.channels;
    int64_t line = v->x.width * channels;
    bool is_linear = v->weight.height * v->weight.width == 1 && down.taps * across.taps == 1;
    matrix turned = {.values = v->weight.values,
                     .origin = (down.last_tap * v->weight.width + across.last_tap) * channels,
                     .height = across.taps,
                     .width = v->y.channels,
                     .image_stride = -v->stride * v->weight.width * channels,
                     .y_stride = -v->stride * channels,
                     .x_stride = patch_elements(v)};
    matrix scattered = {.values = v->x.values,
                        .origin = first_row * line + first_column * channels,
                        .height = down.pixels,
                        .width = across.pixels,
                        .image_stride = v->x.height * line,
                        .y_stride = v->stride * line,
                        .x_stride = v->stride * channels};
    return (matrix_product){.rows = v->x.count * down.pixels * across.pixels,
                            .columns = channels,
                            .depth = down.taps * across.taps * v->y.channels,
                            .a = patches_of(&v->y, (window_grid){down.pixels, across.pixels, down.taps,
                                                                 across.taps, 1, down.start, across.start}),
                            .b = is_linear ? ordinary_matrix(v->weight.values, 0, channels) : turned,
                            .c = v->stride == 1 ? ordinary_matrix(v->x.values, 0, channels) : scattered,
                            .base = v->base};
}

static int64_t product_count(const convolution *v)
{
    return v->pass == PASS_INPUT ? size_min(v->stride, v->x.height) * size_min(v->stride, v->x.width) : 1;
}

static matrix_product product_at(const convolution *v, int64_t index)
{
    if (v->pass == PASS_INPUT) {
        int64_t phases_across = size_min(v->stride, v->x.width);
        return input_product(v, index / phases_across, index % phases_across);
    }
    return v->pass == PASS_FORWARD ? forward_product(v) : weight_product(v);
}

/* ---- From an op to a convolution ---- */

static image_batch images_of(const tensor_type *type, void *data)
{
    array values = {data, type->dtype == TRAINRT_BF16};
    const int64_t *dims = type->dims;
    return type->rank == 2 ? (image_batch){values, dims[0], 1, 1, dims[1]}
                           : (image_batch){values, dims[0], dims[1], dims[2], dims[3]};
}

static convolution_pass pass_of(const op_signature *signature)
{
    if (text_ends_with(signature->op, "_input")) {
        return PASS_INPUT;
    }
    return text_ends_with(signature->op, "_weight") ? PASS_WEIGHT : PASS_FORWARD;
}

static convolution convolution_of(const op_signature *signature, void *const *inputs, void *output)
{
    image_batch first = images_of(&signature->inputs[0], inputs[0]);
    image_batch second = images_of(&signature->inputs[1], inputs[1]);
    image_batch result = images_of(&signature->outputs[0], output);
    static const convolution_settings LINEAR = {.stride = 1};
    const convolution_settings *settings =
        signature->outputs[0].rank == 2 ? &LINEAR : SETTINGS_OF(convolution_settings, signature);
    convolution v = {.pass = pass_of(signature),
                     .stride = settings->stride,
                     .padding = settings->padding,
                     .padding_width = settings->padding_width};
    bool forward = v.pass == PASS_FORWARD;
    v.x = forward ? first : v.pass == PASS_INPUT ? result : second;
    v.weight = v.pass == PASS_WEIGHT ? result : second;
    v.y = forward ? result : first;
    v.bias = forward ? inputs[PRODUCT_BIAS] : NULL;
    int32_t base = forward ? PRODUCT_BASE : PRODUCT_BACKWARD_BASE;
    v.base = (array){base < signature->input_count ? inputs[base] : NULL, result.values.bf16};
    return v;
}

/* A linear layer's weight is b in the two products that read it, and may be in any dtype that stores one. */
static matrix_product with_stored_weight(matrix_product product, const op_signature *signature,
                                         const void *data)
{
    const tensor_type *weight = &signature->inputs[PRODUCT_WEIGHT];
    if (weight->dtype != signature->inputs[0].dtype) {
        product.b = ordinary_matrix((array){NULL, product.a.values.bf16}, 0, weight->dims[1]);
        product.b.stored = (stored_array){data, weight->dtype, type_elements(weight)};
    }
    return product;
}

static convolution shapes_of(const op_signature *signature)
{
    void *const nothing[PRODUCT_BASE + 1] = {NULL};
    return convolution_of(signature, nothing, NULL);
}

static bool saves_arithmetic(const op_signature *signature)
{
    convolution v = shapes_of(signature);
    return winograd_pays(&v);
}

static int64_t workspace_bytes(const cpu_context *context, const op_signature *signature)
{
    convolution v = shapes_of(signature);
    if (winograd_pays(&v)) {
        return winograd_workspace_bytes(context, &v);
    }
    int64_t bytes = 0;
    for (int64_t i = 0; i < product_count(&v); i++) {
        matrix_product product = with_stored_weight(product_at(&v, i), signature, NULL);
        bytes = size_max(bytes, multiply_workspace_bytes(context, &product));
    }
    return bytes;
}

static void compute(const op_call *call)
{
    convolution v = convolution_of(call->signature, call->inputs, call->outputs[0]);
    if (winograd_pays(&v)) {
        winograd_convolve(call->context, &v, call->workspace);
        return;
    }
    for (int64_t i = 0; i < product_count(&v); i++) {
        matrix_product product =
            with_stored_weight(product_at(&v, i), call->signature, call->inputs[PRODUCT_WEIGHT]);
        multiply(call->context, &product, call->workspace);
    }
}

const cpu_op PER_VARIANT(product_ops)[] = {
    CPU_OP("linear", compute, workspace_bytes),
    CPU_OP("linear_backward_input", compute, workspace_bytes),
    CPU_OP("linear_backward_weight", compute, workspace_bytes),
    CPU_OP("conv2d", compute, workspace_bytes, saves_arithmetic),
    CPU_OP("conv2d_backward_input", compute, workspace_bytes, saves_arithmetic),
    CPU_OP("conv2d_backward_weight", compute, workspace_bytes, saves_arithmetic),
    END_OF_OPS,
};
