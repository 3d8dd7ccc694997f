/* Cutting the scores of a call into pieces, each of a form that cuDNN's fused kernels have. */
#ifndef OPS_KERNELS_CUDA_ATTENTION_PIECES_H
#define OPS_KERNELS_CUDA_ATTENTION_PIECES_H

#include "ops/kernels/cuda/attention/call.h"

/* cuDNN works in tiles of at most so many queries and keys. */
#define CUDNN_TILE 128

/* In a piece, every query sees some key and every key is seen. If it has a mask, it has no more queries than
 * keys. */
typedef struct {
    int64_t queries;
    int64_t keys;
    bool causal;   /* query i sees no key after i + keys - queries, so the last sees the last */
    int64_t reach; /* if not 0, query i sees no key up to i - reach */
} piece_form;

typedef struct {
    int64_t first_query;
    int64_t first_key;
    piece_form form;
} attention_piece;

typedef struct {
    attention_piece *pieces; /* for memory_free */
    int32_t count;
    int32_t capacity;
} piece_list;

static inline bool piece_forms_equal(const piece_form *a, const piece_form *b)
{
    return a->queries == b->queries && a->keys == b->keys && a->causal == b->causal && a->reach == b->reach;
}

/* cuDNN's deterministic backward pass keeps the scores' gradient in its workspace. This is its size for all
 * the heads that share one head of keys. */
int64_t score_gradient_bytes(const attention_problem *problem, int64_t queries, int64_t keys);

/* Fills an empty list with pieces that hold every visible score once. Backward, the scores' gradient of each
 * fits the context's workspace limit. The list stays empty if the problem is not one for cuDNN. */
trainrt_status attention_cut(const cuda_context *context, const attention_problem *problem, piece_list *list,
                             trainrt_error *error);

#endif
