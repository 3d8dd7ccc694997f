/* The geometry of a window that slides over a batch of images, as in convolution and pooling. Pixels are
 * numbered through the whole batch, and the taps of a window row by row. */
#ifndef OPS_KERNELS_REF_WINDOW_H
#define OPS_KERNELS_REF_WINDOW_H

#include <stdint.h>

typedef struct {
    int64_t input_height, input_width;
    int64_t output_height, output_width;
    int64_t height, width;
    int64_t stride, padding, padding_width;
} ref_window;

static inline int64_t window_taps(const ref_window *window)
{
    return window->height * window->width;
}

/* The input pixel that `tap` covers when the window makes `output`, or -1 if it covers padding. */
static inline int64_t window_source(const ref_window *window, int64_t output, int64_t tap)
{
    int64_t line = output / window->output_width;
    int64_t row = line % window->output_height * window->stride - window->padding + tap / window->width;
    int64_t column =
        output % window->output_width * window->stride - window->padding_width + tap % window->width;
    if (row < 0 || row >= window->input_height || column < 0 || column >= window->input_width) {
        return -1;
    }
    return (line / window->output_height * window->input_height + row) * window->input_width + column;
}

/* The inverse: the output pixel for which `tap` covers `input`, or -1 if there is none. */
static inline int64_t window_target(const ref_window *window, int64_t input, int64_t tap)
{
    int64_t line = input / window->input_width;
    int64_t top = line % window->input_height + window->padding - tap / window->width;
    int64_t left = input % window->input_width + window->padding_width - tap % window->width;
    if (top < 0 || left < 0 || top % window->stride != 0 || left % window->stride != 0) {
        return -1;
    }
    int64_t row = top / window->stride;
    int64_t column = left / window->stride;
    if (row >= window->output_height || column >= window->output_width) {
        return -1;
    }
    return (line / window->input_height * window->output_height + row) * window->output_width + column;
}

#endif
