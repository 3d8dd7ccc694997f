/* Matrices as products see them, and copying their blocks into plain buffers of floats or of pairs. */
#ifndef OPS_KERNELS_CPU_VECTOR_PRODUCTS_MATRIX_H
#define OPS_KERNELS_CPU_VECTOR_PRODUCTS_MATRIX_H

#include "ops/kernels/cpu/vector/products/block.h"
#include "ops/kernels/cpu/vector/stored.h"

#define gather_block PER_VARIANT(gather_block)
#define gather_transposed PER_VARIANT(gather_transposed)
#define gather_row_pairs PER_VARIANT(gather_row_pairs)
#define gather_row_pairs_transposed PER_VARIANT(gather_row_pairs_transposed)
#define gather_column_pairs PER_VARIANT(gather_column_pairs)
#define scatter_block PER_VARIANT(scatter_block)
#define transpose_floats PER_VARIANT(transpose_floats)

/* A row that is the patch of an image under a window: one run of elements from each of several lines. What
 * falls outside the image reads as 0. */
typedef struct {
    int64_t run_elements; /* 0 if the rows are not patches */
    int64_t line_elements, line_count;
    int64_t top, line_step; /* the patch at y begins on line top + y * line_step */
    int64_t left;           /* and the patch at x on element left + x * x_stride of that line */
} patch_shape;

/* Rows are numbered over (image, y, x), and one begins at
 * origin + image * image_stride + y * y_stride + x * x_stride. An ordinary matrix has images of one pixel. */
typedef struct {
    array values;
    int64_t origin;
    int64_t height, width;
    int64_t image_stride, y_stride, x_stride;
    patch_shape patch;
    /* A weight that is stored in another dtype than the product's has its elements here, and is ordinary.
     * `values` then has no data, and only says to which dtype they are rounded. */
    stored_array stored;
} matrix;

INLINE matrix ordinary_matrix(array values, int64_t origin, int64_t stride)
{
    return (matrix){.values = values, .origin = origin, .height = 1, .width = 1, .image_stride = stride};
}

INLINE bool is_ordinary(const matrix *m)
{
    return m->height * m->width == 1 && m->patch.run_elements == 0;
}

INLINE bool is_widened(const matrix *m)
{
    return m->stored.elements > 0;
}

typedef struct {
    int64_t row, rows;
    int64_t column, columns;
} rectangle;

/* May write up to a vector past the end of each row. */
typedef void gatherer(const matrix *from, rectangle block, float *to, int64_t stride);
gatherer gather_block, gather_transposed;

/* The same for a bf16 matrix that stays bf16. A pair is two neighbours in a row, or in a column, and 0 fills
 * the last one. Strides count pairs. */
gatherer gather_row_pairs, gather_row_pairs_transposed, gather_column_pairs;

/* Writes `from` + `base` to a matrix that is not made of patches. `base` is absent or laid out like it. */
void scatter_block(const float *from, int64_t stride, array base, const matrix *to, rectangle block);

/* `from` has `rows` and `columns`. */
void transpose_floats(const float *from, int64_t from_stride, int64_t rows, int64_t columns, float *to,
                      int64_t to_stride);

#endif
