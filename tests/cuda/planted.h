/* Kernels with planted faults, which the emulator must bring out. */
#ifndef TESTS_CUDA_PLANTED_H
#define TESTS_CUDA_PLANTED_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { PLANTED_THREADS = 64 };

typedef enum { NO_FAULT, MISSING_BARRIER, DIVERGENT_BARRIER, DIVERGENT_SHUFFLE } planted_fault;

/* One block passes `offset` + each thread's index through shared memory, to come out in reverse order. */
cudaError_t launch_reversal(planted_fault fault, int offset, int *reversed, cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
