/* A small kernel that can be told to make a mistake. */
#include "tests/cuda/planted.h"

static __global__ void reversal_kernel(planted_fault fault, int offset, int *reversed)
{
    __shared__ int values[PLANTED_THREADS];
    values[threadIdx.x] = offset + (int)threadIdx.x;
    if (fault == DIVERGENT_SHUFFLE && threadIdx.x % 2 == 0) {
        offset = __shfl_xor_sync(0xffffffffU, offset, 1);
    }
    if (fault != MISSING_BARRIER && (fault != DIVERGENT_BARRIER || threadIdx.x < PLANTED_THREADS / 2)) {
        __syncthreads();
    }
    reversed[threadIdx.x] = values[PLANTED_THREADS - 1 - threadIdx.x];
}

cudaError_t launch_reversal(planted_fault fault, int offset, int *reversed, cudaStream_t stream)
{
    void *arguments[] = {&fault, &offset, &reversed};
    return cudaLaunchKernel(reversal_kernel, dim3(1), dim3(PLANTED_THREADS), arguments, 0, stream);
}
