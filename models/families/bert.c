/* BERT (Devlin et al., 2019) with its masked-token loss, as transformers' BertForMaskedLM. Every token is of
 * the first type, and attends to all others. */
#include "models/families/transformer.h"

static value embed(module at, value ids, token_table tokens, const model_settings *settings)
{
    module types = child(at, "token_type_embeddings");
    value x = embed_tokens(child(at, "word_embeddings"), ids, tokens, settings);
    x = add_learnt_positions(child(at, "position_embeddings"), x, ids, settings);
    value table =
        embedding_table(types, settings->token_types, settings->width, normal(settings->weight_deviation));
    value all_types = reshape(types, table, vector(settings->token_types * settings->width));
    x = add_repeated(types, x, first_features(child(types, "first"), all_types, settings->width));
    x = layer_norm(child(at, "LayerNorm"), x, settings->norm_epsilon);
    return dropout(child(at, "dropout"), x, settings->dropout);
}

/* BERT normalises after each branch has joined the residual. */
static value join_and_norm(module at, value x, value residual, const model_settings *settings)
{
    x = join_branch(at, "dense", x, residual, projection(settings, settings->width, true), settings->dropout);
    return layer_norm(child(at, "LayerNorm"), x, settings->norm_epsilon);
}

static value block(module at, value x, const model_settings *settings)
{
    static const char *const names[] = {"query", "key", "value"};
    value attended = encoder_attention(child(at, "attention.self"), x, names, settings);
    x = join_and_norm(child(at, "attention.output"), attended, x, settings);
    value inner =
        linear(child(at, "intermediate.dense"), x, projection(settings, settings->inner_width, true));
    inner = activate(child(at, "intermediate.act"), inner, settings->activation);
    return join_and_norm(child(at, "output"), inner, x, settings);
}

static value predict(module at, value x, token_table tokens, value targets, const model_settings *settings)
{
    module transform = child(at, "transform");
    linear_options dense = {.features = settings->width, .weight = normal(settings->weight_deviation)};
    x = activate(child(transform, "act"), linear(child(transform, "dense"), x, dense), settings->activation);
    x = layer_norm(child(transform, "LayerNorm"), x, settings->norm_epsilon);
    value bias = parameter(at, "bias", vector(settings->vocabulary), (initializer){0});
    module decoder = child(at, "decoder");
    token_table table = settings->has_own_head ? new_token_table(decoder, settings) : tokens;
    return linear_cross_entropy(decoder, x, table.weight, bias, targets);
}

static value bert_loss(module root, value ids, value targets, const model_settings *settings)
{
    token_table tokens = new_token_table(child(root, "embeddings.word_embeddings"), settings);
    value x = embed(child(root, "embeddings"), ids, tokens, settings);
    for (int64_t index = 0; index < settings->layers; index++) {
        x = block(numbered(child(root, "encoder.layer"), index), x, settings);
    }
    return predict(child(root, "cls.predictions"), x, tokens, targets, settings);
}

static const renaming older_bert_names[] = {
    {"LayerNorm.weight", "LayerNorm.gamma"},
    {"LayerNorm.bias", "LayerNorm.beta"},
    {0},
};

const model_family bert_family = {
    .task = MODEL_MASKED_TOKEN,
    .keys = TRANSFORMER_KEYS | TOKEN_KEYS,
    .head = "cls",
    .check = transformer_check,
    .loss = bert_loss,
    .naming = {.prefix = "bert.",
               .older_names = older_bert_names,
               .embedding = "embeddings.word_embeddings.weight",
               .tied_head = "cls.predictions.decoder.weight",
               .head_bias = "cls.predictions.bias",
               .tied_bias = "cls.predictions.decoder.bias"},
};
