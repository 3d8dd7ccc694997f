/* Reference kernels that update weights, by PyTorch's formulas. */
#include <math.h>

#include "base/size.h"
#include "ops/kernels/narrow_state.h"
#include "ops/kernels/ref/family.h"

static void put_state(const ref_tensor *state, int64_t at, double value, uint32_t draw)
{
    bool is_narrow = state->dtype == TRAINRT_BF16;
    ref_put(state, at, is_narrow ? bf16_to_float(bf16_from_draw((float)value, draw)) : value);
}

REF_KERNEL(accumulate)
{
    const step_controls *controls = call->inputs[ACCUMULATE_CONTROLS];
    const node_position *position = &call->signature->position;
    ref_tensor gradient = ref_input(call, ACCUMULATE_GRADIENT);
    ref_tensor sum = ref_input(call, ACCUMULATE_SUM);
    uint64_t key = rounding_key(controls, position->stream, ROUNDING_SUM);
    for (int64_t i = 0; i < sum.elements; i++) {
        double value =
            controls->keeps_sums ? ref_get(&gradient, i) + ref_get(&sum, i) : ref_get(&gradient, i);
        put_state(&sum, i, value, rounding_draws(key, position->first_row + i) & UINT16_MAX);
    }
}

REF_KERNEL(clear_sum)
{
    const step_controls *controls = call->inputs[CLEAR_CONTROLS];
    if (!controls->keeps_sums) {
        memset(call->inputs[CLEAR_SUM], 0, (size_t)type_bytes(&call->signature->inputs[CLEAR_SUM]));
    }
}

REF_KERNEL(squared_norm)
{
    ref_tensor gradient = ref_input(call, REDUCE_X);
    ref_tensor base = ref_input(call, REDUCE_BASE);
    ref_tensor norm = ref_output(call, 0);
    ref_put(&norm, 0, ref_get(&base, 0) + ref_dot(&gradient, 0, &gradient, 0, gradient.elements));
}

typedef struct {
    const update_settings *settings;
    const step_controls *controls;
    ref_tensor gradient, weight, first, second;
    int64_t elements; /* to update: 0 if the update is skipped */
    double clip_factor;
    uint64_t key;
    int64_t first_element;
} update;

/* Clipping shortens the gradient of the whole model, and so keeps its direction. */
static update update_of(const op_call *call)
{
    const update_settings *settings = SETTINGS_OF(update_settings, call->signature);
    const step_controls *controls = call->inputs[UPDATE_CONTROLS];
    const node_position *position = &call->signature->position;
    const double *squared_norm = call->inputs[UPDATE_NORM];
    double factor = squared_norm != NULL ? settings->clip / (sqrt(*squared_norm) + 1e-6) : 1;
    return (update){.settings = settings,
                    .controls = controls,
                    .gradient = ref_input(call, UPDATE_GRADIENT),
                    .weight = ref_input(call, UPDATE_WEIGHT),
                    .first = ref_input(call, UPDATE_FIRST),
                    .second = ref_input(call, UPDATE_SECOND),
                    .elements = controls->skips_update ? 0 : ref_input(call, UPDATE_WEIGHT).elements,
                    .clip_factor = factor > 1 ? 1 : factor,
                    .key = rounding_key(controls, position->stream, ROUNDING_UPDATE),
                    .first_element = position->first_row};
}

static uint32_t moments_draw(const update *u, int64_t at)
{
    return rounding_draws(u->key, u->first_element + at) >> 16;
}

static void put_weight(const update *u, int64_t at, double value)
{
    put_state(&u->weight, at, value, rounding_draws(u->key, u->first_element + at) & UINT16_MAX);
}

typedef struct {
    double m, v;
} moments;

/* m and v are running means of g and g^2, so m / sqrt(v) is a step of about 1 whatever the gradient's scale.
 * Both start at 0, and the corrections undo that pull. The decay acts on the weight and bypasses them. */
static moments adamw_element(const update *u, int64_t at, moments old)
{
    double beta1 = u->settings->beta1;
    double beta2 = u->settings->beta2;
    double rate = u->controls->learning_rate;
    double g = ref_get(&u->gradient, at) * u->clip_factor;
    double m = beta1 * old.m + (1 - beta1) * g;
    double v = beta2 * old.v + (1 - beta2) * g * g;
    double deviation = sqrt(v / u->controls->second_correction) + u->settings->epsilon;
    double decayed = ref_get(&u->weight, at) * (1 - rate * u->settings->weight_decay);
    put_weight(u, at, decayed - rate / u->controls->first_correction * m / deviation);
    return (moments){m, v};
}

REF_KERNEL(adamw)
{
    update u = update_of(call);
    for (int64_t i = 0; i < u.elements; i++) {
        moments next = adamw_element(&u, i, (moments){ref_get(&u.first, i), ref_get(&u.second, i)});
        put_state(&u.first, i, next.m, moments_draw(&u, i));
        put_state(&u.second, i, next.v, moments_draw(&u, i));
    }
}

static void adamw_block(const update *u, int64_t first, moment_block *block)
{
    int32_t first_levels[MOMENT_BLOCK_ELEMENTS] = {0};
    int32_t second_levels[MOMENT_BLOCK_ELEMENTS] = {0};
    int64_t first_scale = 0;
    int64_t second_scale = 0;
    for (int64_t i = 0; i < size_min(MOMENT_BLOCK_ELEMENTS, u->elements - first); i++) {
        moments next = adamw_element(u, first + i,
                                     (moments){first_moment_value(block->first[i], block->first_scale),
                                               second_moment_value(block->second[i], block->second_scale)});
        first_levels[i] = signed_level((float)next.m, moments_draw(u, first + i));
        second_levels[i] = signed_level((float)next.v, moments_draw(u, first + i));
        first_scale = size_max(first_scale, level_magnitude(first_levels[i]));
        second_scale = size_max(second_scale, level_magnitude(second_levels[i]));
    }
    block->first_scale = (uint16_t)first_scale;
    block->second_scale = (uint16_t)second_scale;
    for (int64_t i = 0; i < MOMENT_BLOCK_ELEMENTS; i++) {
        block->first[i] = first_moment_code(first_levels[i], block->first_scale);
        block->second[i] = second_moment_code(second_levels[i], block->second_scale);
    }
}

REF_KERNEL(adamw_8bit)
{
    update u = update_of(call);
    moment_block *block = call->inputs[UPDATE_FIRST];
    for (int64_t first = 0; first < u.elements; first += MOMENT_BLOCK_ELEMENTS) {
        adamw_block(&u, first, block++);
    }
}

REF_KERNEL(sgd)
{
    update u = update_of(call);
    for (int64_t i = 0; i < u.elements; i++) {
        double weight = ref_get(&u.weight, i);
        double g = ref_get(&u.gradient, i) * u.clip_factor + u.settings->weight_decay * weight;
        double velocity = u.settings->momentum * ref_get(&u.first, i) + g;
        put_weight(&u, i, weight - u.controls->learning_rate * velocity);
        put_state(&u.first, i, velocity, moments_draw(&u, i));
    }
}

const op_kernel ref_optimizer_kernels[] = {
    {.op = "accumulate", .run = run_accumulate},
    {.op = "clear_sum", .run = run_clear_sum},
    {.op = "squared_norm", .run = run_squared_norm},
    {.op = "adamw", .run = run_adamw},
    {.op = "adamw_8bit", .run = run_adamw_8bit},
    {.op = "sgd", .run = run_sgd},
    {.op = NULL},
};
