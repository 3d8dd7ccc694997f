/* Moves square tiles of images or weights to and from the 36 planes of Winograd's convolution. */
#ifndef OPS_KERNELS_CPU_VECTOR_PRODUCTS_WINOGRAD_TILES_H
#define OPS_KERNELS_CPU_VECTOR_PRODUCTS_WINOGRAD_TILES_H

#include "ops/kernels/cpu/vector/products/convolution.h"

#define tile_of_images PER_VARIANT(tile_of_images)
#define spread_inputs PER_VARIANT(spread_inputs)
#define spread_outputs PER_VARIANT(spread_outputs)
#define spread_taps PER_VARIANT(spread_taps)
#define collect_outputs PER_VARIANT(collect_outputs)
#define collect_taps PER_VARIANT(collect_taps)

/* Pixels are 3, 4 or 6 to a side, and each plane is one pair of the 6 points. */
enum { TAPS = 3, OUTPUTS = 4, POINTS = 6, PLANES = POINTS * POINTS };

/* Some channels of a square of pixels, of which only those in the spans exist. */
typedef struct {
    array values;
    int64_t corner; /* the first channel of pixel (0, 0) */
    int64_t row_stride, column_stride;
    int64_t channels;
    int first_row, end_row, first_column, end_column;
} pixel_tile;

/* How the outputs of a batch are cut into tiles, which are numbered through the whole batch. */
typedef struct {
    int64_t down, across;
} tile_grid;

/* The square whose corner lies `border` pixels above and to the left of tile `index`. */
pixel_tile tile_of_images(const image_batch *images, tile_grid grid, int64_t index, int64_t border,
                          int64_t first_channel, int64_t channels);

/* A plane's channels are padded to whole vectors, and planes are `stride` floats apart. */
void spread_inputs(const pixel_tile *x, float *planes, int64_t stride);
void spread_outputs(const pixel_tile *dy, float *planes, int64_t stride);
void spread_taps(const pixel_tile *weight, float *planes, int64_t stride);

/* `base` is absent or laid out like the tile's values, and `bias` is NULL or begins at its first channel. */
void collect_outputs(const float *planes, int64_t stride, array base, const float *bias, const pixel_tile *y);
void collect_taps(const float *planes, int64_t stride, array base, const pixel_tile *dweight);

#endif
