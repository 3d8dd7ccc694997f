/* What a kernel that is compiled for the host calls in the emulator. */
#ifndef TESTS_CUDA_EMULATOR_THREADS_H
#define TESTS_CUDA_EMULATOR_THREADS_H

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { EMULATED_WARP_LANES = 32 };

extern uint3 threadIdx;
extern uint3 blockIdx;
extern uint3 blockDim;
extern uint3 gridDim;

/* A kernel with its arguments, whose bytes are copied at the launch and have no padding that is not zero. */
typedef struct {
    void (*run_thread)(void (*kernel)(void), const void *arguments);
    void (*kernel)(void);
    const void *arguments;
    const void *searched; /* a copy of them, in which host addresses are looked for */
    size_t argument_bytes;
    uint3 grid;
    uint3 block;
} emulated_launch;

cudaError_t emulate_launch(const emulated_launch *launch, size_t shared_bytes, cudaStream_t stream);

/* `line` tells one barrier from another. */
void emulate_block_barrier(int line);
/* Waits for the lanes in `mask`, and returns the value that each gave. */
const uint64_t *emulate_warp_exchange(unsigned mask, uint64_t value, int line);
unsigned emulated_lane(void);

#ifdef __cplusplus
}
#endif

#endif
