/* Attention, and the rotation that tells it positions. */
#include <inttypes.h>

#include "ops/layers/layers.h"

/* ---- rotary: turning back is its backward ---- */

static const op_def ROTARY_TABLE_OP = {.name = "rotary_table", .input_roles = "", .output_roles = "s"};

static trainrt_status rotary_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *x = &query->inputs[ROTARY_X];
    op_attributes *attributes = query->attributes;
    TRY(shape_expect_kind(x, "x", TRAINRT_F32, 3, error));
    if (x->dims[2] % (2 * attributes->heads) != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "a width of %" PRId64 " does not divide into %" PRId64 " heads of pairs", x->dims[2],
                    attributes->heads);
    }
    attributes->rotary.factor = attributes->value;
    if (attributes->rotary.factor < 1e-6 || attributes->rotary.high_factor <= attributes->rotary.low_factor) {
        return FAIL(error, TRAINRT_INVALID, "factor must be above 0, and high_factor above low_factor");
    }
    query->results[0] = *x;
    return TRAINRT_OK;
}

static bool same_scaling(const rotary_scaling *a, const rotary_scaling *b)
{
    return a->theta == b->theta && a->factor == b->factor && a->original_context == b->original_context &&
           a->low_factor == b->low_factor && a->high_factor == b->high_factor;
}

/* All layers of a model share one. The nearest layer before this one has it, if any does. */
static operand rotary_table(step_graph *g, const rotary_scaling *scaling, tensor_type type)
{
    for (int32_t i = g->node_count - 1; i >= 0; i--) {
        operand table = g->nodes[i]->op == &OP_ROTARY ? node_input(g->nodes[i], ROTARY_TABLE) : NO_OPERAND;
        if (type_equal(&table.type, &type) &&
            same_scaling(&g->tensors[table.tensor]->producer->signature.attributes.rotary, scaling)) {
            return table;
        }
    }
    return graph_apply(g, &ROTARY_TABLE_OP, &(op_attributes){.rotary = *scaling}, (operand_list){0}, type);
}

static void rotary_expand(expansion *e)
{
    operand x = layer_activation(e, ROTARY_X);
    tensor_type type = TYPE(TRAINRT_F32, x.type.dims[1], x.type.dims[2] / e->attributes.heads);
    operand table = rotary_table(e->graph, &e->attributes.rotary, type);
    x = as_rows(x);
    layer_set_result(
        e, 0, graph_apply(e->graph, &OP_ROTARY, &(op_attributes){.value = 1}, INPUTS(x, table), x.type));
}

static void rotary_gradient(step_graph *g, const graph_node *node)
{
    operand dy = gradient_of(g, node_output(node, 0));
    operand_list inputs = INPUTS(dy, node_input(node, ROTARY_TABLE));
    gradient_add(g, node_input(node, ROTARY_X),
                 graph_apply(g, &OP_ROTARY, &(op_attributes){.value = -1}, inputs, dy.type));
}

const op_def OP_ROTARY = {
    .name = "rotary",
    .required_inputs = 1,
    .most_inputs = 1,
    .settings = (const trainrt_setting[]){{"heads", SETTING_REQUIRED},
                                          {"theta", 10000},
                                          {"factor", 1},
                                          {"original_context", 0},
                                          {"low_factor", 1},
                                          {"high_factor", 4},
                                          {0}},
    .shape = rotary_shape,
    .expand = rotary_expand,
    .input_roles = "rs",
    .output_roles = "r",
    .replaceable = INPUT_BIT(ROTARY_X),
    .gradient = rotary_gradient,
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
    op_attributes *attributes = query->attributes;
    if (attributes->key_heads == SETTING_UNSET) {
        attributes->key_heads = attributes->heads;
    }
    int64_t all_heads = attributes->heads + 2 * attributes->key_heads;
    if (attributes->heads % attributes->key_heads != 0 || qkv->dims[2] % all_heads != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "a width of %" PRId64 " does not divide into %" PRId64 " heads that share %" PRId64
                    " of keys and values",
                    qkv->dims[2], attributes->heads, attributes->key_heads);
    }
    if (attributes->sliding_window != 0 && attributes->causal == 0) {
        return FAIL(error, TRAINRT_INVALID, "a sliding window needs causal attention");
    }
    if (attributes->sliding_window >= qkv->dims[1]) {
        attributes->sliding_window = 0; /* it hides nothing */
    }
    query->results[0] =
        TYPE(TRAINRT_F32, qkv->dims[0], qkv->dims[1], qkv->dims[2] / all_heads * attributes->heads);
    return TRAINRT_OK;
}

static void attention_expand(expansion *e)
{
    operand qkv = layer_activation(e, ATTENTION_QKV);
    e->attributes.probability = program_trains(e->options) ? e->attributes.probability : 0;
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
    .settings = (const trainrt_setting[]){{"heads", SETTING_REQUIRED},
                                          {"key_heads", SETTING_UNSET},
                                          {"causal", 0},
                                          {"sliding_window", 0},
                                          {"probability", 0},
                                          {0}},
    .shape = attention_shape,
    .expand = attention_expand,
    .input_roles = "rs",
    .output_roles = "rr",
    .kind = OP_ATTENTION,
    .flops = attention_flops,
    .gradient = attention_gradient,
};
