/* Llama (Touvron et al., 2023) and its kin: Mistral, Qwen2, Qwen3 and SmolLM, with the names and initializers
 * that transformers gives them. */
#include <inttypes.h>

#include "models/families/transformer.h"

static value rotate(module at, value x, int64_t heads, rotary_settings rotary)
{
    if (rotary.original_context == 0) {
        return trainrt_graph_apply(
            at.graph, "rotary", at.path, INPUTS(x),
            SETTINGS({"heads", (double)heads}, {"theta", rotary.theta}, {"factor", rotary.factor}));
    }
    return trainrt_graph_apply(
        at.graph, "rotary", at.path, INPUTS(x),
        SETTINGS({"heads", (double)heads}, {"theta", rotary.theta}, {"factor", rotary.factor},
                 {"original_context", (double)rotary.original_context}, {"low_factor", rotary.low_factor},
                 {"high_factor", rotary.high_factor}));
}

static value norm_each_head(module at, value x, int64_t heads, const model_settings *settings)
{
    trainrt_shape whole = trainrt_graph_shape(at.graph, x);
    trainrt_shape split = {3, {whole.dims[0], whole.dims[1] * heads, head_features_of(settings)}};
    return reshape(at, rms_norm(at, reshape(at, x, split), settings->norm_epsilon), whole);
}

static value project_heads(module at, value x, int64_t heads, const model_settings *settings)
{
    return linear(at, x, projection(settings, heads * head_features_of(settings), settings->has_query_bias));
}

static value attend(module at, value x, value residual, attention_reach reach, const model_settings *settings)
{
    int64_t key_heads = key_heads_of(settings);
    value queries = project_heads(child(at, "q_proj"), x, settings->heads, settings);
    value keys = project_heads(child(at, "k_proj"), x, key_heads, settings);
    value values = project_heads(child(at, "v_proj"), x, key_heads, settings);
    if (settings->has_head_norm) {
        queries = norm_each_head(child(at, "q_norm"), queries, settings->heads, settings);
        keys = norm_each_head(child(at, "k_norm"), keys, key_heads, settings);
    }
    queries = rotate(child(at, "q_rotary"), queries, settings->heads, settings->rotary);
    keys = rotate(child(at, "k_rotary"), keys, key_heads, settings->rotary);
    x = attention(at, queries, keys, values, reach, settings);
    linear_options output = projection(settings, settings->width, settings->has_output_bias);
    return join_branch(at, "o_proj", x, residual, output, 0);
}

static value feed_forward(module at, value x, value residual, const model_settings *settings)
{
    linear_options up = projection(settings, settings->inner_width, settings->has_inner_bias);
    linear_options down = projection(settings, settings->width, settings->has_inner_bias);
    value gate = activate(child(at, "act_fn"), linear(child(at, "gate_proj"), x, up), settings->activation);
    x = multiply(child(at, "gated"), gate, linear(child(at, "up_proj"), x, up));
    return join_branch(at, "down_proj", x, residual, down, 0);
}

static value block(module at, value x, attention_reach reach, const model_settings *settings)
{
    value normed = rms_norm(child(at, "input_layernorm"), x, settings->norm_epsilon);
    x = attend(child(at, "self_attn"), normed, x, reach, settings);
    normed = rms_norm(child(at, "post_attention_layernorm"), x, settings->norm_epsilon);
    return feed_forward(child(at, "mlp"), normed, x, settings);
}

static value llama_loss(module root, value ids, value targets, const model_settings *settings)
{
    token_table tokens = new_token_table(child(root, "embed_tokens"), settings);
    value x = embed_tokens(child(root, "embed_tokens"), ids, tokens, settings);
    for (int64_t index = 0; index < settings->layers; index++) {
        attention_reach reach = {true, index >= settings->first_window_layer ? settings->sliding_window : 0};
        x = block(numbered(child(root, "layers"), index), x, reach, settings);
    }
    x = rms_norm(child(root, "norm"), x, settings->norm_epsilon);
    return next_token_loss(root, x, tokens, targets, settings);
}

static trainrt_status llama_check(const model_settings *settings, trainrt_error *error)
{
    TRY(transformer_check(settings, error));
    if (head_features_of(settings) % 2 != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "a head has %" PRId64 " features, and rotary positions need an even number; change width "
                    "or heads",
                    head_features_of(settings));
    }
    return TRAINRT_OK;
}

const model_family llama_family = {
    .task = MODEL_NEXT_TOKEN,
    .keys = TRANSFORMER_KEYS | TOKEN_KEYS | KEY_KEY_HEADS,
    .head = "lm_head",
    .check = llama_check,
    .loss = llama_loss,
    .naming = {.prefix = "model.", .embedding = "embed_tokens.weight", .tied_head = "lm_head.weight"},
};
