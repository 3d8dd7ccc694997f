/* The table of layers to test, and the small model that each row stands for. */
#include "runtime/check/conformance/layer_rows.h"

#include <stdio.h>

#include "ops/graph/model.h"

/* Dimensions that each check chooses: see layer_sizes. */
enum { B = -1, C = -2 };

/* All that can have a gradient is a parameter, so that every gradient is made and can be read. */
/* clang-format off */
#define X(...) {TRAINRT_PARAMETER, 1, {__VA_ARGS__}}
#define WEIGHT(...) {TRAINRT_PARAMETER, 0.3, {__VA_ARGS__}}
#define ONES(...) {TRAINRT_BUFFER, 1, {__VA_ARGS__}}
#define IDS(...) {TRAINRT_INPUT, 0, {__VA_ARGS__}}
/* clang-format on */
#define INPUTS(...) .inputs = {__VA_ARGS__}
#define SETTINGS(...) .settings = {__VA_ARGS__}
#define RECURRENT(gates) INPUTS(X(B, 3, C), WEIGHT(gates, C), X(gates, 3), WEIGHT(gates), WEIGHT(gates))

static const layer_row ROWS[] = {
    {"add", INPUTS(X(B, 2, C), X(B, 2, C))},
    {"attention", INPUTS(X(B, 5, 32)),
     SETTINGS({"heads", 2}, {"key_heads", 1}, {"causal", 1}, {"probability", 0.3})},
    {"attention", INPUTS(X(B, 5, 16), X(B, 7, 8), X(B, 7, 8)),
     SETTINGS({"heads", 4}, {"causal", 1}, {"sliding_window", 4}, {"scale", 0.7}, {"soft_cap", 2})},
    {"average_pool", INPUTS(X(B, 5, 4, C)), SETTINGS({"window", 3}, {"stride", 2}, {"padding", 1})},
    {"batch_norm", INPUTS(X(B, 4, C), X(C), X(C), ONES(C), ONES(C), X(B, 4, C)), SETTINGS({"relu", 1})},
    {"broadcast", INPUTS(X(4, C)), SETTINGS({"count", 3})},
    {"concat", INPUTS(X(B, 2, C), X(B, 2, 3))},
    {"conv2d", INPUTS(X(B, 5, 4, 3), WEIGHT(C, 3, 2, 3), X(C)), SETTINGS({"stride", 2}, {"padding", 1})},
    {"conv_transpose2d", INPUTS(X(B, 3, 2, 3), WEIGHT(3, 3, 2, C), X(C)),
     SETTINGS({"stride", 2}, {"padding", 1})},
    {"cross_entropy", INPUTS(X(B, 2, C), IDS(B, 2))},
    {"dropout", INPUTS(X(B, 2, C)), SETTINGS({"probability", 0.4})},
    {"embedding", INPUTS(IDS(B, 4), X(9, C), X(B, 4, C))},
    {"gelu", INPUTS(X(B, 2, C))},
    {"gelu", INPUTS(X(B, 2, C)), .gating = GATES_PARAMETER},
    {"gelu", SETTINGS({"exact", 1}), INPUTS(X(B, 2, C)), .gating = GATES_PARAMETER},
    {"global_average_pool", INPUTS(X(B, 5, 4, C))},
    {"gru", RECURRENT(9)},
    {"layer_norm", INPUTS(X(B, 2, C), X(C), X(C))},
    {"linear", INPUTS(X(B, 2, C), WEIGHT(5, C), X(5), X(B, 2, 5))},
    {"linear_cross_entropy", INPUTS(X(B, 2, C), WEIGHT(9, C), IDS(B, 2), X(9))},
    {"lstm", RECURRENT(12)},
    {"max_pool", INPUTS(X(B, 5, 4, 3)), SETTINGS({"window", 3}, {"stride", 2}, {"padding", 1})},
    {"multiply", INPUTS(X(B, 2, C), X(B, 2, C))},
    {"positions", INPUTS(IDS(B, 4))},
    {"relu", INPUTS(X(B, 2, C))},
    {"relu", INPUTS(X(B, 2, C)), .gating = GATES_PARAMETER},
    {"rms_norm", INPUTS(X(B, 2, C), X(C))},
    {"rnn", RECURRENT(3)},
    {"rotary", INPUTS(X(B, 5, 16)), SETTINGS({"heads", 4}, {"theta", 9})},
    {"scale", INPUTS(X(B, 2, C)), SETTINGS({"factor", -0.4})},
    {"sigmoid", INPUTS(X(B, 2, C))},
    {"sigmoid", INPUTS(X(B, 2, C)), .gating = GATES_BUFFER},
    {"silu", INPUTS(X(B, 2, C))},
    {"silu", INPUTS(X(B, 2, C)), .gating = GATES_PARAMETER},
    {"slice", INPUTS(X(B, 2, C)), SETTINGS({"start", 2}, {"count", 4})},
    {"tanh", INPUTS(X(B, 2, C))},
};

int32_t layer_row_count(void)
{
    return COUNT_OF(ROWS);
}

const layer_row *layer_row_at(int32_t index)
{
    return &ROWS[index];
}

static trainrt_value declare(trainrt_graph *graph, const char *name, const layer_row_input *input,
                             layer_sizes sizes)
{
    trainrt_shape shape = {0};
    for (; shape.rank < TRAINRT_MAX_RANK && input->dims[shape.rank] != 0; shape.rank++) {
        int64_t dim = input->dims[shape.rank];
        shape.dims[shape.rank] = dim == B ? sizes.batch : dim == C ? sizes.channels : dim;
    }
    trainrt_state_options state = {.size = sizeof state, .scale = input->scale};
    if (input->kind == TRAINRT_INPUT) {
        return trainrt_graph_input(graph, name, TRAINRT_I32, &shape);
    }
    if (input->kind == TRAINRT_BUFFER) {
        return trainrt_graph_buffer(graph, name, &shape, &state);
    }
    state.distribution = TRAINRT_NORMAL;
    return trainrt_graph_parameter(graph, name, &shape, &state);
}

/* A scalar is a loss already. Anything else is taken for logits, after a lookup if it is ids. */
static trainrt_value loss_of(trainrt_graph *graph, trainrt_value y, layer_sizes sizes)
{
    int32_t id;
    if (model_find_value(graph, y, &id, NULL) != TRAINRT_OK || type_elements(&graph->values[id].type) == 1) {
        return y;
    }
    if (graph->values[id].type.dtype == TRAINRT_I32) {
        trainrt_value table = declare(graph, "table", &(layer_row_input)X(C, C), sizes);
        y = trainrt_graph_apply(graph, "embedding", NULL, (trainrt_value[]){y, table}, 2, NULL, 0);
    }
    trainrt_shape rows = trainrt_graph_shape(graph, y);
    rows.rank--;
    trainrt_value targets = trainrt_graph_input(graph, "targets", TRAINRT_I32, &rows);
    return trainrt_graph_apply(graph, "cross_entropy", NULL, (trainrt_value[]){y, targets}, 2, NULL, 0);
}

trainrt_value layer_row_build(const layer_row *row, layer_sizes sizes, trainrt_graph *graph)
{
    trainrt_value inputs[MOST_ROW_INPUTS] = {0};
    int32_t input_count = 0;
    for (int32_t i = 0; i < MOST_ROW_INPUTS; i++) {
        if (row->inputs[i].dims[0] != 0) {
            char name[16];
            snprintf(name, sizeof name, "t%d", i);
            inputs[i] = declare(graph, name, &row->inputs[i], sizes);
            input_count = i + 1;
        }
    }
    int32_t setting_count = 0;
    while (setting_count < MOST_ROW_SETTINGS && row->settings[setting_count].name != NULL) {
        setting_count++;
    }
    trainrt_value y =
        trainrt_graph_apply(graph, row->op, SUBJECT_LAYER, inputs, input_count, row->settings, setting_count);
    if (row->gating != GATES_NOTHING) {
        layer_row_input gated = row->inputs[0];
        gated.kind = row->gating == GATES_BUFFER ? TRAINRT_BUFFER : TRAINRT_PARAMETER;
        trainrt_value factors[] = {y, declare(graph, "gated", &gated, sizes)};
        y = trainrt_graph_apply(graph, "multiply", SUBJECT_LAYER, factors, 2, NULL, 0);
    }
    return loss_of(graph, y, sizes);
}
