/* Combining the results of attention over two sets of keys or queries. */
#ifndef OPS_KERNELS_CUDA_ATTENTION_FOLD_H
#define OPS_KERNELS_CUDA_ATTENTION_FOLD_H

#include "ops/kernels/cuda/attention/call.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int64_t samples;
    int64_t heads;
    int64_t rows;
    int64_t columns; /* a multiple of 8 */
} fold_size;

/* The base may be absent, and may be the result. */
typedef struct {
    head_view term;
    head_view base;
    head_view result;
} fold_operands;

/* result = base + term. If `lse` is not NULL, each of the two is first weighted by its share of the row's sum
 * of exponentials. */
trainrt_status attention_fold(const cuda_context *context, fold_size size, const fold_operands *values,
                              const fold_operands *lse, trainrt_error *error);
/* result = log(exp(base) + exp(term)), for each row. Without a base, that is an exact copy. */
trainrt_status attention_fold_lse(const cuda_context *context, fold_size size, const fold_operands *lse,
                                  trainrt_error *error);

#ifdef __cplusplus
}
#endif

#endif
