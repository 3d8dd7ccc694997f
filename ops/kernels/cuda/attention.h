/* The two ways to compute attention, forward or backward, and the check of one against the other. */
#ifndef OPS_KERNELS_CUDA_ATTENTION_H
#define OPS_KERNELS_CUDA_ATTENTION_H

#include <math.h>

#include "base/random.h"
#include "ops/kernels/cuda/context.h"
#include "ops/layers/attention.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    trainrt_dtype dtype;
    int64_t batch;
    int64_t sequence;
    int64_t heads;
    int64_t sharing; /* so many neighbouring heads have the same keys and values */
    int64_t head_size;
    int64_t window; /* under a causal mask, the most keys that a query sees; 0 for no limit */
    bool causal;
    bool backward;
} attention_shape;

static inline float attention_scale(const attention_shape *shape)
{
    return (float)(1.0 / sqrt((double)shape->head_size));
}

/* The queries, keys and values of one position. */
SHARED_INLINE int64_t qkv_heads(const attention_shape *shape)
{
    return shape->heads + 2 * (shape->heads / shape->sharing);
}

enum { QUERIES, KEYS, VALUES, QKV_PARTS };

/* Among those, the one that a head uses. */
SHARED_INLINE int64_t qkv_head(const attention_shape *shape, int64_t part, int64_t head)
{
    return part == QUERIES ? head : shape->heads + ((part - KEYS) * shape->heads + head) / shape->sharing;
}

/* The tensors of ops/layers/attention.h. Forward writes `y` and `lse`; backward reads them and `dy`. */
typedef struct {
    void *qkv;
    void *y;
    void *lse;
    void *dy;
    void *dqkv;
    void *workspace;
    const void *controls; /* NULL without dropout */
    double probability;
    node_position position;
} attention_call;

/* Equal groups that cover `total` items. If they do not divide it, the last starts early and so repeats a few
 * items, which costs less than a second set of library plans. */
typedef struct {
    int64_t total;
    int64_t size;
    int64_t count;
} even_groups;

static inline even_groups group_evenly(int64_t total, int64_t largest_size)
{
    int64_t count = size_divide_up(total, size_max(largest_size, 1));
    even_groups groups = {total, size_divide_up(total, count), count};
    return groups;
}

static inline int64_t group_start(const even_groups *groups, int64_t index)
{
    return size_min(index * groups->size, groups->total - groups->size);
}

/* In blocks of queries, on batched cuBLAS. It takes every shape. */
typedef struct plain_attention plain_attention;

trainrt_status plain_attention_create(const cuda_context *context, const attention_shape *shape,
                                      plain_attention **plain, trainrt_error *error);
void plain_attention_destroy(plain_attention *plain);
int64_t plain_attention_workspace_bytes(const plain_attention *plain);
trainrt_status plain_attention_run(const plain_attention *plain, const attention_call *call,
                                   trainrt_error *error);

/* Fused attention runs on cuDNN, for bf16 without dropout or a window. If cuDNN has no engine for the shape,
 * creation succeeds and leaves `*fused` NULL. */
typedef struct fused_attention fused_attention;

bool fused_attention_suits(const cuda_context *context, const attention_shape *shape);
trainrt_status fused_attention_create(const cuda_context *context, const attention_shape *shape,
                                      fused_attention **fused, trainrt_error *error);
void fused_attention_destroy(fused_attention *fused);
int64_t fused_attention_workspace_bytes(const fused_attention *fused);
trainrt_status fused_attention_run(const fused_attention *fused, const attention_call *call,
                                   trainrt_error *error);

/* Runs the fused and the plain path on a small case like `shape`, in a few MiB of device memory that it frees
 * again. The fused path is trusted if it agrees with the plain one and repeats its own bits. If it does not,
 * this logs a warning and leaves it untrusted. */
trainrt_status fused_attention_verify(cuda_context *context, const attention_shape *shape, bool *trusted,
                                      trainrt_error *error);

#ifdef __cplusplus
}
#endif

#endif
