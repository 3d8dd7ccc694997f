/* The check of fused attention against the plain path. */
#ifndef OPS_KERNELS_CUDA_ATTENTION_VERIFY_H
#define OPS_KERNELS_CUDA_ATTENTION_VERIFY_H

#include "ops/kernels/cuda/attention/pieces.h"

/* Runs both paths on a small case like a piece of the problem, in a few MiB of device memory that it frees
 * again. The fused path is trusted if it agrees with the plain one and repeats its own bits. If it does not,
 * this logs a warning and leaves it untrusted. The context remembers the outcome. */
trainrt_status fused_attention_verify(cuda_context *context, const attention_problem *problem,
                                      const piece_form *form, bool *trusted, trainrt_error *error);

#endif
