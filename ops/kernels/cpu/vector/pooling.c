/* Pooling, with a vector across the channels. Threads share the lines of the images that are written. */
#include "ops/kernels/cpu/vector/vector.h"
#include "ops/layers/pool.h"

typedef struct {
    int64_t height, width, channels;
    int64_t pooled_height, pooled_width;
    int64_t window, stride, padding;
} pooling;

static pooling pooling_of(const op_call *call, const tensor_type *image, const tensor_type *pooled)
{
    const pool_settings *settings = SETTINGS_OF(pool_settings, call->signature);
    return (pooling){image->dims[1],  image->dims[2],   image->dims[3],   pooled->dims[1],
                     pooled->dims[2], settings->window, settings->stride, settings->padding};
}

typedef struct {
    int64_t first, end;
} span;

/* The taps that fall inside the image, along one axis of a window that begins at `start`. */
static span taps_inside(const pooling *p, int64_t start, int64_t size)
{
    return (span){size_max(-start, 0), size_min(p->window, size - start)};
}

/* The windows that cover `place`, along one axis. */
static span windows_over(const pooling *p, int64_t place, int64_t pooled_size)
{
    return (span){size_divide_up(size_max(place + p->padding - p->window + 1, 0), p->stride),
                  size_min((place + p->padding) / p->stride + 1, pooled_size)};
}

INLINE integers load_taps(const uint8_t *from, int64_t left)
{
    if (USUALLY(left >= LANES)) {
        return load_bytes(from);
    }
    uint8_t some[LANES] = {0};
    memcpy(some, from, (size_t)left);
    return load_bytes(some);
}

INLINE void store_taps(uint8_t *to, int64_t left, integers taps)
{
    if (USUALLY(left >= LANES)) {
        store_bytes(to, taps);
        return;
    }
    uint8_t some[LANES];
    store_bytes(some, taps);
    memcpy(to, some, (size_t)left);
}

/* `corner` is the pixel under the window's first tap, even if that is padding. */
static void pool_window(const op_call *call, const pooling *p, int64_t corner, span rows, span columns,
                        int64_t pooled_pixel)
{
    array x = input_array(call, 0);
    array y = output_array(call, 0);
    uint8_t *index = call->outputs[1];
    for (int64_t channel = 0; channel < p->channels; channel += LANES) {
        int64_t left = p->channels - channel;
        floats best = splat(-INFINITY);
        integers best_tap = (integers){0} + (int32_t)(rows.first * p->window + columns.first);
        for (int64_t row = rows.first; row < rows.end; row++) {
            for (int64_t column = columns.first; column < columns.end; column++) {
                floats values = load(x, (corner + row * p->width + column) * p->channels + channel, left);
                integers wins = ~(values <= best) & (best >= -INFINITY); /* a NaN wins, and then stays */
                best = choose(wins, values, best);
                best_tap = (wins & (int32_t)(row * p->window + column)) | (~wins & best_tap);
            }
        }
        store(y, pooled_pixel * p->channels + channel, left, best);
        if (index != NULL) {
            store_taps(index + pooled_pixel * p->channels + channel, left, best_tap);
        }
    }
}

static void pool_lines(const op_call *call, int64_t first, int64_t end)
{
    pooling p = pooling_of(call, call->signature->inputs, call->signature->outputs);
    for (int64_t line = first; line < end; line++) {
        int64_t top = line % p.pooled_height * p.stride - p.padding;
        int64_t top_line = line / p.pooled_height * p.height + top;
        for (int64_t column = 0; column < p.pooled_width; column++) {
            int64_t start = column * p.stride - p.padding;
            pool_window(call, &p, top_line * p.width + start, taps_inside(&p, top, p.height),
                        taps_inside(&p, start, p.width), line * p.pooled_width + column);
        }
    }
}

/* A pixel gathers from the windows that it won, so no two threads write to one place. */
static void unpool_line(const op_call *call, const pooling *p, int64_t line)
{
    array dy = input_array(call, 0);
    const uint8_t *index = call->inputs[1];
    array dx = output_array(call, 0);
    int64_t y = line % p->height;
    int64_t first_line = line / p->height * p->pooled_height;
    span rows = windows_over(p, y, p->pooled_height);
    for (int64_t x = 0; x < p->width; x++) {
        span columns = windows_over(p, x, p->pooled_width);
        int64_t first_tap = (y + p->padding) * p->window + x + p->padding;
        for (int64_t channel = 0; channel < p->channels; channel += LANES) {
            int64_t left = p->channels - channel;
            floats sum = {0};
            for (int64_t row = rows.first; row < rows.end; row++) {
                for (int64_t column = columns.first; column < columns.end; column++) {
                    int64_t at = ((first_line + row) * p->pooled_width + column) * p->channels + channel;
                    int32_t tap = (int32_t)(first_tap - (row * p->window + column) * p->stride);
                    sum += keep(load_taps(index + at, left) == tap, load(dy, at, left));
                }
            }
            store(dx, (line * p->width + x) * p->channels + channel, left, sum);
        }
    }
}

static void unpool_lines(const op_call *call, int64_t first, int64_t end)
{
    pooling p = pooling_of(call, call->signature->outputs, call->signature->inputs);
    for (int64_t line = first; line < end; line++) {
        unpool_line(call, &p, line);
    }
}

/* The pixels of the first input in these lines and columns are summed into one of the output. */
static void average_pixels(const op_call *call, const pooling *p, span lines, span columns, int64_t pixel)
{
    array from = input_array(call, 0);
    array to = output_array(call, 0);
    int64_t width = call->signature->inputs[0].dims[2];
    float share = 1 / (float)(p->window * p->window);
    for (int64_t channel = 0; channel < p->channels; channel += LANES) {
        floats sum = {0};
        for (int64_t line = lines.first; line < lines.end; line++) {
            for (int64_t column = columns.first; column < columns.end; column++) {
                sum += load(from, (line * width + column) * p->channels + channel, p->channels - channel);
            }
        }
        store(to, pixel * p->channels + channel, p->channels - channel, sum * share);
    }
}

static span shifted(span places, int64_t offset)
{
    return (span){places.first + offset, places.end + offset};
}

static span pixels_under(const pooling *p, int64_t place, int64_t size)
{
    int64_t start = place * p->stride - p->padding;
    return shifted(taps_inside(p, start, size), start);
}

static void average_lines(const op_call *call, int64_t first, int64_t end)
{
    pooling p = pooling_of(call, call->signature->inputs, call->signature->outputs);
    for (int64_t line = first; line < end; line++) {
        span lines =
            shifted(pixels_under(&p, line % p.pooled_height, p.height), line / p.pooled_height * p.height);
        for (int64_t x = 0; x < p.pooled_width; x++) {
            average_pixels(call, &p, lines, pixels_under(&p, x, p.width), line * p.pooled_width + x);
        }
    }
}

static void spread_lines(const op_call *call, int64_t first, int64_t end)
{
    pooling p = pooling_of(call, call->signature->outputs, call->signature->inputs);
    for (int64_t line = first; line < end; line++) {
        span lines =
            shifted(windows_over(&p, line % p.height, p.pooled_height), line / p.height * p.pooled_height);
        for (int64_t x = 0; x < p.width; x++) {
            average_pixels(call, &p, lines, windows_over(&p, x, p.pooled_width), line * p.width + x);
        }
    }
}

static void for_output_lines(const op_call *call, range_worker *work)
{
    const int64_t *dims = call->signature->outputs[0].dims;
    cpu_for_ranges(call, dims[0] * dims[1], dims[2] * dims[3], work);
}

static void max_pool(const op_call *call)
{
    for_output_lines(call, pool_lines);
}

static void max_pool_backward(const op_call *call)
{
    for_output_lines(call, unpool_lines);
}

static void average_pool(const op_call *call)
{
    for_output_lines(call, average_lines);
}

static void average_pool_backward(const op_call *call)
{
    for_output_lines(call, spread_lines);
}

static void average_images(const op_call *call, int64_t first, int64_t end)
{
    array x = input_array(call, 0);
    array y = output_array(call, 0);
    int64_t pixels = call->signature->inputs[0].dims[1];
    int64_t channels = call->signature->inputs[0].dims[2];
    for (int64_t image = first; image < end; image++) {
        for (int64_t channel = 0; channel < channels; channel += LANES) {
            floats sum = {0};
            for (int64_t pixel = image * pixels; pixel < (image + 1) * pixels; pixel++) {
                sum += load(x, pixel * channels + channel, channels - channel);
            }
            store(y, image * channels + channel, channels - channel, sum / (float)pixels);
        }
    }
}

static void spread_over_images(const op_call *call, int64_t first, int64_t end)
{
    array dy = input_array(call, 0);
    array dx = output_array(call, 0);
    int64_t pixels = call->signature->outputs[0].dims[1];
    int64_t channels = call->signature->outputs[0].dims[2];
    float share = 1 / (float)pixels;
    for (int64_t pixel = first * pixels; pixel < end * pixels; pixel++) {
        int64_t start = pixel / pixels * channels;
        for (int64_t channel = 0; channel < channels; channel += LANES) {
            int64_t left = channels - channel;
            store(dx, pixel * channels + channel, left, load(dy, start + channel, left) * share);
        }
    }
}

static void global_average_pool(const op_call *call)
{
    const int64_t *dims = call->signature->inputs[0].dims;
    cpu_for_ranges(call, dims[0], dims[1] * dims[2], average_images);
}

static void global_average_pool_backward(const op_call *call)
{
    const int64_t *dims = call->signature->outputs[0].dims;
    cpu_for_ranges(call, dims[0], dims[1] * dims[2], spread_over_images);
}

const cpu_op PER_VARIANT(pooling_ops)[] = {
    CPU_OP("max_pool", max_pool),
    CPU_OP("max_pool_backward", max_pool_backward),
    CPU_OP("average_pool", average_pool),
    CPU_OP("average_pool_backward", average_pool_backward),
    CPU_OP("global_average_pool", global_average_pool),
    CPU_OP("global_average_pool_backward", global_average_pool_backward),
    END_OF_OPS,
};
