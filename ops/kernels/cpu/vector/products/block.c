/* The register-tiled loop in which nearly all arithmetic happens. */
#include "ops/kernels/cpu/vector/products/block.h"

INLINE void store_as_bf16(const block_product *p, int64_t row, int64_t column, int64_t left, floats sum)
{
    int64_t at = row * p->rounded_stride + column;
    store((array){p->rounded, true}, at, left, plus(sum, (array){(void *)p->rounded_base, true}, at, left));
}

/* Stores a tile that hangs over the edge of c. */
static void store_ragged_tile(const block_product *p, int64_t row, int64_t column, int rows,
                              floats sums[TILE_ROWS][TILE_VECTORS])
{
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < TILE_VECTORS && column + j * LANES < p->columns; j++) {
            int64_t left = p->columns - column - j * LANES;
            int64_t at = (row + i) * p->c_stride + column + j * LANES;
            floats sum = sums[i][j];
            if (p->bias != NULL) {
                sum += load_floats(p->bias + column + j * LANES, left);
            }
            if (p->base != NULL) {
                sum += load_floats(p->base + at, left);
            }
            if (p->rounded != NULL) {
                store_as_bf16(p, row + i, column + j * LANES, left, sum);
            } else {
                store_floats(p->c + at, left, sum);
            }
        }
    }
}

/* Adds rows that are `stride` apart to a tile. */
INLINE void add_to_tile(floats sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors, const float *from,
                        int64_t stride)
{
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            sums[i][j] += load_whole(from + i * stride + j * LANES);
        }
    }
}

INLINE void store_tile(floats sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors, float *to, int64_t stride)
{
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            store_whole(to + i * stride + j * LANES, sums[i][j]);
        }
    }
}

INLINE void round_tile(const block_product *product, int64_t row, int64_t column,
                       floats sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors)
{
    const block_product p = *product; /* or each store might have changed it */
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            store_as_bf16(&p, row + i, column + j * LANES, LANES, sums[i][j]);
        }
    }
}

INLINE floats add_product(floats sum, const float *factor, floats b, bool paired)
{
    if (!paired) {
        return sum + splat(*factor) * b;
    }
    uint32_t pair;
    memcpy(&pair, factor, sizeof pair);
    return add_pair_products(sum, splat_word(pair), (words)b);
}

INLINE void fetch_some(upcoming *next)
{
    if (next == NULL) {
        return;
    }
    int64_t row = next->row;
    int64_t byte = next->byte;
    for (int64_t line = next->lines_per_tile; line > 0 && row < next->rows; line--) {
        __builtin_prefetch(next->first_row + row * next->stride_bytes + byte, 0, 2);
        byte += LINE_BYTES;
        bool wraps = byte >= next->row_bytes;
        row += wraps;
        byte &= (int64_t)wraps - 1;
    }
    next->row = row;
    next->byte = byte;
}

/* `rows`, `vectors` and `paired` are constants, so the small loops vanish and the sums stay in registers. */
INLINE void multiply_tile(const block_product *p, int64_t row, int64_t column, int rows, int vectors,
                          bool paired)
{
    fetch_some(p->next_a);
    fetch_some(p->next_b);
    int64_t at = row * p->c_stride + column;
    int64_t a_rows[TILE_ROWS];
    floats sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        a_rows[i] = i * p->a_stride;
        __builtin_prefetch(p->c + at + i * p->c_stride, 1);
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            sums[i][j] = splat(0);
        }
    }
    const float *a = p->a + row * p->a_stride;
    const float *b = p->b + column;
    int64_t a_step = p->a_step;
    int64_t b_stride = p->b_stride;
#pragma GCC unroll 2
    for (int64_t k = p->depth; k > 0; k--, a += a_step, b += b_stride) {
        floats b_row[TILE_VECTORS];
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            b_row[j] = load_whole(b + j * LANES);
        }
        UNROLLED
        for (int i = 0; i < rows; i++) {
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                sums[i][j] = add_product(sums[i][j], a + a_rows[i], b_row[j], paired);
            }
        }
    }
    if (column + vectors * LANES > p->columns) {
        floats spilled[TILE_ROWS][TILE_VECTORS];
        store_tile(sums, rows, vectors, (float *)spilled, TILE_COLUMNS);
        store_ragged_tile(p, row, column, rows, spilled);
        return;
    }
    if (p->bias != NULL) {
        add_to_tile(sums, rows, vectors, p->bias + column, 0);
    }
    if (p->base != NULL) {
        add_to_tile(sums, rows, vectors, p->base + at, p->c_stride);
    }
    if (p->rounded != NULL) {
        round_tile(p, row, column, sums, rows, vectors);
    } else {
        store_tile(sums, rows, vectors, p->c + at, p->c_stride);
    }
}

/* A strip of a stays in the nearest cache while all of b streams past it. */
INLINE void multiply_strip(const block_product *p, int64_t row, int rows, bool paired)
{
    int64_t column = 0;
    for (; p->columns - column > TILE_COLUMNS / 2; column += TILE_COLUMNS) {
        multiply_tile(p, row, column, rows, TILE_VECTORS, paired);
    }
    if (TILE_VECTORS > 2 && p->columns - column > LANES) {
        multiply_tile(p, row, column, rows, 2, paired);
    } else if (column < p->columns) {
        multiply_tile(p, row, column, rows, 1, paired);
    }
}

/* Four rows still keep the multipliers busy and two do not, so eight are done as four and four. */
INLINE void multiply_strips(const block_product *product, bool paired)
{
    for (int64_t row = 0; row < product->rows;) {
        int64_t left = product->rows - row;
        if (left >= TILE_ROWS && left != 8) {
            multiply_strip(product, row, TILE_ROWS, paired);
            row += TILE_ROWS;
        } else if (left >= 4) {
            multiply_strip(product, row, 4, paired);
            row += 4;
        } else if (left >= 2) {
            multiply_strip(product, row, 2, paired);
            row += 2;
        } else {
            multiply_strip(product, row, 1, paired);
            row++;
        }
    }
}

void multiply_block(const block_product *product)
{
    if (MULTIPLIES_PAIRS && product->paired) {
        multiply_strips(product, true);
    } else {
        multiply_strips(product, false);
    }
}
