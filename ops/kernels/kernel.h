/* What a device supplies for each op. What an op computes, and the order of its operands, is its contract,
 * which is in the header of its family: ops/layers/pool.h for pooling. Every device implements all of them.
 *
 * In a contract, T is f32 or bf16, the same for all T operands of a call. W is any dtype that stores
 * weights: f32, bf16, f16 or nf4. Other operands are f32 unless they say otherwise. Arithmetic is in f32 or
 * better, and a bf16 result is rounded when it is stored. `?` marks an optional operand. A `base` has the
 * type of its output and is added to it. "y may replace x" means that the two can have the same address; an
 * output may always replace its base. Words in `quotes` are fields of the op's settings or of the node's
 * position.
 *
 * A mask is u8 [R, ceil(C / 8)]: bit c % 8 of byte c / 8 is set where the value was above 0, and spare bits
 * are 0. Controls are a step_controls, typed as u8. No dimension is 0. */
#ifndef OPS_KERNELS_KERNEL_H
#define OPS_KERNELS_KERNEL_H

#include <string.h>

#include "ops/graph/signature.h"

/* Pointers are device addresses, aligned to at least 256 bytes, and NULL where an operand is absent. */
typedef struct {
    const op_signature *signature;
    void *const *inputs;
    void *const *outputs;
    void *workspace;
    void *context;  /* the device's own: threads, handles, the stream */
    void *prepared; /* from `prepare` */
} op_call;

/* A kernel gives the same bits whenever it is given the same values, wherever they lie, whether or not an
 * output shares its place with an input, and whatever the outputs and the workspace held before. It writes
 * every byte of its outputs and nothing beyond them. */
typedef struct {
    const char *op;
    /* Fixes the algorithm, from the signature alone and never from a timing. It may be NULL. On entry
     * `*prepared` is NULL and `*workspace_bytes` is 0. The signature outlives what is prepared. After a
     * failure, `release` is still called if `*prepared` is set. */
    trainrt_status (*prepare)(void *context, const op_signature *signature, void **prepared,
                              int64_t *workspace_bytes, trainrt_error *error);
    /* Allocates nothing. On a GPU it only enqueues. */
    trainrt_status (*run)(const op_call *call, trainrt_error *error);
    void (*release)(void *prepared);
} op_kernel;

/* `families` is a list of tables, up to a NULL, and each table ends in a row without an op. Returns NULL if
 * none has the op. */
static inline const op_kernel *kernel_find(const op_kernel *const *families, const char *op)
{
    for (; *families != NULL; families++) {
        for (const op_kernel *kernel = *families; kernel->op != NULL; kernel++) {
            if (strcmp(kernel->op, op) == 0) {
                return kernel;
            }
        }
    }
    return NULL;
}

#endif
