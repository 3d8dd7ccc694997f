/* Cuts a tensor into pieces that fit a small buffer, and turns them between the graph's order and a file's.
 *
 * A piece is contiguous in the graph's tensor, since a trainer's state may lie on a GPU or behind direct I/O.
 * In the file, where small reads and writes are cheap, it is a series of runs. */
#ifndef MODELS_SAFETENSORS_PIECES_H
#define MODELS_SAFETENSORS_PIECES_H

#include "models/inventory.h"

#define PIECE_ELEMENTS (INT64_C(1) << 20)

/* All in elements. It is whole matrices, whole rows of one matrix, or a part of one row. */
typedef struct {
    int64_t first;
    int64_t count;
    int64_t rows; /* of each matrix in the piece */
    int64_t columns;
    int64_t stored_first;
    int64_t run_count;
    int64_t run_elements;
    int64_t run_stride;
} piece;

int64_t shape_elements(const trainrt_shape *shape);
bool shape_equal(const trainrt_shape *a, const trainrt_shape *b);
/* The piece that begins at `first`, where the one before it ended. At the end its count is 0. */
piece piece_at(const stored_form *form, int64_t first);

/* Both return the buffer that then holds the piece: `source`, if the orders are the same, or else `spare`. */
float *piece_to_stored_order(piece part, float *source, float *spare);
float *piece_to_graph_order(piece part, float *source, float *spare);

#endif
