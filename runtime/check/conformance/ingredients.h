/* The words in which recipes are written. The macros take the experiment from a variable called `e`. */
#ifndef RUNTIME_CHECK_CONFORMANCE_INGREDIENTS_H
#define RUNTIME_CHECK_CONFORMANCE_INGREDIENTS_H

#include <assert.h>

#include "base/error.h"
#include "base/size.h"
#include "ops/kernels/numerics.h"
#include "runtime/check/conformance/recipes.h"

#define DIM(axis) (e->setting->dims[axis])
#define T(...) TYPE(e->dtype, __VA_ARGS__)
#define F32(...) TYPE(TRAINRT_F32, __VA_ARGS__)
#define INPUTS(...)                                                                                          \
    .inputs = {__VA_ARGS__}, .input_count = (int32_t)(sizeof((operand[]){__VA_ARGS__}) / sizeof(operand))
#define OUTPUTS(...)                                                                                         \
    .outputs = {__VA_ARGS__}, .output_count = (int32_t)(sizeof((operand[]){__VA_ARGS__}) / sizeof(operand))
#define CALL(...) add_call(e, (experiment_call){__VA_ARGS__})

static inline operand add_tensor(experiment *e, experiment_tensor tensor)
{
    assert(e->tensor_count < MOST_TENSORS);
    e->tensors[e->tensor_count] = tensor;
    return e->tensor_count++;
}

/* The call takes the row's attributes, which the recipe may then change. */
static inline op_attributes *add_call(experiment *e, experiment_call call)
{
    assert(e->call_count < MOST_CALLS);
    call.attributes = e->setting->attributes;
    e->calls[e->call_count] = call;
    return &e->calls[e->call_count++].attributes;
}

static inline operand drawn(experiment *e, tensor_type type, content kind, double mean, double deviation)
{
    return add_tensor(
        e, (experiment_tensor){.type = type, .content = kind, .mean = mean, .deviation = deviation});
}

static inline operand noise(experiment *e, tensor_type type)
{
    return drawn(e, type, CONTENT_NORMAL, 0, 1);
}

static inline operand main_input(experiment *e, tensor_type type, content kind)
{
    return drawn(e, type, kind, e->setting->mean, e->setting->deviation > 0 ? e->setting->deviation : 1);
}

static inline operand integers(experiment *e, int64_t count, int64_t lowest, int64_t highest)
{
    return drawn(e, TYPE(TRAINRT_I32, count), CONTENT_UNIFORM, (double)(lowest + highest) / 2,
                 (double)(highest - lowest) / 2);
}

static inline operand controls(experiment *e)
{
    return drawn(e, TYPE(TRAINRT_U8, sizeof(step_controls)), CONTENT_CONTROLS, 0, 0);
}

static inline operand result(experiment *e, tensor_type type, judgement judged)
{
    return add_tensor(e, (experiment_tensor){.type = type, .judgement = judged});
}

static inline operand updated(experiment *e, operand state)
{
    e->tensors[state].updated = state != ABSENT;
    return state;
}

/* The table runs the recipe with either answer. */
static inline bool choose(experiment *e)
{
    return (e->options >> e->choice_count++ & 1) != 0;
}

static inline operand optional(experiment *e, operand tensor)
{
    return choose(e) ? tensor : ABSENT;
}

static inline operand may_replace(experiment *e, operand output, operand input)
{
    if (input != ABSENT) {
        assert(e->replacement_count < MOST_REPLACEMENTS);
        e->replacements[e->replacement_count++] = (replacement){output, input};
    }
    return input;
}

static inline operand base_of(experiment *e, operand output)
{
    return choose(e) ? may_replace(e, output, noise(e, e->tensors[output].type)) : ABSENT;
}

static inline tensor_type matrix(const experiment *e)
{
    return T(DIM(0), DIM(1));
}

static inline operand mask_result(experiment *e, judgement judged)
{
    return result(e, TYPE(TRAINRT_U8, DIM(0), size_divide_up(DIM(1), 8)), judged);
}

static inline operand random_mask(experiment *e)
{
    operand x = noise(e, matrix(e));
    operand mask = mask_result(e, JUDGE_EXACT);
    CALL("relu", INPUTS(x), OUTPUTS(x, mask));
    return mask;
}

#endif
