/* The fused path: attention on cuDNN. */
#ifndef OPS_KERNELS_CUDA_ATTENTION_FUSED_H
#define OPS_KERNELS_CUDA_ATTENTION_FUSED_H

#include "ops/kernels/cuda/attention/pieces.h"

typedef struct fused_attention fused_attention;

/* The problem and its pieces, of which there is at least one, are the caller's and must last until the last
 * run. If cuDNN has no engine for some piece, this succeeds and leaves `*fused` NULL. */
trainrt_status fused_attention_create(const cuda_context *context, const attention_problem *problem,
                                      const piece_list *list, fused_attention **fused, trainrt_error *error);
void fused_attention_destroy(fused_attention *fused);
int64_t fused_attention_workspace_bytes(const fused_attention *fused);
trainrt_status fused_attention_run(const fused_attention *fused, const attention_call *call,
                                   trainrt_error *error);

#endif
