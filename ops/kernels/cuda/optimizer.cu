/* The optimizers' updates, each one pass that includes clipping, and the norm that clipping needs. */
#include <type_traits>

#include "ops/kernels/cuda/row_reduce.cuh"
#include "ops/kernels/narrow_state.h"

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
    trainrt_dtype dtype = call->signature->inputs[REDUCE_X].dtype;
    TRY(launch(context, error, FOR_LAYOUT(sum_squares_kernel, dtype, shape), {blocks, dim3(BLOCK_THREADS)},
               shape, input(call, REDUCE_X), workspace(call)));
    return launch(context, error, finish_norm_kernel, thread_for_each(BLOCK_THREADS), blocks, workspace(call),
                  accumulator<double>{input(call, REDUCE_BASE), output(call, 0)});
}

/* The kernels below are instances for the layout of their state, which the gradient's may differ from. */
struct gradient_operand {
    const void *data;
    bool has_other_dtype;

    template <typename Layout> __device__ pack load(place where) const
    {
        return has_other_dtype ? Layout::other::load(data, where) : Layout::load(data, where);
    }
};

static gradient_operand gradient_of(const op_call *call, int gradient, int state)
{
    const tensor_type *types = call->signature->inputs;
    return {input(call, gradient), types[gradient].dtype != types[state].dtype};
}

/* One of rounding_draws' two draws, for each element of a pack. */
struct draw_pack {
    uint32_t at[PACK];
};

struct rounding_rule {
    const step_controls *controls;
    int64_t stream;
    int64_t first_element;
    rounding_purpose purpose;

    __device__ draw_pack draw(place where, int shift) const
    {
        uint64_t key = rounding_key(controls, stream, purpose);
        draw_pack draws;
        for (int i = 0; i < PACK; i++) {
            draws.at[i] = rounding_draws(key, first_element + where.offset + i) >> shift & UINT16_MAX;
        }
        return draws;
    }

    __device__ draw_pack low_draws(place where) const
    {
        return draw(where, 0);
    }

    __device__ draw_pack high_draws(place where) const
    {
        return draw(where, 16);
    }
};

static rounding_rule rounding_of(const op_call *call, int controls, rounding_purpose purpose)
{
    const node_position &position = call->signature->position;
    return {input(call, controls), position.stream, position.first_row, purpose};
}

/* The store itself rounds to the nearest, which leaves a number that is already bf16 as it is. In f32 the
 * draws are unused, and the compiler drops them. */
template <typename Layout>
static __device__ void store_state(void *data, place where, pack values, const draw_pack &draws)
{
    if constexpr (!std::is_same_v<Layout, typename Layout::f32>) {
        for (int i = 0; i < PACK; i++) {
            values.at[i] = bf16_to_float(bf16_from_draw(values.at[i], draws.at[i]));
        }
    }
    Layout::store(data, where, values);
}

template <typename Layout>
KERNEL accumulate_kernel(matrix_shape shape, gradient_operand gradient, rounding_rule rounding, void *sum)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack values = gradient.load<Layout>(where);
        values = rounding.controls->keeps_sums != 0 ? values + Layout::load(sum, where) : values;
        store_state<Layout>(sum, where, values, rounding.low_draws(where));
    }
}

static trainrt_status run_accumulate(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->inputs[ACCUMULATE_SUM];
    matrix_shape shape = flattened(type);
    return LAUNCH_ON_PACKS(context_of(call), error, accumulate_kernel, type.dtype, shape,
                           gradient_of(call, ACCUMULATE_GRADIENT, ACCUMULATE_SUM),
                           rounding_of(call, ACCUMULATE_CONTROLS, ROUNDING_SUM), input(call, ACCUMULATE_SUM));
}

template <typename Layout>
KERNEL clear_sum_kernel(matrix_shape shape, const step_controls *controls, void *sum)
{
    place where;
    if (find_pack<Layout>(shape, &where) && controls->keeps_sums == 0) {
        Layout::store(sum, where, pack{});
    }
}

static trainrt_status run_clear_sum(const op_call *call, trainrt_error *error)
{
    matrix_shape shape = flattened(call->signature->inputs[CLEAR_SUM]);
    return launch(context_of(call), error, FOR_F32(clear_sum_kernel, shape), thread_for_each(shape.packs()),
                  shape, input(call, CLEAR_CONTROLS), input(call, CLEAR_SUM));
}

/* What all updates take. */
struct update {
    gradient_operand gradient;
    rounding_rule rounding;
    const double *squared_norm;
    void *weight;
    void *first;
    double clip;
    float weight_decay;

    __device__ bool is_skipped() const
    {
        return rounding.controls->skips_update != 0;
    }

    /* A norm that is NaN makes the gradient NaN, as in PyTorch. */
    template <typename Layout> __device__ pack clipped_gradient(place where) const
    {
        pack values = gradient.load<Layout>(where);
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
    return {gradient_of(call, UPDATE_GRADIENT, UPDATE_WEIGHT),
            rounding_of(call, UPDATE_CONTROLS, ROUNDING_UPDATE),
            input(call, UPDATE_NORM),
            input(call, UPDATE_WEIGHT),
            input(call, UPDATE_FIRST),
            settings->clip,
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

struct adamw_rule {
    moving_average first_average;
    moving_average second_average;
    float epsilon;

    /* Advances both moments, and stores the new weights. */
    template <typename Layout>
    __device__ void step(const update &tensors, place where, pack *mean, pack *square) const
    {
        pack weight = Layout::load(tensors.weight, where);
        pack gradient = tensors.clipped_gradient<Layout>(where);
        *mean = first_average.advance(*mean, gradient);
        *square = second_average.advance(*square, gradient * gradient);

        const step_controls *controls = tensors.rounding.controls;
        float decay = 1.0F - controls->learning_rate * tensors.weight_decay;
        float rate = controls->learning_rate / controls->first_correction;
        float square_correction = 1.0F / controls->second_correction;
#pragma unroll
        for (int i = 0; i < PACK; i++) {
            float deviation = sqrtf(square->at[i] * square_correction) + epsilon;
            weight.at[i] = weight.at[i] * decay - rate * (mean->at[i] / deviation);
        }
        store_state<Layout>(tensors.weight, where, weight, tensors.rounding.low_draws(where));
    }
};

static adamw_rule adamw_rule_of(const op_call *call)
{
    const update_settings *settings = SETTINGS_OF(update_settings, call->signature);
    return {average_of(settings->beta1), average_of(settings->beta2), (float)settings->epsilon};
}

template <typename Layout>
KERNEL adamw_kernel(matrix_shape shape, update tensors, void *second, adamw_rule rule)
{
    place where;
    if (!find_pack<Layout>(shape, &where) || tensors.is_skipped()) {
        return;
    }
    pack mean = Layout::load(tensors.first, where);
    pack square = Layout::load(second, where);
    draw_pack draws = tensors.rounding.high_draws(where);
    rule.step<Layout>(tensors, where, &mean, &square);
    store_state<Layout>(tensors.first, where, mean, draws);
    store_state<Layout>(second, where, square, draws);
}

static trainrt_status run_adamw(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->inputs[UPDATE_WEIGHT];
    matrix_shape shape = flattened(type);
    return LAUNCH_ON_PACKS(context_of(call), error, adamw_kernel, type.dtype, shape, update_of(call),
                           input(call, UPDATE_SECOND), adamw_rule_of(call));
}

constexpr int BLOCK_PACKS = MOMENT_BLOCK_ELEMENTS / PACK;

/* A pack's codes, which move as two words: a moment_block is aligned to no more. */
struct alignas(4) code_pack {
    uint8_t at[PACK];
};

struct level_pack {
    int32_t at[PACK];
    int32_t scale;
};

/* All threads of the warp call this. BLOCK_PACKS neighbours hold one block, and agree on its scale. */
static __device__ level_pack levels_of(const pack &values, const draw_pack &draws)
{
    level_pack levels = {};
    for (int i = 0; i < PACK; i++) {
        levels.at[i] = signed_level(values.at[i], draws.at[i]);
        int32_t magnitude = level_magnitude(levels.at[i]);
        levels.scale = magnitude > levels.scale ? magnitude : levels.scale;
    }
    for (int distance = BLOCK_PACKS / 2; distance > 0; distance /= 2) {
        int32_t other = __shfl_xor_sync(WHOLE_WARP, levels.scale, distance);
        levels.scale = other > levels.scale ? other : levels.scale;
    }
    return levels;
}

/* Every thread has read the old scales before it exchanges levels, and the new ones are written after. */
template <typename Layout> KERNEL adamw_8bit_kernel(matrix_shape shape, update tensors, adamw_rule rule)
{
    place where;
    bool has_pack = find_pack<Layout>(shape, &where) && !tensors.is_skipped();
    moment_block *block =
        static_cast<moment_block *>(tensors.first) + (has_pack ? thread_index() / BLOCK_PACKS : 0);
    code_pack *first_codes = reinterpret_cast<code_pack *>(block->first) + thread_index() % BLOCK_PACKS;
    code_pack *second_codes = reinterpret_cast<code_pack *>(block->second) + thread_index() % BLOCK_PACKS;
    draw_pack draws = tensors.rounding.high_draws(where);
    pack mean = {};
    pack square = {};
    if (has_pack) {
        code_pack first = *first_codes;
        code_pack second = *second_codes;
        for (int i = 0; i < PACK; i++) {
            mean.at[i] = first_moment_value(first.at[i], block->first_scale);
            square.at[i] = second_moment_value(second.at[i], block->second_scale);
        }
        rule.step<Layout>(tensors, where, &mean, &square);
    }
    level_pack first_levels = levels_of(mean, draws);
    level_pack second_levels = levels_of(square, draws);
    if (!has_pack) {
        return;
    }
    code_pack first;
    code_pack second;
    for (int i = 0; i < PACK; i++) {
        first.at[i] = first_moment_code(first_levels.at[i], first_levels.scale);
        second.at[i] = second_moment_code(second_levels.at[i], second_levels.scale);
    }
    *first_codes = first;
    *second_codes = second;
    if (thread_index() % BLOCK_PACKS == 0) {
        block->first_scale = (uint16_t)first_levels.scale;
        block->second_scale = (uint16_t)second_levels.scale;
    }
}

static trainrt_status run_adamw_8bit(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->inputs[UPDATE_WEIGHT];
    matrix_shape shape = flattened(type);
    return LAUNCH_ON_PACKS(context_of(call), error, adamw_8bit_kernel, type.dtype, shape, update_of(call),
                           adamw_rule_of(call));
}

template <typename Layout> KERNEL sgd_kernel(matrix_shape shape, update tensors, float momentum)
{
    place where;
    if (!find_pack<Layout>(shape, &where) || tensors.is_skipped()) {
        return;
    }
    pack weight = Layout::load(tensors.weight, where);
    pack velocity = Layout::load_or_zero(tensors.first, where);
    pack gradient = tensors.clipped_gradient<Layout>(where) + weight * repeated(tensors.weight_decay);
    velocity = velocity * repeated(momentum) + gradient;
    weight = weight - velocity * repeated(tensors.rounding.controls->learning_rate);
    store_state<Layout>(tensors.weight, where, weight, tensors.rounding.low_draws(where));
    if (tensors.first != nullptr) {
        store_state<Layout>(tensors.first, where, velocity, tensors.rounding.high_draws(where));
    }
}

static trainrt_status run_sgd(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->inputs[UPDATE_WEIGHT];
    matrix_shape shape = flattened(type);
    return LAUNCH_ON_PACKS(context_of(call), error, sgd_kernel, type.dtype, shape, update_of(call),
                           (float)SETTINGS_OF(update_settings, call->signature)->momentum);
}

extern "C" const op_kernel cuda_optimizer_kernels[] = {
    {"accumulate", nullptr, run_accumulate, nullptr},
    {"clear_sum", nullptr, run_clear_sum, nullptr},
    {"squared_norm", prepare_squared_norm, run_squared_norm, nullptr},
    {"adamw", nullptr, run_adamw, nullptr},
    {"adamw_8bit", nullptr, run_adamw_8bit, nullptr},
    {"sgd", nullptr, run_sgd, nullptr},
    {},
};
