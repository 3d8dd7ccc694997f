/* Attention on cuDNN's fused kernels, which it picks when it recognises the equations in a graph.
 *
 * The backward graph writes the queries' gradient directly. The other form, which gathers it in f32, uses
 * atomics and yet carries no note that it is not deterministic. The direct form keeps the scores' gradient in
 * its workspace, so it runs on a few samples or heads at a time. */
#include <float.h>

#include "base/memory.h"
#include "ops/kernels/cuda/attention.h"
#include "ops/kernels/cuda/dnn.h"

#define ALIGNMENT_BYTES 16
#define SCORE_TILE 128 /* cuDNN pads the scores' gradient to at most a multiple of this */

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

struct fused_attention {
    attention_shape shape;
    even_groups samples;
    even_groups key_heads; /* of one sample; they are split only if a group has a single sample */
    dnn_graph *graph;
    int64_t row_sums_at;
    int64_t workspace_bytes;
};

/* Of all the heads that share one head of keys. */
static int64_t score_gradient_bytes(const attention_shape *shape)
{
    int64_t padded = size_round_up(shape->sequence, SCORE_TILE);
    return shape->sharing * padded * padded * dtype_element_bytes(TRAINRT_BF16);
}

bool fused_attention_suits(const cuda_context *context, const attention_shape *shape)
{
    /* Until 9.16, cuDNN's backward pass needs a padding mask for a sequence that ends within a tile. */
    int64_t sequence_multiple = cudnnGetVersion() >= 91600 ? 8 : SCORE_TILE;
    bool fits = !shape->backward || score_gradient_bytes(shape) <= context->settings.workspace_limit_bytes;
    return shape->dtype == TRAINRT_BF16 && shape->head_size % 8 == 0 && shape->head_size <= 128 &&
           shape->sequence % sequence_multiple == 0 && shape->window == 0 && fits;
}

static int64_t group_heads(const fused_attention *self)
{
    return self->key_heads.size * self->shape.sharing;
}

/* Every tensor of the graphs is [samples, heads, rows, columns]. */
static dnn_layout dense(const fused_attention *self, cudnnDataType_t type, int64_t rows, int64_t columns)
{
    int64_t heads = group_heads(self);
    return (dnn_layout){type,
                        {self->samples.size, heads, rows, columns},
                        {heads * rows * columns, rows * columns, columns, 1}};
}

static dnn_layout transposed(dnn_layout layout)
{
    return (dnn_layout){layout.type,
                        {layout.dims[0], layout.dims[1], layout.dims[3], layout.dims[2]},
                        {layout.strides[0], layout.strides[1], layout.strides[3], layout.strides[2]}};
}

/* Some heads of a tensor that has `row_heads` for each position. */
static dnn_layout interleaved(const fused_attention *self, int64_t heads, int64_t row_heads)
{
    const attention_shape *shape = &self->shape;
    int64_t row_elements = row_heads * shape->head_size;
    return (dnn_layout){CUDNN_DATA_BFLOAT16,
                        {self->samples.size, heads, shape->sequence, shape->head_size},
                        {shape->sequence * row_elements, shape->head_size, row_elements, 1}};
}

static dnn_layout query_layout(const fused_attention *self)
{
    return interleaved(self, group_heads(self), qkv_heads(&self->shape));
}

/* Of the values too. */
static dnn_layout key_layout(const fused_attention *self)
{
    return interleaved(self, self->key_heads.size, qkv_heads(&self->shape));
}

static dnn_layout y_layout(const fused_attention *self)
{
    return interleaved(self, group_heads(self), self->shape.heads);
}

static dnn_layout score_layout(const fused_attention *self, cudnnDataType_t type)
{
    return dense(self, type, self->shape.sequence, self->shape.sequence);
}

static dnn_layout column_layout(const fused_attention *self)
{
    return dense(self, CUDNN_DATA_FLOAT, self->shape.sequence, 1);
}

static dnn_tensor slot_tensor(const fused_attention *self, int32_t slot, dnn_layout layout)
{
    return dnn_operand(self->graph, slot, layout, ALIGNMENT_BYTES);
}

static dnn_tensor new_scores(const fused_attention *self, cudnnDataType_t type)
{
    return dnn_virtual(self->graph, score_layout(self, type));
}

static dnn_tensor new_column(const fused_attention *self)
{
    return dnn_virtual(self->graph, column_layout(self));
}

static dnn_tensor combine(const fused_attention *self, cudnnPointwiseMode_t mode, dnn_tensor scores,
                          dnn_tensor other)
{
    return dnn_binary(self->graph, mode, scores, other, new_scores(self, CUDNN_DATA_FLOAT));
}

static dnn_tensor exponential(const fused_attention *self, dnn_tensor scores)
{
    return dnn_unary(self->graph, CUDNN_POINTWISE_EXP, scores, new_scores(self, CUDNN_DATA_FLOAT));
}

static dnn_tensor pair_up(const fused_attention *self, dnn_tensor rows, dnn_tensor columns)
{
    return dnn_matmul(self->graph, rows, columns, new_scores(self, CUDNN_DATA_FLOAT));
}

static dnn_tensor masked(const fused_attention *self, dnn_tensor scores)
{
    if (!self->shape.causal) {
        return scores;
    }
    dnn_graph *graph = self->graph;
    dnn_tensor query = dnn_positions(graph, scores, 2, new_scores(self, CUDNN_DATA_INT32));
    dnn_tensor key = dnn_positions(graph, scores, 3, new_scores(self, CUDNN_DATA_INT32));
    dnn_tensor visible =
        dnn_binary(graph, CUDNN_POINTWISE_CMP_GE, query, key, new_scores(self, CUDNN_DATA_BOOLEAN));
    dnn_tensor hidden = dnn_constant(graph, cudnnGetVersion() >= 91000 ? -INFINITY : -FLT_MAX);
    return dnn_select(graph, visible, scores, hidden, new_scores(self, CUDNN_DATA_FLOAT));
}

static void describe_forward(const fused_attention *self)
{
    dnn_graph *graph = self->graph;
    dnn_tensor queries = slot_tensor(self, SLOT_QUERIES, query_layout(self));
    dnn_tensor keys = slot_tensor(self, SLOT_KEYS, transposed(key_layout(self)));
    dnn_tensor values = slot_tensor(self, SLOT_VALUES, key_layout(self));
    dnn_tensor y = slot_tensor(self, SLOT_Y, y_layout(self));
    dnn_tensor lse = slot_tensor(self, SLOT_LSE, column_layout(self));
    dnn_tensor scale = dnn_constant(graph, attention_scale(&self->shape));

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
static void multiply_for_keys(const fused_attention *self, dnn_tensor scores, dnn_tensor rows,
                              dnn_tensor result)
{
    dnn_graph *graph = self->graph;
    dnn_tensor turned =
        dnn_view(graph, scores, dnn_virtual(graph, transposed(score_layout(self, CUDNN_DATA_BFLOAT16))));
    if (self->shape.sharing == 1) {
        dnn_matmul(graph, turned, rows, result);
        return;
    }
    dnn_layout of_each_head = dense(self, CUDNN_DATA_BFLOAT16, self->shape.sequence, self->shape.head_size);
    dnn_reduce(graph, CUDNN_REDUCE_TENSOR_ADD,
               dnn_matmul(graph, turned, rows, dnn_virtual(graph, of_each_head)), result);
}

/* The sums of dy * y along rows. The pattern has a factor for dropout even where there is none. */
static dnn_tensor describe_row_sums(const fused_attention *self, dnn_tensor dy)
{
    dnn_graph *graph = self->graph;
    dnn_tensor y = slot_tensor(self, SLOT_Y, y_layout(self));
    dnn_tensor products =
        dnn_virtual(graph, dense(self, CUDNN_DATA_FLOAT, self->shape.sequence, self->shape.head_size));
    dnn_binary(graph, CUDNN_POINTWISE_MUL, dy, y, products);
    dnn_tensor sums = dnn_reduce(graph, CUDNN_REDUCE_TENSOR_ADD, products, new_column(self));
    dnn_tensor kept_share = dnn_constant(graph, 1.0F);
    return dnn_binary(graph, CUDNN_POINTWISE_MUL, sums, kept_share,
                      slot_tensor(self, SLOT_ROW_SUMS, column_layout(self)));
}

static void describe_backward(const fused_attention *self)
{
    dnn_graph *graph = self->graph;
    dnn_layout part = key_layout(self);
    dnn_tensor queries = slot_tensor(self, SLOT_QUERIES, query_layout(self));
    dnn_tensor keys = slot_tensor(self, SLOT_KEYS, transposed(part));
    dnn_tensor values = slot_tensor(self, SLOT_VALUES, transposed(part));
    dnn_tensor lse = slot_tensor(self, SLOT_LSE, column_layout(self));
    dnn_tensor dy = slot_tensor(self, SLOT_DY, y_layout(self));
    dnn_tensor dqueries = slot_tensor(self, SLOT_DQUERIES, query_layout(self));
    dnn_tensor dkeys = slot_tensor(self, SLOT_DKEYS, part);
    dnn_tensor dvalues = slot_tensor(self, SLOT_DVALUES, part);
    dnn_tensor scale = dnn_constant(graph, attention_scale(&self->shape));
    dnn_tensor row_sums = describe_row_sums(self, dy);

    dnn_tensor scores = combine(self, CUDNN_POINTWISE_MUL, pair_up(self, queries, keys), scale);
    dnn_tensor weights = exponential(self, masked(self, combine(self, CUDNN_POINTWISE_SUB, scores, lse)));
    multiply_for_keys(self, weights, dy, dvalues);

    dnn_tensor gradient = combine(self, CUDNN_POINTWISE_SUB, pair_up(self, dy, values), row_sums);
    gradient = combine(self, CUDNN_POINTWISE_MUL, gradient, weights);
    gradient = combine(self, CUDNN_POINTWISE_MUL, gradient, scale);
    multiply_for_keys(self, gradient, queries, dkeys);
    dnn_matmul(graph, gradient, dnn_view(graph, keys, dnn_virtual(graph, part)), dqueries);
}

static trainrt_status plan(fused_attention *self, const cuda_context *context, bool *found,
                           trainrt_error *error)
{
    const attention_shape *shape = &self->shape;
    int64_t limit_bytes = context->settings.workspace_limit_bytes;
    int64_t key_heads = shape->heads / shape->sharing;
    int64_t most_key_heads =
        shape->backward ? limit_bytes / score_gradient_bytes(shape) : shape->batch * key_heads;
    self->samples = group_evenly(shape->batch, most_key_heads / key_heads);
    self->key_heads = group_evenly(key_heads, most_key_heads);

    TRY(dnn_graph_create(context, &self->graph, error));
    if (shape->backward) {
        describe_backward(self);
    } else {
        describe_forward(self);
    }
    dnn_wishes wishes = {.allows_tensor_cores = true, .workspace_limit_bytes = 2 * limit_bytes};
    TRY(dnn_choose_engine(self->graph, wishes, found, error));
    workspace_take(&self->workspace_bytes, dnn_workspace_bytes(self->graph));
    if (shape->backward) {
        int64_t rows = self->samples.size * group_heads(self) * shape->sequence;
        self->row_sums_at = workspace_take(&self->workspace_bytes, rows * dtype_element_bytes(TRAINRT_F32));
    }
    return TRAINRT_OK;
}

trainrt_status fused_attention_create(const cuda_context *context, const attention_shape *shape,
                                      fused_attention **fused, trainrt_error *error)
{
    *fused = NULL;
    fused_attention *self = NEW(fused_attention);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    self->shape = *shape;
    bool found = false;
    trainrt_status status = plan(self, context, &found, error);
    if (status == TRAINRT_OK && found) {
        *fused = self;
        return TRAINRT_OK;
    }
    if (status == TRAINRT_OK) {
        cuda_log(context, TRAINRT_NOTE,
                 "cuDNN has no deterministic fused %s attention here, so the plain path runs",
                 shape->backward ? "backward" : "forward");
    }
    fused_attention_destroy(self);
    return status;
}

void fused_attention_destroy(fused_attention *fused)
{
    if (fused != NULL) {
        dnn_graph_destroy(fused->graph);
        memory_free(fused);
    }
}

int64_t fused_attention_workspace_bytes(const fused_attention *fused)
{
    return fused->workspace_bytes;
}

static trainrt_status run_group(const fused_attention *self, const attention_call *call, int64_t sample,
                                int64_t head, trainrt_error *error)
{
    const attention_shape *shape = &self->shape;
    int64_t head_bytes = shape->head_size * dtype_element_bytes(TRAINRT_BF16);
    int64_t first_row = sample * shape->sequence;
    int64_t y_at = (first_row * shape->heads + head) * head_bytes;
    int64_t lse_at = (sample * shape->heads + head) * shape->sequence * dtype_element_bytes(TRAINRT_F32);

    void *addresses[SLOT_COUNT] = {
        [SLOT_Y] = offset_by(call->y, y_at), [SLOT_LSE] = offset_by(call->lse, lse_at)};
    for (int part = QUERIES; part < QKV_PARTS; part++) {
        int64_t at = (first_row * qkv_heads(shape) + qkv_head(shape, part, head)) * head_bytes;
        addresses[SLOT_QUERIES + part] = offset_by(call->qkv, at);
        addresses[SLOT_DQUERIES + part] = shape->backward ? offset_by(call->dqkv, at) : NULL;
    }
    if (shape->backward) {
        addresses[SLOT_DY] = offset_by(call->dy, y_at);
        addresses[SLOT_ROW_SUMS] = offset_by(call->workspace, self->row_sums_at);
    }
    return dnn_run(self->graph, addresses, call->workspace, error);
}

trainrt_status fused_attention_run(const fused_attention *fused, const attention_call *call,
                                   trainrt_error *error)
{
    for (int64_t samples = 0; samples < fused->samples.count; samples++) {
        for (int64_t heads = 0; heads < fused->key_heads.count; heads++) {
            TRY(run_group(fused, call, group_start(&fused->samples, samples),
                          group_start(&fused->key_heads, heads) * fused->shape.sharing, error));
        }
    }
    return TRAINRT_OK;
}
