/* What the files of the cuda kernels share: the context, and the layout of workspaces.
 *
 * A file of kernels ends in a table, `const op_kernel NAME[]`, which is `extern "C"` in a .cu file. Its last
 * row has no op. The build finds the tables. */
#ifndef OPS_KERNELS_CUDA_CONTEXT_H
#define OPS_KERNELS_CUDA_CONTEXT_H

#ifdef __cplusplus
#include <cuda_runtime_api.h>
extern "C" {
#endif

#include "base/error.h"
#include "base/size.h"
#include "ops/kernels/cuda/kernels.h"

/* Of every operand and workspace. */
#define CUDA_ALIGNMENT_BYTES 256

/* The outcome of comparing fused attention with the plain path. */
typedef struct attention_verdict attention_verdict;

struct cuda_context {
    cuda_settings settings;
    struct cublasLtContext *cublas;
    struct cudnnContext *cudnn;
    attention_verdict *verdicts;
    int32_t verdict_count;
    int32_t verdict_capacity;
};

/* These two enclose every `prepare` that calls a library. The first selects the GPU for the calling thread,
 * and the second measures the device memory that the library took. */
trainrt_status cuda_begin_preparing(const cuda_context *context, trainrt_error *error);
trainrt_status cuda_end_preparing(const cuda_context *context, trainrt_error *error);

void cuda_log(const cuda_context *context, trainrt_log_level level, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Adds an aligned part to a workspace that is being laid out, and returns its offset. */
static inline int64_t workspace_take(int64_t *workspace_bytes, int64_t part_bytes)
{
    int64_t at = *workspace_bytes;
    *workspace_bytes += size_round_up(part_bytes, CUDA_ALIGNMENT_BYTES);
    return at;
}

static inline void *offset_by(void *device_address, int64_t bytes)
{
    return (char *)device_address + bytes;
}

/* Kernels that run before and after the libraries' calls. They only enqueue. */
trainrt_status cuda_fill(const cuda_context *context, trainrt_dtype dtype, int64_t elements, float value,
                         void *y, trainrt_error *error);
trainrt_status cuda_convert(const cuda_context *context, const tensor_type *from_type, const void *from,
                            void *to, trainrt_error *error);
trainrt_status cuda_add_bias(const cuda_context *context, const tensor_type *type, const void *bias, void *y,
                             trainrt_error *error);
trainrt_status cuda_copy(const cuda_context *context, const void *from, void *to, int64_t bytes,
                         trainrt_error *error);

#ifdef __cplusplus
}
#endif

#endif
