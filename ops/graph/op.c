/* The table of layers, their settings, and what follows from an op's roles. */
#include "ops/graph/op.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "ops/layers/layers.h"

static const op_def *const LAYERS[] = {
    &OP_ADD,
    &OP_MULTIPLY,
    &OP_SCALE,
    &OP_RELU,
    &OP_SILU,
    &OP_SIGMOID,
    &OP_TANH,
    &OP_GELU,
    &OP_DROPOUT,
    &OP_CONCAT,
    &OP_SLICE,
    &OP_BROADCAST,
    &OP_LINEAR,
    &OP_CONV2D,
    &OP_CONV_TRANSPOSE2D,
    &OP_MAX_POOL,
    &OP_AVERAGE_POOL,
    &OP_GLOBAL_AVERAGE_POOL,
    &OP_LAYER_NORM,
    &OP_RMS_NORM,
    &OP_BATCH_NORM,
    &OP_EMBEDDING,
    &OP_POSITIONS,
    &OP_ROTARY,
    &OP_SELF_ATTENTION,
    &OP_RNN,
    &OP_LSTM,
    &OP_GRU,
    &OP_CROSS_ENTROPY,
    &OP_LINEAR_CROSS_ENTROPY,
};

trainrt_status op_find_layer(const char *name, const op_def **op, trainrt_error *error)
{
    char names[512] = "";
    for (size_t i = 0; i < COUNT_OF(LAYERS); i++) {
        if (text_equal(name, LAYERS[i]->name)) {
            *op = LAYERS[i];
            return TRAINRT_OK;
        }
        text_append_item(names, sizeof names, LAYERS[i]->name);
    }
    return FAIL(error, TRAINRT_INVALID, "there is no such op; the ops are %s", names);
}

/* A value lies in [least, beyond). */
typedef struct {
    const char *name;
    size_t offset;
    bool whole;
    double least;
    double beyond;
    const char *range;
} setting_rule;

#define FIELD(name) offsetof(op_attributes, name)

static const setting_rule SETTING_RULES[] = {
    {"stride", FIELD(stride), true, 1, 1025, "a whole number from 1 to 1024"},
    {"padding", FIELD(padding), true, 0, 1025, "a whole number from 0 to 1024"},
    {"padding_width", FIELD(padding_width), true, 0, 1025, "a whole number from 0 to 1024"},
    {"start", FIELD(start), true, 0, 1e15, "a whole number from 0"},
    {"count", FIELD(count), true, 1, 1e15, "a whole number from 1"},
    {"padding_id", FIELD(padding_id), true, 0, 1e15, "a whole number from 0"},
    {"key_heads", FIELD(key_heads), true, 1, 65537, "a whole number from 1 to 65536"},
    {"sliding_window", FIELD(sliding_window), true, 0, 1e15, "a whole number from 0"},
    {"exact", FIELD(function), true, 0, 2, "0 or 1"},
    {"factor", FIELD(value), false, -1e38, 1e38, "finite"},
    {"theta", FIELD(rotary.theta), false, 1, 1e38, "at least 1, and finite"},
    {"original_context", FIELD(rotary.original_context), false, 0, 1e15, "at least 0, and finite"},
    {"low_factor", FIELD(rotary.low_factor), false, 0, 1e15, "at least 0, and finite"},
    {"high_factor", FIELD(rotary.high_factor), false, 0, 1e15, "at least 0, and finite"},
    {"window", FIELD(window), true, 1, 16, "a whole number from 1 to 15"},
    {"heads", FIELD(heads), true, 1, 65537, "a whole number from 1 to 65536"},
    {"causal", FIELD(causal), true, 0, 2, "0 or 1"},
    {"relu", FIELD(relu), true, 0, 2, "0 or 1"},
    {"probability", FIELD(probability), false, 0, 1, "at least 0 and below 1"},
    {"epsilon", FIELD(epsilon), false, 1e-30, 1e30, "above 0"},
    {"momentum", FIELD(momentum), false, 0, 1, "at least 0 and below 1"},
    {"beta1", FIELD(beta1), false, 0, 1, "at least 0 and below 1"},
    {"beta2", FIELD(beta2), false, 0, 1, "at least 0 and below 1"},
    {"weight_decay", FIELD(weight_decay), false, 0, 1e38, "at least 0, and finite"},
    {"clip", FIELD(clip), false, 0, 1e38, "at least 0, and finite"},
    {"lr", FIELD(value), false, 0, 1e38, "at least 0, and finite"},
};

static trainrt_status store_setting(const char *name, double value, bool is_default,
                                    op_attributes *attributes, trainrt_error *error)
{
    const setting_rule *rule = SETTING_RULES;
    while (!text_equal(rule->name, name)) {
        rule++;
    }
    bool in_range = value >= rule->least && value < rule->beyond && (!rule->whole || value == floor(value));
    if (!in_range && !(is_default && value == SETTING_UNSET)) {
        return isnan(value) ? FAIL(error, TRAINRT_INVALID, "%s must be given, as %s", name, rule->range)
                            : FAIL(error, TRAINRT_INVALID, "%s must be %s, not %g", name, rule->range, value);
    }
    int64_t whole = rule->whole ? (int64_t)value : 0;
    memcpy((char *)attributes + rule->offset, rule->whole ? (void *)&whole : (void *)&value, sizeof value);
    return TRAINRT_OK;
}

static trainrt_status check_setting_name(const trainrt_setting *defaults, const char *name,
                                         trainrt_error *error)
{
    char names[256] = "";
    for (; defaults != NULL && defaults->name != NULL; defaults++) {
        if (name != NULL && text_equal(name, defaults->name)) {
            return TRAINRT_OK;
        }
        text_append_item(names, sizeof names, defaults->name);
    }
    return FAIL(error, TRAINRT_INVALID, "there is no setting \"%s\"; it takes %s", name != NULL ? name : "",
                names[0] != '\0' ? names : "none");
}

trainrt_status op_check_settings(const trainrt_setting *defaults, const trainrt_setting *given, int32_t count,
                                 trainrt_error *error)
{
    if (count < 0 || (count > 0 && given == NULL)) {
        return FAIL(error, TRAINRT_INVALID, "the settings are NULL or their count is negative");
    }
    for (int32_t i = 0; i < count; i++) {
        TRY(check_setting_name(defaults, given[i].name, error));
    }
    return TRAINRT_OK;
}

const trainrt_setting *op_choose_setting(const trainrt_setting *fallback, const trainrt_setting *given,
                                         int32_t count)
{
    const trainrt_setting *chosen = fallback;
    for (int32_t i = 0; i < count; i++) {
        chosen = text_equal(given[i].name, fallback->name) ? &given[i] : chosen;
    }
    return chosen;
}

trainrt_status op_read_settings(const trainrt_setting *defaults, const trainrt_setting *given, int32_t count,
                                op_attributes *attributes, trainrt_error *error)
{
    TRY(op_check_settings(defaults, given, count, error));
    *attributes = (op_attributes){0};
    for (; defaults != NULL && defaults->name != NULL; defaults++) {
        const trainrt_setting *chosen = op_choose_setting(defaults, given, count);
        TRY(store_setting(chosen->name, chosen->value, chosen == defaults, attributes, error));
    }
    return TRAINRT_OK;
}

char op_role(const char *roles, int32_t index)
{
    size_t last = strlen(roles) - 1;
    return roles[(size_t)index < last ? (size_t)index : last];
}

/* An op's outputs are all sums or none, and its bases stand together. */
int32_t op_base_of(const op_def *op, int32_t output)
{
    return (int32_t)(strchr(op->input_roles, ROLE_BASE) - op->input_roles) + output;
}

bool op_may_replace(const op_def *op, int32_t output, int32_t input)
{
    if (op_role(op->output_roles, output) == ROLE_SUM) {
        return input == op_base_of(op, output);
    }
    return output == 0 && input < 32 && (op->replaceable & INPUT_BIT(input)) != 0;
}
