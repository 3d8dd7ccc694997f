/* The innermost product, on one thread and on blocks that are already in the cache. */
#ifndef OPS_KERNELS_CPU_VECTOR_PRODUCTS_BLOCK_H
#define OPS_KERNELS_CPU_VECTOR_PRODUCTS_BLOCK_H

#include "ops/kernels/cpu/vector/vector.h"

#define multiply_block PER_VARIANT(multiply_block)

/* A tile of sums fills the registers that are left after one row of b and one element of a: 12 of 16, or with
 * AVX-512 24 of 32. Each step along the depth then does two multiply-adds or more for every load. */
enum { TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2, TILE_COLUMNS = TILE_VECTORS * LANES };

/* Rows of memory that a later block will need. Each tile asks for a few of their cache lines, so they arrive
 * while the multipliers are busy. The processor's own prefetching does not follow such short runs. */
typedef struct {
    const char *first_row;
    int64_t rows, row_bytes, stride_bytes;
    int64_t lines_per_tile;
    int64_t row, byte; /* how far the tiles have come */
} upcoming;

/* Spreads the lines over the tiles of a c of this size. */
INLINE void pace_fetching(upcoming *next, int64_t rows, int64_t columns)
{
    int64_t tiles = size_divide_up(rows, TILE_ROWS) * size_divide_up(columns, TILE_COLUMNS);
    next->lines_per_tile = size_divide_up(next->rows * size_divide_up(next->row_bytes, LINE_BYTES), tiles);
}

/* c = a b + base + bias. If `paired`, each float of a and b is really a pair of bf16 numbers that follow one
 * another along the depth, which then counts pairs. */
typedef struct {
    int64_t rows, columns, depth;
    bool paired;
    const float *a; /* element (i, k) is at i * a_stride + k * a_step, so a can be transposed */
    int64_t a_stride, a_step;
    const float *b; /* its rows are read up to their padded_columns, and may hold anything there */
    int64_t b_stride;
    float *c;
    int64_t c_stride;
    const float *base;            /* NULL, or laid out like c, which it may be */
    const float *bias;            /* NULL, or one row */
    uint16_t *rounded;            /* NULL, or where the result goes as bf16, in place of c */
    const uint16_t *rounded_base; /* NULL, or one more addend, laid out like `rounded` */
    int64_t rounded_stride;
    upcoming *next_a, *next_b; /* either may be NULL */
} block_product;

void multiply_block(const block_product *product);

INLINE int64_t padded_columns(int64_t columns)
{
    return size_round_up(columns, columns <= 2 * LANES ? LANES : TILE_COLUMNS);
}

/* The size of the pieces when `size` is cut evenly into as few as `most` allows. */
INLINE int64_t even_piece(int64_t size, int64_t most, int64_t multiple)
{
    size = size_max(size, 1);
    return size_round_up(size_divide_up(size, size_divide_up(size, most)), multiple);
}

/* A stride for rows of `columns` floats that is an odd number of cache lines. Walking down a column then
 * uses every set of the cache, where a power of two would use only a few. */
INLINE int64_t spread_stride(int64_t columns)
{
    return (size_divide_up(padded_columns(columns), LINE_FLOATS) | 1) * LINE_FLOATS;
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
