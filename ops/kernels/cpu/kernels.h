/* The cpu device's kernels: our own threaded and vectorised code, and oneDNN for the products that it does
 * better. A context reads two environment variables when it is made, and both can change rounding:
 *
 *   TRAINRT_CPU_INSTRUCTIONS=baseline|avx2|avx512|avx512-bf16   the most that our code may use
 *   TRAINRT_CPU_PRODUCTS=auto|own|onednn                        who computes linear layers and convolutions
 *
 * `auto` takes oneDNN on processors with AVX-512, except where it would allocate, use its reference code or
 * emulate bf16, and except for the f32 convolutions that Winograd's algorithm suits. On AMD's processors it
 * takes it only for products with fewer than 64 channels.
 *
 * Our own products widen a stored weight as they pack it. Where oneDNN would multiply bf16 with AMX, which is
 * several times as fast, a weight of another dtype is better converted first.
 *
 * Denormal numbers count as 0. The caller's floating-point mode and OpenMP settings are left as found. */
#ifndef OPS_KERNELS_CPU_KERNELS_H
#define OPS_KERNELS_CPU_KERNELS_H

#include "ops/kernels/kernel.h"

/* What the kernels take as their `context`. */
typedef struct cpu_context cpu_context;

typedef struct {
    const char *instructions; /* such as "AVX2" */
    double f32_flops_per_s;   /* rough, from the instructions and the threads, and never from a timing */
    double bf16_flops_per_s;
    uint32_t widening_dtypes; /* as in device_facts */
} cpu_abilities;

trainrt_status cpu_context_create(int32_t threads, cpu_context **context, trainrt_error *error);
void cpu_context_destroy(cpu_context *context);
/* Whether this process was forked from one that had a context of several threads. OpenMP's threads do not
 * survive a fork, so this process can then use only one. */
bool cpu_threads_were_lost_in_fork(void);
cpu_abilities cpu_context_abilities(const cpu_context *context);

/* Writes a zero to each page, on all threads. */
void cpu_touch_pages(const cpu_context *context, char *pages, int64_t bytes);

/* NULL if there is none. */
const op_kernel *cpu_find_kernel(const char *op);

#endif
