/* Attention. Backward makes the probabilities again, from a log-sum-exp that is kept for each query. */
#include "ops/layers/attention.h"

#include <inttypes.h>

#include "base/text.h"
#include "ops/layers/shared.h"

extern const op_def OP_ATTENTION;

/* Each product of sequence x sequence x width, of which a causal mask spares half. */
static double attention_product_flops(const op_signature *signature, const tensor_type *y)
{
    bool is_causal = SETTINGS_OF(attention_settings, signature)->causal != 0;
    return (is_causal ? 1 : 2) * (double)type_elements(y) * (double)y->dims[1];
}

static double attention_flops(const op_signature *signature)
{
    return 2 * attention_product_flops(signature, &signature->outputs[0]);
}

static double attention_backward_flops(const op_signature *signature)
{
    return 5 * attention_product_flops(signature, &signature->inputs[ATTENTION_BACKWARD_Y]);
}

static void append_variant(const op_signature *signature, char *text, size_t capacity)
{
    if (SETTINGS_OF(attention_settings, signature)->probability > 0) {
        text_append(text, capacity, " dropout");
    }
}

static const op_def ATTENTION_BACKWARD = {.name = "attention_backward",
                                          .input_roles = "rrrrs",
                                          .output_roles = "r",
                                          .op_class = OP_CLASS_ATTENTION,
                                          .flops = attention_backward_flops,
                                          .append_variant = append_variant};

static trainrt_status attention_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *qkv = &query->inputs[ATTENTION_QKV];
    TRY(shape_expect_dtype(qkv, "its input", TRAINRT_F32, 3, error));
    attention_settings *settings = query->settings;
    if (settings->key_heads == SETTING_UNSET) {
        settings->key_heads = settings->heads;
    }
    int64_t all_heads = settings->heads + 2 * settings->key_heads;
    if (settings->heads % settings->key_heads != 0 || qkv->dims[2] % all_heads != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "a width of %" PRId64 " does not divide into %" PRId64 " heads that share %" PRId64
                    " of keys and values",
                    qkv->dims[2], settings->heads, settings->key_heads);
    }
    if (settings->sliding_window != 0 && settings->causal == 0) {
        return FAIL(error, TRAINRT_INVALID, "a sliding window needs causal attention");
    }
    if (settings->sliding_window >= qkv->dims[1]) {
        settings->sliding_window = 0; /* it hides nothing */
    }
    query->results[0] =
        TYPE(TRAINRT_F32, qkv->dims[0], qkv->dims[1], qkv->dims[2] / all_heads * settings->heads);
    return TRAINRT_OK;
}

static void attention_expand(expansion *e)
{
    tensor_view qkv = layer_activation(e, ATTENTION_QKV);
    attention_settings settings = *SETTINGS_OF(attention_settings, e);
    settings.probability = program_trains(e->options) ? settings.probability : 0;
    tensor_view controls = settings.probability > 0 ? graph_controls(e->graph) : NO_VIEW;
    tensor_type lse = TYPE(TRAINRT_F32, qkv.type.dims[0], settings.heads, qkv.type.dims[1]);
    graph_node *node = graph_emit(e->graph, &OP_ATTENTION, (op_settings){&settings, sizeof settings},
                                  INPUTS(qkv, controls), OUTPUTS(layer_result_type(e), lse));
    layer_set_result(e, 0, node_output(node, 0));
}

static void attention_gradient(step_graph *g, const graph_node *node)
{
    tensor_view qkv = node_input(node, ATTENTION_QKV);
    tensor_view y = node_output(node, 0);
    view_list inputs =
        INPUTS(gradient_of(g, y), qkv, y, node_output(node, 1), node_input(node, ATTENTION_CONTROLS));
    gradient_add(g, qkv, graph_apply(g, &ATTENTION_BACKWARD, node->signature.settings, inputs, qkv.type));
}

const op_def OP_ATTENTION = {
    .name = "attention",
    .inputs = "qkv B x S x C",
    .summary = "Self-attention over all heads' queries, then keys, then values. `key_heads` is `heads` "
               "unless it is given, a `sliding_window` of 0 is none, and `probability` is dropout's.",
    .required_inputs = 1,
    .most_inputs = 1,
    .settings = SETTINGS_DEF(attention_settings,
                             SETTING(attention_settings, heads, SETTING_REQUIRED, WHOLE_BETWEEN(1, 65536)),
                             SETTING(attention_settings, key_heads, SETTING_UNSET, WHOLE_BETWEEN(1, 65536)),
                             SETTING(attention_settings, causal, 0, ZERO_OR_ONE),
                             SETTING(attention_settings, sliding_window, 0, WHOLE_FROM(0)),
                             SETTING(attention_settings, probability, 0, FROM_ZERO_BELOW_ONE)),
    .shape = attention_shape,
    .expand = attention_expand,
    .input_roles = "rs",
    .output_roles = "rr",
    .op_class = OP_CLASS_ATTENTION,
    .flops = attention_flops,
    .append_variant = append_variant,
    .gradient = attention_gradient,
};
