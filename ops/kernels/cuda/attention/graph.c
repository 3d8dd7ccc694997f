/* The equations of attention, spelled so that cuDNN recognises them and picks its fused kernels.
 *
 * The backward graph writes the queries' gradient directly. The other form, which gathers it in f32, uses
 * atomics and yet carries no note that it is not deterministic. */
#include "ops/kernels/cuda/attention/graph.h"

#include <float.h>
#include <math.h>

#define ALIGNMENT_BYTES 16

enum {
    SLOT_QUERIES,
    SLOT_KEYS,
    SLOT_VALUES,
    SLOT_Y,
    SLOT_LSE,
    SLOT_DY,
    SLOT_DQUERIES,
    SLOT_DKEYS,
    SLOT_DVALUES,
    SLOT_ROW_SUMS,
    SLOT_COUNT
};

static int64_t group_heads(const attention_graph *self)
{
    return self->key_heads * attention_sharing(self->problem);
}

/* Every tensor of the graphs is [samples, heads, rows, columns]. */
static dnn_layout dense(const attention_graph *self, cudnnDataType_t type, int64_t rows, int64_t columns)
{
    int64_t heads = group_heads(self);
    return (dnn_layout){
        type, {self->samples, heads, rows, columns}, {heads * rows * columns, rows * columns, columns, 1}};
}

static dnn_layout transposed(dnn_layout layout)
{
    return (dnn_layout){layout.type,
                        {layout.dims[0], layout.dims[1], layout.dims[3], layout.dims[2]},
                        {layout.strides[0], layout.strides[1], layout.strides[3], layout.strides[2]}};
}

static dnn_layout viewed(const attention_graph *self, const head_view *view, int64_t heads, int64_t rows)
{
    return (dnn_layout){CUDNN_DATA_BFLOAT16,
                        {self->samples, heads, rows, self->problem->layout.width},
                        {view->sample_stride, view->head_stride, view->row_stride, 1}};
}

static dnn_layout like_queries(const attention_graph *self, const head_view *view)
{
    return viewed(self, view, group_heads(self), self->form.queries);
}

static dnn_layout like_keys(const attention_graph *self, const head_view *view)
{
    return viewed(self, view, self->key_heads, self->form.keys);
}

static dnn_layout score_layout(const attention_graph *self, cudnnDataType_t type)
{
    return dense(self, type, self->form.queries, self->form.keys);
}

static dnn_layout column_layout(const attention_graph *self)
{
    return dense(self, CUDNN_DATA_FLOAT, self->form.queries, 1);
}

static dnn_tensor slot_tensor(const attention_graph *self, int32_t slot, dnn_layout layout)
{
    return dnn_operand(self->graph, slot, layout, ALIGNMENT_BYTES);
}

static dnn_tensor new_scores(const attention_graph *self, cudnnDataType_t type)
{
    return dnn_virtual(self->graph, score_layout(self, type));
}

static dnn_tensor new_column(const attention_graph *self)
{
    return dnn_virtual(self->graph, column_layout(self));
}

static dnn_tensor combine(const attention_graph *self, cudnnPointwiseMode_t mode, dnn_tensor scores,
                          dnn_tensor other)
{
    return dnn_binary(self->graph, mode, scores, other, new_scores(self, CUDNN_DATA_FLOAT));
}

static dnn_tensor exponential(const attention_graph *self, dnn_tensor scores)
{
    return dnn_unary(self->graph, CUDNN_POINTWISE_EXP, scores, new_scores(self, CUDNN_DATA_FLOAT));
}

static dnn_tensor pair_up(const attention_graph *self, dnn_tensor rows, dnn_tensor columns)
{
    return dnn_matmul(self->graph, rows, columns, new_scores(self, CUDNN_DATA_FLOAT));
}

enum { QUERY_AXIS = 2, KEY_AXIS = 3 };

static dnn_tensor positions(const attention_graph *self, dnn_tensor scores, int64_t axis)
{
    return dnn_positions(self->graph, scores, axis, new_scores(self, CUDNN_DATA_INT32));
}

static dnn_tensor shifted(const attention_graph *self, dnn_tensor index, cudnnPointwiseMode_t mode,
                          int64_t by)
{
    dnn_tensor distance = dnn_integer(self->graph, (int32_t)by);
    return dnn_binary(self->graph, mode, index, distance, new_scores(self, CUDNN_DATA_INT32));
}

static dnn_tensor hide_unless(const attention_graph *self, dnn_tensor scores, dnn_tensor left,
                              cudnnPointwiseMode_t comparison, dnn_tensor right)
{
    dnn_graph *graph = self->graph;
    dnn_tensor visible = dnn_binary(graph, comparison, left, right, new_scores(self, CUDNN_DATA_BOOLEAN));
    dnn_tensor hidden = dnn_constant(graph, cudnnGetVersion() >= 91000 ? -INFINITY : -FLT_MAX);
    return dnn_select(graph, visible, scores, hidden, new_scores(self, CUDNN_DATA_FLOAT));
}

/* cuDNN skips hidden tiles only if the masks are built from just these steps and types. */
static dnn_tensor masked(const attention_graph *self, dnn_tensor scores)
{
    const piece_form *form = &self->form;
    if (form->causal) {
        dnn_tensor query = positions(self, scores, QUERY_AXIS);
        dnn_tensor key = positions(self, scores, KEY_AXIS);
        if (form->keys != form->queries) {
            query = shifted(self, query, CUDNN_POINTWISE_ADD, form->keys);
            query = shifted(self, query, CUDNN_POINTWISE_SUB, form->queries);
        }
        scores = hide_unless(self, scores, query, CUDNN_POINTWISE_CMP_GE, key);
    }
    if (form->reach != 0) {
        dnn_tensor query = positions(self, scores, QUERY_AXIS);
        dnn_tensor key = positions(self, scores, KEY_AXIS);
        key = combine(self, CUDNN_POINTWISE_ADD, key, dnn_constant(self->graph, (float)form->reach));
        scores = hide_unless(self, scores, key, CUDNN_POINTWISE_CMP_GT, query);
    }
    return scores;
}

static void describe_forward(const attention_graph *self, const attention_call *call)
{
    dnn_graph *graph = self->graph;
    dnn_tensor queries = slot_tensor(self, SLOT_QUERIES, like_queries(self, &call->parts[ATTENTION_Q]));
    dnn_tensor keys = slot_tensor(self, SLOT_KEYS, transposed(like_keys(self, &call->parts[ATTENTION_K])));
    dnn_tensor values = slot_tensor(self, SLOT_VALUES, like_keys(self, &call->parts[ATTENTION_V]));
    dnn_tensor y = slot_tensor(self, SLOT_Y, like_queries(self, &call->results[0]));
    dnn_tensor lse = slot_tensor(self, SLOT_LSE, column_layout(self));
    dnn_tensor scale = dnn_constant(graph, (float)self->problem->settings.scale);

    dnn_tensor scores = masked(self, combine(self, CUDNN_POINTWISE_MUL, pair_up(self, queries, keys), scale));
    dnn_tensor maximum = dnn_reduce(graph, CUDNN_REDUCE_TENSOR_MAX, scores, new_column(self));
    dnn_tensor powers = exponential(self, combine(self, CUDNN_POINTWISE_SUB, scores, maximum));
    dnn_tensor sum = dnn_reduce(graph, CUDNN_REDUCE_TENSOR_ADD, powers, new_column(self));
    dnn_binary(graph, CUDNN_POINTWISE_ADD, maximum,
               dnn_unary(graph, CUDNN_POINTWISE_LOG, sum, new_column(self)), lse);
    dnn_tensor weights =
        dnn_binary(graph, CUDNN_POINTWISE_DIV, powers, sum, new_scores(self, CUDNN_DATA_BFLOAT16));
    dnn_matmul(graph, weights, values, y);
}

/* result = scores' rows, summed over the heads that share their keys. */
static void multiply_for_keys(const attention_graph *self, dnn_tensor scores, dnn_tensor rows,
                              dnn_tensor result)
{
    dnn_graph *graph = self->graph;
    dnn_tensor turned =
        dnn_view(graph, scores, dnn_virtual(graph, transposed(score_layout(self, CUDNN_DATA_BFLOAT16))));
    if (attention_sharing(self->problem) == 1) {
        dnn_matmul(graph, turned, rows, result);
        return;
    }
    dnn_layout of_each_head = dense(self, CUDNN_DATA_BFLOAT16, self->form.keys, self->problem->layout.width);
    dnn_reduce(graph, CUDNN_REDUCE_TENSOR_ADD,
               dnn_matmul(graph, turned, rows, dnn_virtual(graph, of_each_head)), result);
}

/* The sums of dy * y along rows. The pattern has a factor for dropout even where there is none. */
static dnn_tensor describe_row_sums(const attention_graph *self, const attention_call *call, dnn_tensor dy)
{
    dnn_graph *graph = self->graph;
    dnn_tensor y = slot_tensor(self, SLOT_Y, like_queries(self, &call->y));
    dnn_tensor products =
        dnn_virtual(graph, dense(self, CUDNN_DATA_FLOAT, self->form.queries, self->problem->layout.width));
    dnn_binary(graph, CUDNN_POINTWISE_MUL, dy, y, products);
    dnn_tensor sums = dnn_reduce(graph, CUDNN_REDUCE_TENSOR_ADD, products, new_column(self));
    dnn_tensor kept_share = dnn_constant(graph, 1.0F);
    return dnn_binary(graph, CUDNN_POINTWISE_MUL, sums, kept_share,
                      slot_tensor(self, SLOT_ROW_SUMS, column_layout(self)));
}

static void describe_backward(const attention_graph *self, const attention_call *call)
{
    dnn_graph *graph = self->graph;
    dnn_layout key_layout = like_keys(self, &call->parts[ATTENTION_K]);
    dnn_tensor queries = slot_tensor(self, SLOT_QUERIES, like_queries(self, &call->parts[ATTENTION_Q]));
    dnn_tensor keys = slot_tensor(self, SLOT_KEYS, transposed(key_layout));
    dnn_tensor values =
        slot_tensor(self, SLOT_VALUES, transposed(like_keys(self, &call->parts[ATTENTION_V])));
    dnn_tensor lse = slot_tensor(self, SLOT_LSE, column_layout(self));
    dnn_tensor dy = slot_tensor(self, SLOT_DY, like_queries(self, &call->dy));
    dnn_tensor dqueries = slot_tensor(self, SLOT_DQUERIES, like_queries(self, &call->results[ATTENTION_Q]));
    dnn_tensor dkeys = slot_tensor(self, SLOT_DKEYS, like_keys(self, &call->results[ATTENTION_K]));
    dnn_tensor dvalues = slot_tensor(self, SLOT_DVALUES, like_keys(self, &call->results[ATTENTION_V]));
    dnn_tensor scale = dnn_constant(graph, (float)self->problem->settings.scale);
    dnn_tensor row_sums = describe_row_sums(self, call, dy);

    dnn_tensor scores = combine(self, CUDNN_POINTWISE_MUL, pair_up(self, queries, keys), scale);
    dnn_tensor weights = exponential(self, masked(self, combine(self, CUDNN_POINTWISE_SUB, scores, lse)));
    multiply_for_keys(self, weights, dy, dvalues);

    dnn_tensor gradient = combine(self, CUDNN_POINTWISE_SUB, pair_up(self, dy, values), row_sums);
    gradient = combine(self, CUDNN_POINTWISE_MUL, gradient, weights);
    gradient = combine(self, CUDNN_POINTWISE_MUL, gradient, scale);
    multiply_for_keys(self, gradient, queries, dkeys);
    dnn_matmul(graph, gradient, dnn_view(graph, keys, dnn_virtual(graph, key_layout)), dqueries);
}

void attention_graph_describe(const attention_graph *self, const attention_call *call)
{
    if (self->problem->backward) {
        describe_backward(self, call);
    } else {
        describe_forward(self, call);
    }
}

trainrt_status attention_graph_run(const attention_graph *self, const attention_call *call, void *row_sums,
                                   trainrt_error *error)
{
    void *addresses[SLOT_COUNT] = {[SLOT_Y] = self->problem->backward ? call->y.data : call->results[0].data,
                                   [SLOT_LSE] = call->lse.data,
                                   [SLOT_DY] = call->dy.data,
                                   [SLOT_ROW_SUMS] = row_sums};
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        addresses[SLOT_QUERIES + part] = call->parts[part].data;
        addresses[SLOT_DQUERIES + part] = call->results[part].data;
    }
    return dnn_run(self->graph, addresses, call->workspace, error);
}
