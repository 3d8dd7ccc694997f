/* The innermost product, on one thread and on f32 blocks that are already in the cache. */
#ifndef OPS_CPU_VECTOR_BLOCK_H
#define OPS_CPU_VECTOR_BLOCK_H

#include "ops/cpu/vector/vector.h"

#define multiply_block PER_VARIANT(multiply_block)

/* A tile of sums fills the registers that are left after one row of b and one element of a: 12 of 16, or with
 * AVX-512 24 of 32. Each step along the depth then does two multiply-adds or more for every load. */
enum { TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2, TILE_COLUMNS = TILE_VECTORS * LANES };

/* c = a b + base + bias. Strides count floats. */
typedef struct {
    int64_t rows, columns, depth;
    const float *a; /* element (i, k) is at i * a_stride + k * a_step, so a can be transposed */
    int64_t a_stride, a_step;
    const float *b; /* its rows are read up to a multiple of TILE_COLUMNS, and may hold anything there */
    int64_t b_stride;
    float *c;
    int64_t c_stride;
    const float *base; /* NULL, or laid out like c, which it may be */
    const float *bias; /* NULL, or one row */
} block_product;

void multiply_block(const block_product *product);

/* A stride for rows of `columns` floats that is an odd number of cache lines. Walking down a column then
 * uses every set of the cache, where a power of two would use only a few. */
INLINE int64_t spread_stride(int64_t columns)
{
    return (size_divide_up(size_round_up(columns, TILE_COLUMNS), LINE_FLOATS) | 1) * LINE_FLOATS;
}

/* Hands out the cache-aligned pieces of a workspace. With no workspace it only adds up their sizes. */
typedef struct {
    float *start;
    int64_t used;
} carver;

INLINE float *carve(carver *from, int64_t count)
{
    float *piece = from->start != NULL ? from->start + from->used : NULL;
    from->used += size_round_up(count, LINE_FLOATS);
    return piece;
}

#endif
