/* A custom op's kernel, which knows only the public API and the CUDA runtime. */
#include "tests/cuda/foreign.h"

#include <cuda_runtime_api.h>

static __global__ void product_kernel(const float *a, const float *b, float *product, int64_t count)
{
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
        product[i] = b != nullptr ? a[i] * b[i] : a[i];
    }
}

static bool launch(const trainrt_op_call *call, const void *first, const void *second, void *result)
{
    const float *a = static_cast<const float *>(first);
    const float *b = static_cast<const float *>(second);
    float *product = static_cast<float *>(result);
    int64_t count = call->workspace_bytes / static_cast<int64_t>(sizeof(float));
    void *arguments[] = {&a, &b, &product, &count};
    cudaStream_t stream = static_cast<cudaStream_t>(call->stream);
    return cudaLaunchKernel(product_kernel, dim3(1), dim3(32), arguments, 0, stream) == cudaSuccess;
}

trainrt_status launch_product(const trainrt_op_call *call, trainrt_error *)
{
    bool enqueued = call->gpu == 0 &&
                    launch(call, call->inputs[0].data, call->inputs[1].data, call->workspace) &&
                    launch(call, call->workspace, nullptr, call->results[0].data);
    return enqueued ? TRAINRT_OK : TRAINRT_DEVICE_ERROR;
}
