/* Projections, attention, embeddings and the head, as all transformers have them. */
#include "models/families/transformer.h"

#include <inttypes.h>

int64_t key_heads_of(const model_settings *settings)
{
    return settings->key_heads > 0 ? settings->key_heads : settings->heads;
}

int64_t head_features_of(const model_settings *settings)
{
    return settings->head_features > 0 ? settings->head_features : settings->width / settings->heads;
}

trainrt_status transformer_check(const model_settings *settings, trainrt_error *error)
{
    if (settings->head_features == 0 && settings->width % settings->heads != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "width=%" PRId64 " is not a multiple of heads=%" PRId64 "; set one to suit the other",
                    settings->width, settings->heads);
    }
    if (settings->heads % key_heads_of(settings) != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "heads=%" PRId64 " is not a multiple of kv_heads=%" PRId64 "; set one to suit the other",
                    settings->heads, settings->key_heads);
    }
    return TRAINRT_OK;
}

linear_options projection(const model_settings *settings, int64_t features, bool has_bias)
{
    return (linear_options){.features = features,
                            .weight = normal(settings->weight_deviation),
                            .lacks_bias = !has_bias,
                            .is_adaptable = true};
}

value join_branch(module branch, const char *name, value x, value residual, linear_options options,
                  double dropout_probability)
{
    if (dropout_probability == 0) {
        options.residual = residual;
        return linear(child(branch, name), x, options);
    }
    x = dropout(child(branch, "dropout"), linear(child(branch, name), x, options), dropout_probability);
    return add(child(branch, "residual"), residual, x);
}

value attention(module at, value queries_keys_values, attention_reach reach, const model_settings *settings)
{
    return trainrt_graph_apply(
        at.graph, "attention", at.path, INPUTS(queries_keys_values),
        SETTINGS({"heads", (double)settings->heads}, {"key_heads", (double)key_heads_of(settings)},
                 {"causal", reach.is_causal}, {"sliding_window", (double)reach.sliding_window},
                 {"probability", settings->attention_dropout}));
}

value encoder_attention(module at, value x, const char *const names[3], const model_settings *settings)
{
    linear_options options =
        projection(settings, settings->heads * head_features_of(settings), settings->has_query_bias);
    value queries = linear(child(at, names[0]), x, options);
    value keys = linear(child(at, names[1]), x, options);
    value values = linear(child(at, names[2]), x, options);
    value joined = concat(child(at, "qkv"), INPUTS(queries, keys, values));
    return attention(at, joined, (attention_reach){.is_causal = false}, settings);
}

value token_table(module at, const model_settings *settings)
{
    return embedding_table(at, settings->vocabulary, settings->width, normal(settings->weight_deviation));
}

value add_learnt_positions(module at, value x, value ids, const model_settings *settings)
{
    value table = embedding_table(at, settings->context, settings->width, normal(settings->weight_deviation));
    return embedding(at, positions(child(at, "position_ids"), ids), table, x);
}

value next_token_loss(module root, value x, value tokens, value targets, const model_settings *settings)
{
    module head = child(root, "lm_head");
    value table = settings->has_own_head ? token_table(head, settings) : tokens;
    return linear_cross_entropy(head, x, table, 0, targets);
}
