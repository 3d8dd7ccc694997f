/* Helpers with which recipes make tensors and calls. The macros need the experiment in a variable `e`. */
#ifndef RUNTIME_CHECK_CONFORMANCE_INGREDIENTS_H
#define RUNTIME_CHECK_CONFORMANCE_INGREDIENTS_H

#include <assert.h>

#include "base/error.h"
#include "base/size.h"
#include "ops/kernels/numerics.h"
#include "runtime/check/conformance/recipes.h"

#define DIM(axis) (e->row->dims[axis])
#define T(...) TYPE(e->dtype, __VA_ARGS__)
#define F32(...) TYPE(TRAINRT_F32, __VA_ARGS__)
#define INPUTS(...)                                                                                          \
    .inputs = {__VA_ARGS__}, .input_count = (int32_t)(sizeof((tensor_id[]){__VA_ARGS__}) / sizeof(tensor_id))
#define OUTPUTS(...)                                                                                         \
    .outputs = {__VA_ARGS__},                                                                                \
    .output_count = (int32_t)(sizeof((tensor_id[]){__VA_ARGS__}) / sizeof(tensor_id))
#define WITH(...) .settings = OP_SETTINGS(__VA_ARGS__)
#define CALL(...) add_call(e, (experiment_call){__VA_ARGS__})

static inline tensor_id add_tensor(experiment *e, experiment_tensor tensor)
{
    assert(e->tensor_count < MOST_TENSORS);
    e->tensors[e->tensor_count] = tensor;
    return e->tensor_count++;
}

/* The call has the row's settings unless it brings its own. It also has the row's position, which is
 * returned so that the recipe can change it. */
static inline node_position *add_call(experiment *e, experiment_call call)
{
    op_settings settings = call.settings.bytes > 0 ? call.settings : e->row->settings;
    assert(e->call_count < MOST_CALLS && settings.bytes <= sizeof e->settings[0]);
    if (settings.bytes > 0) {
        call.settings =
            (op_settings){memcpy(e->settings[e->call_count], settings.data, settings.bytes), settings.bytes};
    }
    call.position = e->row->position;
    e->calls[e->call_count] = call;
    return &e->calls[e->call_count++].position;
}

static inline tensor_id drawn(experiment *e, tensor_type type, content kind, double mean, double deviation)
{
    return add_tensor(
        e, (experiment_tensor){.type = type, .content = kind, .mean = mean, .deviation = deviation});
}

static inline tensor_id noise(experiment *e, tensor_type type)
{
    return drawn(e, type, CONTENT_NORMAL, 0, 1);
}

static inline tensor_id main_input(experiment *e, tensor_type type, content kind)
{
    return drawn(e, type, kind, e->row->mean, e->row->deviation > 0 ? e->row->deviation : 1);
}

static inline tensor_id integers(experiment *e, int64_t count, int64_t lowest, int64_t highest)
{
    return drawn(e, TYPE(TRAINRT_I32, count), CONTENT_UNIFORM, (double)(lowest + highest) / 2,
                 (double)(highest - lowest) / 2);
}

static inline tensor_id controls(experiment *e)
{
    return drawn(e, TYPE(TRAINRT_U8, sizeof(step_controls)), CONTENT_CONTROLS, 0, 0);
}

static inline tensor_id result(experiment *e, tensor_type type, judgement judged)
{
    return add_tensor(e, (experiment_tensor){.type = type, .judgement = judged});
}

static inline tensor_id updated(experiment *e, tensor_id state)
{
    e->tensors[state].updated = state != ABSENT;
    return state;
}

/* The table runs the recipe with either answer. */
static inline bool choose(experiment *e)
{
    return (e->options >> e->choice_count++ & 1) != 0;
}

static inline tensor_id optional(experiment *e, tensor_id tensor)
{
    return choose(e) ? tensor : ABSENT;
}

static inline tensor_id may_replace(experiment *e, tensor_id output, tensor_id input)
{
    if (input != ABSENT) {
        assert(e->replacement_count < MOST_REPLACEMENTS);
        e->replacements[e->replacement_count++] = (replacement){output, input};
    }
    return input;
}

static inline tensor_id base_of(experiment *e, tensor_id output)
{
    return choose(e) ? may_replace(e, output, noise(e, e->tensors[output].type)) : ABSENT;
}

static inline tensor_type matrix(const experiment *e)
{
    return T(DIM(0), DIM(1));
}

static inline tensor_id mask_result(experiment *e, judgement judged)
{
    return result(e, TYPE(TRAINRT_U8, DIM(0), size_divide_up(DIM(1), 8)), judged);
}

static inline tensor_id random_mask(experiment *e)
{
    tensor_id x = noise(e, matrix(e));
    tensor_id mask = mask_result(e, JUDGE_EXACT);
    CALL("relu", INPUTS(x), OUTPUTS(x, mask));
    return mask;
}

#endif
