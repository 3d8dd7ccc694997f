/* Reference kernels that update weights, by PyTorch's formulas. */
#include <math.h>

#include "ops/compile/updates.h"
#include "ops/kernels/ref/family.h"

REF_KERNEL(accumulate)
{
    const step_controls *controls = call->inputs[ACCUMULATE_CONTROLS];
    ref_tensor gradient = ref_input(call, ACCUMULATE_GRADIENT);
    ref_tensor sum = ref_input(call, ACCUMULATE_SUM);
    for (int64_t i = 0; i < sum.elements; i++) {
        ref_put(&sum, i,
                controls->keeps_sums ? ref_get(&gradient, i) + ref_get(&sum, i) : ref_get(&gradient, i));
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
    double clip_factor;
} update;

/* Clipping shortens the gradient of the whole model, and so keeps its direction. */
static update update_of(const op_call *call)
{
    const update_settings *settings = SETTINGS_OF(update_settings, call->signature);
    const double *squared_norm = call->inputs[UPDATE_NORM];
    double factor = squared_norm != NULL ? settings->clip / (sqrt(*squared_norm) + 1e-6) : 1;
    return (update){.settings = settings,
                    .controls = call->inputs[UPDATE_CONTROLS],
                    .gradient = ref_input(call, UPDATE_GRADIENT),
                    .weight = ref_input(call, UPDATE_WEIGHT),
                    .first = ref_input(call, UPDATE_FIRST),
                    .second = ref_input(call, UPDATE_SECOND),
                    .clip_factor = factor > 1 ? 1 : factor};
}

/* m and v are running means of g and g^2, so m / sqrt(v) is a step of about 1 whatever the gradient's scale.
 * Both start at 0, and the corrections undo that pull. The decay acts on the weight and bypasses them. */
REF_KERNEL(adamw)
{
    update u = update_of(call);
    double beta1 = u.settings->beta1;
    double beta2 = u.settings->beta2;
    double rate = u.controls->learning_rate;
    for (int64_t i = 0; i < u.weight.elements; i++) {
        double g = ref_get(&u.gradient, i) * u.clip_factor;
        double m = beta1 * ref_get(&u.first, i) + (1 - beta1) * g;
        double v = beta2 * ref_get(&u.second, i) + (1 - beta2) * g * g;
        double deviation = sqrt(v / u.controls->second_correction) + u.settings->epsilon;
        double decayed = ref_get(&u.weight, i) * (1 - rate * u.settings->weight_decay);
        ref_put(&u.weight, i, decayed - rate / u.controls->first_correction * m / deviation);
        ref_put(&u.first, i, m);
        ref_put(&u.second, i, v);
    }
}

REF_KERNEL(sgd)
{
    update u = update_of(call);
    for (int64_t i = 0; i < u.weight.elements; i++) {
        double weight = ref_get(&u.weight, i);
        double g = ref_get(&u.gradient, i) * u.clip_factor + u.settings->weight_decay * weight;
        double velocity = u.settings->momentum * ref_get(&u.first, i) + g;
        ref_put(&u.weight, i, weight - u.controls->learning_rate * velocity);
        ref_put(&u.first, i, velocity);
    }
}

const op_kernel ref_optimizer_kernels[] = {
    {.op = "accumulate", .run = run_accumulate},
    {.op = "squared_norm", .run = run_squared_norm},
    {.op = "adamw", .run = run_adamw},
    {.op = "sgd", .run = run_sgd},
    {.op = NULL},
};
