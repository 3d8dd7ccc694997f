/* Copying blocks of matrices: converting, cutting patches out of images, and transposing. */
#include "ops/cpu/vector/matrix.h"

/* Goes from row to row without dividing. */
typedef struct {
    int64_t image, y, x;
} cursor;

INLINE cursor cursor_at(const matrix *m, int64_t row)
{
    int64_t line = row / m->width;
    return (cursor){line / m->height, line % m->height, row % m->width};
}

INLINE void advance(const matrix *m, cursor *c)
{
    if (++c->x == m->width) {
        c->x = 0;
        if (++c->y == m->height) {
            c->y = 0;
            c->image++;
        }
    }
}

INLINE int64_t row_start(const matrix *m, cursor c)
{
    return m->origin + c.image * m->image_stride + c.y * m->y_stride + c.x * m->x_stride;
}

/* Both write whole vectors, so runs must be written from left to right. */
INLINE void copy_run(array from, int64_t at, int64_t count, float *to)
{
    int64_t i = 0;
    if (from.bf16) {
        for (; i + LANES <= count; i += LANES) {
            store_whole(to + i, load((array){from.data, true}, at + i, LANES));
        }
    } else {
        for (; i + 2 * LANES <= count; i += 2 * LANES) {
            store_whole(to + i, load_whole((const float *)from.data + at + i));
            store_whole(to + i + LANES, load_whole((const float *)from.data + at + i + LANES));
        }
    }
    for (; i < count; i += LANES) {
        store_whole(to + i, load(from, at + i, count - i));
    }
}

INLINE void clear_run(int64_t count, float *to)
{
    for (int64_t i = 0; i < count; i += LANES) {
        store_whole(to + i, splat(0));
    }
}

static void gather_patches(const matrix *from, rectangle block, float *to, int64_t stride)
{
    const matrix m = *from;
    int64_t first_run = block.column / m.patch.run_elements;
    int64_t skipped = block.column % m.patch.run_elements;
    cursor c = cursor_at(&m, block.row);
    for (int64_t row = 0; row < block.rows; row++, advance(&m, &c)) {
        int64_t left = m.patch.left + c.x * m.x_stride;
        int64_t line = m.patch.top + c.y * m.patch.line_step + first_run;
        int64_t at = row_start(&m, c) + first_run * m.patch.line_elements;
        float *next = to + row * stride;
        for (int64_t first = skipped, wanted = block.columns; wanted > 0; first = 0) {
            int64_t end = size_min(m.patch.run_elements, first + wanted);
            int64_t inside = size_max(first, -left);
            int64_t inside_end = size_min(end, m.patch.line_elements - left);
            if (line < 0 || line >= m.patch.line_count || inside >= inside_end) {
                clear_run(end - first, next);
            } else {
                clear_run(inside - first, next);
                copy_run(m.values, at + inside, inside_end - inside, next + inside - first);
                clear_run(end - inside_end, next + inside_end - first);
            }
            next += end - first;
            wanted -= end - first;
            at += m.patch.line_elements;
            line++;
        }
    }
}

void gather_block(const matrix *from, rectangle block, float *to, int64_t stride)
{
    if (from->patch.run_elements > 0) {
        gather_patches(from, block, to, stride);
        return;
    }
    const matrix m = *from;
    cursor c = cursor_at(&m, block.row);
    for (int64_t row = 0; row < block.rows; row++, advance(&m, &c)) {
        copy_run(m.values, row_start(&m, c) + block.column, block.columns, to + row * stride);
    }
}

void scatter_block(const float *from, int64_t stride, array base, const matrix *to, rectangle block)
{
    const matrix m = *to;
    cursor c = cursor_at(&m, block.row);
    for (int64_t row = 0; row < block.rows; row++, advance(&m, &c)) {
        int64_t at = row_start(&m, c) + block.column;
        for (int64_t column = 0; column < block.columns; column += LANES) {
            int64_t left = block.columns - column;
            floats values = load_floats(from + row * stride + column, left);
            store(m.values, at + column, left, plus(values, base, at + column, left));
        }
    }
}

/* ---- Transposing ---- */

enum { PIECE_ROWS = 8, PIECE_COLUMNS = 4 };

static void transpose_slowly(const float *from, int64_t from_stride, int64_t rows, int64_t columns, float *to,
                             int64_t to_stride)
{
    for (int64_t column = 0; column < columns; column++) {
        for (int64_t row = 0; row < rows; row++) {
            to[column * to_stride + row] = from[row * from_stride + column];
        }
    }
}

#if LANES >= 8
/* Rows i and i + 4 share a register, which leaves a 4 x 4 transpose in each half. */
INLINE void transpose_piece(const float *from, int64_t from_stride, float *to, int64_t to_stride)
{
    __m256 rows[4];
    UNROLLED
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_loadu2_m128(from + (i + 4) * from_stride, from + i * from_stride);
    }
    __m256 top_left = _mm256_unpacklo_ps(rows[0], rows[1]);
    __m256 top_right = _mm256_unpackhi_ps(rows[0], rows[1]);
    __m256 bottom_left = _mm256_unpacklo_ps(rows[2], rows[3]);
    __m256 bottom_right = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_storeu_ps(to, _mm256_shuffle_ps(top_left, bottom_left, _MM_SHUFFLE(1, 0, 1, 0)));
    _mm256_storeu_ps(to + to_stride, _mm256_shuffle_ps(top_left, bottom_left, _MM_SHUFFLE(3, 2, 3, 2)));
    _mm256_storeu_ps(to + 2 * to_stride, _mm256_shuffle_ps(top_right, bottom_right, _MM_SHUFFLE(1, 0, 1, 0)));
    _mm256_storeu_ps(to + 3 * to_stride, _mm256_shuffle_ps(top_right, bottom_right, _MM_SHUFFLE(3, 2, 3, 2)));
}
#else
INLINE void transpose_piece(const float *from, int64_t from_stride, float *to, int64_t to_stride)
{
    transpose_slowly(from, from_stride, PIECE_ROWS, PIECE_COLUMNS, to, to_stride);
}
#endif

void transpose_floats(const float *from, int64_t from_stride, int64_t rows, int64_t columns, float *to,
                      int64_t to_stride)
{
    int64_t whole_rows = rows - rows % PIECE_ROWS;
    int64_t whole_columns = columns - columns % PIECE_COLUMNS;
    for (int64_t row = 0; row < whole_rows; row += PIECE_ROWS) {
        for (int64_t column = 0; column < whole_columns; column += PIECE_COLUMNS) {
            transpose_piece(from + row * from_stride + column, from_stride, to + column * to_stride + row,
                            to_stride);
        }
    }
    if (whole_columns < columns) {
        transpose_slowly(from + whole_columns, from_stride, whole_rows, columns - whole_columns,
                         to + whole_columns * to_stride, to_stride);
    }
    if (whole_rows < rows) {
        transpose_slowly(from + whole_rows * from_stride, from_stride, rows - whole_rows, columns,
                         to + whole_rows, to_stride);
    }
}

/* Goes through a small buffer, a cache line's worth of rows at a time. */
void gather_transposed(const matrix *from, rectangle block, float *to, int64_t stride)
{
    enum { COLUMNS = 256, STRIDE = COLUMNS + LINE_FLOATS };
    _Alignas(64) float staged[LINE_FLOATS * STRIDE];
    for (int64_t row = 0; row < block.rows; row += LINE_FLOATS) {
        for (int64_t column = 0; column < block.columns; column += COLUMNS) {
            rectangle piece = {block.row + row, size_min(LINE_FLOATS, block.rows - row),
                               block.column + column, size_min(COLUMNS, block.columns - column)};
            gather_block(from, piece, staged, STRIDE);
            transpose_floats(staged, STRIDE, piece.rows, piece.columns, to + column * stride + row, stride);
        }
    }
}
