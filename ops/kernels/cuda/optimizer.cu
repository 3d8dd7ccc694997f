/* The optimizers' updates, each one pass that includes clipping, and the norm that clipping needs. */
#include "ops/compile/updates.h"
#include "ops/kernels/cuda/row_reduce.cuh"

constexpr int NORM_BLOCKS_PER_MULTIPROCESSOR = 8;

static int64_t norm_blocks(const cuda_context *context, const op_signature *signature)
{
    return size_min(thread_for_each(flattened(signature->inputs[REDUCE_X]).packs()).blocks,
                    (int64_t)context->settings.multiprocessors * NORM_BLOCKS_PER_MULTIPROCESSOR);
}

static trainrt_status prepare_squared_norm(void *context, const op_signature *signature, void **,
                                           int64_t *workspace_bytes, trainrt_error *)
{
    *workspace_bytes =
        norm_blocks(static_cast<const cuda_context *>(context), signature) * (int64_t)sizeof(double);
    return TRAINRT_OK;
}

/* In f64, because the squares of the gradients that most need clipping overflow f32. */
template <typename Layout>
KERNEL sum_squares_kernel(matrix_shape shape, const void *gradient, double *of_blocks)
{
    double sum = 0.0;
    int64_t step = (int64_t)gridDim.x * BLOCK_THREADS * PACK;
    for (int64_t column = thread_index() * PACK; column < shape.columns; column += step) {
        pack values = Layout::load(gradient, Layout::locate(shape, 0, column));
        for (int i = 0; i < PACK; i++) {
            sum += (double)values.at[i] * values.at[i];
        }
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) {
        of_blocks[blockIdx.x] = sum;
    }
}

KERNEL finish_norm_kernel(int64_t blocks, const double *of_blocks, accumulator<double> norm)
{
    double sum = 0.0;
    for (int64_t block = threadIdx.x; block < blocks; block += BLOCK_THREADS) {
        sum += of_blocks[block];
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) {
        norm.store(0, sum);
    }
}

static trainrt_status run_squared_norm(const op_call *call, trainrt_error *error)
{
    const cuda_context *context = context_of(call);
    matrix_shape shape = flattened(call->signature->inputs[REDUCE_X]);
    int64_t blocks = norm_blocks(context, call->signature);
    TRY(launch(context, error, FOR_F32(sum_squares_kernel, shape), {blocks, dim3(BLOCK_THREADS)}, shape,
               input(call, REDUCE_X), workspace(call)));
    return launch(context, error, finish_norm_kernel, thread_for_each(BLOCK_THREADS), blocks, workspace(call),
                  accumulator<double>{input(call, REDUCE_BASE), output(call, 0)});
}

template <typename Layout>
KERNEL accumulate_kernel(matrix_shape shape, const void *gradient, const step_controls *controls, void *sum)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack values = Layout::load(gradient, where);
        Layout::store(sum, where, controls->keeps_sums != 0 ? values + Layout::load(sum, where) : values);
    }
}

static trainrt_status run_accumulate(const op_call *call, trainrt_error *error)
{
    matrix_shape shape = flattened(call->signature->inputs[ACCUMULATE_SUM]);
    return launch(context_of(call), error, FOR_F32(accumulate_kernel, shape), thread_for_each(shape.packs()),
                  shape, input(call, ACCUMULATE_GRADIENT), input(call, ACCUMULATE_CONTROLS),
                  input(call, ACCUMULATE_SUM));
}

/* What both updates take. */
struct update {
    const void *gradient;
    const step_controls *controls;
    const double *squared_norm;
    void *weight;
    void *first;
    double clip;
    float weight_decay;

    /* A norm that is NaN makes the gradient NaN, as in PyTorch. */
    template <typename Layout> __device__ pack clipped_gradient(place where) const
    {
        pack values = Layout::load(gradient, where);
        if (squared_norm == nullptr) {
            return values;
        }
        float factor = (float)(clip / (sqrt(*squared_norm) + 1e-6));
        return values * repeated(factor > 1.0F ? 1.0F : factor);
    }
};

static update update_of(const op_call *call)
{
    const update_settings *settings = SETTINGS_OF(update_settings, call->signature);
    return {input(call, UPDATE_GRADIENT), input(call, UPDATE_CONTROLS), input(call, UPDATE_NORM),
            input(call, UPDATE_WEIGHT),   input(call, UPDATE_FIRST),    settings->clip,
            (float)settings->weight_decay};
}

/* A moving average is `kept` times the old average plus `taken` times the new value. 1 - beta is rounded to
 * f32 only after the subtraction. */
struct moving_average {
    float kept;
    float taken;

    __device__ pack advance(const pack &average, const pack &value) const
    {
        return average * repeated(kept) + value * repeated(taken);
    }
};

static moving_average average_of(double beta)
{
    return {(float)beta, (float)(1.0 - beta)};
}

template <typename Layout>
KERNEL adamw_kernel(matrix_shape shape, update tensors, void *second, moving_average first_average,
                    moving_average second_average, float epsilon)
{
    place where;
    if (!find_pack<Layout>(shape, &where)) {
        return;
    }
    pack weight = Layout::load(tensors.weight, where);
    pack mean = Layout::load(tensors.first, where);
    pack square = Layout::load(second, where);
    pack gradient = tensors.clipped_gradient<Layout>(where);
    mean = first_average.advance(mean, gradient);
    square = second_average.advance(square, gradient * gradient);

    const step_controls *controls = tensors.controls;
    float decay = 1.0F - controls->learning_rate * tensors.weight_decay;
    float rate = controls->learning_rate / controls->first_correction;
    float square_correction = 1.0F / controls->second_correction;
#pragma unroll
    for (int i = 0; i < PACK; i++) {
        float deviation = sqrtf(square.at[i] * square_correction) + epsilon;
        weight.at[i] = weight.at[i] * decay - rate * (mean.at[i] / deviation);
    }
    Layout::store(tensors.weight, where, weight);
    Layout::store(tensors.first, where, mean);
    Layout::store(second, where, square);
}

static trainrt_status run_adamw(const op_call *call, trainrt_error *error)
{
    const update_settings *settings = SETTINGS_OF(update_settings, call->signature);
    matrix_shape shape = flattened(call->signature->inputs[UPDATE_WEIGHT]);
    return launch(context_of(call), error, FOR_F32(adamw_kernel, shape), thread_for_each(shape.packs()),
                  shape, update_of(call), input(call, UPDATE_SECOND), average_of(settings->beta1),
                  average_of(settings->beta2), (float)settings->epsilon);
}

template <typename Layout> KERNEL sgd_kernel(matrix_shape shape, update tensors, float momentum)
{
    place where;
    if (!find_pack<Layout>(shape, &where)) {
        return;
    }
    pack weight = Layout::load(tensors.weight, where);
    pack velocity = Layout::load_or_zero(tensors.first, where);
    pack gradient = tensors.clipped_gradient<Layout>(where) + weight * repeated(tensors.weight_decay);
    velocity = velocity * repeated(momentum) + gradient;
    Layout::store(tensors.weight, where, weight - velocity * repeated(tensors.controls->learning_rate));
    if (tensors.first != nullptr) {
        Layout::store(tensors.first, where, velocity);
    }
}

static trainrt_status run_sgd(const op_call *call, trainrt_error *error)
{
    matrix_shape shape = flattened(call->signature->inputs[UPDATE_WEIGHT]);
    return launch(context_of(call), error, FOR_F32(sgd_kernel, shape), thread_for_each(shape.packs()), shape,
                  update_of(call), (float)SETTINGS_OF(update_settings, call->signature)->momentum);
}

extern "C" const op_kernel cuda_optimizer_kernels[] = {
    {"accumulate", nullptr, run_accumulate, nullptr},
    {"squared_norm", prepare_squared_norm, run_squared_norm, nullptr},
    {"adamw", nullptr, run_adamw, nullptr},
    {"sgd", nullptr, run_sgd, nullptr},
    {},
};
