/* Recurrent layers, unrolled into the nodes of other families. So the planner sees, and can replay or swap,
 * every step of time. The equations and the order of the gates are PyTorch's. */
#include "ops/layers/activation.h"
#include "ops/layers/shared.h"

enum { RECURRENT_X, INPUT_WEIGHT, HIDDEN_WEIGHT, INPUT_BIAS, HIDDEN_BIAS };
enum { LSTM_INPUT, LSTM_FORGET, LSTM_CANDIDATE, LSTM_OUTPUT, LSTM_GATES };
enum { GRU_RESET, GRU_UPDATE, GRU_CANDIDATE, GRU_GATES };
enum { RNN_GATES = 1 };

static trainrt_status recurrent_shape(shape_query *query, int64_t gate_count, trainrt_error *error)
{
    const tensor_type *inputs = query->inputs;
    const tensor_type *x = &inputs[RECURRENT_X];
    TRY(shape_expect_dtype(x, "x", TRAINRT_F32, 3, error));
    int64_t hidden = type_last_dim(&inputs[HIDDEN_WEIGHT]);
    int64_t gates = gate_count * hidden;
    TRY(shape_expect(&inputs[HIDDEN_WEIGHT], "the hidden weight", TYPE(TRAINRT_F32, gates, hidden), error));
    TRY(shape_expect(&inputs[INPUT_WEIGHT], "the input weight", TYPE(TRAINRT_F32, gates, x->dims[2]), error));
    TRY(shape_expect(&inputs[INPUT_BIAS], "a bias", TYPE(TRAINRT_F32, gates), error));
    query->results[0] = TYPE(TRAINRT_F32, x->dims[0], x->dims[1], hidden);
    return shape_expect(&inputs[HIDDEN_BIAS], "a bias", TYPE(TRAINRT_F32, gates), error);
}

static view_list equal_columns(step_graph *g, tensor_view x, int64_t count)
{
    int64_t *widths = GRAPH_ARRAY(g, int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        widths[i] = type_last_dim(&x.type) / count;
    }
    return emit_columns(g, x, widths, (int32_t)count);
}

/* What one step of time hands to the next. */
typedef struct {
    product_weights weights;
    tensor_view hidden;
    tensor_view cell; /* of an LSTM; absent at first */
} recurrence;

/* Moves on by one step, given the inputs' share of its gates. */
typedef void cell_rule(step_graph *g, recurrence *state, tensor_view from_inputs);

/* The inputs' share of the gates does not wait for the step before, so it is one large product. */
static void unroll(expansion *e, int64_t gate_count, cell_rule *advance)
{
    step_graph *g = e->graph;
    tensor_type y = layer_result_type(e);
    int64_t batch = y.dims[0];
    int64_t length = y.dims[1];
    tensor_view x = layer_activation(e, RECURRENT_X);
    tensor_view from_inputs = emit_linear(g, x, layer_product_weights(e, INPUT_WEIGHT, INPUT_BIAS), NO_VIEW);
    view_list steps = equal_columns(
        g, viewed_as(from_inputs, TYPE(y.dtype, batch, length * gate_count * y.dims[2])), length);

    recurrence state = {.weights = layer_product_weights(e, HIDDEN_WEIGHT, HIDDEN_BIAS)};
    state.hidden = emit_fill(g, TYPE(y.dtype, batch, y.dims[2]), 0);
    const char *layer = g->layer;
    for (int32_t time = 0; time < steps.count; time++) {
        g->layer = graph_text(g, "%s.%d", layer, time);
        advance(g, &state, steps.items[time]);
        steps.items[time] = state.hidden;
    }
    g->layer = layer;
    layer_set_result(e, 0, emit_concat(g, steps));
}

/* ---- rnn ---- */

static void rnn_cell(step_graph *g, recurrence *state, tensor_view from_inputs)
{
    state->hidden =
        emit_activation(g, emit_linear(g, state->hidden, state->weights, from_inputs), FUNCTION_TANH);
}

static trainrt_status rnn_shape(shape_query *query, trainrt_error *error)
{
    return recurrent_shape(query, RNN_GATES, error);
}

static void rnn_expand(expansion *e)
{
    unroll(e, RNN_GATES, rnn_cell);
}

/* ---- lstm ---- */

static void lstm_cell(step_graph *g, recurrence *state, tensor_view from_inputs)
{
    tensor_view *gates =
        equal_columns(g, emit_linear(g, state->hidden, state->weights, from_inputs), LSTM_GATES).items;
    for (int gate = 0; gate < LSTM_GATES; gate++) {
        gates[gate] =
            emit_activation(g, gates[gate], gate == LSTM_CANDIDATE ? FUNCTION_TANH : FUNCTION_SIGMOID);
    }
    tensor_view kept = is_present(state->cell) ? emit_multiply(g, gates[LSTM_FORGET], state->cell) : NO_VIEW;
    state->cell = emit_add(g, emit_multiply(g, gates[LSTM_INPUT], gates[LSTM_CANDIDATE]), kept);
    state->hidden = emit_multiply(g, gates[LSTM_OUTPUT], emit_activation(g, state->cell, FUNCTION_TANH));
}

static trainrt_status lstm_shape(shape_query *query, trainrt_error *error)
{
    return recurrent_shape(query, LSTM_GATES, error);
}

static void lstm_expand(expansion *e)
{
    unroll(e, LSTM_GATES, lstm_cell);
}

/* ---- gru ---- */

/* The reset gate scales only the hidden state's share of the candidate, so the two shares stay apart. */
static void gru_cell(step_graph *g, recurrence *state, tensor_view from_inputs)
{
    const tensor_view *x = equal_columns(g, from_inputs, GRU_GATES).items;
    const tensor_view *h =
        equal_columns(g, emit_linear(g, state->hidden, state->weights, NO_VIEW), GRU_GATES).items;
    tensor_view reset = emit_activation(g, emit_add(g, x[GRU_RESET], h[GRU_RESET]), FUNCTION_SIGMOID);
    tensor_view update = emit_activation(g, emit_add(g, x[GRU_UPDATE], h[GRU_UPDATE]), FUNCTION_SIGMOID);
    tensor_view recalled = emit_multiply(g, reset, h[GRU_CANDIDATE]);
    tensor_view candidate = emit_activation(g, emit_add(g, x[GRU_CANDIDATE], recalled), FUNCTION_TANH);
    /* (1 - update) candidate + update hidden */
    tensor_view difference = emit_add(g, state->hidden, emit_scale(g, candidate, -1));
    state->hidden = emit_add(g, candidate, emit_multiply(g, update, difference));
}

static trainrt_status gru_shape(shape_query *query, trainrt_error *error)
{
    return recurrent_shape(query, GRU_GATES, error);
}

static void gru_expand(expansion *e)
{
    unroll(e, GRU_GATES, gru_cell);
}

#define RECURRENT_INPUTS                                                                                     \
    .inputs = "x B x S x I, input weight G x I, hidden weight G x H, [bias], [bias]", .required_inputs = 3,  \
    .most_inputs = 5

const op_def OP_RNN = {
    .name = "rnn",
    .summary = "PyTorch's RNN with tanh: G is H. It starts from a zero state and gives B x S x H.",
    RECURRENT_INPUTS,
    .shape = rnn_shape,
    .expand = rnn_expand};
const op_def OP_LSTM = {.name = "lstm",
                        .summary =
                            "PyTorch's LSTM: G is 4 H. It starts from a zero state and gives B x S x H.",
                        RECURRENT_INPUTS,
                        .shape = lstm_shape,
                        .expand = lstm_expand};
const op_def OP_GRU = {.name = "gru",
                       .summary = "PyTorch's GRU: G is 3 H. It starts from a zero state and gives B x S x H.",
                       RECURRENT_INPUTS,
                       .shape = gru_shape,
                       .expand = gru_expand};
