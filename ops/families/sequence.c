/* Ops on sequences of tokens: embeddings, positions and attention. */
#include <inttypes.h>
#include <math.h>

#include "ops/families/families.h"

/* ---- embedding: each slice of the table adds the rows that it holds ---- */

static const op_def EMBEDDING_BACKWARD = {
    .name = "embedding_backward", .input_roles = "rrb", .output_roles = "+"};

static trainrt_status embedding_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *ids = &query->inputs[EMBEDDING_IDS];
    const tensor_type *table = &query->inputs[EMBEDDING_TABLE];
    TRY(shape_expect_kind(ids, "the ids", TRAINRT_I32, 0, error));
    TRY(shape_expect_kind(table, "the table", TRAINRT_F32, 2, error));
    if (ids->rank == TRAINRT_MAX_RANK) {
        return FAIL(error, TRAINRT_INVALID, "the ids must have fewer than %d axes", TRAINRT_MAX_RANK);
    }
    tensor_type *y = &query->results[0];
    *y = *ids;
    y->dtype = TRAINRT_F32;
    y->dims[y->rank++] = table->dims[1];
    return shape_expect(&query->inputs[EMBEDDING_BASE], "the residual", *y, error);
}

static void embedding_expand(expansion *e)
{
    operand ids = as_vector(layer_input(e, EMBEDDING_IDS));
    operand y = as_rows(layer_activation(e, EMBEDDING_BASE));
    operand_list tables = layer_slices(e, EMBEDDING_TABLE, TRAINRT_F32);
    tensor_type type = TYPE(e->options->dtype, ids.type.dims[0], tables.items[0].type.dims[1]);
    op_attributes attributes = {0};
    for (int32_t i = 0; i < tables.count; i++) {
        y = graph_apply(e->graph, &OP_EMBEDDING, &attributes, INPUTS(ids, tables.items[i], y), type);
        attributes.first_class += tables.items[i].type.dims[0];
    }
    layer_limit_ids(e, EMBEDDING_IDS, attributes.first_class, true);
    layer_set_result(e, 0, y);
}

static void embedding_gradient(step_graph *g, const graph_node *node)
{
    operand dy = gradient_of(g, node_output(node, 0));
    operand table = node_input(node, EMBEDDING_TABLE);
    if (gradient_wanted(g, table)) {
        operand_list inputs =
            INPUTS(dy, node_input(node, EMBEDDING_IDS), gradient_take(g, table, TRAINRT_F32));
        gradient_add(g, table,
                     graph_apply(g, &EMBEDDING_BACKWARD, &node->signature.attributes, inputs, table.type));
    }
    gradient_add(g, node_input(node, EMBEDDING_BASE), dy);
}

const op_def OP_EMBEDDING = {
    .name = "embedding",
    .required_inputs = 2,
    .most_inputs = 3,
    .shape = embedding_shape,
    .expand = embedding_expand,
    .input_roles = "rsr",
    .output_roles = "r",
    .replaceable = INPUT_BIT(EMBEDDING_BASE),
    .gradient = embedding_gradient,
};

/* ---- positions ---- */

static trainrt_status positions_shape(shape_query *query, trainrt_error *error)
{
    query->results[0] = query->inputs[0];
    return shape_expect_kind(&query->inputs[0], "the ids", TRAINRT_I32, 0, error);
}

static void positions_expand(expansion *e)
{
    operand ids = layer_input(e, 0);
    op_attributes attributes = {.count = type_last_dim(&ids.type)};
    layer_set_result(
        e, 0, graph_apply(e->graph, &OP_POSITIONS, &attributes, (operand_list){0}, as_vector(ids).type));
}

const op_def OP_POSITIONS = {
    .name = "positions",
    .required_inputs = 1,
    .most_inputs = 1,
    .shape = positions_shape,
    .expand = positions_expand,
    .input_roles = "",
    .output_roles = "r",
};

/* ---- attention: backward makes the probabilities again from a log-sum-exp for each query ---- */

/* Each product of sequence x sequence x width, of which a causal mask spares half. */
static double attention_product_flops(const op_signature *signature, const tensor_type *y)
{
    return (signature->attributes.causal != 0 ? 1 : 2) * (double)type_elements(y) * (double)y->dims[1];
}

static double attention_flops(const op_signature *signature)
{
    return 2 * attention_product_flops(signature, &signature->outputs[0]);
}

static double attention_backward_flops(const op_signature *signature)
{
    return 5 * attention_product_flops(signature, &signature->inputs[ATTENTION_BACKWARD_Y]);
}

static const op_def ATTENTION_BACKWARD = {.name = "attention_backward",
                                          .input_roles = "rrrrs",
                                          .output_roles = "r",
                                          .kind = OP_ATTENTION,
                                          .flops = attention_backward_flops};

static trainrt_status attention_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *qkv = &query->inputs[ATTENTION_QKV];
    TRY(shape_expect_kind(qkv, "its input", TRAINRT_F32, 3, error));
    if (qkv->dims[2] % (3 * query->attributes->heads) != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "a width of %" PRId64 " does not divide into 3 x %" PRId64 " heads", qkv->dims[2],
                    query->attributes->heads);
    }
    query->results[0] = TYPE(TRAINRT_F32, qkv->dims[0], qkv->dims[1], qkv->dims[2] / 3);
    return TRAINRT_OK;
}

static void attention_expand(expansion *e)
{
    operand qkv = layer_activation(e, ATTENTION_QKV);
    e->attributes.probability = e->options->training ? e->attributes.probability : 0;
    operand controls = e->attributes.probability > 0 ? graph_controls(e->graph) : NO_OPERAND;
    tensor_type lse = TYPE(TRAINRT_F32, qkv.type.dims[0], e->attributes.heads, qkv.type.dims[1]);
    graph_node *node = graph_emit(e->graph, &OP_SELF_ATTENTION, &e->attributes, INPUTS(qkv, controls),
                                  OUTPUTS(layer_result_type(e), lse));
    layer_set_result(e, 0, node_output(node, 0));
}

static void attention_gradient(step_graph *g, const graph_node *node)
{
    operand qkv = node_input(node, ATTENTION_QKV);
    operand y = node_output(node, 0);
    operand_list inputs =
        INPUTS(gradient_of(g, y), qkv, y, node_output(node, 1), node_input(node, ATTENTION_CONTROLS));
    gradient_add(g, qkv, graph_apply(g, &ATTENTION_BACKWARD, &node->signature.attributes, inputs, qkv.type));
}

const op_def OP_SELF_ATTENTION = {
    .name = "attention",
    .required_inputs = 1,
    .most_inputs = 1,
    .settings = (const trainrt_setting[]){{"heads", NAN}, {"causal", 0}, {"probability", 0}, {0}},
    .shape = attention_shape,
    .expand = attention_expand,
    .input_roles = "rs",
    .output_roles = "rr",
    .kind = OP_ATTENTION,
    .flops = attention_flops,
    .gradient = attention_gradient,
};
