/* Pooling over images. A thread has eight channels of one pixel, and the backward passes gather, so that no
 * two threads write one place. */
#include "ops/kernels/cuda/pack.cuh"
#include "ops/layers/pool.h"

struct pool_geometry {
    int64_t height;
    int64_t width;
    int64_t pooled_height;
    int64_t pooled_width;
    int64_t stride;
    int64_t padding;
    int window;
};

static pool_geometry geometry_of(const pool_settings *settings, const tensor_type &full,
                                 const tensor_type &pooled)
{
    return {full.dims[1],     full.dims[2],      pooled.dims[1],       pooled.dims[2],
            settings->stride, settings->padding, (int)settings->window};
}

struct pixel {
    int64_t image;
    int64_t y;
    int64_t x;
};

static __device__ inline pixel pixel_at(int64_t row, int64_t height, int64_t width)
{
    int64_t line = row / width;
    int64_t image = line / height;
    return {image, line - image * height, row - line * width};
}

/* A pack's indices are held as the bytes of one word, the first lowest. */
template <typename Layout>
static __device__ inline void store_indices(uint8_t *indices, place where, uint64_t word)
{
    if (Layout::whole) {
        *reinterpret_cast<uint64_t *>(indices + where.offset) = word;
    } else {
        for (int i = 0; i < where.count; i++) {
            indices[where.offset + i] = (uint8_t)(word >> 8 * i);
        }
    }
}

template <typename Layout> static __device__ inline uint64_t load_indices(const uint8_t *indices, place where)
{
    if (Layout::whole) {
        return *reinterpret_cast<const uint64_t *>(indices + where.offset);
    }
    uint64_t word = 0;
    for (int i = 0; i < where.count; i++) {
        word |= (uint64_t)indices[where.offset + i] << 8 * i;
    }
    return word;
}

struct window_winners {
    pack values;
    unsigned positions[PACK];

    /* The first of equals wins, and so does the first NaN. */
    __device__ void challenge(const pack &candidates, unsigned position)
    {
        for (int i = 0; i < PACK; i++) {
            if (!(candidates.at[i] <= values.at[i]) && !isnan(values.at[i])) {
                values.at[i] = candidates.at[i];
                positions[i] = position;
            }
        }
    }
};

/* The part of a pooled pixel's window that lies within the image. */
struct clipped_window {
    int64_t corner_row; /* of the matrix of pixels, where the window's corner is or would be */
    int first_down;
    int first_across;
    int end_down;
    int end_across;

    __device__ clipped_window(const pool_geometry &pool, int64_t pooled_row)
    {
        pixel pooled = pixel_at(pooled_row, pool.pooled_height, pool.pooled_width);
        int64_t top = pooled.y * pool.stride - pool.padding;
        int64_t left = pooled.x * pool.stride - pool.padding;
        corner_row = (pooled.image * pool.height + top) * pool.width + left;
        first_down = top < 0 ? (int)-top : 0;
        first_across = left < 0 ? (int)-left : 0;
        end_down = (int)lesser<int64_t>(pool.window, pool.height - top);
        end_across = (int)lesser<int64_t>(pool.window, pool.width - left);
    }

    /* Calls `visit(row, position)` for each pixel, in order. */
    template <typename Visit> __device__ void for_each(const pool_geometry &pool, Visit visit) const
    {
        for (int down = first_down; down < end_down; down++) {
            for (int across = first_across; across < end_across; across++) {
                visit(corner_row + down * pool.width + across, (unsigned)(down * pool.window + across));
            }
        }
    }
};

template <typename Layout>
KERNEL max_pool_kernel(matrix_shape shape, pool_geometry pool, const void *x, void *y, uint8_t *indices)
{
    place where;
    if (!find_pack<Layout>(shape, &where)) {
        return;
    }
    clipped_window window(pool, where.row);
    window_winners best;
    best.values = repeated(-INFINITY);
    for (int i = 0; i < PACK; i++) {
        best.positions[i] = (unsigned)(window.first_down * pool.window + window.first_across);
    }
    window.for_each(pool, [&](int64_t row, unsigned position) {
        best.challenge(Layout::load(x, Layout::locate(shape, row, where.column)), position);
    });
    Layout::store(y, where, best.values);
    if (indices != nullptr) {
        uint64_t word = 0;
        for (int i = 0; i < PACK; i++) {
            word |= (uint64_t)best.positions[i] << 8 * i;
        }
        store_indices<Layout>(indices, where, word);
    }
}

static trainrt_status run_max_pool(const op_call *call, trainrt_error *error)
{
    const op_signature *signature = call->signature;
    const tensor_type &type = signature->outputs[0];
    matrix_shape shape = rows_of(type);
    return LAUNCH_ON_PACKS(context_of(call), error, max_pool_kernel, type.dtype, shape,
                           geometry_of(SETTINGS_OF(pool_settings, signature), signature->inputs[0], type),
                           input(call, 0), output(call, 0), output(call, 1));
}

template <typename Layout>
KERNEL average_pool_kernel(matrix_shape shape, pool_geometry pool, const void *x, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack sums = {};
        clipped_window(pool, where.row).for_each(pool, [&](int64_t row, unsigned) {
            sums = sums + Layout::load(x, Layout::locate(shape, row, where.column));
        });
        Layout::store(y, where, sums * repeated(__frcp_rn((float)(pool.window * pool.window))));
    }
}

static trainrt_status run_average_pool(const op_call *call, trainrt_error *error)
{
    const op_signature *signature = call->signature;
    const tensor_type &type = signature->outputs[0];
    matrix_shape shape = rows_of(type);
    return LAUNCH_ON_PACKS(context_of(call), error, average_pool_kernel, type.dtype, shape,
                           geometry_of(SETTINGS_OF(pool_settings, signature), signature->inputs[0], type),
                           input(call, 0), output(call, 0));
}

/* Along one axis, the windows from `first` to `last` cover a position. */
struct window_span {
    int64_t first;
    int64_t last;
};

static __device__ inline window_span windows_over(const pool_geometry &pool, int64_t position,
                                                  int64_t windows)
{
    int64_t padded = position + pool.padding;
    return {padded < pool.window ? 0 : (padded - pool.window) / pool.stride + 1,
            lesser(padded / pool.stride, windows - 1)};
}

/* With indices a window's gradient goes to its winner, and without them to all its pixels in equal shares. */
template <typename Layout>
KERNEL pool_backward_kernel(matrix_shape shape, pool_geometry pool, const void *dy, const uint8_t *indices,
                            void *dx)
{
    place where;
    if (!find_pack<Layout>(shape, &where)) {
        return;
    }
    pixel full = pixel_at(where.row, pool.height, pool.width);
    window_span down = windows_over(pool, full.y, pool.pooled_height);
    window_span across = windows_over(pool, full.x, pool.pooled_width);
    pack sums = {};
    for (int64_t y = down.first; y <= down.last; y++) {
        for (int64_t x = across.first; x <= across.last; x++) {
            int64_t row = (full.image * pool.pooled_height + y) * pool.pooled_width + x;
            place pooled = Layout::locate(shape, row, where.column);
            uint8_t position = (uint8_t)((full.y + pool.padding - y * pool.stride) * pool.window + full.x +
                                         pool.padding - x * pool.stride);
            uint64_t winners = indices != nullptr ? load_indices<Layout>(indices, pooled) : 0;
            pack gradient = Layout::load(dy, pooled);
            for (int i = 0; i < PACK; i++) {
                bool shares = indices == nullptr || (uint8_t)(winners >> 8 * i) == position;
                sums.at[i] += shares ? gradient.at[i] : 0.0F;
            }
        }
    }
    Layout::store(dx, where,
                  sums * repeated(indices != nullptr ? 1.0F : __frcp_rn((float)(pool.window * pool.window))));
}

template <bool HAS_INDICES> static trainrt_status run_pool_backward(const op_call *call, trainrt_error *error)
{
    const op_signature *signature = call->signature;
    const tensor_type &type = signature->outputs[0];
    matrix_shape shape = rows_of(type);
    return LAUNCH_ON_PACKS(context_of(call), error, pool_backward_kernel, type.dtype, shape,
                           geometry_of(SETTINGS_OF(pool_settings, signature), type, signature->inputs[0]),
                           input(call, 0), HAS_INDICES ? input(call, 1) : device_pointer{}, output(call, 0));
}

template <typename Layout>
KERNEL global_pool_kernel(matrix_shape shape, int64_t pixels, const void *x, void *y)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack sums = {};
#pragma unroll(Layout::whole ? 4 : 1)
        for (int64_t pixel = 0; pixel < pixels; pixel++) {
            sums = sums + Layout::load(x, Layout::locate(shape, where.row * pixels + pixel, where.column));
        }
        Layout::store(y, where, sums * repeated(__frcp_rn((float)pixels)));
    }
}

static trainrt_status run_global_pool(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = rows_of(type);
    return LAUNCH_ON_PACKS(context_of(call), error, global_pool_kernel, type.dtype, shape,
                           call->signature->inputs[0].dims[1], input(call, 0), output(call, 0));
}

template <typename Layout>
KERNEL global_pool_backward_kernel(matrix_shape shape, int64_t pixels, const void *dy, void *dx)
{
    place where;
    if (find_pack<Layout>(shape, &where)) {
        pack gradient = Layout::load(dy, Layout::locate(shape, where.row / pixels, where.column));
        Layout::store(dx, where, gradient * repeated(__frcp_rn((float)pixels)));
    }
}

static trainrt_status run_global_pool_backward(const op_call *call, trainrt_error *error)
{
    const tensor_type &type = call->signature->outputs[0];
    matrix_shape shape = rows_of(type);
    return LAUNCH_ON_PACKS(context_of(call), error, global_pool_backward_kernel, type.dtype, shape,
                           type.dims[1], input(call, 0), output(call, 0));
}

extern "C" const op_kernel cuda_pooling_kernels[] = {
    {"max_pool", nullptr, run_max_pool, nullptr},
    {"max_pool_backward", nullptr, run_pool_backward<true>, nullptr},
    {"average_pool", nullptr, run_average_pool, nullptr},
    {"average_pool_backward", nullptr, run_pool_backward<false>, nullptr},
    {"global_average_pool", nullptr, run_global_pool, nullptr},
    {"global_average_pool_backward", nullptr, run_global_pool_backward, nullptr},
    {},
};
