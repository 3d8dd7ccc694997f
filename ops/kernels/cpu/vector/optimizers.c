/* The gradient's norm and the updates, each one pass over memory. */
#include "ops/kernels/cpu/vector/narrow_state.h"

static int64_t norm_parts(const cpu_context *context, const op_signature *signature)
{
    return cpu_part_count(context, type_elements(&signature->inputs[REDUCE_X]), 1);
}

static int64_t norm_workspace_bytes(const cpu_context *context, const op_signature *signature)
{
    return norm_parts(context, signature) * (int64_t)sizeof(double);
}

/* Short stretches are summed in f32, and the stretches in double. */
static void square_part(const void *job, int64_t part, int32_t thread)
{
    enum { STRETCH = 64 * LANES };
    (void)thread;
    const op_call *call = job;
    array gradient = input_array(call, REDUCE_X);
    int64_t elements = type_elements(&call->signature->inputs[REDUCE_X]);
    int64_t share =
        size_round_up(size_divide_up(elements, norm_parts(call->context, call->signature)), LANES);
    int64_t end = size_min((part + 1) * share, elements);
    double total = 0;
    for (int64_t first = part * share; first < end; first += STRETCH) {
        floats sum = {0};
        for (int64_t at = first; at < size_min(first + STRETCH, end); at += LANES) {
            floats values = load(gradient, at, end - at);
            sum += values * values;
        }
        total += sum_of_lanes(sum);
    }
    ((double *)call->workspace)[part] = total;
}

static void squared_norm(const op_call *call)
{
    int64_t parts = norm_parts(call->context, call->signature);
    cpu_for_parts(call->context, parts, square_part, call);
    const double *base = call->inputs[REDUCE_BASE];
    double total = base != NULL ? *base : 0;
    for (int64_t part = 0; part < parts; part++) {
        total += ((const double *)call->workspace)[part];
    }
    *(double *)call->outputs[0] = total;
}

static float clip_factor(const op_call *call)
{
    const double *norm = call->inputs[UPDATE_NORM];
    double factor =
        norm != NULL ? SETTINGS_OF(update_settings, call->signature)->clip / (sqrt(*norm) + 1e-6) : 1;
    return factor > 1 ? 1 : (float)factor;
}

/* What an update's kernel needs of its call. */
typedef struct {
    draw_source source;
    array gradient, weight;
    float clip;
} update;

INLINE update update_of(const op_call *call)
{
    return (update){draw_source_of(call, UPDATE_CONTROLS, ROUNDING_UPDATE),
                    input_array(call, UPDATE_GRADIENT), input_array(call, UPDATE_WEIGHT), clip_factor(call)};
}

typedef struct {
    float beta1, beta2;
    float rest1, rest2; /* 1 - beta, which is rounded to f32 only after the subtraction */
    float epsilon, decay, rate, correction;
} adamw_factors;

INLINE adamw_factors adamw_factors_of(const op_call *call)
{
    const update_settings *settings = SETTINGS_OF(update_settings, call->signature);
    const step_controls *controls = call->inputs[UPDATE_CONTROLS];
    return (adamw_factors){.beta1 = (float)settings->beta1,
                           .beta2 = (float)settings->beta2,
                           .rest1 = (float)(1 - settings->beta1),
                           .rest2 = (float)(1 - settings->beta2),
                           .epsilon = (float)settings->epsilon,
                           .decay = (float)(1 - controls->learning_rate * settings->weight_decay),
                           .rate = controls->learning_rate / controls->first_correction,
                           .correction = 1 / sqrtf(controls->second_correction)};
}

/* Advances both moments, and returns the new weights. */
INLINE floats adamw_step(const update *u, const adamw_factors *f, int64_t at, int64_t left, floats *m,
                         floats *v)
{
    floats g = load(u->gradient, at, left) * u->clip;
    *m = f->beta1 * *m + f->rest1 * g;
    *v = f->beta2 * *v + f->rest2 * g * g;
    floats step = f->rate * *m / (square_root(*v) * f->correction + f->epsilon);
    return load(u->weight, at, left) * f->decay - step;
}

INLINE void adamw_vector(const update *u, const adamw_factors *factors, array means, array squares,
                         int64_t at, int64_t left)
{
    floats m = load(means, at, left);
    floats v = load(squares, at, left);
    floats weight = adamw_step(u, factors, at, left, &m, &v);
    words draws = u->weight.bf16 ? draws_at(&u->source, at) : (words){0};
    store_state(u->weight, at, left, weight, draws & UINT16_MAX);
    store_state(means, at, left, m, draws >> 16);
    store_state(squares, at, left, v, draws >> 16);
}

/* Rounding makes narrow state bound by arithmetic, so each dtype gets a loop that tests nothing. */
INLINE void adamw_range_in(const op_call *call, int64_t first, int64_t end, bool bf16)
{
    update u = update_of(call);
    u.weight.bf16 = bf16;
    adamw_factors factors = adamw_factors_of(call);
    array means = {call->inputs[UPDATE_FIRST], bf16};
    array squares = {call->inputs[UPDATE_SECOND], bf16};
    int64_t at = first;
    for (; at + LANES <= end; at += LANES) {
        adamw_vector(&u, &factors, means, squares, at, LANES);
    }
    if (at < end) {
        adamw_vector(&u, &factors, means, squares, at, end - at);
    }
}

static void adamw_range(const op_call *call, int64_t first, int64_t end)
{
    if (input_array(call, UPDATE_WEIGHT).bf16) {
        adamw_range_in(call, first, end, true);
    } else {
        adamw_range_in(call, first, end, false);
    }
}

/* The codes are made in a second pass, since they count from the block's highest level. */
INLINE void adamw_block(const update *u, const adamw_factors *factors, int64_t first, int64_t count,
                        moment_block *block)
{
    enum { VECTORS = MOMENT_BLOCK_ELEMENTS / LANES };
    integers first_levels[VECTORS];
    integers second_levels[VECTORS];
    integers first_highest = {0};
    integers second_highest = {0};
    int32_t first_scale = block->first_scale;
    int32_t second_scale = block->second_scale;
    for (int64_t i = 0; i < count; i += LANES) {
        floats m = first_values(load_bytes(block->first + i), first_scale);
        floats v = second_values(load_bytes(block->second + i), second_scale);
        floats weight = adamw_step(u, factors, first + i, count - i, &m, &v);
        words draws = draws_at(&u->source, first + i);
        store_state(u->weight, first + i, count - i, weight, draws & UINT16_MAX);
        first_levels[i / LANES] = signed_levels(m, draws >> 16);
        second_levels[i / LANES] = signed_levels(v, draws >> 16);
        first_highest = higher(first_highest, magnitudes(first_levels[i / LANES]));
        second_highest = higher(second_highest, magnitudes(second_levels[i / LANES]));
    }
    first_scale = block->first_scale = highest_level(first_highest);
    second_scale = block->second_scale = highest_level(second_highest);
    for (int64_t i = 0; i < count; i += LANES) {
        store_bytes(block->first + i, first_codes(first_levels[i / LANES], first_scale));
        store_bytes(block->second + i, second_codes(second_levels[i / LANES], second_scale));
    }
}

static void adamw_block_range(const op_call *call, int64_t first_block, int64_t end_block)
{
    update u = update_of(call);
    adamw_factors factors = adamw_factors_of(call);
    moment_block *blocks = call->inputs[UPDATE_FIRST];
    int64_t elements = type_elements(&call->signature->inputs[UPDATE_WEIGHT]);
    for (int64_t block = first_block; block < end_block; block++) {
        int64_t first = block * MOMENT_BLOCK_ELEMENTS;
        if (USUALLY(elements - first >= MOMENT_BLOCK_ELEMENTS)) {
            adamw_block(&u, &factors, first, MOMENT_BLOCK_ELEMENTS, &blocks[block]);
        } else {
            adamw_block(&u, &factors, first, elements - first, &blocks[block]);
        }
    }
}

static void sgd_range(const op_call *call, int64_t first, int64_t end)
{
    update u = update_of(call);
    array velocity = input_array(call, UPDATE_FIRST);
    float rate = ((const step_controls *)call->inputs[UPDATE_CONTROLS])->learning_rate;
    float momentum = (float)SETTINGS_OF(update_settings, call->signature)->momentum;
    float weight_decay = (float)SETTINGS_OF(update_settings, call->signature)->weight_decay;
    for (int64_t at = first; at < end; at += LANES) {
        int64_t left = end - at;
        words draws = u.weight.bf16 ? draws_at(&u.source, at) : (words){0};
        floats w = load(u.weight, at, left);
        floats g = load(u.gradient, at, left) * u.clip + weight_decay * w;
        if (velocity.data != NULL) {
            g += momentum * load(velocity, at, left);
            store_state(velocity, at, left, g, draws >> 16);
        }
        store_state(u.weight, at, left, w - rate * g, draws & UINT16_MAX);
    }
}

static void accumulate_range(const op_call *call, int64_t first, int64_t end)
{
    array gradient = input_array(call, ACCUMULATE_GRADIENT);
    array sum = input_array(call, ACCUMULATE_SUM);
    draw_source source = draw_source_of(call, ACCUMULATE_CONTROLS, ROUNDING_SUM);
    bool keeps = ((const step_controls *)call->inputs[ACCUMULATE_CONTROLS])->keeps_sums != 0;
    for (int64_t at = first; at < end; at += LANES) {
        int64_t left = end - at;
        words draws = sum.bf16 ? draws_at(&source, at) : (words){0};
        floats earlier = keeps ? load(sum, at, left) : splat(0);
        store_state(sum, at, left, load(gradient, at, left) + earlier, draws & UINT16_MAX);
    }
}

static void accumulate(const op_call *call)
{
    cpu_for_ranges(call, type_elements(&call->signature->inputs[ACCUMULATE_SUM]), 1, accumulate_range);
}

static void clear_range(const op_call *call, int64_t first, int64_t end)
{
    memset((float *)call->inputs[CLEAR_SUM] + first, 0, (size_t)(end - first) * sizeof(float));
}

static void clear_sum(const op_call *call)
{
    if (((const step_controls *)call->inputs[CLEAR_CONTROLS])->keeps_sums == 0) {
        cpu_for_ranges(call, type_elements(&call->signature->inputs[CLEAR_SUM]), 1, clear_range);
    }
}

/* The ranges count items of so many weights each. */
static void update_ranges(const op_call *call, int64_t item_elements, range_worker *work)
{
    if (((const step_controls *)call->inputs[UPDATE_CONTROLS])->skips_update == 0) {
        int64_t elements = type_elements(&call->signature->inputs[UPDATE_WEIGHT]);
        cpu_for_ranges(call, size_divide_up(elements, item_elements), item_elements, work);
    }
}

static void adamw(const op_call *call)
{
    update_ranges(call, 1, adamw_range);
}

static void adamw_8bit(const op_call *call)
{
    update_ranges(call, MOMENT_BLOCK_ELEMENTS, adamw_block_range);
}

static void sgd(const op_call *call)
{
    update_ranges(call, 1, sgd_range);
}

const cpu_op PER_VARIANT(optimizer_ops)[] = {
    CPU_OP("squared_norm", squared_norm, norm_workspace_bytes),
    CPU_OP("accumulate", accumulate),
    CPU_OP("clear_sum", clear_sum),
    CPU_OP("adamw", adamw),
    CPU_OP("adamw_8bit", adamw_8bit),
    CPU_OP("sgd", sgd),
    END_OF_OPS,
};
