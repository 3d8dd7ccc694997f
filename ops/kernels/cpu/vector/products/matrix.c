/* Copying blocks of matrices: converting, cutting patches out of images, and transposing. */
#include "ops/kernels/cpu/vector/products/matrix.h"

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

/* Both write whole vectors, so runs must be written from left to right. Only bf16 is copied to bf16. */
INLINE void copy_run(array from, int64_t at, int64_t count, array to, int64_t to_at)
{
    int64_t i = 0;
    if (to.bf16) {
        const uint16_t *source = (const uint16_t *)from.data + at;
        uint16_t *target = (uint16_t *)to.data + to_at;
        for (; i + 2 * LANES <= count; i += 2 * LANES) {
            memcpy(target + i, source + i, sizeof(words));
        }
        if (i < count) {
            words tail = load_first_pairs(source + i, count - i);
            memcpy(target + i, &tail, sizeof tail);
        }
        return;
    }
    float *target = (float *)to.data + to_at;
    if (from.bf16) {
        for (; i + LANES <= count; i += LANES) {
            store_whole(target + i, load((array){from.data, true}, at + i, LANES));
        }
    } else {
        for (; i + 2 * LANES <= count; i += 2 * LANES) {
            store_whole(target + i, load_whole((const float *)from.data + at + i));
            store_whole(target + i + LANES, load_whole((const float *)from.data + at + i + LANES));
        }
    }
    for (; i < count; i += LANES) {
        store_whole(target + i, load(from, at + i, count - i));
    }
}

INLINE void clear_run(int64_t count, array to, int64_t to_at)
{
    int64_t bytes = to.bf16 ? 2 : 4;
    for (int64_t byte = 0; byte < count * bytes; byte += (int64_t)sizeof(words)) {
        memset((char *)to.data + to_at * bytes + byte, 0, sizeof(words));
    }
}

INLINE void gather_patches(const matrix *from, rectangle block, array to, int64_t stride)
{
    const matrix m = *from;
    int64_t first_run = block.column / m.patch.run_elements;
    int64_t skipped = block.column % m.patch.run_elements;
    cursor c = cursor_at(&m, block.row);
    for (int64_t row = 0; row < block.rows; row++, advance(&m, &c)) {
        int64_t left = m.patch.left + c.x * m.x_stride;
        int64_t line = m.patch.top + c.y * m.patch.line_step + first_run;
        int64_t at = row_start(&m, c) + first_run * m.patch.line_elements;
        int64_t next = row * stride;
        bool within_line = left >= 0 && left + m.patch.run_elements <= m.patch.line_elements;
        for (int64_t first = skipped, wanted = block.columns; wanted > 0; first = 0) {
            int64_t end = size_min(m.patch.run_elements, first + wanted);
            if (line < 0 || line >= m.patch.line_count) {
                clear_run(end - first, to, next);
            } else if (USUALLY(within_line)) {
                copy_run(m.values, at + first, end - first, to, next);
            } else {
                int64_t inside = size_min(size_max(first, -left), end);
                int64_t inside_end = size_max(size_min(end, m.patch.line_elements - left), inside);
                clear_run(inside - first, to, next);
                copy_run(m.values, at + inside, inside_end - inside, to, next + inside - first);
                clear_run(end - inside_end, to, next + inside_end - first);
            }
            next += end - first;
            wanted -= end - first;
            at += m.patch.line_elements;
            line++;
        }
    }
}

/* The dtypes are constants, so each pair of them gets a loop without branches. */
INLINE void widen_rows_of(const matrix *m, trainrt_dtype dtype, bool rounds, rectangle block, array to,
                          int64_t stride)
{
    const stored_array from = {m->stored.data, dtype, m->stored.elements};
    const int64_t from_stride = m->image_stride;
    for (int64_t row = 0; row < block.rows; row++) {
        int64_t at = (block.row + row) * from_stride + block.column;
        for (int64_t column = 0; column < block.columns; column += LANES) {
            floats values = load_stored(from, at + column, block.columns - column);
            store(to, row * stride + column, LANES, rounds ? (floats)(round_to_bf16(values) << 16) : values);
        }
    }
}

INLINE void widen_rows(const matrix *m, rectangle block, array to, int64_t stride)
{
    bool rounds = m->values.bf16 && !to.bf16;
    if (m->stored.dtype == TRAINRT_BF16) {
        widen_rows_of(m, TRAINRT_BF16, false, block, to, stride);
    } else if (m->stored.dtype == TRAINRT_F16) {
        widen_rows_of(m, TRAINRT_F16, rounds, block, to, stride);
    } else {
        widen_rows_of(m, TRAINRT_NF4, rounds, block, to, stride);
    }
}

INLINE void gather_rows(const matrix *from, rectangle block, array to, int64_t stride)
{
    if (from->patch.run_elements > 0) {
        gather_patches(from, block, to, stride);
        return;
    }
    if (is_widened(from)) {
        widen_rows(from, block, to, stride);
        return;
    }
    const matrix m = *from;
    cursor c = cursor_at(&m, block.row);
    for (int64_t row = 0; row < block.rows; row++, advance(&m, &c)) {
        copy_run(m.values, row_start(&m, c) + block.column, block.columns, to, row * stride);
    }
}

void gather_block(const matrix *from, rectangle block, float *to, int64_t stride)
{
    gather_rows(from, block, (array){to, false}, stride);
}

void gather_row_pairs(const matrix *from, rectangle block, float *to, int64_t stride)
{
    array halves = {to, true};
    gather_rows(from, block, halves, 2 * stride);
    for (int64_t row = 0; block.columns % 2 != 0 && row < block.rows; row++) {
        clear_run(1, halves, 2 * row * stride + block.columns);
    }
}

/* `rows` of `from`, which has `stride` halves in each, become half as many of pairs. */
static void interleave_rows(const uint16_t *from, int64_t stride, int64_t rows, int64_t columns, float *to,
                            int64_t to_stride)
{
    for (int64_t row = 0; row < rows; row += 2, from += 2 * stride, to += to_stride) {
        int64_t column = 0;
        for (; row + 1 < rows && column + LANES <= columns; column += LANES) {
            store_whole(to + column,
                        (floats)(load_halves(from + column) | load_halves(from + stride + column) << 16));
        }
        for (; column < columns; column += LANES) {
            array halves = {(void *)from, true};
            words second =
                row + 1 < rows ? (words)load(halves, stride + column, columns - column) : (words){0};
            store_whole(to + column, (floats)((words)load(halves, column, columns - column) >> 16 | second));
        }
    }
}

/* Rows that do not lie evenly go through a small buffer, a cache line's worth of them at a time. */
enum { STAGED_ROWS = LINE_FLOATS, STAGED_COLUMNS = 256, STAGED_STRIDE = STAGED_COLUMNS + 2 * LINE_FLOATS };

static rectangle staged_piece(rectangle block, int64_t row, int64_t column, int64_t most_columns)
{
    return (rectangle){block.row + row, size_min(STAGED_ROWS, block.rows - row), block.column + column,
                       size_min(most_columns, block.columns - column)};
}

void gather_column_pairs(const matrix *from, rectangle block, float *to, int64_t stride)
{
    if (is_ordinary(from) && !is_widened(from)) {
        int64_t first = from->origin + block.row * from->image_stride + block.column;
        interleave_rows((const uint16_t *)from->values.data + first, from->image_stride, block.rows,
                        block.columns, to, stride);
        return;
    }
    _Alignas(64) float staged[STAGED_ROWS * STAGED_STRIDE];
    for (int64_t row = 0; row < block.rows; row += STAGED_ROWS) {
        for (int64_t column = 0; column < block.columns; column += 2 * STAGED_COLUMNS) {
            rectangle piece = staged_piece(block, row, column, 2 * STAGED_COLUMNS);
            gather_row_pairs(from, piece, staged, STAGED_STRIDE);
            interleave_rows((const uint16_t *)staged, 2 * STAGED_STRIDE, piece.rows, piece.columns,
                            to + row / 2 * stride + column, stride);
        }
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
            /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): it loses track of vector stores. */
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

static void gather_and_transpose(const matrix *from, rectangle block, bool paired, float *to, int64_t stride)
{
    int64_t per_float = paired ? 2 : 1;
    _Alignas(64) float staged[STAGED_ROWS * STAGED_STRIDE];
    for (int64_t row = 0; row < block.rows; row += STAGED_ROWS) {
        for (int64_t column = 0; column < block.columns; column += per_float * STAGED_COLUMNS) {
            rectangle piece = staged_piece(block, row, column, per_float * STAGED_COLUMNS);
            (paired ? gather_row_pairs : gather_block)(from, piece, staged, STAGED_STRIDE);
            transpose_floats(staged, STAGED_STRIDE, piece.rows, size_divide_up(piece.columns, per_float),
                             to + column / per_float * stride + row, stride);
        }
    }
}

void gather_transposed(const matrix *from, rectangle block, float *to, int64_t stride)
{
    gather_and_transpose(from, block, false, to, stride);
}

void gather_row_pairs_transposed(const matrix *from, rectangle block, float *to, int64_t stride)
{
    gather_and_transpose(from, block, true, to, stride);
}
