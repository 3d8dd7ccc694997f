/* Batch normalisation, fused with the residual, ReLU and its mask.
 *
 * Most GPUs are slow in f64, so it is used once for each channel and never for each element. */
#include "ops/kernels/cuda/column_sums.cuh"
#include "ops/layers/norm.h"

/* The moments [2, channels]. */
struct moment_table {
    const double *values;
    int64_t channels;

    __device__ double mean(int64_t channel) const
    {
        return values[channel];
    }

    __device__ double variance(int64_t channel) const
    {
        double difference = values[channels + channel] - mean(channel) * mean(channel);
        return difference < 0.0 ? 0.0 : difference;
    }

    __device__ double inverse_deviation(int64_t channel, double epsilon) const
    {
        return 1.0 / sqrt(variance(channel) + epsilon);
    }
};

static moment_table moments_of(const op_call *call, int index)
{
    return {input(call, index), type_last_dim(&call->signature->inputs[index])};
}

/* Sums the distances from the first row, and not the values themselves. That row is near the mean, so f32
 * loses no digits to a large mean. */
struct moment_terms {
    static constexpr int COUNT = 2;
    const void *x;
    bool is_bf16;
    double count;
    accumulator<double> moments;

    template <typename Layout> __device__ void add(const matrix_shape &, place where, pack *sums) const
    {
        pack distance = Layout::load(x, where) - Layout::load(x, in_vector(where));
        sums[0] = sums[0] + distance;
        sums[1] = sums[1] + distance * distance;
    }

    __device__ void finish(const matrix_shape &shape, int64_t column, const double *sums) const
    {
        double origin = is_bf16 ? bf16_ragged::load_one(x, column) : f32_ragged::load_one(x, column);
        double rows = (double)shape.rows;
        moments.store(column, (rows * origin + sums[0]) / count);
        moments.store(shape.columns + column, (origin * (rows * origin + 2.0 * sums[0]) + sums[1]) / count);
    }
};

static trainrt_status run_batch_moments(const op_call *call, trainrt_error *error)
{
    moment_terms terms = {input(call, REDUCE_X),
                          call->signature->inputs[REDUCE_X].dtype == TRAINRT_BF16,
                          (double)SETTINGS_OF(batch_norm_settings, call->signature)->count,
                          {input(call, REDUCE_BASE), output(call, 0)}};
    return column_sums<moment_terms>::run(call, terms, error);
}

KERNEL running_moments_kernel(int64_t channels, const float *mean, const float *variance, double *moments)
{
    int64_t channel = thread_index();
    if (channel < channels) {
        moments[channel] = mean[channel];
        moments[channels + channel] = variance[channel] + (double)mean[channel] * mean[channel];
    }
}

static trainrt_status run_running_moments(const op_call *call, trainrt_error *error)
{
    int64_t channels = type_elements(&call->signature->inputs[0]);
    return launch(context_of(call), error, running_moments_kernel, thread_for_each(channels), channels,
                  input(call, 0), input(call, 1), output(call, 0));
}

KERNEL update_kernel(moment_table moments, double momentum, double correction, float *mean, float *variance)
{
    int64_t channel = thread_index();
    if (channel < moments.channels) {
        mean[channel] = (float)(mean[channel] + momentum * (moments.mean(channel) - mean[channel]));
        variance[channel] = (float)(variance[channel] +
                                    momentum * (moments.variance(channel) * correction - variance[channel]));
    }
}

static trainrt_status run_update(const op_call *call, trainrt_error *error)
{
    const batch_norm_settings *settings = SETTINGS_OF(batch_norm_settings, call->signature);
    moment_table moments = moments_of(call, BATCH_UPDATE_MOMENTS);
    double correction = (double)settings->count / (double)size_max(settings->count - 1, 1);
    return launch(context_of(call), error, update_kernel, thread_for_each(moments.channels), moments,
                  settings->momentum, correction, input(call, BATCH_UPDATE_MEAN),
                  input(call, BATCH_UPDATE_VARIANCE));
}

/* For each channel, in the workspace. With c = x - mean, the forward pass is c * gain + bias, and the
 * backward pass g * gain + c * slope + shift. */
struct channel_factors {
    float *mean;
    float *gain;
    float *slope;
    float *shift;
};

constexpr int64_t FACTOR_COUNT = sizeof(channel_factors) / sizeof(float *);

static int64_t factor_stride(const op_signature *signature)
{
    return size_round_up(type_last_dim(&signature->outputs[0]), PACK);
}

static trainrt_status prepare_factors(void *, const op_signature *signature, void **,
                                      int64_t *workspace_bytes, trainrt_error *)
{
    *workspace_bytes = FACTOR_COUNT * factor_stride(signature) * (int64_t)sizeof(float);
    return TRAINRT_OK;
}

static channel_factors factors_of(const op_call *call)
{
    float *first = workspace(call);
    int64_t stride = factor_stride(call->signature);
    return {first, first + stride, first + 2 * stride, first + 3 * stride};
}

/* The forward pass gives no gradients, and gets no slope and shift. */
KERNEL factors_kernel(moment_table moments, double epsilon, double count, const float *scale,
                      const float *dscale, const float *dbias, channel_factors factors)
{
    int64_t channel = thread_index();
    if (channel >= moments.channels) {
        return;
    }
    double inverse_deviation = moments.inverse_deviation(channel, epsilon);
    double gain = scale[channel] * inverse_deviation;
    factors.mean[channel] = (float)moments.mean(channel);
    factors.gain[channel] = (float)gain;
    if (dscale != nullptr) {
        factors.slope[channel] = (float)(-gain * inverse_deviation * dscale[channel] / count);
        factors.shift[channel] = (float)(-gain * dbias[channel] / count);
    }
}

static trainrt_status find_factors(const op_call *call, moment_table moments, const float *scale,
                                   const float *dscale, const float *dbias, trainrt_error *error)
{
    const batch_norm_settings *settings = SETTINGS_OF(batch_norm_settings, call->signature);
    return launch(context_of(call), error, factors_kernel, thread_for_each(moments.channels), moments,
                  settings->epsilon, (double)settings->count, scale, dscale, dbias, factors_of(call));
}

template <typename Layout>
KERNEL batch_norm_kernel(matrix_shape shape, bool relu, const void *x, channel_factors factors,
                         const void *bias, const void *residual, void *y, uint8_t *mask)
{
    place where;
    if (!find_pack<Layout>(shape, &where)) {
        return;
    }
    using vector = typename Layout::f32;
    place channels = in_vector(where);
    pack centred = Layout::load(x, where) - vector::load(factors.mean, channels);
    pack values = centred * vector::load(factors.gain, channels) + vector::load(bias, channels) +
                  Layout::load_or_zero(residual, where);
    pack rectified = values;
    uint8_t bits = rectify(&rectified);
    if (relu) {
        values = rectified;
    }
    Layout::store(y, where, values);
    if (mask != nullptr) {
        mask[thread_index()] = bits;
    }
}

static trainrt_status run_batch_norm(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = rows_of(type);
    TRY(find_factors(call, moments_of(call, BATCH_NORM_MOMENTS), input(call, BATCH_NORM_SCALE), nullptr,
                     nullptr, error));
    return LAUNCH_ON_PACKS(context_of(call), error, batch_norm_kernel, type.dtype, shape,
                           SETTINGS_OF(batch_norm_settings, call->signature)->relu != 0,
                           input(call, BATCH_NORM_X), factors_of(call), input(call, BATCH_NORM_BIAS),
                           input(call, BATCH_NORM_RESIDUAL), output(call, 0), output(call, 1));
}

template <typename Layout>
static __device__ inline pack load_gradient(const matrix_shape &shape, place where, const void *dy,
                                            const uint8_t *mask)
{
    unsigned bits = mask != nullptr ? mask[where.row * shape.row_packs + where.column / PACK] : 0xffU;
    return masked(Layout::load(dy, where), bits);
}

struct batch_weight_terms {
    static constexpr int COUNT = 2;
    const void *dy;
    const void *x;
    moment_table moments;
    const uint8_t *mask;
    double epsilon;
    accumulator<float> dscale;
    accumulator<float> dbias;

    template <typename Layout> __device__ void add(const matrix_shape &shape, place where, pack *sums) const
    {
        pack mean; /* the same for every row, so the compiler takes it out of the loop */
        for (int i = 0; i < PACK; i++) {
            mean.at[i] = i < where.count ? (float)moments.mean(where.column + i) : 0.0F;
        }
        pack gradient = load_gradient<Layout>(shape, where, dy, mask);
        sums[0] = sums[0] + gradient * (Layout::load(x, where) - mean);
        sums[1] = sums[1] + gradient;
    }

    __device__ void finish(const matrix_shape &, int64_t column, const double *sums) const
    {
        double mean_rounding = (float)moments.mean(column) - moments.mean(column);
        dscale.store(column,
                     (sums[0] + mean_rounding * sums[1]) * moments.inverse_deviation(column, epsilon));
        dbias.store(column, sums[1]);
    }
};

static trainrt_status run_backward_weights(const op_call *call, trainrt_error *error)
{
    batch_weight_terms terms = {input(call, BATCH_BACKWARD_DY),
                                input(call, BATCH_BACKWARD_X),
                                moments_of(call, BATCH_BACKWARD_MOMENTS),
                                input(call, BATCH_BACKWARD_MASK),
                                SETTINGS_OF(batch_norm_settings, call->signature)->epsilon,
                                {input(call, BATCH_BACKWARD_DSCALE), output(call, 0)},
                                {input(call, BATCH_BACKWARD_DBIAS), output(call, 1)}};
    return column_sums<batch_weight_terms>::run(call, terms, error);
}

template <typename Layout>
KERNEL backward_input_kernel(matrix_shape shape, const void *dy, const void *x, const uint8_t *mask,
                             channel_factors factors, void *dx)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        using vector = typename Layout::f32;
        place channels = in_vector(where);
        pack gradient = load_gradient<Layout>(shape, where, dy, mask);
        pack centred = Layout::load(x, where) - vector::load(factors.mean, channels);
        pack correction =
            centred * vector::load(factors.slope, channels) + vector::load(factors.shift, channels);
        Layout::store(dx, where, gradient * vector::load(factors.gain, channels) + correction);
    }
}

static trainrt_status run_backward_input(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = rows_of(type);
    TRY(find_factors(call, moments_of(call, BATCH_BACKWARD_MOMENTS), input(call, BATCH_BACKWARD_SCALE),
                     input(call, BATCH_BACKWARD_DSCALE), input(call, BATCH_BACKWARD_DBIAS), error));
    return LAUNCH_ON_PACKS(context_of(call), error, backward_input_kernel, type.dtype, shape,
                           input(call, BATCH_BACKWARD_DY), input(call, BATCH_BACKWARD_X),
                           input(call, BATCH_BACKWARD_MASK), factors_of(call), output(call, 0));
}

extern "C" const op_kernel cuda_batch_norm_kernels[] = {
    {"batch_moments", column_sums<moment_terms>::prepare, run_batch_moments, nullptr},
    {"running_moments", nullptr, run_running_moments, nullptr},
    {"batch_norm_update", nullptr, run_update, nullptr},
    {"batch_norm", prepare_factors, run_batch_norm, nullptr},
    {"batch_norm_backward_weights", column_sums<batch_weight_terms>::prepare, run_backward_weights, nullptr},
    {"batch_norm_backward_input", prepare_factors, run_backward_input, nullptr},
    {},
};
