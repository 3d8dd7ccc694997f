/* Attention as batched matrix products, a group of heads and a block of queries at a time.
 *
 * Only one block's scores exist at once, and a block leaves out the keys that none of its queries sees. */
#include "base/memory.h"
#include "ops/kernels/cuda/attention_steps.h"
#include "ops/kernels/cuda/matmul.h"

#define BLOCK_QUERIES 128
#define ROW_ALIGNMENT_BYTES 16

/* The three shapes of product that a block needs, with the forward pass's or the backward pass's operands. */
typedef struct {
    matmul *pair_up;     /* queries keys', or dy values' */
    matmul *for_queries; /* weights values, or score_gradient keys */
    matmul *for_keys;    /* weights' dy, or score_gradient' queries */
} block_products;

struct plain_attention {
    const cuda_context *context;
    attention_shape shape;
    even_groups groups; /* of heads of keys */
    int64_t group_heads;
    int64_t padded_head_size;
    int64_t block_count;
    block_products *products;

    /* Offsets into the workspace, which begins with cuBLAS's. */
    int64_t qkv_at;
    int64_t dy_at;
    int64_t results_at; /* y or dqkv, in f32 */
    int64_t scores_at;
    int64_t weights_at;
    int64_t weight_gradient_at;
    int64_t score_gradient_at;
    int64_t workspace_bytes;
};

static int64_t first_key_of(const plain_attention *self, int64_t block)
{
    return self->shape.window > 0 ? size_max(block * BLOCK_QUERIES + 1 - self->shape.window, 0) : 0;
}

static int64_t keys_of(const plain_attention *self, int64_t block)
{
    int64_t sequence = self->shape.sequence;
    return (self->shape.causal ? size_min((block + 1) * BLOCK_QUERIES, sequence) : sequence) -
           first_key_of(self, block);
}

static query_block block_of(const plain_attention *self, int64_t block)
{
    return (query_block){.group = {.shape = self->shape,
                                   .head_count = self->group_heads,
                                   .padded_head_size = self->padded_head_size},
                         .first_query = block * BLOCK_QUERIES,
                         .query_count = size_min(BLOCK_QUERIES, self->shape.sequence - block * BLOCK_QUERIES),
                         .first_key = first_key_of(self, block),
                         .padded_keys = size_round_up(keys_of(self, block), ATTENTION_ROW_MULTIPLE)};
}

static matmul_operand head_matrix(const plain_attention *self, trainrt_dtype dtype, bool transposed)
{
    return (matmul_operand){dtype, transposed, self->padded_head_size,
                            self->shape.sequence * self->padded_head_size};
}

static matmul_operand score_matrix(const query_block *block, trainrt_dtype dtype, bool transposed)
{
    return (matmul_operand){dtype, transposed, block->padded_keys, block->query_count * block->padded_keys};
}

static trainrt_status create_products(plain_attention *self, int64_t index, trainrt_error *error)
{
    block_products *products = &self->products[index];
    query_block block = block_of(self, index);
    trainrt_dtype dtype = self->shape.dtype;
    matmul_problem problem = {.rows = block.query_count,
                              .columns = keys_of(self, index),
                              .depth = self->padded_head_size,
                              .batch = self->group_heads,
                              .left = head_matrix(self, dtype, false),
                              .right = head_matrix(self, dtype, true),
                              .result = score_matrix(&block, TRAINRT_F32, false),
                              .alignment_bytes = ROW_ALIGNMENT_BYTES};
    TRY(matmul_create(self->context, &problem, &products->pair_up, error));

    problem.columns = self->padded_head_size;
    problem.depth = keys_of(self, index);
    problem.left = score_matrix(&block, dtype, false);
    problem.right = head_matrix(self, dtype, false);
    problem.result = head_matrix(self, TRAINRT_F32, false);
    TRY(matmul_create(self->context, &problem, &products->for_queries, error));
    if (!self->shape.backward) {
        return TRAINRT_OK;
    }

    problem.rows = keys_of(self, index);
    problem.depth = block.query_count;
    problem.left.transposed = true;
    problem.has_base = true;
    return matmul_create(self->context, &problem, &products->for_keys, error);
}

/* Sets the offsets for a group of `heads`, and returns the workspace's size. */
static int64_t lay_out(plain_attention *self, int64_t heads, int64_t cublas_bytes)
{
    const attention_shape *shape = &self->shape;
    int64_t element_bytes = dtype_element_bytes(shape->dtype);
    int64_t f32_bytes = dtype_element_bytes(TRAINRT_F32);
    int64_t part_elements = heads * shape->sequence * self->padded_head_size;
    int64_t most_keys =
        shape->window > 0 ? size_min(shape->window + BLOCK_QUERIES, shape->sequence) : shape->sequence;
    int64_t score_elements =
        heads * size_min(BLOCK_QUERIES, shape->sequence) * size_round_up(most_keys, ATTENTION_ROW_MULTIPLE);
    bool is_f32 = shape->dtype == TRAINRT_F32;

    int64_t bytes = 0;
    workspace_take(&bytes, cublas_bytes);
    self->qkv_at = workspace_take(&bytes, QKV_PARTS * part_elements * element_bytes);
    self->results_at = workspace_take(&bytes, (shape->backward ? QKV_PARTS : 1) * part_elements * f32_bytes);
    self->scores_at = workspace_take(&bytes, score_elements * f32_bytes);
    self->weights_at = is_f32 ? self->scores_at : workspace_take(&bytes, score_elements * element_bytes);
    if (shape->backward) {
        self->dy_at = workspace_take(&bytes, part_elements * element_bytes);
        self->weight_gradient_at = workspace_take(&bytes, score_elements * f32_bytes);
        self->score_gradient_at =
            is_f32 ? self->weight_gradient_at : workspace_take(&bytes, score_elements * element_bytes);
    }
    return bytes;
}

static trainrt_status plan(plain_attention *self, trainrt_error *error)
{
    const attention_shape *shape = &self->shape;
    self->padded_head_size = size_round_up(shape->head_size, ATTENTION_ROW_MULTIPLE);
    int64_t most_heads = self->context->settings.workspace_limit_bytes / lay_out(self, 1, 0);
    self->groups = group_evenly(shape->batch * shape->heads / shape->sharing,
                                size_min(most_heads, UINT16_MAX) / shape->sharing);
    self->group_heads = self->groups.size * shape->sharing;

    int64_t block_count = size_divide_up(shape->sequence, BLOCK_QUERIES);
    self->products = NEW_ARRAY(block_products, block_count);
    if (self->products == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    self->block_count = block_count;
    int64_t cublas_bytes = 0;
    for (int64_t index = 0; index < block_count; index++) {
        TRY(create_products(self, index, error));
        const block_products *products = &self->products[index];
        const matmul *all[] = {products->pair_up, products->for_queries, products->for_keys};
        for (size_t i = 0; i < COUNT_OF(all) && all[i] != NULL; i++) {
            cublas_bytes = size_max(cublas_bytes, matmul_workspace_bytes(all[i]));
        }
    }
    self->workspace_bytes = lay_out(self, self->group_heads, cublas_bytes);
    return TRAINRT_OK;
}

trainrt_status plain_attention_create(const cuda_context *context, const attention_shape *shape,
                                      plain_attention **plain, trainrt_error *error)
{
    plain_attention *self = NEW(plain_attention);
    if (self == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    *self = (plain_attention){.context = context, .shape = *shape};
    trainrt_status status = plan(self, error);
    if (status != TRAINRT_OK) {
        plain_attention_destroy(self);
        return status;
    }
    *plain = self;
    return TRAINRT_OK;
}

void plain_attention_destroy(plain_attention *plain)
{
    if (plain == NULL) {
        return;
    }
    for (int64_t index = 0; index < plain->block_count; index++) {
        matmul_destroy(plain->products[index].pair_up);
        matmul_destroy(plain->products[index].for_queries);
        matmul_destroy(plain->products[index].for_keys);
    }
    memory_free(plain->products);
    memory_free(plain);
}

int64_t plain_attention_workspace_bytes(const plain_attention *plain)
{
    return plain->workspace_bytes;
}

/* One block of one group, on its way through. */
typedef struct {
    const plain_attention *plain;
    const attention_call *call;
    const block_products *products;
    query_block block;
} block_work;

/* The address of a row of the first head, in one part of the gathered heads at `at`. */
static void *head_row(const block_work *work, int64_t at, trainrt_dtype dtype, int64_t part, int64_t row)
{
    const plain_attention *plain = work->plain;
    int64_t rows_before = part * plain->group_heads * plain->shape.sequence + row;
    return offset_by(work->call->workspace,
                     at + rows_before * plain->padded_head_size * dtype_element_bytes(dtype));
}

static void *operand_row(const block_work *work, int64_t part, int64_t row)
{
    return head_row(work, work->plain->qkv_at, work->plain->shape.dtype, part, row);
}

static void *result_row(const block_work *work, int64_t part, int64_t row)
{
    return head_row(work, work->plain->results_at, TRAINRT_F32, part, row);
}

static trainrt_status multiply(const block_work *work, matmul *product, float scale, const void *left,
                               const void *right, void *result, trainrt_error *error)
{
    matmul_call call = {.scale = scale,
                        .left = left,
                        .right = right,
                        .base = result,
                        .result = result,
                        .workspace = work->call->workspace};
    return matmul_run(work->plain->context, product, &call, error);
}

static trainrt_status finish_forward(const block_work *work, trainrt_error *error)
{
    const query_block *block = &work->block;
    TRY(attention_softmax(work->plain->context, block, work->call, error));
    return multiply(work, work->products->for_queries, 1.0F, block->weights,
                    operand_row(work, VALUES, block->first_key), result_row(work, 0, block->first_query),
                    error);
}

static trainrt_status finish_backward(const block_work *work, trainrt_error *error)
{
    const query_block *block = &work->block;
    const block_products *products = work->products;
    const void *dy = head_row(work, work->plain->dy_at, work->plain->shape.dtype, 0, block->first_query);
    TRY(multiply(work, products->pair_up, 1.0F, dy, operand_row(work, VALUES, block->first_key),
                 block->weight_gradient, error));
    TRY(attention_softmax_backward(work->plain->context, block, work->call, error));
    TRY(multiply(work, products->for_keys, 1.0F, block->weights, dy,
                 result_row(work, VALUES, block->first_key), error));
    TRY(multiply(work, products->for_keys, 1.0F, block->score_gradient,
                 operand_row(work, QUERIES, block->first_query), result_row(work, KEYS, block->first_key),
                 error));
    return multiply(work, products->for_queries, 1.0F, block->score_gradient,
                    operand_row(work, KEYS, block->first_key), result_row(work, QUERIES, block->first_query),
                    error);
}

static trainrt_status run_block(const plain_attention *self, const attention_call *call, int64_t first_head,
                                int64_t index, trainrt_error *error)
{
    block_work work = {self, call, &self->products[index], block_of(self, index)};
    query_block *block = &work.block;
    block->group.first_head = first_head;
    block->scores = offset_by(call->workspace, self->scores_at);
    block->weights = offset_by(call->workspace, self->weights_at);
    block->weight_gradient = offset_by(call->workspace, self->weight_gradient_at);
    block->score_gradient = offset_by(call->workspace, self->score_gradient_at);
    TRY(multiply(&work, work.products->pair_up, attention_scale(&self->shape),
                 operand_row(&work, QUERIES, block->first_query), operand_row(&work, KEYS, block->first_key),
                 block->scores, error));
    return self->shape.backward ? finish_backward(&work, error) : finish_forward(&work, error);
}

static trainrt_status run_group(const plain_attention *self, const attention_call *call, int64_t first_head,
                                trainrt_error *error)
{
    const cuda_context *context = self->context;
    void *results = offset_by(call->workspace, self->results_at);
    head_group group = {self->shape, first_head, self->group_heads, self->padded_head_size};
    TRY(attention_gather_heads(context, &group, QKV_PARTS, call->qkv,
                               offset_by(call->workspace, self->qkv_at), error));
    if (self->shape.backward) {
        TRY(attention_gather_heads(context, &group, 1, call->dy, offset_by(call->workspace, self->dy_at),
                                   error));
        /* Every block adds to the gradients of the keys and the values. */
        int64_t part_elements = self->group_heads * self->shape.sequence * self->padded_head_size;
        void *key_gradients = offset_by(results, KEYS * part_elements * dtype_element_bytes(TRAINRT_F32));
        TRY(cuda_fill(context, TRAINRT_F32, 2 * part_elements, 0.0F, key_gradients, error));
    }
    for (int64_t index = 0; index < self->block_count; index++) {
        TRY(run_block(self, call, first_head, index, error));
    }
    return self->shape.backward
               ? attention_scatter_heads(context, &group, QKV_PARTS, results, call->dqkv, error)
               : attention_scatter_heads(context, &group, 1, results, call->y, error);
}

trainrt_status plain_attention_run(const plain_attention *plain, const attention_call *call,
                                   trainrt_error *error)
{
    for (int64_t index = 0; index < plain->groups.count; index++) {
        TRY(run_group(plain, call, group_start(&plain->groups, index) * plain->shape.sharing, error));
    }
    return TRAINRT_OK;
}
