/* Gathering heads, and the softmax of a block of scores with its mask and dropout. */
#include "ops/kernels/cuda/attention_steps.h"
#include "ops/kernels/cuda/dropout.cuh"
#include "ops/kernels/cuda/row_reduce.cuh"

static_assert(ATTENTION_ROW_MULTIPLE % PACK == 0, "padded rows must be whole packs");

/* The row of a head's position in a tensor that is seen as rows of one head size. */
static __device__ inline int64_t tensor_row(const attention_shape &shape, int64_t parts, int64_t part,
                                            int64_t head, int64_t position)
{
    int64_t sample = head / shape.heads;
    int64_t row_heads = parts == QKV_PARTS ? qkv_heads(&shape) : shape.heads;
    return (sample * shape.sequence + position) * row_heads +
           qkv_head(&shape, part, head - sample * shape.heads);
}

/* `shape` is one part of the gathered heads, without its padding, and the grid has a layer for each part. */
template <typename Layout>
static __device__ inline bool find_both_places(const matrix_shape &shape, const head_group &group,
                                               place *in_tensor, place *in_workspace)
{
    place where;
    if (!find_pack<Layout>(shape, &where)) {
        return false;
    }
    int64_t head = where.row / group.shape.sequence;
    int64_t position = where.row - head * group.shape.sequence;
    int64_t row = tensor_row(group.shape, gridDim.y, blockIdx.y, group.first_head + head, position);
    *in_tensor = Layout::locate(shape, row, where.column);
    *in_workspace = where;
    in_workspace->offset = (blockIdx.y * shape.rows + where.row) * group.padded_head_size + where.column;
    return true;
}

template <typename Layout>
KERNEL gather_kernel(matrix_shape shape, head_group group, const void *tensor, void *gathered)
{
    place from;
    place to;
    if (find_both_places<Layout>(shape, group, &from, &to)) {
        Layout::padded::store(gathered, to, Layout::load(tensor, from));
    }
}

template <typename Layout>
KERNEL scatter_kernel(matrix_shape shape, head_group group, const void *gathered, void *tensor)
{
    place from;
    place to;
    int64_t sharing = blockIdx.y == QUERIES ? 1 : group.shape.sharing;
    if (!find_both_places<Layout>(shape, group, &to, &from) ||
        from.row / group.shape.sequence % sharing != 0) {
        return;
    }
    pack sums = f32_whole::load(gathered, from);
#pragma unroll 1
    for (int64_t sharer = 1; sharer < sharing; sharer++) {
        from.offset += group.shape.sequence * group.padded_head_size;
        sums = sums + f32_whole::load(gathered, from);
    }
    Layout::store(tensor, to, sums);
}

static trainrt_status move_heads(const cuda_context *context, const head_group *group, int64_t parts,
                                 bool gathers, const void *from, void *to, trainrt_error *error)
{
    matrix_shape shape = shape_of(group->head_count * group->shape.sequence, group->shape.head_size);
    launch_shape grid = thread_for_each(shape.packs());
    grid.block_layers = parts;
    trainrt_dtype dtype = group->shape.dtype;
    return launch(context, error,
                  gathers ? FOR_LAYOUT(gather_kernel, dtype, shape)
                          : FOR_LAYOUT(scatter_kernel, dtype, shape),
                  grid, shape, *group, from, to);
}

trainrt_status attention_gather_heads(const cuda_context *context, const head_group *group, int64_t parts,
                                      const void *tensor, void *gathered, trainrt_error *error)
{
    return move_heads(context, group, parts, true, tensor, gathered, error);
}

trainrt_status attention_scatter_heads(const cuda_context *context, const head_group *group, int64_t parts,
                                       const void *gathered, void *tensor, trainrt_error *error)
{
    return move_heads(context, group, parts, false, gathered, tensor, error);
}

/* The query of this block of threads. */
struct query_row {
    int64_t head;
    int64_t position;
    int64_t index;     /* into lse */
    int64_t first_key; /* of the first column */
    int64_t begin;     /* the columns that the query sees */
    int64_t end;

    __device__ explicit query_row(const query_block &block)
    {
        unsigned head_in_group = blockIdx.x / (unsigned)block.query_count;
        head = block.group.first_head + head_in_group;
        position = block.first_query + (blockIdx.x - head_in_group * block.query_count);
        index = head * block.group.shape.sequence + position;
        const attention_shape &shape = block.group.shape;
        first_key = block.first_key;
        begin = shape.window > 0 && position >= shape.window ? position + 1 - shape.window - first_key : 0;
        end = (shape.causal ? position + 1 : shape.sequence) - first_key;
    }

    /* What lies beyond the last key may never have been written. */
    __device__ pack load(const void *matrix, place where, float hidden_value) const
    {
        pack values = first_of(f32_whole::load(matrix, where), end - where.column, hidden_value);
        int hidden = (int)(begin - where.column);
        for (int i = 0; i < PACK; i++) {
            values.at[i] = i < hidden ? hidden_value : values.at[i];
        }
        return values;
    }
};

struct attention_dropout {
    dropout_rule rule;
    int64_t first_row;

    __device__ unsigned draw(const query_row &query, int64_t column) const
    {
        bool is_drawn = rule.controls != nullptr && column < query.end;
        return is_drawn ? rule.draw(first_row + query.index, query.first_key + column) : 0xffU;
    }
};

static attention_dropout dropout_of(const attention_shape &shape, const attention_call *call)
{
    return {dropout_rule_of(call->probability, call->position.stream,
                            static_cast<const step_controls *>(call->controls)),
            call->position.first_row * shape.heads * shape.sequence};
}

static matrix_shape scores_of(const query_block *block)
{
    return shape_of(block->group.head_count * block->query_count, block->padded_keys);
}

template <typename Layout>
KERNEL softmax_kernel(matrix_shape shape, query_block block, attention_dropout dropout, float *lse)
{
    query_row query(block);
    running_softmax softmax;
    for (int64_t column = first_column(); column < query.end; column += column_step()) {
        softmax.add(query.load(block.scores, Layout::locate(shape, blockIdx.x, column), -INFINITY));
    }
    softmax.gather_from_block();

    pack normaliser = repeated(__frcp_rn(softmax.sum));
    for (int64_t column = first_column(); column < shape.columns; column += column_step()) {
        place where = Layout::locate(shape, blockIdx.x, column);
        pack weights = exponentials(query.load(block.scores, where, -INFINITY), softmax.maximum) * normaliser;
        Layout::store(block.weights, where, dropout.rule.apply(weights, dropout.draw(query, column)));
    }
    if (threadIdx.x == 0) {
        lse[query.index] = softmax.maximum + logf(softmax.sum);
    }
}

trainrt_status attention_softmax(const cuda_context *context, const query_block *block,
                                 const attention_call *call, trainrt_error *error)
{
    matrix_shape shape = scores_of(block);
    bool is_bf16 = block->group.shape.dtype == TRAINRT_BF16;
    return launch(context, error, is_bf16 ? softmax_kernel<bf16_whole> : softmax_kernel<f32_whole>,
                  block_for_each_row(shape), shape, *block, dropout_of(block->group.shape, call),
                  device_pointer{call->lse});
}

/* With p the softmax and g its gradient, the score gradient is p (g - sum of p g). That sum is also dy . y,
 * which is far shorter. */
template <typename Layout>
KERNEL softmax_backward_kernel(matrix_shape shape, query_block block, attention_dropout dropout, float scale,
                               const void *dy, const void *y, const float *lse)
{
    query_row query(block);
    const attention_shape &whole = block.group.shape;
    int64_t first = tensor_row(whole, 1, QUERIES, query.head, query.position) * whole.head_size;
    float dot = 0.0F;
    for (int64_t at = first + threadIdx.x; at < first + whole.head_size; at += blockDim.x) {
        dot += Layout::load_one(dy, at) * Layout::load_one(y, at);
    }
    pack expected = repeated(block_sum(dot));

    float logarithm_of_sum = lse[query.index];
    for (int64_t column = first_column(); column < shape.columns; column += column_step()) {
        place where = Layout::locate(shape, blockIdx.x, column);
        pack softmax = exponentials(query.load(block.scores, where, -INFINITY), logarithm_of_sum);
        pack gradient = query.load(block.weight_gradient, where, 0.0F);
        unsigned kept = dropout.draw(query, column);
        Layout::store(block.weights, where, dropout.rule.apply(softmax, kept));
        Layout::store(block.score_gradient, where,
                      softmax * (dropout.rule.apply(gradient, kept) - expected) * repeated(scale));
    }
}

trainrt_status attention_softmax_backward(const cuda_context *context, const query_block *block,
                                          const attention_call *call, trainrt_error *error)
{
    matrix_shape shape = scores_of(block);
    const attention_shape &whole = block->group.shape;
    return launch(context, error,
                  whole.dtype == TRAINRT_BF16 ? softmax_backward_kernel<bf16_whole>
                                              : softmax_backward_kernel<f32_whole>,
                  block_for_each_row(shape), shape, *block, dropout_of(whole, call), attention_scale(&whole),
                  call->dy, call->y, device_pointer{call->lse});
}
