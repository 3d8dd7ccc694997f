/* Layer and RMS norm. A block has one row, which it reads from memory once and then from the cache. */
#include "ops/kernels/cuda/column_sums.cuh"
#include "ops/kernels/cuda/row_reduce.cuh"
#include "ops/layers/norm.h"

/* A row of the statistics. */
struct alignas(8) row_statistics {
    float mean;
    float inverse_deviation;

    __device__ pack normalise(const pack &x) const
    {
        return (x - repeated(mean)) * repeated(inverse_deviation);
    }
};

template <typename Layout>
KERNEL layer_norm_kernel(matrix_shape shape, bool is_centred, float epsilon, const void *x, const void *scale,
                         const void *bias, void *y, row_statistics *statistics)
{
    int64_t row = blockIdx.x;
    float mean = 0.0F;
    if (is_centred) {
        float sum = 0.0F;
        for (int64_t column = first_column(); column < shape.columns; column += column_step()) {
            sum += sum_of(Layout::load(x, Layout::locate(shape, row, column)));
        }
        mean = block_sum(sum) / (float)shape.columns;
    }

    float squares = 0.0F;
    for (int64_t column = first_column(); column < shape.columns; column += column_step()) {
        place where = Layout::locate(shape, row, column);
        pack centred = first_of(Layout::load(x, where) - repeated(mean), where.count, 0.0F);
        squares += sum_of(centred * centred);
    }
    row_statistics found = {mean, rsqrtf(block_sum(squares) / (float)shape.columns + epsilon)};

    for (int64_t column = first_column(); column < shape.columns; column += column_step()) {
        place where = Layout::locate(shape, row, column);
        pack scaled = found.normalise(Layout::load(x, where)) * Layout::f32::load(scale, in_vector(where));
        Layout::store(y, where, scaled + Layout::f32::load_or_zero(bias, in_vector(where)));
    }
    if (threadIdx.x == 0) {
        statistics[row] = found;
    }
}

static trainrt_status run_layer_norm(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = rows_of(type);
    return launch(
        context_of(call), error, FOR_LAYOUT(layer_norm_kernel, type.dtype, shape), block_for_each_row(shape),
        shape, SETTINGS_OF(layer_norm_settings, call->signature)->uncentered == 0,
        (float)SETTINGS_OF(layer_norm_settings, call->signature)->epsilon, input(call, LAYER_NORM_X),
        input(call, LAYER_NORM_SCALE), input(call, LAYER_NORM_BIAS), output(call, 0), output(call, 1));
}

/* With g = dy * scale, dx = (g - mean(g) - normal * mean(g * normal)) / deviation. */
template <typename Layout>
KERNEL layer_norm_input_kernel(matrix_shape shape, bool is_centred, const void *dy, const void *x,
                               const row_statistics *statistics, const void *scale, const void *base,
                               void *dx)
{
    int64_t row = blockIdx.x;
    row_statistics saved = statistics[row];
    float sum = 0.0F;
    float product_sum = 0.0F;
    for (int64_t column = first_column(); column < shape.columns; column += column_step()) {
        place where = Layout::locate(shape, row, column);
        pack gradient = Layout::load(dy, where) * Layout::f32::load(scale, in_vector(where));
        sum += sum_of(gradient);
        product_sum += sum_of(gradient * saved.normalise(Layout::load(x, where)));
    }
    pack mean = repeated(is_centred ? block_sum(sum) / (float)shape.columns : 0.0F);
    pack product_mean = repeated(block_sum(product_sum) / (float)shape.columns);

    for (int64_t column = first_column(); column < shape.columns; column += column_step()) {
        place where = Layout::locate(shape, row, column);
        pack gradient = Layout::load(dy, where) * Layout::f32::load(scale, in_vector(where));
        pack centred = gradient - mean - saved.normalise(Layout::load(x, where)) * product_mean;
        Layout::store(dx, where,
                      centred * repeated(saved.inverse_deviation) + Layout::load_or_zero(base, where));
    }
}

static trainrt_status run_layer_norm_input(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = rows_of(type);
    return launch(
        context_of(call), error, FOR_LAYOUT(layer_norm_input_kernel, type.dtype, shape),
        block_for_each_row(shape), shape, SETTINGS_OF(layer_norm_settings, call->signature)->uncentered == 0,
        input(call, LAYER_INPUT_DY), input(call, LAYER_INPUT_X), input(call, LAYER_INPUT_STATISTICS),
        input(call, LAYER_INPUT_SCALE), input(call, LAYER_INPUT_BASE), output(call, 0));
}

struct layer_weight_terms {
    static constexpr int COUNT = 2;
    const void *dy;
    const void *x;
    const row_statistics *statistics;
    accumulator<float> dscale;
    accumulator<float> dbias;

    template <typename Layout> __device__ void add(const matrix_shape &, place where, pack *sums) const
    {
        pack gradient = Layout::load(dy, where);
        sums[0] = sums[0] + gradient * statistics[where.row].normalise(Layout::load(x, where));
        sums[1] = sums[1] + gradient;
    }

    __device__ void finish(const matrix_shape &, int64_t column, const double *sums) const
    {
        dscale.store(column, sums[0]);
        dbias.store(column, sums[1]);
    }
};

static trainrt_status run_layer_norm_weights(const op_call *call, trainrt_error *error)
{
    layer_weight_terms terms = {input(call, LAYER_WEIGHTS_DY),
                                input(call, LAYER_WEIGHTS_X),
                                input(call, LAYER_WEIGHTS_STATISTICS),
                                {input(call, LAYER_WEIGHTS_SCALE_BASE), output(call, 0)},
                                {input(call, LAYER_WEIGHTS_BIAS_BASE), output(call, 1)}};
    return column_sums<layer_weight_terms>::run(call, terms, error);
}

extern "C" const op_kernel cuda_layer_norm_kernels[] = {
    {"layer_norm", nullptr, run_layer_norm, nullptr},
    {"layer_norm_backward_input", nullptr, run_layer_norm_input, nullptr},
    {"layer_norm_backward_weights", column_sums<layer_weight_terms>::prepare, run_layer_norm_weights,
     nullptr},
    {},
};
