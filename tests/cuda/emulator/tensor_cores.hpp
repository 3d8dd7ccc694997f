/* The warp-wide matrix functions of <mma.h>, for bf16 factors of 16 x 16. A lane holds half a row of the
 * sums, and the row and the columns of the factors that those need. */
#ifndef TESTS_CUDA_EMULATOR_TENSOR_CORES_HPP
#define TESTS_CUDA_EMULATOR_TENSOR_CORES_HPP

#include <stdlib.h>
#include <string.h>

#include "tests/cuda/emulator/threads.h"

namespace nvcuda::wmma
{

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major {
    static constexpr bool by_rows = true;
};
struct col_major {
    static constexpr bool by_rows = false;
};
enum layout_t { mem_row_major };

constexpr unsigned EDGE = 16;
constexpr unsigned LANE_COLUMNS = 8;

template <typename Use, int ROWS, int COLUMNS, int DEPTH, typename Element, typename Order = void>
struct fragment;

template <typename Element, typename Order> struct fragment<matrix_a, 16, 16, 16, Element, Order> {
    float row[EDGE];
};

template <typename Element, typename Order> struct fragment<matrix_b, 16, 16, 16, Element, Order> {
    float columns[EDGE][LANE_COLUMNS];
};

template <> struct fragment<accumulator, 16, 16, 16, float> {
    float sums[LANE_COLUMNS];
};

using sum_fragment = fragment<accumulator, 16, 16, 16, float>;

/* The programming guide demands an address of 32-byte alignment, and rows of a multiple of 16 bytes. */
template <typename Element> static inline void demand_alignment(const Element *matrix, unsigned stride)
{
    if ((uintptr_t)matrix % 32 != 0 || stride * sizeof(Element) % 16 != 0) {
        abort();
    }
}

template <typename Order, typename Element>
static inline float element_at(const Element *matrix, unsigned stride, unsigned row, unsigned column)
{
    static_assert(sizeof(Element) == sizeof(uint16_t), "only bf16 is emulated");
    uint16_t stored;
    memcpy(&stored, matrix + (Order::by_rows ? row * stride + column : column * stride + row), sizeof stored);
    uint32_t bits = (uint32_t)stored << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <typename Element, typename Order>
static void load_matrix_sync(fragment<matrix_a, 16, 16, 16, Element, Order> &a, const Element *matrix,
                             unsigned stride)
{
    demand_alignment(matrix, stride);
    unsigned row = emulated_lane() / 2;
    for (unsigned k = 0; k < EDGE; k++) {
        a.row[k] = element_at<Order>(matrix, stride, row, k);
    }
}

template <typename Element, typename Order>
static void load_matrix_sync(fragment<matrix_b, 16, 16, 16, Element, Order> &b, const Element *matrix,
                             unsigned stride)
{
    demand_alignment(matrix, stride);
    unsigned first = emulated_lane() % 2 * LANE_COLUMNS;
    for (unsigned k = 0; k < EDGE; k++) {
#pragma GCC unroll 8
        for (unsigned i = 0; i < LANE_COLUMNS; i++) {
            b.columns[k][i] = element_at<Order>(matrix, stride, k, first + i);
        }
    }
}

static inline void fill_fragment(sum_fragment &c, float value)
{
    for (float &sum : c.sums) {
        sum = value;
    }
}

template <typename Left, typename Right>
static void mma_sync(sum_fragment &d, const Left &a, const Right &b, const sum_fragment &c)
{
    sum_fragment result = c;
    for (unsigned k = 0; k < EDGE; k++) {
#pragma GCC unroll 8
        for (unsigned i = 0; i < LANE_COLUMNS; i++) {
            result.sums[i] += a.row[k] * b.columns[k][i];
        }
    }
    d = result;
}

/* All lanes must come here together, with the same address. */
static inline void store_matrix_sync(float *matrix, const sum_fragment &c, unsigned stride, layout_t,
                                     int line = __builtin_LINE())
{
    demand_alignment(matrix, stride);
    if (emulate_warp_exchange(0xffffffffU, (uintptr_t)matrix, line)[0] != (uintptr_t)matrix) {
        abort();
    }
    unsigned lane = emulated_lane();
    memcpy(matrix + lane / 2 * stride + lane % 2 * LANE_COLUMNS, c.sums, sizeof c.sums);
}

} // namespace nvcuda::wmma

#endif
