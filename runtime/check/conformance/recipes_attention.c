/* The operands of attention and of rotary positions. */
#include <math.h>

#include "ops/layers/attention.h"
#include "ops/layers/rotary.h"
#include "runtime/check/conformance/ingredients.h"

/* ---- Rotary positions ---- */

static tensor_id tabulate_angles(experiment *e, int64_t rows, tensor_id positions)
{
    tensor_id table = result(e, F32(rows, DIM(2)), JUDGE_ROUNDED);
    CALL("rotary_table", INPUTS(positions), OUTPUTS(table));
    return table;
}

static void rotary_table(experiment *e)
{
    e->f32_only = true;
    tabulate_angles(e, DIM(3), optional(e, integers(e, DIM(3), -5, 1 << 20)));
}

static void rotary(experiment *e)
{
    double direction = choose(e) ? -1 : 1;
    bool has_own_table = choose(e);
    tensor_id table = tabulate_angles(e, has_own_table ? DIM(0) : DIM(3), ABSENT);
    tensor_id y = result(e, T(DIM(0), DIM(1) * DIM(2)), JUDGE_ROUNDED);
    tensor_id x = may_replace(e, y, noise(e, e->tensors[y].type));
    CALL("rotary", INPUTS(x, table), OUTPUTS(y), WITH(rotation_settings, direction, has_own_table));
}

recipe *const rotary_recipes[] = {rotary_table, rotary, NULL};

/* ---- Attention ---- */

/* What forward and backward have in common. */
typedef struct {
    attention_settings settings;
    tensor_id q, k, v, ranges, controls;
} attention_inputs;

static tensor_id ranges_of(experiment *e, int64_t key_end)
{
    tensor_type type = TYPE(TRAINRT_I32, DIM(0), DIM(1), 2);
    if (DIM(4) == ANY_RANGES) {
        return drawn(e, type, CONTENT_UNIFORM, (double)key_end / 2, (double)key_end / 2 + 3);
    }
    return DIM(4) > 0 ? drawn(e, type, CONTENT_DOCUMENTS, (double)DIM(4), 0) : ABSENT;
}

static attention_inputs draw_inputs(experiment *e, bool is_packed)
{
    attention_inputs in = {.settings = *SETTINGS_OF(attention_settings, e->row)};
    attention_settings *settings = &in.settings;
    settings->scale = settings->scale > 0 ? settings->scale : 1 / sqrt((double)DIM(2));
    settings->sample_queries = size_max(settings->sample_queries, DIM(1));
    int64_t keys = DIM(3) > 0 ? DIM(3) : DIM(1);
    int64_t heads_in_q = settings->heads + (is_packed ? 2 * settings->key_heads : 0);
    in.q = main_input(e, T(DIM(0), DIM(1), heads_in_q * DIM(2)), CONTENT_NORMAL);
    if (!is_packed) {
        in.k = main_input(e, T(DIM(0), keys, settings->key_heads * DIM(2)), CONTENT_NORMAL);
        in.v = main_input(e, e->tensors[in.k].type, CONTENT_NORMAL);
    }
    in.ranges = ranges_of(e, settings->first_key + keys);
    in.controls = settings->probability > 0 ? controls(e) : ABSENT;
    return in;
}

/* The results are y and lse, and so are the bases, which may be NULL. */
static const tensor_id *forward(experiment *e, const attention_inputs *in, trainrt_dtype dtype,
                                const tensor_id *bases)
{
    tensor_id y = result(e, TYPE(dtype, DIM(0), DIM(1), in->settings.heads * DIM(2)), JUDGE_CHAINED);
    tensor_id lse = result(e, F32(DIM(0), in->settings.heads, DIM(1)), JUDGE_ROUNDED);
    tensor_id y_base = may_replace(e, y, bases != NULL ? bases[0] : ABSENT);
    tensor_id lse_base = may_replace(e, lse, bases != NULL ? bases[1] : ABSENT);
    CALL("attention", INPUTS(in->q, in->k, in->v, in->ranges, in->controls, y_base, lse_base),
         OUTPUTS(y, lse), .settings = {&in->settings, sizeof in->settings});
    return experiment_subject(e)->outputs;
}

/* `has_base` says it of dq, and of dk and dv. */
static void backward(experiment *e, const attention_inputs *in, trainrt_dtype dtype, const bool has_base[2])
{
    const tensor_id *saved = forward(e, in, e->dtype, NULL);
    tensor_id dy = noise(e, e->tensors[saved[0]].type);
    const tensor_id parts[] = {in->q, in->k, in->v};
    tensor_id gradients[3] = {ABSENT};
    tensor_id bases[3] = {ABSENT};
    for (int32_t i = 0; i < 3 && parts[i] != ABSENT; i++) {
        tensor_type type = e->tensors[parts[i]].type;
        type.dtype = dtype;
        gradients[i] = result(e, type, JUDGE_CHAINED);
        bases[i] = has_base[i != ATTENTION_Q] ? may_replace(e, gradients[i], noise(e, type)) : ABSENT;
    }
    CALL("attention_backward",
         INPUTS(in->q, in->k, in->v, in->ranges, in->controls, dy, saved[0], saved[1], bases[0], bases[1],
                bases[2]),
         OUTPUTS(gradients[0], gradients[1], gradients[2]), .settings = {&in->settings, sizeof in->settings});
}

static void attention(experiment *e)
{
    attention_inputs in = draw_inputs(e, DIM(3) == 0);
    forward(e, &in, e->dtype, NULL);
}

static void attention_backward(experiment *e)
{
    attention_inputs in = draw_inputs(e, DIM(3) == 0);
    backward(e, &in, e->dtype, (const bool[]){false, false});
}

recipe *const attention_recipes[] = {attention, attention_backward, NULL};

/* The earlier tile has other keys, and the first two queries see none of them. */
static void attention_tile(experiment *e)
{
    attention_inputs in = draw_inputs(e, false);
    const tensor_id *bases = NULL;
    if (choose(e)) {
        attention_inputs earlier = in;
        earlier.k = in.v;
        earlier.v = in.k;
        earlier.settings.causal = 1;
        earlier.settings.offset = -2;
        bases = forward(e, &earlier, TRAINRT_F32, NULL);
    }
    forward(e, &in, TRAINRT_F32, bases);
}

static void attention_tile_backward(experiment *e)
{
    attention_inputs in = draw_inputs(e, false);
    bool has_base[2];
    has_base[0] = choose(e);
    has_base[1] = choose(e);
    backward(e, &in, TRAINRT_F32, has_base);
}

recipe *const attention_tile_recipes[] = {attention_tile, attention_tile_backward, NULL};
