/* Two sums down each column of a matrix, which is the op's first input.
 *
 * A few rows at a time are summed in f32 registers and added to doubles, so long columns lose nothing. Each
 * part of the rows has its own doubles, and the parts are added in order. */
#ifndef OPS_KERNELS_CPU_VECTOR_COLUMNS_H
#define OPS_KERNELS_CPU_VECTOR_COLUMNS_H

#include "ops/kernels/cpu/vector/vector.h"

#define column_workspace_bytes PER_VARIANT(column_workspace_bytes)
#define sum_columns PER_VARIANT(sum_columns)
#define store_column_sums PER_VARIANT(store_column_sums)

/* Both are padded to whole vectors. */
typedef struct {
    double *first, *second;
} column_sums;

/* Adds the terms of a few rows to `sums`. */
typedef void column_worker(const op_call *call, int64_t first, int64_t end, column_sums sums);

INLINE void add_to_doubles(double *sums, floats terms)
{
    float narrow[LANES];
    store_whole(narrow, terms);
    for (int lane = 0; lane < LANES; lane++) {
        sums[lane] += narrow[lane];
    }
}

/* The processor cannot foresee a walk down columns. So a worker reads through this, which as it goes asks for
 * the next group of rows in the order of memory. */
INLINE floats load_in_group(array from, int64_t columns, int64_t first, int64_t end, int64_t row,
                            int64_t column)
{
    prefetch(from, end * columns + column * (end - first) + (row - first) * LANES);
    return load(from, row * columns + column, columns - column);
}

int64_t column_workspace_bytes(const cpu_context *context, const op_signature *signature);

/* The sums are in the workspace. */
column_sums sum_columns(const op_call *call, column_worker *work);

/* Writes an f32 output from sums and an optional base. */
void store_column_sums(const op_call *call, int32_t output, const double *sums, int32_t base_input);

#endif
