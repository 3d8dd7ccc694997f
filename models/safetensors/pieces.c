/* Pieces of tensors, and their transposition. */
#include "models/safetensors/pieces.h"

#include <string.h>

#include "base/size.h"

#define TILE 16

int64_t shape_elements(const trainrt_shape *shape)
{
    int64_t elements = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        elements *= shape->dims[axis];
    }
    return elements;
}

bool shape_equal(const trainrt_shape *a, const trainrt_shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

static piece single_run(int64_t first, int64_t count, int64_t rows, int64_t columns)
{
    return (piece){first, count, rows, columns, .stored_first = first, .run_count = 1, .run_elements = count};
}

piece piece_at(const stored_form *form, int64_t first)
{
    int64_t remaining = shape_elements(&form->shape) - first;
    int64_t matrix_elements = form->rows * form->columns;
    if (remaining == 0 || matrix_elements <= PIECE_ELEMENTS) {
        int64_t count = size_min(remaining, PIECE_ELEMENTS / matrix_elements * matrix_elements);
        return single_run(first, count, form->rows, form->columns);
    }
    int64_t row = first % matrix_elements / form->columns;
    int64_t column = first % form->columns;
    int64_t columns = size_min(form->columns - column, PIECE_ELEMENTS);
    int64_t rows = columns == form->columns ? size_min(form->rows - row, PIECE_ELEMENTS / columns) : 1;
    if (form->rows == 1) {
        return single_run(first, columns, 1, columns);
    }
    return (piece){first,
                   rows * columns,
                   rows,
                   columns,
                   .stored_first = first - first % matrix_elements + column * form->rows + row,
                   .run_count = columns,
                   .run_elements = rows,
                   .run_stride = form->rows};
}

/* A few rows at a time, so that both sides stay in the cache. */
static void transpose(const float *source, float *destination, int64_t rows, int64_t columns)
{
    for (int64_t first_row = 0; first_row < rows; first_row += TILE) {
        int64_t end_row = size_min(first_row + TILE, rows);
        for (int64_t column = 0; column < columns; column++) {
            for (int64_t row = first_row; row < end_row; row++) {
                destination[column * rows + row] = source[row * columns + column];
            }
        }
    }
}

static float *transpose_each(float *source, float *spare, int64_t count, int64_t rows, int64_t columns)
{
    if (rows == 1 || columns == 1) {
        return source;
    }
    for (int64_t first = 0; first < count; first += rows * columns) {
        transpose(source + first, spare + first, rows, columns);
    }
    return spare;
}

float *piece_to_stored_order(piece part, float *source, float *spare)
{
    return transpose_each(source, spare, part.count, part.rows, part.columns);
}

float *piece_to_graph_order(piece part, float *source, float *spare)
{
    return transpose_each(source, spare, part.count, part.columns, part.rows);
}
