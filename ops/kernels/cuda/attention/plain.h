/* The plain path: attention in our own kernels, which take every problem. */
#ifndef OPS_KERNELS_CUDA_ATTENTION_PLAIN_H
#define OPS_KERNELS_CUDA_ATTENTION_PLAIN_H

#include "ops/kernels/cuda/attention/call.h"

#ifdef __cplusplus
extern "C" {
#endif

/* None forward, and about a float for each query of each head backward. */
int64_t plain_attention_workspace_bytes(const attention_problem *problem);
trainrt_status plain_attention_run(const cuda_context *context, const attention_problem *problem,
                                   const attention_call *call, trainrt_error *error);

#ifdef __cplusplus
}
#endif

#endif
