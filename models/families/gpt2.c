/* GPT-2 (Radford et al., 2019), with the names and initializers that transformers gives it. A linear weight
 * is output x input here, which is the transpose of the one stored there. */
#include <math.h>

#include "models/families/transformer.h"

static linear_options transposed(const model_settings *settings, int64_t features)
{
    linear_options options = projection(settings, features, true);
    options.is_stored_transposed = true;
    return options;
}

/* Each layer adds two branches to the residual, so their last weights start smaller by the root of that
 * count, and the variance of the sum does not grow with depth. */
static value project(module branch, value x, value residual, const model_settings *settings)
{
    linear_options options = transposed(settings, settings->width);
    options.weight.scale /= sqrt(2 * (double)settings->layers);
    return join_branch(branch, "c_proj", x, residual, options, settings->dropout);
}

static value attend(module at, value x, value residual, const model_settings *settings)
{
    x = linear(child(at, "c_attn"), x, transposed(settings, 3 * settings->width));
    return project(at, attention(at, x, 0, 0, (attention_reach){.is_causal = true}, settings), residual,
                   settings);
}

static value feed_forward(module at, value x, value residual, const model_settings *settings)
{
    x = linear(child(at, "c_fc"), x, transposed(settings, settings->inner_width));
    return project(at, activate(child(at, "act"), x, settings->activation), residual, settings);
}

static value block(module at, value x, const model_settings *settings)
{
    double epsilon = settings->norm_epsilon;
    x = attend(child(at, "attn"), layer_norm(child(at, "ln_1"), x, epsilon), x, settings);
    return feed_forward(child(at, "mlp"), layer_norm(child(at, "ln_2"), x, epsilon), x, settings);
}

static value gpt2_loss(module root, value ids, value targets, const model_settings *settings)
{
    token_table tokens = new_token_table(child(root, "wte"), settings);
    value x = embed_tokens(child(root, "wte"), ids, tokens, settings);
    x = add_learnt_positions(child(root, "wpe"), x, ids, settings);
    x = dropout(child(root, "drop"), x, settings->embedding_dropout);
    for (int64_t index = 0; index < settings->layers; index++) {
        x = block(numbered(child(root, "h"), index), x, settings);
    }
    x = layer_norm(child(root, "ln_f"), x, settings->norm_epsilon);
    return next_token_loss(root, x, tokens, targets, settings);
}

const model_family gpt2_family = {
    .task = MODEL_NEXT_TOKEN,
    .keys = TRANSFORMER_KEYS | TOKEN_KEYS,
    .head = "lm_head",
    .check = transformer_check,
    .loss = gpt2_loss,
    .naming = {.prefix = "transformer.",
               .embedding = "wte.weight",
               .tied_head = "lm_head.weight",
               .stores_linear_transposed = true},
};
