/* The kernels that stand between the matrix products of plain attention. */
#ifndef OPS_KERNELS_CUDA_ATTENTION_STEPS_H
#define OPS_KERNELS_CUDA_ATTENTION_STEPS_H

#include "ops/kernels/cuda/attention.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Rows in the workspace are padded to a multiple of this many elements, and so of 16 bytes. */
#define ATTENTION_ROW_MULTIPLE 8

/* Neighbouring heads, counted through the whole batch. In the workspace they lie one after another, each
 * [sequence, padded_head_size], so that one batched product covers them. */
typedef struct {
    attention_shape shape;
    int64_t first_head;
    int64_t head_count;
    int64_t padded_head_size;
} head_group;

/* Some of the group's queries. Their matrices are [head_count, query_count, padded_keys]. */
typedef struct {
    head_group group;
    int64_t first_query;
    int64_t query_count;
    int64_t first_key; /* of the matrices' first column */
    int64_t padded_keys;
    void *scores;          /* f32 */
    void *weights;         /* the softmax after dropout; in f32 it may replace the scores */
    void *weight_gradient; /* f32 */
    void *score_gradient;  /* times the scores' scale; in f32 it may replace the weight gradient */
} query_block;

/* Between y or dy (one part), or qkv or its gradient (three), and [parts, head_count, sequence,
 * padded_head_size] in the workspace. That keeps the tensor's type on the way in, where shared keys and
 * values are repeated, and is f32 on the way out, where their gradients are summed. So a group holds all the
 * heads that share them. */
trainrt_status attention_gather_heads(const cuda_context *context, const head_group *group, int64_t parts,
                                      const void *tensor, void *gathered, trainrt_error *error);
trainrt_status attention_scatter_heads(const cuda_context *context, const head_group *group, int64_t parts,
                                       const void *gathered, void *tensor, trainrt_error *error);

/* From the scores, writes the weights and the call's `lse`. */
trainrt_status attention_softmax(const cuda_context *context, const query_block *block,
                                 const attention_call *call, trainrt_error *error);
/* From the scores and the weight gradient, writes the weights and the score gradient. */
trainrt_status attention_softmax_backward(const cuda_context *context, const query_block *block,
                                          const attention_call *call, trainrt_error *error);

#ifdef __cplusplus
}
#endif

#endif
