/* The parts that the families of transformers share. */
#ifndef MODELS_FAMILIES_TRANSFORMER_H
#define MODELS_FAMILIES_TRANSFORMER_H

#include "models/families/families.h"

int64_t key_heads_of(const model_settings *settings);
int64_t head_features_of(const model_settings *settings);
trainrt_status transformer_check(const model_settings *settings, trainrt_error *error);

/* A linear layer of a block, which LoRA may adapt. */
linear_options projection(const model_settings *settings, int64_t features, bool has_bias);
/* residual + dropout(linear(x)), the end of both branches of a block. `name` is the linear layer's. */
value join_branch(module branch, const char *name, value x, value residual, linear_options options,
                  double dropout_probability);

typedef struct {
    bool is_causal;
    int64_t sliding_window;
} attention_reach;

/* If `keys` and `values` are 0, `queries` holds all three side by side. */
value attention(module at, value queries, value keys, value values, attention_reach reach,
                const model_settings *settings);
/* Attention in both directions, with three projections of the given names. */
value encoder_attention(module at, value x, const char *const names[3], const model_settings *settings);

/* A table with a row for each token. An adapter may replace a few of its rows, and else those two are 0. */
typedef struct {
    value weight;
    value rows;
    value redirects;
} token_table;

token_table new_token_table(module at, const model_settings *settings);
value embed_tokens(module at, value ids, token_table tokens, const model_settings *settings);
/* Adds to x the row of a new table for each position. */
value add_learnt_positions(module at, value x, value ids, const model_settings *settings);
/* The loss of the next token. Unless the model has a head of its own, `tokens` serves as one. */
value next_token_loss(module root, value x, token_table tokens, value targets,
                      const model_settings *settings);

#endif
