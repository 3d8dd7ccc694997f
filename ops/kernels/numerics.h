/* Arithmetic on which every device must agree to the bit. It compiles as C, C++ and CUDA. */
#ifndef OPS_KERNELS_NUMERICS_H
#define OPS_KERNELS_NUMERICS_H

#include "base/dtype.h"
#include "base/random.h"
#include "ops/graph/controls.h"

/* Dropout is a function of seed and step (the controls), node (the stream), row and column, so a replay draws
 * the same mask. Rows are those of the logical tensor. The 64-bit work is done once a row, which leaves
 * 32-bit arithmetic that vectorises. */
SHARED_INLINE uint64_t dropout_row_key(const step_controls *controls, int64_t stream, int64_t row)
{
    return random_at(random_at(controls->random_key, (uint64_t)stream), (uint64_t)row);
}

#define DROPOUT_COLUMN_STEP 0x9e3779b9U
#define DROPOUT_FIRST_FACTOR 0x7feb352dU
#define DROPOUT_SECOND_FACTOR 0x846ca68bU

SHARED_INLINE uint32_t dropout_bits(uint64_t row_key, uint32_t column)
{
    uint32_t bits = (uint32_t)row_key + column * DROPOUT_COLUMN_STEP;
    bits = (bits ^ (bits >> 16)) * DROPOUT_FIRST_FACTOR;
    bits ^= (uint32_t)(row_key >> 32);
    bits = (bits ^ (bits >> 15)) * DROPOUT_SECOND_FACTOR;
    return bits ^ (bits >> 16);
}

/* An element is kept if its bits are at least this. The probability is below 1. */
SHARED_INLINE uint32_t dropout_threshold(double probability)
{
    return (uint32_t)(probability * 4294967296.0);
}

#endif
