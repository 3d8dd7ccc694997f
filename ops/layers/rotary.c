/* Rotary position embeddings. The gradient of a rotation is the rotation back. */
#include "ops/layers/rotary.h"

#include <inttypes.h>

#include "ops/layers/shared.h"

extern const op_def OP_ROTARY;

typedef struct {
    int64_t heads;
    rotary_scaling scaling;
} rotary_settings;

static const op_def ROTARY_TABLE_OP = {.name = "rotary_table", .input_roles = "", .output_roles = "s"};

static trainrt_status rotary_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *x = &query->inputs[ROTARY_X];
    const rotary_settings *settings = query->settings;
    TRY(shape_expect_dtype(x, "x", TRAINRT_F32, 3, error));
    if (x->dims[2] % (2 * settings->heads) != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "a width of %" PRId64 " does not divide into %" PRId64 " heads of pairs", x->dims[2],
                    settings->heads);
    }
    if (settings->scaling.factor < 1e-6 || settings->scaling.high_factor <= settings->scaling.low_factor) {
        return FAIL(error, TRAINRT_INVALID, "factor must be above 0, and high_factor above low_factor");
    }
    query->results[0] = *x;
    return TRAINRT_OK;
}

/* Layers with the same scaling and shape share one table, so this looks for it among the earlier nodes. */
static tensor_view rotary_table(step_graph *g, const rotary_scaling *scaling, tensor_type type)
{
    op_signature wanted = {.op = ROTARY_TABLE_OP.name,
                           .outputs = &type,
                           .output_count = 1,
                           .settings = {scaling, sizeof *scaling}};
    for (int32_t i = g->node_count - 1; i >= 0; i--) {
        tensor_view table = g->nodes[i]->op == &OP_ROTARY ? node_input(g->nodes[i], ROTARY_TABLE) : NO_VIEW;
        if (is_present(table) &&
            signature_compare(&g->tensors[table.tensor]->producer->signature, &wanted) == 0) {
            return table;
        }
    }
    return graph_apply(g, &ROTARY_TABLE_OP, wanted.settings, (view_list){0}, type);
}

static void rotary_expand(expansion *e)
{
    const rotary_settings *settings = SETTINGS_OF(rotary_settings, e);
    tensor_view x = layer_activation(e, ROTARY_X);
    tensor_type type = TYPE(TRAINRT_F32, x.type.dims[1], x.type.dims[2] / settings->heads);
    tensor_view table = rotary_table(e->graph, &settings->scaling, type);
    x = as_rows(x);
    layer_set_result(
        e, 0, graph_apply(e->graph, &OP_ROTARY, OP_SETTINGS(rotation_settings, 1), INPUTS(x, table), x.type));
}

static void rotary_gradient(step_graph *g, const graph_node *node)
{
    tensor_view dy = gradient_of(g, node_output(node, 0));
    view_list inputs = INPUTS(dy, node_input(node, ROTARY_TABLE));
    gradient_add(g, node_input(node, ROTARY_X),
                 graph_apply(g, &OP_ROTARY, OP_SETTINGS(rotation_settings, -1), inputs, dy.type));
}

#define SCALING(field, ...) SETTING_NAMED(#field, rotary_settings, scaling.field, __VA_ARGS__)
#define COUNT_RANGE 0, 1e15, "at least 0, and finite"

const op_def OP_ROTARY = {
    .name = "rotary",
    .inputs = "x B x S x C",
    .summary = "Turns the two halves of each head by the position. `factor` slows all frequencies; with "
               "`original_context`, only the low ones, as in Llama 3.",
    .required_inputs = 1,
    .most_inputs = 1,
    .settings = SETTINGS_DEF(rotary_settings,
                             SETTING(rotary_settings, heads, SETTING_REQUIRED, WHOLE_BETWEEN(1, 65536)),
                             SCALING(theta, 10000, 1, 1e38, "at least 1, and finite"),
                             SCALING(factor, 1, ANY_FINITE), SCALING(original_context, 0, COUNT_RANGE),
                             SCALING(low_factor, 1, COUNT_RANGE), SCALING(high_factor, 4, COUNT_RANGE)),
    .shape = rotary_shape,
    .expand = rotary_expand,
    .input_roles = "rs",
    .output_roles = "r",
    .replaceable = INPUT_BIT(ROTARY_X),
    .gradient = rotary_gradient,
};
