/* Rotary position embeddings. The gradient of a rotation is the rotation back. */
#include "ops/layers/rotary.h"

#include <inttypes.h>

#include "ops/layers/embedding.h"
#include "ops/layers/shared.h"

extern const op_def OP_ROTARY, OP_POSITIONS;

typedef struct {
    int64_t heads;
    rotary_scaling scaling;
} rotary_settings;

enum { LAYER_POSITIONS = 1 };

static const op_def ROTARY_TABLE_OP = {.name = "rotary_table", .input_roles = "r", .output_roles = "r"};
static const op_def WHOLE_TABLE_OP = {.name = "rotary_table", .input_roles = "s", .output_roles = "s"};

static trainrt_status rotary_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *x = &query->inputs[ROTARY_X];
    const rotary_settings *settings = query->settings;
    TRY(shape_expect_dtype(x, "x", TRAINRT_F32, 3, error));
    TRY(shape_expect(&query->inputs[LAYER_POSITIONS], "the positions",
                     TYPE(TRAINRT_I32, x->dims[0], x->dims[1]), error));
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

/* Layers with the same scaling, shape and positions share one table, so this looks for an earlier node that
 * makes the same before it appends one. */
static tensor_view apply_once(step_graph *g, const op_def *op, op_settings settings, view_list inputs,
                              tensor_type output)
{
    tensor_view input = inputs.count > 0 ? inputs.items[0] : NO_VIEW;
    op_signature wanted = {.op = op->name,
                           .inputs = &input.type,
                           .outputs = &output,
                           .input_count = inputs.count,
                           .output_count = 1,
                           .settings = settings};
    for (int32_t i = 0; i < g->node_count; i++) {
        const graph_node *node = g->nodes[i];
        if (node->op == op && signature_compare(&node->signature, &wanted) == 0 &&
            (!is_present(input) || node->inputs[0] == input.tensor)) {
            return node_output(node, 0);
        }
    }
    return graph_apply(g, op, settings, inputs, output);
}

static void rotary_gradient(step_graph *g, const graph_node *node)
{
    rotation_settings back = *SETTINGS_OF(rotation_settings, &node->signature);
    back.direction = -1;
    tensor_view dy = gradient_of(g, node_output(node, 0));
    view_list inputs = INPUTS(dy, node_input(node, ROTARY_TABLE));
    gradient_add(g, node_input(node, ROTARY_X),
                 graph_apply(g, node->op, (op_settings){&back, sizeof back}, inputs, dy.type));
}

static const op_def ROTARY_WITH_OWN_TABLE = {.name = "rotary",
                                             .input_roles = "rr",
                                             .output_roles = "r",
                                             .replaceable = INPUT_BIT(ROTARY_X),
                                             .gradient = rotary_gradient};

/* All samples share a table of one sample's length. If positions are given, or if that table is over the
 * slice limit, there is a row for each token instead, and the table is sliced along with x. */
static void rotary_expand(expansion *e)
{
    step_graph *g = e->graph;
    const rotary_settings *settings = SETTINGS_OF(rotary_settings, e);
    tensor_view x = layer_activation(e, ROTARY_X);
    int64_t length = x.type.dims[1];
    tensor_type type = TYPE(TRAINRT_F32, length, x.type.dims[2] / settings->heads);
    x = as_rows(x);
    tensor_view positions = as_vector(layer_input(e, LAYER_POSITIONS));
    if (!is_present(positions) && type_bytes(&type) > e->options->slice_limit_bytes) {
        positions = apply_once(g, &OP_POSITIONS, OP_SETTINGS(positions_settings, length), (view_list){0},
                               TYPE(TRAINRT_I32, x.type.dims[0]));
    }
    bool has_own_table = is_present(positions);
    type.dims[0] = has_own_table ? x.type.dims[0] : length;
    tensor_view table =
        apply_once(g, has_own_table ? &ROTARY_TABLE_OP : &WHOLE_TABLE_OP,
                   (op_settings){&settings->scaling, sizeof settings->scaling}, INPUTS(positions), type);
    layer_set_result(e, 0,
                     graph_apply(g, has_own_table ? &ROTARY_WITH_OWN_TABLE : &OP_ROTARY,
                                 OP_SETTINGS(rotation_settings, 1, has_own_table), INPUTS(x, table), x.type));
}

#define SCALING(field, ...) SETTING_NAMED(#field, rotary_settings, scaling.field, __VA_ARGS__)
#define COUNT_RANGE 0, 1e15, "at least 0, and finite"

const op_def OP_ROTARY = {
    .name = "rotary",
    .inputs = "x B x S x C, [positions B x S]",
    .summary = "Turns the two halves of each head by the position, which is 0, 1, 2... unless it is given. "
               "`factor` slows all frequencies; with "
               "`original_context`, only the low ones, as in Llama 3.",
    .required_inputs = 1,
    .most_inputs = 2,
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
