/* The operands of layer norm and batch norm. */
#include "ops/layers/norm.h"
#include "runtime/check/conformance/ingredients.h"

typedef struct {
    tensor_id x, scale, y, statistics;
} normalised;

static normalised normalise_rows(experiment *e)
{
    normalised n = {.x = main_input(e, matrix(e), CONTENT_NORMAL)};
    n.scale = noise(e, F32(DIM(1)));
    tensor_id bias = SETTINGS_OF(layer_norm_settings, e->row)->uncentered ? ABSENT : noise(e, F32(DIM(1)));
    n.y = result(e, matrix(e), JUDGE_ROUNDED);
    n.statistics = result(e, F32(DIM(0), 2), JUDGE_ROUNDED);
    CALL("layer_norm", INPUTS(n.x, n.scale, bias), OUTPUTS(n.y, n.statistics));
    return n;
}

static void layer_norm(experiment *e)
{
    normalised n = normalise_rows(e);
    may_replace(e, n.y, n.x);
}

static void layer_norm_backward_input(experiment *e)
{
    normalised n = normalise_rows(e);
    tensor_id dx = result(e, matrix(e), JUDGE_ROUNDED);
    tensor_id dy = may_replace(e, dx, noise(e, matrix(e)));
    tensor_id base = base_of(e, dx);
    CALL("layer_norm_backward_input", INPUTS(dy, n.x, n.statistics, n.scale, base), OUTPUTS(dx));
}

static void layer_norm_backward_weights(experiment *e)
{
    normalised n = normalise_rows(e);
    tensor_id dy = noise(e, matrix(e));
    tensor_id dscale = result(e, F32(DIM(1)), JUDGE_ROUNDED);
    tensor_id dbias = result(e, F32(DIM(1)), JUDGE_ROUNDED);
    tensor_id scale_base = base_of(e, dscale);
    tensor_id bias_base = base_of(e, dbias);
    CALL("layer_norm_backward_weights", INPUTS(dy, n.x, n.statistics, scale_base, bias_base),
         OUTPUTS(dscale, dbias));
}

recipe *const layer_norm_recipes[] = {layer_norm, layer_norm_backward_input, layer_norm_backward_weights,
                                      NULL};

static tensor_id moments_result(experiment *e)
{
    return result(e, TYPE(TRAINRT_F64, 2, DIM(1)), JUDGE_MOMENTS);
}

/* The moments of a logical tensor that is x and, if the row's `count` says so, another slice. */
static normalised measure_columns(experiment *e)
{
    int64_t other_rows = SETTINGS_OF(batch_norm_settings, e->row)->count - DIM(0);
    tensor_id base = ABSENT;
    if (other_rows > 0) {
        tensor_id other = main_input(e, T(other_rows, DIM(1)), CONTENT_NORMAL);
        base = moments_result(e);
        CALL("batch_moments", INPUTS(other, ABSENT), OUTPUTS(base));
    }
    normalised n = {.x = main_input(e, matrix(e), CONTENT_NORMAL)};
    n.statistics = moments_result(e);
    CALL("batch_moments", INPUTS(n.x, base), OUTPUTS(n.statistics));
    return n;
}

static void batch_moments(experiment *e)
{
    normalised n = measure_columns(e);
    may_replace(e, n.statistics, experiment_subject(e)->inputs[1]);
}

static void running_moments(experiment *e)
{
    e->f32_only = true;
    tensor_id mean = main_input(e, F32(DIM(1)), CONTENT_NORMAL);
    tensor_id variance = drawn(e, F32(DIM(1)), CONTENT_POSITIVE, 1, 0.25);
    tensor_id moments = moments_result(e);
    CALL("running_moments", INPUTS(mean, variance), OUTPUTS(moments));
}

static void batch_norm(experiment *e)
{
    normalised n = measure_columns(e);
    tensor_id scale = noise(e, F32(DIM(1)));
    tensor_id bias = noise(e, F32(DIM(1)));
    tensor_id y = result(e, matrix(e), JUDGE_ROUNDED);
    may_replace(e, y, n.x);
    batch_norm_settings settings = *SETTINGS_OF(batch_norm_settings, e->row);
    settings.relu = choose(e);
    tensor_id residual = base_of(e, y);
    tensor_id mask = optional(e, mask_result(e, JUDGE_SIGNS));
    CALL("batch_norm", INPUTS(n.x, n.statistics, scale, bias, residual), OUTPUTS(y, mask),
         .settings = {&settings, sizeof settings});
}

static void batch_norm_update(experiment *e)
{
    e->f32_only = true;
    normalised n = measure_columns(e);
    tensor_id mean = updated(e, noise(e, F32(DIM(1))));
    tensor_id variance = updated(e, drawn(e, F32(DIM(1)), CONTENT_POSITIVE, 0, 1));
    batch_norm_settings settings = *SETTINGS_OF(batch_norm_settings, e->row);
    settings.momentum = 0.1;
    CALL("batch_norm_update", INPUTS(n.statistics, mean, variance), .settings = {&settings, sizeof settings});
}

static void batch_norm_backward_weights(experiment *e)
{
    normalised n = measure_columns(e);
    tensor_id dy = noise(e, matrix(e));
    tensor_id mask = optional(e, random_mask(e));
    tensor_id dscale = result(e, F32(DIM(1)), JUDGE_ROUNDED);
    tensor_id dbias = result(e, F32(DIM(1)), JUDGE_ROUNDED);
    tensor_id scale_base = base_of(e, dscale);
    tensor_id bias_base = base_of(e, dbias);
    CALL("batch_norm_backward_weights", INPUTS(dy, n.x, n.statistics, mask, scale_base, bias_base),
         OUTPUTS(dscale, dbias));
}

static void batch_norm_backward_input(experiment *e)
{
    normalised n = measure_columns(e);
    tensor_id dx = result(e, matrix(e), JUDGE_ROUNDED);
    tensor_id dy = may_replace(e, dx, noise(e, matrix(e)));
    may_replace(e, dx, n.x);
    tensor_id mask = optional(e, random_mask(e));
    /* So large that their terms matter as much as dy. */
    double weighty = (double)SETTINGS_OF(batch_norm_settings, e->row)->count / 2;
    tensor_id dscale = drawn(e, F32(DIM(1)), CONTENT_NORMAL, 0, weighty);
    tensor_id dbias = drawn(e, F32(DIM(1)), CONTENT_NORMAL, 0, weighty);
    tensor_id scale = noise(e, F32(DIM(1)));
    CALL("batch_norm_backward_input", INPUTS(dy, n.x, n.statistics, mask, dscale, dbias, scale), OUTPUTS(dx));
}

recipe *const batch_norm_recipes[] = {batch_moments,
                                      running_moments,
                                      batch_norm,
                                      batch_norm_update,
                                      batch_norm_backward_weights,
                                      batch_norm_backward_input,
                                      NULL};
