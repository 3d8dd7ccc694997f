/* Projections, attention, embeddings and the head, as all transformers have them. */
#include "models/families/transformer.h"

#include <inttypes.h>

#include "models/opened.h"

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

value attention(module at, value queries, value keys, value values, attention_reach reach,
                const model_settings *settings)
{
    return trainrt_graph_apply(
        at.graph, "attention", at.path, INPUTS(queries, keys, values),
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
    return attention(at, queries, keys, values, (attention_reach){.is_causal = false}, settings);
}

static const token_list *replaced_tokens(module at)
{
    const model *network = at.build->network;
    return &opened_of(network)->token_rows[token_table_of(network, child(at, "weight").path)].tokens;
}

token_table new_token_table(module at, const model_settings *settings)
{
    int64_t replaced = replaced_tokens(at)->count;
    token_table table = {
        declare(at, "weight",
                (state_description){.shape = matrix(settings->vocabulary, settings->width),
                                    .first = normal(settings->weight_deviation),
                                    .role = replaced > 0 ? ROLE_ADAPTED_TABLE : ROLE_WEIGHT}),
        0, 0};
    if (replaced > 0) {
        table.rows = declare(at, TOKEN_ROWS_NAME,
                             (state_description){matrix(replaced, settings->width), .role = ROLE_TOKEN_ROWS});
        table.redirects = declare(at, REDIRECTS_NAME,
                                  (state_description){vector(settings->vocabulary), .role = ROLE_REDIRECTS});
    }
    return table;
}

value embed_tokens(module at, value ids, token_table tokens, const model_settings *settings)
{
    int32_t place = token_list_find(replaced_tokens(at), settings->padding_id);
    trainrt_setting padding = {"padding_id",
                               (double)(place < 0 ? settings->padding_id : settings->vocabulary + place)};
    return trainrt_graph_apply(at.graph, "embedding", at.path,
                               INPUTS(ids, tokens.weight, 0, tokens.rows, tokens.redirects), &padding,
                               settings->has_padding ? 1 : 0);
}

value add_learnt_positions(module at, value x, value ids, const model_settings *settings)
{
    value table = embedding_table(at, settings->context, settings->width, normal(settings->weight_deviation));
    return embedding(at, positions(child(at, "position_ids"), ids), table, x);
}

value next_token_loss(module root, value x, token_table tokens, value targets, const model_settings *settings)
{
    module head = child(root, "lm_head");
    token_table table = settings->has_own_head ? new_token_table(head, settings) : tokens;
    return trainrt_graph_apply(head.graph, "linear_cross_entropy", head.path,
                               INPUTS(x, table.weight, targets, 0, table.rows, table.redirects), NO_SETTINGS);
}
