/* Cross-entropy, of given logits or of a linear head whose logits never exist all at once. */
#include "ops/layers/loss.h"

#include "base/size.h"
#include "ops/layers/shared.h"

extern const op_def OP_CROSS_ENTROPY, OP_LINEAR;

enum { MOST_CLASSES = 1 << 24 };
enum { RESULT_LOSS, RESULT_CORRECT, RESULT_COUNT };

/* The logits of one chunk of tokens. Fewer tokens at a time would go through the head's weight more often. */
#define LARGEST_CHUNK_BYTES (128 * MIB)

static const op_def COUNT_TARGETS = {.name = "count_targets", .input_roles = "rb", .output_roles = "+"};
static const op_def SOFTMAX_STATISTICS = {.name = "softmax_statistics",
                                          .input_roles = "rrr",
                                          .output_roles = "r",
                                          .replaceable = INPUT_BIT(SOFTMAX_EARLIER)};
static const op_def LOSS_BACKWARD = {.name = "cross_entropy_backward",
                                     .input_roles = "rrrss",
                                     .output_roles = "r",
                                     .replaceable = INPUT_BIT(LOSS_BACKWARD_LOGITS)};

/* The gradient passes over the statistics, to each tile of logits that went into them. */
static void loss_gradient(step_graph *g, const graph_node *node)
{
    tensor_view dloss = gradient_of(g, node_output(node, 0));
    tensor_view statistics = node_input(node, LOSS_STATISTICS);
    for (tensor_view link = statistics; is_present(link);) {
        const graph_node *tile = g->tensors[link.tensor]->producer;
        tensor_view logits = node_input(tile, SOFTMAX_LOGITS);
        if (gradient_wanted(g, logits)) {
            view_list inputs = INPUTS(logits, node_input(node, LOSS_TARGETS), statistics,
                                      node_input(node, LOSS_COUNT), dloss);
            graph_node *backward =
                graph_emit(g, &LOSS_BACKWARD, NO_OP_SETTINGS, inputs, OUTPUTS(logits.type));
            backward->signature.position = tile->signature.position;
            gradient_add(g, logits, node_output(backward, 0));
        }
        link = node_input(tile, SOFTMAX_EARLIER);
    }
    gradient_add(g, node_input(node, LOSS_BASE), dloss);
}

/* The three results, to which chunks of rows are added. */
typedef struct {
    tensor_view loss;
    tensor_view correct;
    tensor_view count;
} loss_totals;

static loss_totals begin_totals(step_graph *g, tensor_view targets)
{
    return (loss_totals){.count = graph_apply(g, &COUNT_TARGETS, NO_OP_SETTINGS, INPUTS(targets, NO_VIEW),
                                              TYPE(TRAINRT_F32, 1))};
}

static tensor_view add_tile(step_graph *g, tensor_view statistics, tensor_view logits, tensor_view targets,
                            int64_t first_class)
{
    graph_node *tile = graph_emit(g, &SOFTMAX_STATISTICS, NO_OP_SETTINGS, INPUTS(logits, targets, statistics),
                                  OUTPUTS(TYPE(TRAINRT_F32, logits.type.dims[0], STATISTIC_COUNT)));
    tile->signature.position.first_class = first_class;
    return node_output(tile, 0);
}

static void add_chunk(step_graph *g, loss_totals *totals, tensor_view statistics, tensor_view targets)
{
    tensor_type scalar = totals->count.type;
    graph_node *node = graph_emit(g, &OP_CROSS_ENTROPY, NO_OP_SETTINGS,
                                  INPUTS(statistics, targets, totals->count, totals->loss, totals->correct),
                                  OUTPUTS(scalar, scalar));
    totals->loss = node_output(node, 0);
    totals->correct = node_output(node, 1);
    g->tensors[totals->correct.tensor]->needs_gradient = false;
}

static void set_results(expansion *e, const loss_totals *totals)
{
    layer_set_result(e, RESULT_LOSS, totals->loss);
    layer_set_result(e, RESULT_CORRECT, totals->correct);
    layer_set_result(e, RESULT_COUNT, totals->count);
}

/* There is a target for each row of the first input. */
static trainrt_status loss_shape(shape_query *query, int32_t targets_index, int64_t classes,
                                 trainrt_error *error)
{
    TRY(shape_like_input(query, error));
    tensor_type targets = query->inputs[0];
    if (targets.rank < 2 || classes > MOST_CLASSES) {
        return FAIL(error, TRAINRT_INVALID, "it takes rows of at most %d classes", MOST_CLASSES);
    }
    targets.dtype = TRAINRT_I32;
    targets.dims[--targets.rank] = 0;
    for (int32_t i = RESULT_LOSS; i <= RESULT_COUNT; i++) {
        query->results[i] = TYPE(TRAINRT_F32, 1);
    }
    return shape_expect(&query->inputs[targets_index], "the targets", targets, error);
}

/* ---- cross_entropy ---- */

static trainrt_status cross_entropy_shape(shape_query *query, trainrt_error *error)
{
    return loss_shape(query, 1, type_last_dim(&query->inputs[0]), error);
}

static void cross_entropy_expand(expansion *e)
{
    step_graph *g = e->graph;
    tensor_view logits = as_rows(layer_input(e, 0));
    tensor_view targets = as_vector(layer_input(e, 1));
    loss_totals totals = begin_totals(g, targets);
    add_chunk(g, &totals, add_tile(g, NO_VIEW, logits, targets, 0), targets);
    layer_limit_ids(e, 1, logits.type.dims[1], false);
    set_results(e, &totals);
}

const op_def OP_CROSS_ENTROPY = {
    .name = "cross_entropy",
    .inputs = "logits, targets",
    .summary = "Cross-entropy along the last axis. Negative targets are ignored. The three results are "
               "scalars: the mean loss, the number of right guesses and the number of targets.",
    .required_inputs = 2,
    .most_inputs = 2,
    .shape = cross_entropy_shape,
    .expand = cross_entropy_expand,
    .input_roles = "rrsbb",
    .output_roles = "++",
    .gradient = loss_gradient,
};

/* ---- linear_cross_entropy ---- */

enum { HEAD_X, HEAD_WEIGHT, HEAD_TARGETS, HEAD_BIAS, HEAD_ROWS, HEAD_REDIRECTS };

/* Its exponential is 0, and its product with the number of any row is finite. */
#define HIDDEN_LOGIT (-1e30)

static trainrt_status head_shape(shape_query *query, trainrt_error *error)
{
    const tensor_type *weight = &query->inputs[HEAD_WEIGHT];
    tensor_type expected = TYPE(TRAINRT_F32, weight->dims[0], type_last_dim(&query->inputs[HEAD_X]));
    TRY(shape_expect(weight, "the weight", expected, error));
    TRY(shape_expect(&query->inputs[HEAD_BIAS], "the bias", TYPE(TRAINRT_F32, weight->dims[0]), error));
    TRY(shape_expect_replaced_rows(query, HEAD_WEIGHT, HEAD_ROWS, error));
    if (type_is_present(&query->inputs[HEAD_ROWS]) && type_is_present(&query->inputs[HEAD_BIAS])) {
        return FAIL(error, TRAINRT_INVALID, "it takes a bias or replaced rows, not both");
    }
    return loss_shape(query, HEAD_TARGETS, weight->dims[0], error);
}

static int64_t tokens_per_chunk(const expansion *e, int64_t classes)
{
    int64_t chunk_bytes = 2 * size_min(e->options->slice_limit_bytes, LARGEST_CHUNK_BYTES / 2);
    int64_t tokens = 1;
    while (dtype_storage_bytes(e->options->dtype, 2 * tokens * classes) <= chunk_bytes) {
        tokens *= 2;
    }
    return tokens;
}

/* Rows that replace some of the weight's are classes after its last. A bias hides those that they replace. */
static product_weights head_weights(expansion *e)
{
    step_graph *g = e->graph;
    product_weights head = layer_product_weights(e, HEAD_WEIGHT, HEAD_BIAS);
    if (e->layer->inputs[HEAD_ROWS] == NO_VALUE) {
        return head;
    }
    tensor_view redirects = layer_input(e, HEAD_REDIRECTS);
    tensor_view bias = as_vector(emit_scale(g, as_rows(redirects), HIDDEN_LOGIT));
    view_list biases = emit_split(g, bias, head.weights.items[0].type.dims[0]);
    view_list rows = layer_slices(e, HEAD_ROWS, e->options->dtype);
    int32_t own = head.weights.count;
    int32_t count = own + rows.count;
    product_weights continued = {{GRAPH_ARRAY(g, tensor_view, count), count},
                                 GRAPH_ARRAY(g, tensor_view, count)};
    for (int32_t i = 0; i < count; i++) {
        continued.weights.items[i] = i < own ? head.weights.items[i] : rows.items[i - own];
        continued.biases[i] = i < own ? biases.items[i] : NO_VIEW;
    }
    return continued;
}

static tensor_view chunk_statistics(step_graph *g, tensor_view x, product_weights head, tensor_view targets)
{
    view_list weights = head.weights;
    tensor_view statistics = NO_VIEW;
    int64_t first_class = 0;
    for (int32_t i = 0; i < weights.count; i++) {
        int64_t classes = weights.items[i].type.dims[0];
        tensor_view logits =
            graph_apply(g, &OP_LINEAR, NO_OP_SETTINGS, INPUTS(x, weights.items[i], head.biases[i], NO_VIEW),
                        TYPE(x.type.dtype, x.type.dims[0], classes));
        statistics = add_tile(g, statistics, logits, targets, first_class);
        first_class += classes;
    }
    return statistics;
}

/* When this is the loss that is trained, its gradient is known from the start. So each chunk is
 * differentiated at once, and its logits die before the next chunk's are made. */
static void head_expand(expansion *e)
{
    step_graph *g = e->graph;
    tensor_view x = as_rows(layer_activation(e, HEAD_X));
    tensor_view targets = layer_redirect_ids(e, as_vector(layer_input(e, HEAD_TARGETS)), HEAD_ROWS);
    product_weights weights = head_weights(e);
    int64_t classes = e->model->values[e->layer->inputs[HEAD_WEIGHT]].type.dims[0];
    view_list x_chunks = emit_split(g, x, tokens_per_chunk(e, classes));
    view_list target_chunks = emit_split(g, targets, tokens_per_chunk(e, classes));

    loss_totals totals = begin_totals(g, targets);
    for (int32_t i = 0; i < x_chunks.count; i++) {
        int32_t first_node = g->node_count;
        tensor_view statistics = chunk_statistics(g, x_chunks.items[i], weights, target_chunks.items[i]);
        add_chunk(g, &totals, statistics, target_chunks.items[i]);
        if (layer_is_trained_loss(e)) {
            autodiff_early(g, totals.loss, first_node);
        }
    }
    layer_limit_ids(e, HEAD_TARGETS, classes, false);
    set_results(e, &totals);
}

const op_def OP_LINEAR_CROSS_ENTROPY = {
    .name = "linear_cross_entropy",
    .inputs = "x, weight V x C, targets, [bias], [rows K x C], [redirects V]",
    .summary = "A linear head and its cross_entropy, with that op's results, which never holds all the "
               "logits. It takes either a bias, or `rows` and `redirects` as embedding does.",
    .required_inputs = 3,
    .most_inputs = HEAD_REDIRECTS + 1,
    .shape = head_shape,
    .expand = head_expand,
};
