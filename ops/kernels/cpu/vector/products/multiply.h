/* Products of whole matrices, on all threads. */
#ifndef OPS_KERNELS_CPU_VECTOR_PRODUCTS_MULTIPLY_H
#define OPS_KERNELS_CPU_VECTOR_PRODUCTS_MULTIPLY_H

#include "ops/kernels/cpu/vector/products/matrix.h"

#define add_copies PER_VARIANT(add_copies)
#define multiply PER_VARIANT(multiply)
#define multiply_workspace_bytes PER_VARIANT(multiply_workspace_bytes)

/* c = a b + base + bias, where c has `rows` and `columns`. The depth may be 0. */
typedef struct {
    int64_t rows, columns, depth;
    matrix a, b, c;
    bool a_transposed, b_transposed;
    array base;        /* absent, or laid out like c, which it may be */
    const float *bias; /* NULL, or one row */
} matrix_product;

/* It needs only the shapes and dtypes. */
int64_t multiply_workspace_bytes(const cpu_context *context, const matrix_product *product);
void multiply(const cpu_context *context, const matrix_product *product, void *workspace);

/* Adds up, in order, the partial results of a sum that threads shared. Each copy begins on a cache line. */
void add_copies(const cpu_context *context, float *sums, const float *copies, int64_t copy_count,
                int64_t elements);

#endif
