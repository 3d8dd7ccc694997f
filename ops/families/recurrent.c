/* A recurrent layer, unrolled into the nodes of other families. So the planner sees, and can replay or swap,
 * every step of time. */
#include "ops/families/families.h"

enum { LSTM_X, LSTM_INPUT_WEIGHT, LSTM_HIDDEN_WEIGHT, LSTM_INPUT_BIAS, LSTM_HIDDEN_BIAS };
enum { GATE_INPUT, GATE_FORGET, GATE_CANDIDATE, GATE_OUTPUT, GATE_COUNT };

static trainrt_status lstm_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *inputs = query->inputs;
    const tensor_type *x = &inputs[LSTM_X];
    TRY(shape_expect_kind(x, "x", TRAINRT_F32, 3, error));
    int64_t hidden = type_last_dim(&inputs[LSTM_HIDDEN_WEIGHT]);
    int64_t gates = GATE_COUNT * hidden;
    TRY(shape_expect(&inputs[LSTM_HIDDEN_WEIGHT], "the hidden weight", TYPE(TRAINRT_F32, gates, hidden),
                     error));
    TRY(shape_expect(&inputs[LSTM_INPUT_WEIGHT], "the input weight", TYPE(TRAINRT_F32, gates, x->dims[2]),
                     error));
    TRY(shape_expect(&inputs[LSTM_INPUT_BIAS], "a bias", TYPE(TRAINRT_F32, gates), error));
    query->results[0] = TYPE(TRAINRT_F32, x->dims[0], x->dims[1], hidden);
    return shape_expect(&inputs[LSTM_HIDDEN_BIAS], "a bias", TYPE(TRAINRT_F32, gates), error);
}

static operand_list equal_columns(step_graph *g, operand x, int64_t count)
{
    int64_t *widths = GRAPH_ARRAY(g, int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        widths[i] = type_last_dim(&x.type) / count;
    }
    return emit_columns(g, x, widths, (int32_t)count);
}

/* Updates the cell, which is absent at first, and returns the hidden state. */
static operand lstm_cell(step_graph *g, operand all_gates, operand *cell)
{
    operand *gates = equal_columns(g, all_gates, GATE_COUNT).items;
    for (int gate = 0; gate < GATE_COUNT; gate++) {
        gates[gate] =
            emit_activation(g, gates[gate], gate == GATE_CANDIDATE ? FUNCTION_TANH : FUNCTION_SIGMOID);
    }
    operand kept = is_present(*cell) ? emit_multiply(g, gates[GATE_FORGET], *cell) : NO_OPERAND;
    *cell = emit_add(g, emit_multiply(g, gates[GATE_INPUT], gates[GATE_CANDIDATE]), kept);
    return emit_multiply(g, gates[GATE_OUTPUT], emit_activation(g, *cell, FUNCTION_TANH));
}

/* The inputs' share of the gates does not wait for the step before, so it is one large product. */
static void lstm_expand(expansion *e)
{
    step_graph *g = e->graph;
    tensor_type y = layer_result_type(e);
    int64_t batch = y.dims[0];
    int64_t length = y.dims[1];
    operand x = layer_activation(e, LSTM_X);
    operand from_inputs =
        emit_linear(g, x, layer_product_weights(e, LSTM_INPUT_WEIGHT, LSTM_INPUT_BIAS), NO_OPERAND);
    operand_list steps = equal_columns(
        g, viewed_as(from_inputs, TYPE(y.dtype, batch, length * GATE_COUNT * y.dims[2])), length);

    product_weights recurrent = layer_product_weights(e, LSTM_HIDDEN_WEIGHT, LSTM_HIDDEN_BIAS);
    operand hidden = emit_fill(g, TYPE(y.dtype, batch, y.dims[2]), 0);
    operand cell = NO_OPERAND;
    const char *layer = g->layer;
    for (int32_t time = 0; time < steps.count; time++) {
        g->layer = graph_text(g, "%s.%d", layer, time);
        hidden = lstm_cell(g, emit_linear(g, hidden, recurrent, steps.items[time]), &cell);
        steps.items[time] = hidden;
    }
    g->layer = layer;
    layer_set_result(e, 0, emit_concat(g, steps));
}

const op_def OP_LSTM = {
    .name = "lstm",
    .required_inputs = 3,
    .most_inputs = 5,
    .shape = lstm_shape,
    .expand = lstm_expand,
};
