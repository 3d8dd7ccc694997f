/* Attention. Backward makes the probabilities again, from a log-sum-exp that is kept for each query. */
#include "ops/layers/attention.h"

#include <inttypes.h>

#include "base/size.h"
#include "base/text.h"
#include "ops/layers/shared.h"

extern const op_def OP_ATTENTION;

/* ---- Costs ---- */

/* The integral of min(max(x, 0), keys) up to `end`. */
static double ramp_area(double end, double keys)
{
    double rising = fmin(fmax(end, 0), keys);
    return rising * rising / 2 + keys * fmax(end - keys, 0);
}

/* The part of queries x keys that lies below the line key = query + offset. */
static double area_below(const attention_layout *layout, int64_t offset)
{
    return ramp_area((double)(layout->queries + offset), (double)layout->keys) -
           ramp_area((double)offset, (double)layout->keys);
}

/* Of one product over the pairs that the mask leaves. Ranges are data, so they count as hiding nothing. */
static double product_flops(const op_signature *signature)
{
    const attention_settings *settings = SETTINGS_OF(attention_settings, signature);
    attention_layout layout = attention_layout_of(signature);
    double pairs = settings->causal != 0 ? area_below(&layout, settings->offset)
                                         : (double)layout.queries * (double)layout.keys;
    if (settings->sliding_window != 0) {
        pairs -= area_below(&layout, settings->offset - settings->sliding_window);
    }
    return 2 * pairs * (double)(layout.batch * settings->heads * layout.width);
}

static double attention_flops(const op_signature *signature)
{
    return 2 * product_flops(signature);
}

static double attention_backward_flops(const op_signature *signature)
{
    return 5 * product_flops(signature);
}

static void append_variant(const op_signature *signature, char *text, size_t capacity)
{
    const attention_settings *settings = SETTINGS_OF(attention_settings, signature);
    text_append(text, capacity, "%s%s%s", settings->probability > 0 ? " dropout" : "",
                settings->soft_cap > 0 ? " capped" : "",
                type_is_present(&signature->inputs[ATTENTION_RANGES]) ? " ranges" : "");
}

/* ---- Shapes. Both kinds of input give the width of a head. ---- */

static trainrt_status check_packed(const tensor_type *qkv, attention_settings *settings, int64_t *width,
                                   trainrt_error *error)
{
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
    *width = qkv->dims[2] / all_heads;
    return TRAINRT_OK;
}

static trainrt_status check_separate(const tensor_type *inputs, attention_settings *settings, int64_t *width,
                                     trainrt_error *error)
{
    const tensor_type *q = &inputs[ATTENTION_Q];
    const tensor_type *k = &inputs[ATTENTION_K];
    TRY(shape_expect_dtype(k, "k", TRAINRT_F32, 3, error));
    if (q->dims[2] % settings->heads != 0) {
        return FAIL(error, TRAINRT_INVALID, "a width of %" PRId64 " does not divide into %" PRId64 " heads",
                    q->dims[2], settings->heads);
    }
    *width = q->dims[2] / settings->heads;
    if (settings->key_heads == SETTING_UNSET) {
        settings->key_heads = size_max(k->dims[2] / *width, 1);
    }
    if (settings->heads % settings->key_heads != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "%" PRId64 " heads cannot share %" PRId64 " heads of keys and values evenly",
                    settings->heads, settings->key_heads);
    }
    tensor_type expected = TYPE(TRAINRT_F32, q->dims[0], k->dims[1], settings->key_heads * *width);
    TRY(shape_expect(k, "k", expected, error));
    return shape_expect(&inputs[ATTENTION_V], "v", expected, error);
}

static trainrt_status settle_mask(attention_settings *settings, int64_t queries, int64_t keys,
                                  trainrt_error *error)
{
    if (settings->causal == 0) {
        if (settings->sliding_window != 0 || settings->offset > 0) {
            return FAIL(error, TRAINRT_INVALID, "%s needs causal attention",
                        settings->sliding_window != 0 ? "a sliding window" : "an offset");
        }
        settings->offset = 0;
    } else if (settings->offset == SETTING_UNSET) {
        settings->offset = keys - queries;
    }
    if (settings->sliding_window >= queries + settings->offset) {
        settings->sliding_window = 0; /* it hides nothing */
    }
    return TRAINRT_OK;
}

static trainrt_status attention_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *inputs = query->inputs;
    const tensor_type *q = &inputs[ATTENTION_Q];
    attention_settings *settings = query->settings;
    bool is_packed = !type_is_present(&inputs[ATTENTION_K]);
    if (is_packed == type_is_present(&inputs[ATTENTION_V])) {
        return FAIL(error, TRAINRT_INVALID, "it takes k and v together, or neither");
    }
    TRY(shape_expect_dtype(q, is_packed ? "its input" : "q", TRAINRT_F32, 3, error));
    int64_t width = 0;
    TRY(is_packed ? check_packed(q, settings, &width, error)
                  : check_separate(inputs, settings, &width, error));
    TRY(shape_expect(&inputs[ATTENTION_RANGES], "the ranges", TYPE(TRAINRT_I32, q->dims[0], q->dims[1], 2),
                     error));
    TRY(settle_mask(settings, q->dims[1], inputs[is_packed ? ATTENTION_Q : ATTENTION_K].dims[1], error));
    if (settings->scale == SETTING_UNSET) {
        settings->scale = 1 / sqrt((double)width); /* so the scores' variance does not grow with the width */
    }
    settings->sample_queries = q->dims[1];
    query->results[0] = TYPE(TRAINRT_F32, q->dims[0], q->dims[1], settings->heads * width);
    return TRAINRT_OK;
}

/* ---- Nodes ---- */

/* Tiles cut queries and keys at different rows, so they cannot share a tensor. */
static void unpack(step_graph *g, const attention_settings *settings, tensor_view *parts)
{
    tensor_type packed = parts[ATTENTION_Q].type;
    int64_t width = packed.dims[2] / (settings->heads + 2 * settings->key_heads);
    const int64_t widths[] = {settings->heads * width, settings->key_heads * width,
                              settings->key_heads * width};
    view_list columns = emit_columns(g, parts[ATTENTION_Q], widths, COUNT_OF(widths));
    for (int32_t i = 0; i < columns.count; i++) {
        parts[i] = viewed_as(columns.items[i], TYPE(packed.dtype, packed.dims[0], packed.dims[1], widths[i]));
    }
}

static void attention_expand(expansion *e)
{
    step_graph *g = e->graph;
    attention_settings settings = *SETTINGS_OF(attention_settings, e);
    settings.probability = program_trains(e->options) ? settings.probability : 0;
    tensor_view inputs[ATTENTION_LSE_BASE + 1] = {0};
    for (int32_t i = ATTENTION_Q; i <= ATTENTION_V; i++) {
        inputs[i] = layer_activation(e, i);
    }
    inputs[ATTENTION_RANGES] = layer_input(e, ATTENTION_RANGES);
    inputs[ATTENTION_CONTROLS] = settings.probability > 0 ? graph_controls(g) : NO_VIEW;
    tensor_type q = inputs[ATTENTION_Q].type;
    if (!is_present(inputs[ATTENTION_K]) && type_bytes(&q) / q.dims[0] > e->options->slice_limit_bytes) {
        unpack(g, &settings, inputs);
    }
    tensor_type lse = TYPE(TRAINRT_F32, q.dims[0], settings.heads, q.dims[1]);
    graph_node *node = graph_emit(g, &OP_ATTENTION, (op_settings){&settings, sizeof settings},
                                  (view_list){inputs, COUNT_OF(inputs)}, OUTPUTS(layer_result_type(e), lse));
    layer_set_result(e, 0, node_output(node, 0));
}

static const op_def ATTENTION_BACKWARD = {.name = "attention_backward",
                                          .input_roles = "rrrrsr",
                                          .output_roles = "r",
                                          .op_class = OP_CLASS_ATTENTION,
                                          .flops = attention_backward_flops,
                                          .append_variant = append_variant};

static void attention_gradient(step_graph *g, const graph_node *node)
{
    tensor_view inputs[ATTENTION_BACKWARD_DV_BASE + 1] = {0};
    for (int32_t i = ATTENTION_Q; i <= ATTENTION_CONTROLS; i++) {
        inputs[i] = node_input(node, i);
    }
    inputs[ATTENTION_BACKWARD_DY] = gradient_of(g, node_output(node, 0));
    inputs[ATTENTION_BACKWARD_Y] = node_output(node, 0);
    inputs[ATTENTION_BACKWARD_LSE] = node_output(node, 1);
    graph_node *backward =
        graph_emit(g, &ATTENTION_BACKWARD, node->signature.settings, (view_list){inputs, COUNT_OF(inputs)},
                   OUTPUTS(inputs[ATTENTION_Q].type, inputs[ATTENTION_K].type, inputs[ATTENTION_V].type));
    for (int32_t i = ATTENTION_Q; i <= ATTENTION_V; i++) {
        gradient_add(g, inputs[i], node_output(backward, i));
    }
}

const op_def OP_ATTENTION = {
    .name = "attention",
    .inputs = "q B x S x C, [k B x L x E], [v B x L x E], [ranges B x S x 2]",
    .summary =
        "Attention over all heads. Without k and v, q holds the queries, then the keys, then the values, "
        "and `key_heads` is `heads` unless it is given. `ranges` has for each query the first key that "
        "it may see and the one after the last; a query that sees none gives zeros. If `causal`, query "
        "i sees no key after i + `offset`, which is L - S unless it is given. `scale` is 1 / sqrt(a "
        "head's width) unless it is given, a `sliding_window` or `soft_cap` of 0 is none, and "
        "`probability` is dropout's.",
    .required_inputs = 1,
    .most_inputs = ATTENTION_RANGES + 1,
    .settings = SETTINGS_DEF(attention_settings,
                             SETTING(attention_settings, heads, SETTING_REQUIRED, WHOLE_BETWEEN(1, 65536)),
                             SETTING(attention_settings, key_heads, SETTING_UNSET, WHOLE_BETWEEN(1, 65536)),
                             SETTING(attention_settings, causal, 0, ZERO_OR_ONE),
                             SETTING(attention_settings, sliding_window, 0, WHOLE_FROM(0)),
                             SETTING(attention_settings, probability, 0, FROM_ZERO_BELOW_ONE),
                             SETTING(attention_settings, offset, SETTING_UNSET, WHOLE_FROM(0)),
                             SETTING(attention_settings, scale, SETTING_UNSET, ABOVE_ZERO),
                             SETTING(attention_settings, soft_cap, 0, NOT_NEGATIVE)),
    .shape = attention_shape,
    .expand = attention_expand,
    .input_roles = "rrrrs",
    .output_roles = "rr",
    .op_class = OP_CLASS_ATTENTION,
    .flops = attention_flops,
    .append_variant = append_variant,
    .gradient = attention_gradient,
};
