/* GPT-2 (Radford et al., 2019), with the names and first values that transformers gives it. A linear weight
 * is output x input here, which is the transpose of the one stored there. */
#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "models/family.h"

#define WEIGHT_DEVIATION 0.02
#define FEED_FORWARD_EXPANSION 4

static value expand(module at, value x, int64_t features)
{
    return linear(at, x, (linear_options){.features = features, .weight = normal(WEIGHT_DEVIATION)});
}

/* residual + dropout(linear(x)). Each layer adds two such branches, so their weights start smaller by the
 * root of that count, and the variance of the sum does not grow with depth. */
static value project(module branch, value x, value residual, const model_settings *settings)
{
    linear_options options = {.features = settings->width,
                              .weight = normal(WEIGHT_DEVIATION / sqrt(2 * (double)settings->layers))};
    if (settings->dropout == 0) {
        options.residual = residual;
        return linear(child(branch, "c_proj"), x, options);
    }
    x = dropout(child(branch, "dropout"), linear(child(branch, "c_proj"), x, options), settings->dropout);
    return add(child(branch, "residual"), residual, x);
}

static value attend(module at, value x, value residual, const model_settings *settings)
{
    x = expand(child(at, "c_attn"), x, 3 * settings->width);
    return project(at, causal_attention(at, x, settings->heads, settings->dropout), residual, settings);
}

static value feed_forward(module at, value x, value residual, const model_settings *settings)
{
    x = expand(child(at, "c_fc"), x, FEED_FORWARD_EXPANSION * settings->width);
    return project(at, gelu(child(at, "act"), x), residual, settings);
}

static value block(module at, value x, const model_settings *settings)
{
    x = attend(child(at, "attn"), layer_norm(child(at, "ln_1"), x), x, settings);
    return feed_forward(child(at, "mlp"), layer_norm(child(at, "ln_2"), x), x, settings);
}

static value gpt2_loss(module root, value ids, value targets, const model_settings *settings)
{
    module tokens = child(root, "wte");
    module places = child(root, "wpe");
    value token_table =
        embedding_table(tokens, settings->vocabulary, settings->width, normal(WEIGHT_DEVIATION));
    value place_table = embedding_table(places, settings->context, settings->width, normal(WEIGHT_DEVIATION));

    value x = embedding(tokens, ids, token_table, 0);
    x = embedding(places, positions(child(root, "position_ids"), ids), place_table, x);
    x = dropout(child(root, "drop"), x, settings->dropout);
    for (int64_t index = 0; index < settings->layers; index++) {
        x = block(numbered(child(root, "h"), index), x, settings);
    }
    x = layer_norm(child(root, "ln_f"), x);
    return linear_cross_entropy(child(root, "lm_head"), x, token_table, targets);
}

static trainrt_status gpt2_check(const model_settings *settings, int64_t sequence, trainrt_error *error)
{
    if (settings->width % settings->heads != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "width=%" PRId64 " is not a multiple of heads=%" PRId64 "; set one to suit the other",
                    settings->width, settings->heads);
    }
    if (sequence > settings->context) {
        return FAIL(error, TRAINRT_INVALID,
                    "a sequence of %" PRId64 " is longer than the model's %" PRId64
                    " positions; shorten it, or set context=%" PRId64,
                    sequence, settings->context, sequence);
    }
    return TRAINRT_OK;
}

const model_family gpt2_family = {
    .reads_tokens = true,
    .keys = KEY_LAYERS | KEY_WIDTH | KEY_HEADS | KEY_VOCABULARY | KEY_CONTEXT | KEY_DROPOUT,
    .check = gpt2_check,
    .loss = gpt2_loss,
};
