/* Applies a transform down the columns of a tile and then along its rows, a vector of channels at a time. */
#include "ops/kernels/cpu/vector/products/winograd_tiles.h"

#include "ops/kernels/cpu/vector/products/winograd_transforms.h"

typedef void transform(const floats *from, floats *to);

pixel_tile tile_of_images(const image_batch *images, tile_grid grid, int64_t index, int64_t border,
                          int64_t first_channel, int64_t channels)
{
    int64_t line = index / grid.across;
    int64_t top = line % grid.down * OUTPUTS - border;
    int64_t left = index % grid.across * OUTPUTS - border;
    int64_t pixel = (line / grid.down * images->height + top) * images->width + left;
    return (pixel_tile){.values = images->values,
                        .corner = pixel * images->channels + first_channel,
                        .row_stride = images->width * images->channels,
                        .column_stride = images->channels,
                        .channels = channels,
                        .first_row = (int)size_max(-top, 0),
                        .end_row = (int)size_min(images->height - top, POINTS),
                        .first_column = (int)size_max(-left, 0),
                        .end_column = (int)size_min(images->width - left, POINTS)};
}

/* A tile is too little for the processor's own prefetching to follow, so each asks for the one below it. */
INLINE void prefetch_below(pixel_tile t, int64_t at)
{
    UNROLLED
    for (int column = 0; column < OUTPUTS; column++) {
        prefetch(t.values, at + OUTPUTS * t.row_stride + column * t.column_stride);
    }
}

INLINE void spread_vector(pixel_tile t, int64_t channel, int64_t left, int side, transform *apply,
                          float *planes, int64_t stride)
{
    floats rows[POINTS][POINTS];
    for (int row = 0; row < side; row++) {
        floats pixels[POINTS];
        int64_t at = t.corner + row * t.row_stride + channel;
        bool row_exists = row >= t.first_row && row < t.end_row;
        bool whole = row_exists && t.first_column == 0 && t.end_column >= side;
        UNROLLED
        for (int column = 0; column < side; column++) {
            bool exists = whole || (row_exists && column >= t.first_column && column < t.end_column);
            pixels[column] = exists ? load(t.values, at + column * t.column_stride, left) : splat(0);
        }
        apply(pixels, rows[row]);
        if (side > TAPS && row >= side - OUTPUTS && channel % LINE_FLOATS == 0) {
            prefetch_below(t, at + (side - OUTPUTS) / 2 * t.column_stride);
        }
    }
    for (int column = 0; column < POINTS; column++) {
        floats line[POINTS];
        floats points[POINTS];
        UNROLLED
        for (int row = 0; row < side; row++) {
            line[row] = rows[row][column];
        }
        apply(line, points);
        UNROLLED
        for (int row = 0; row < POINTS; row++) {
            store_whole(planes + (row * POINTS + column) * stride + channel, points[row]);
        }
    }
}

/* Whole vectors of f32 get a copy of the code without the tests for anything else. */
INLINE void spread(pixel_tile t, int side, transform *apply, float *planes, int64_t stride)
{
    int64_t channel = 0;
    for (; !t.values.bf16 && channel + LANES <= t.channels; channel += LANES) {
        spread_vector(t, channel, LANES, side, apply, planes, stride);
    }
    for (; channel < t.channels; channel += LANES) {
        spread_vector(t, channel, t.channels - channel, side, apply, planes, stride);
    }
}

void spread_inputs(const pixel_tile *x, float *planes, int64_t stride)
{
    spread(*x, POINTS, inputs_to_points, planes, stride);
}

void spread_outputs(const pixel_tile *dy, float *planes, int64_t stride)
{
    spread(*dy, OUTPUTS, outputs_to_points, planes, stride);
}

void spread_taps(const pixel_tile *weight, float *planes, int64_t stride)
{
    spread(*weight, TAPS, taps_to_points, planes, stride);
}

INLINE void collect_vector(const float *planes, int64_t stride, int side, transform *apply, array base,
                           const float *bias, pixel_tile t, int64_t channel, int64_t left)
{
    floats columns[POINTS][OUTPUTS];
    floats line[POINTS];
    for (int column = 0; column < POINTS; column++) {
        UNROLLED
        for (int row = 0; row < POINTS; row++) {
            line[row] = load_whole(planes + (row * POINTS + column) * stride + channel);
        }
        apply(line, columns[column]);
    }
    floats offset = bias != NULL ? load_floats(bias + channel, left) : splat(0);
    for (int row = 0; row < side && row < t.end_row; row++) {
        floats pixels[OUTPUTS];
        UNROLLED
        for (int column = 0; column < POINTS; column++) {
            line[column] = columns[column][row];
        }
        apply(line, pixels);
        if (side > TAPS && channel % LINE_FLOATS == 0) {
            prefetch_below(t, t.corner + row * t.row_stride + channel);
        }
        UNROLLED
        for (int column = 0; column < side; column++) {
            int64_t at = t.corner + row * t.row_stride + column * t.column_stride + channel;
            if (column < t.end_column) {
                store(t.values, at, left, plus(pixels[column] + offset, base, at, left));
            }
        }
    }
}

INLINE void collect(const float *planes, int64_t stride, int side, transform *apply, array base,
                    const float *bias, pixel_tile t)
{
    int64_t channel = 0;
    for (; !t.values.bf16 && channel + LANES <= t.channels; channel += LANES) {
        collect_vector(planes, stride, side, apply, (array){base.data, false}, bias, t, channel, LANES);
    }
    for (; channel < t.channels; channel += LANES) {
        collect_vector(planes, stride, side, apply, base, bias, t, channel, t.channels - channel);
    }
}

void collect_outputs(const float *planes, int64_t stride, array base, const float *bias, const pixel_tile *y)
{
    collect(planes, stride, OUTPUTS, points_to_outputs, base, bias, *y);
}

void collect_taps(const float *planes, int64_t stride, array base, const pixel_tile *dweight)
{
    collect(planes, stride, TAPS, points_to_taps, base, NULL, *dweight);
}
