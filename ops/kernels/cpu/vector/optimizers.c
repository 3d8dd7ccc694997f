/* The gradient's norm and the updates, each one pass over memory. */
#include "ops/compile/updates.h"
#include "ops/kernels/cpu/vector/vector.h"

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
    const float *gradient = call->inputs[REDUCE_X];
    int64_t elements = type_elements(&call->signature->inputs[REDUCE_X]);
    int64_t share =
        size_round_up(size_divide_up(elements, norm_parts(call->context, call->signature)), LANES);
    int64_t end = size_min((part + 1) * share, elements);
    double total = 0;
    for (int64_t first = part * share; first < end; first += STRETCH) {
        floats sum = {0};
        for (int64_t at = first; at < size_min(first + STRETCH, end); at += LANES) {
            floats values = load_floats(gradient + at, end - at);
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

static void adamw_range(const op_call *call, int64_t first, int64_t end)
{
    const update_settings *settings = SETTINGS_OF(update_settings, call->signature);
    const step_controls *controls = call->inputs[UPDATE_CONTROLS];
    const float *gradient = call->inputs[UPDATE_GRADIENT];
    float *weight = call->inputs[UPDATE_WEIGHT];
    float *means = call->inputs[UPDATE_FIRST];
    float *squares = call->inputs[UPDATE_SECOND];
    float clip = clip_factor(call);
    float beta1 = (float)settings->beta1;
    float beta2 = (float)settings->beta2;
    float rest1 = (float)(1 - settings->beta1);
    float rest2 = (float)(1 - settings->beta2);
    float epsilon = (float)settings->epsilon;
    float decay = (float)(1 - controls->learning_rate * settings->weight_decay);
    float rate = controls->learning_rate / controls->first_correction;
    float correction = 1 / sqrtf(controls->second_correction);
    for (int64_t at = first; at < end; at += LANES) {
        int64_t left = end - at;
        floats g = load_floats(gradient + at, left) * clip;
        floats m = beta1 * load_floats(means + at, left) + rest1 * g;
        floats v = beta2 * load_floats(squares + at, left) + rest2 * g * g;
        floats step = rate * m / (square_root(v) * correction + epsilon);
        store_floats(weight + at, left, load_floats(weight + at, left) * decay - step);
        store_floats(means + at, left, m);
        store_floats(squares + at, left, v);
    }
}

static void sgd_range(const op_call *call, int64_t first, int64_t end)
{
    const float *gradient = call->inputs[UPDATE_GRADIENT];
    float *weight = call->inputs[UPDATE_WEIGHT];
    float *velocity = call->inputs[UPDATE_FIRST];
    float clip = clip_factor(call);
    float rate = ((const step_controls *)call->inputs[UPDATE_CONTROLS])->learning_rate;
    float momentum = (float)SETTINGS_OF(update_settings, call->signature)->momentum;
    float weight_decay = (float)SETTINGS_OF(update_settings, call->signature)->weight_decay;
    for (int64_t at = first; at < end; at += LANES) {
        int64_t left = end - at;
        floats w = load_floats(weight + at, left);
        floats g = load_floats(gradient + at, left) * clip + weight_decay * w;
        if (velocity != NULL) {
            g += momentum * load_floats(velocity + at, left);
            store_floats(velocity + at, left, g);
        }
        store_floats(weight + at, left, w - rate * g);
    }
}

static void accumulate_range(const op_call *call, int64_t first, int64_t end)
{
    const float *gradient = call->inputs[ACCUMULATE_GRADIENT];
    float *sum = call->inputs[ACCUMULATE_SUM];
    bool keeps = ((const step_controls *)call->inputs[ACCUMULATE_CONTROLS])->keeps_sums != 0;
    array earlier = {keeps ? sum : NULL, false};
    for (int64_t at = first; at < end; at += LANES) {
        store_floats(sum + at, end - at, plus(load_floats(gradient + at, end - at), earlier, at, end - at));
    }
}

static void accumulate(const op_call *call)
{
    cpu_for_ranges(call, type_elements(&call->signature->inputs[ACCUMULATE_SUM]), 1, accumulate_range);
}

static void adamw(const op_call *call)
{
    cpu_for_ranges(call, type_elements(&call->signature->inputs[UPDATE_WEIGHT]), 1, adamw_range);
}

static void sgd(const op_call *call)
{
    cpu_for_ranges(call, type_elements(&call->signature->inputs[UPDATE_WEIGHT]), 1, sgd_range);
}

const cpu_op PER_VARIANT(optimizer_ops)[] = {
    CPU_OP("squared_norm", squared_norm, norm_workspace_bytes),
    CPU_OP("accumulate", accumulate),
    CPU_OP("adamw", adamw),
    CPU_OP("sgd", sgd),
    END_OF_OPS,
};
