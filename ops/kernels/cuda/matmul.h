/* Products of row-major matrices on cuBLASLt, with the algorithm fixed beforehand. */
#ifndef OPS_KERNELS_CUDA_MATMUL_H
#define OPS_KERNELS_CUDA_MATMUL_H

#include <cublasLt.h>

#include "ops/kernels/cuda/context.h"

/* How a matrix is stored. Strides are in elements. */
typedef struct {
    trainrt_dtype dtype;
    bool transposed; /* what is stored is the transpose of the factor */
    int64_t row_stride;
    int64_t batch_stride;
} matmul_operand;

/* result [rows, columns] = scale * left [rows, depth] * right [depth, columns] + base + bias, `batch` times.
 * The base is stored as the result is. The bias has an element of the result's type for each column. */
typedef struct {
    int64_t rows;
    int64_t columns;
    int64_t depth;
    int64_t batch;
    matmul_operand left;
    matmul_operand right;
    matmul_operand result;
    bool has_base;
    bool has_bias;
    uint32_t alignment_bytes; /* of every matrix's address */
} matmul_problem;

typedef struct {
    float scale;
    const void *left;
    const void *right;
    const void *base; /* may be the result */
    const void *bias;
    void *result;
    void *workspace;
} matmul_call;

typedef struct matmul matmul;

/* Succeeds, and leaves `*product` NULL, if cuBLAS has no algorithm for a problem that has a bias. */
trainrt_status matmul_create(const cuda_context *context, const matmul_problem *problem, matmul **product,
                             trainrt_error *error);
void matmul_destroy(matmul *product);
int64_t matmul_workspace_bytes(const matmul *product);
trainrt_status matmul_run(const cuda_context *context, matmul *product, const matmul_call *call,
                          trainrt_error *error);

/* Like cuda_check. */
trainrt_status cublas_check(cublasStatus_t result, const char *action, trainrt_error *error);

#endif
