/* Language models of stacked recurrent layers (Zaremba et al., 2014): PyTorch's Embedding, its RNN, LSTM or
 * GRU, and Linear, under the names "encoder", "rnn" and "decoder". Each sequence starts from zeros. */
#include "models/families/families.h"

#define TABLE_BOUND 0.1

typedef struct {
    const char *op;
    int64_t gates;
} cell;

static value recurrent_parameter(module at, const char *name, int64_t layer, trainrt_shape shape,
                                 int64_t width)
{
    module root = {.graph = at.graph, .build = at.build};
    module named = nth_child(root, name, layer);
    return parameter(at, named.path, shape, by_fan_in(width));
}

static value recur(module at, cell kind, value x, int64_t layer, int64_t width)
{
    trainrt_shape weights = matrix(kind.gates * width, width);
    trainrt_shape biases = vector(kind.gates * width);
    value input_weight = recurrent_parameter(at, "weight_ih_l", layer, weights, width);
    value hidden_weight = recurrent_parameter(at, "weight_hh_l", layer, weights, width);
    value input_bias = recurrent_parameter(at, "bias_ih_l", layer, biases, width);
    value hidden_bias = recurrent_parameter(at, "bias_hh_l", layer, biases, width);
    module named = numbered(at, layer);
    return trainrt_graph_apply(at.graph, kind.op, named.path,
                               INPUTS(x, input_weight, hidden_weight, input_bias, hidden_bias), NO_SETTINGS);
}

static value recurrent_loss(module root, cell kind, value ids, value targets, const model_settings *settings)
{
    module encoder = child(root, "encoder");
    module rnn = child(root, "rnn");
    module decoder = child(root, "decoder");
    value tokens = embedding_table(encoder, settings->vocabulary, settings->width, uniform(TABLE_BOUND));
    value x = dropout(child(encoder, "dropout"), embedding(encoder, ids, tokens, 0), settings->dropout);
    for (int64_t layer = 0; layer < settings->layers; layer++) {
        x = recur(rnn, kind, x, layer, settings->width);
        x = dropout(child(numbered(rnn, layer), "dropout"), x, settings->dropout);
    }
    value head = embedding_table(decoder, settings->vocabulary, settings->width, uniform(TABLE_BOUND));
    value bias = parameter(decoder, "bias", vector(settings->vocabulary), (initializer){0});
    return linear_cross_entropy(decoder, x, head, bias, targets);
}

static value rnn_loss(module root, value ids, value targets, const model_settings *settings)
{
    return recurrent_loss(root, (cell){"rnn", 1}, ids, targets, settings);
}

static value lstm_loss(module root, value ids, value targets, const model_settings *settings)
{
    return recurrent_loss(root, (cell){"lstm", 4}, ids, targets, settings);
}

static value gru_loss(module root, value ids, value targets, const model_settings *settings)
{
    return recurrent_loss(root, (cell){"gru", 3}, ids, targets, settings);
}

#define RECURRENT                                                                                            \
    .task = MODEL_NEXT_TOKEN, .keys = KEY_LAYERS | KEY_WIDTH | KEY_VOCABULARY | KEY_DROPOUT, .head = "decoder"

const model_family rnn_family = {RECURRENT, .loss = rnn_loss};
const model_family lstm_family = {RECURRENT, .loss = lstm_loss};
const model_family gru_family = {RECURRENT, .loss = gru_loss};
