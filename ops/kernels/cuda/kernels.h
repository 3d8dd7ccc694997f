/* The cuda device's kernels: cuBLASLt for matrix products, cuDNN for convolution and fused attention, and our
 * own for the rest. */
#ifndef OPS_KERNELS_CUDA_KERNELS_H
#define OPS_KERNELS_CUDA_KERNELS_H

#include <cuda_runtime_api.h>

#include "ops/kernels/kernel.h"

/* What the kernels take as their `context`. */
typedef struct cuda_context cuda_context;

/* Algorithms are chosen from these and a signature, so none of them may depend on a budget. */
typedef struct {
    int32_t ordinal;
    int32_t multiprocessors;
    cudaStream_t stream; /* on which every kernel runs; it stays the caller's */
    bool allow_tf32;
    int64_t workspace_limit_bytes; /* an op stays near this where it has the choice */

    trainrt_log *log; /* may be NULL */
    void *log_context;
    /* Called when a library has been prepared for an op, which may have taken device memory. */
    trainrt_status (*measure_memory)(void *owner, trainrt_error *error);
    void *owner;
} cuda_settings;

trainrt_status cuda_context_create(const cuda_settings *settings, cuda_context **context,
                                   trainrt_error *error);
void cuda_context_destroy(cuda_context *context);

/* NULL if there is none. */
const op_kernel *cuda_find_kernel(const char *op);

/* Turns a result of the CUDA runtime into a status, and a message that begins "cannot " and `action`. */
trainrt_status cuda_check(cudaError_t result, const char *action, trainrt_error *error);

#endif
