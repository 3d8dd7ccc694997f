/* How kernels reach memory: in packs of eight neighbouring columns, held as floats.
 *
 * Eight is 16 bytes of bf16, twice 16 bytes of f32, and one byte of a mask. A kernel is a template over a
 * layout, which knows the element type and whether rows are whole packs. If they are, every pack is aligned
 * and moves in 16-byte loads and stores; if not, it moves element by element. */
#ifndef OPS_KERNELS_CUDA_PACK_CUH
#define OPS_KERNELS_CUDA_PACK_CUH

#include <math.h>

#include "ops/kernels/cuda/launch.cuh"
#include "ops/kernels/numerics.h"

constexpr int PACK = 8;

struct pack {
    float at[PACK];
};

/* Where a pack lies in a matrix. */
struct place {
    int64_t row;
    int64_t column;
    int64_t offset; /* in elements */
    int count;      /* of the columns that exist */
};

/* A tensor as rows of its last axis. */
struct matrix_shape {
    int64_t rows;
    int64_t columns;
    int64_t row_packs;

    __host__ __device__ int64_t packs() const
    {
        return rows * row_packs;
    }
};

static inline matrix_shape shape_of(int64_t rows, int64_t columns)
{
    return {rows, columns, size_divide_up(columns, PACK)};
}

static inline matrix_shape rows_of(const tensor_type &type)
{
    return shape_of(type_elements(&type) / type_last_dim(&type), type_last_dim(&type));
}

/* For ops to which rows mean nothing: one long row is more often whole packs. */
static inline matrix_shape flattened(const tensor_type &type)
{
    return shape_of(1, type_elements(&type));
}

/* The same columns in a vector that has one element for each. */
static __device__ inline place in_vector(place where)
{
    return {0, where.column, where.column, where.count};
}

static __device__ inline uint32_t pair_to_bf16(float low, float high)
{
    return bf16_from_float(low) | (uint32_t)bf16_from_float(high) << 16;
}

template <bool IS_BF16, bool IS_WHOLE> struct layout {
    static constexpr bool is_bf16 = IS_BF16;
    static constexpr bool whole = IS_WHOLE;
    using f32 = layout<false, IS_WHOLE>;
    using other = layout<!IS_BF16, IS_WHOLE>;
    using padded = layout<IS_BF16, true>;

    static __device__ place locate(const matrix_shape &shape, int64_t row, int64_t column)
    {
        int count = IS_WHOLE ? PACK : (int)lesser<int64_t>(PACK, shape.columns - column);
        return {row, column, row * shape.columns + column, count};
    }

    /* The pack with this index, which is also the index of its byte in a mask. */
    static __device__ place locate(const matrix_shape &shape, int64_t index)
    {
        int64_t row = index / shape.row_packs;
        place where = locate(shape, row, (index - row * shape.row_packs) * PACK);
        if (IS_WHOLE) {
            where.offset = index * PACK; /* the same, but kernels that need no row then skip the division */
        }
        return where;
    }

    static __device__ float load_one(const void *data, int64_t offset)
    {
        return IS_BF16 ? bf16_to_float(static_cast<const uint16_t *>(data)[offset])
                       : static_cast<const float *>(data)[offset];
    }

    /* Columns that do not exist are 0. */
    static __device__ pack load(const void *data, place where)
    {
        if constexpr (!IS_WHOLE) {
            pack values;
            for (int i = 0; i < PACK; i++) {
                values.at[i] = i < where.count ? load_one(data, where.offset + i) : 0.0F;
            }
            return values;
        } else if constexpr (IS_BF16) {
            uint4 pairs =
                *reinterpret_cast<const uint4 *>(static_cast<const uint16_t *>(data) + where.offset);
            return {{low(pairs.x), high(pairs.x), low(pairs.y), high(pairs.y), low(pairs.z), high(pairs.z),
                     low(pairs.w), high(pairs.w)}};
        } else {
            const float4 *halves =
                reinterpret_cast<const float4 *>(static_cast<const float *>(data) + where.offset);
            float4 first = halves[0];
            float4 second = halves[1];
            return {{first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w}};
        }
    }

    /* For an optional operand. */
    static __device__ pack load_or_zero(const void *data, place where)
    {
        return data != nullptr ? load(data, where) : pack{};
    }

    static __device__ void store(void *data, place where, const pack &values)
    {
        const float *at = values.at;
        if constexpr (!IS_WHOLE) {
            for (int i = 0; i < PACK; i++) {
                if (i < where.count) {
                    store_one(data, where.offset + i, at[i]);
                }
            }
        } else if constexpr (IS_BF16) {
            *reinterpret_cast<uint4 *>(static_cast<uint16_t *>(data) + where.offset) =
                uint4{pair_to_bf16(at[0], at[1]), pair_to_bf16(at[2], at[3]), pair_to_bf16(at[4], at[5]),
                      pair_to_bf16(at[6], at[7])};
        } else {
            float4 *halves = reinterpret_cast<float4 *>(static_cast<float *>(data) + where.offset);
            halves[0] = float4{at[0], at[1], at[2], at[3]};
            halves[1] = float4{at[4], at[5], at[6], at[7]};
        }
    }

  private:
    static __device__ float low(uint32_t pair)
    {
        return __uint_as_float(pair << 16);
    }

    static __device__ float high(uint32_t pair)
    {
        return __uint_as_float(pair & 0xffff0000U);
    }

    static __device__ void store_one(void *data, int64_t offset, float value)
    {
        if constexpr (IS_BF16) {
            static_cast<uint16_t *>(data)[offset] = bf16_from_float(value);
        } else {
            static_cast<float *>(data)[offset] = value;
        }
    }
};

using f32_whole = layout<false, true>;
using f32_ragged = layout<false, false>;
using bf16_whole = layout<true, true>;
using bf16_ragged = layout<true, false>;

/* The instance of a kernel template for rows of `shape`: in f32, in bf16, or in whichever `dtype` is. */
#define FOR_F32(kernel, shape) ((shape).columns % PACK == 0 ? kernel<f32_whole> : kernel<f32_ragged>)
#define FOR_BF16(kernel, shape) ((shape).columns % PACK == 0 ? kernel<bf16_whole> : kernel<bf16_ragged>)
#define FOR_LAYOUT(kernel, dtype, shape)                                                                     \
    ((dtype) == TRAINRT_BF16 ? FOR_BF16(kernel, shape) : FOR_F32(kernel, shape))

/* Launches the kernel's instance for `dtype`, with a thread for each pack. The shape is passed to the kernel
 * as its first parameter. */
#define LAUNCH_ON_PACKS(context, error, kernel, dtype, shape, ...)                                           \
    launch(context, error, FOR_LAYOUT(kernel, dtype, shape), thread_for_each((shape).packs()), shape,        \
           __VA_ARGS__)

/* In such a kernel, finds this thread's pack. False if it has none. */
template <typename Layout> static __device__ inline bool find_pack(const matrix_shape &shape, place *where)
{
    *where = Layout::locate(shape, thread_index());
    return thread_index() < shape.packs();
}

static __device__ inline pack operator+(pack a, const pack &b)
{
    for (int i = 0; i < PACK; i++) {
        a.at[i] += b.at[i];
    }
    return a;
}

static __device__ inline pack operator-(pack a, const pack &b)
{
    for (int i = 0; i < PACK; i++) {
        a.at[i] -= b.at[i];
    }
    return a;
}

static __device__ inline pack operator*(pack a, const pack &b)
{
    for (int i = 0; i < PACK; i++) {
        a.at[i] *= b.at[i];
    }
    return a;
}

static __device__ inline pack repeated(float value)
{
    return {{value, value, value, value, value, value, value, value}};
}

static __device__ inline float sum_of(const pack &values)
{
    const float *at = values.at;
    return ((at[0] + at[1]) + (at[2] + at[3])) + ((at[4] + at[5]) + (at[6] + at[7]));
}

/* Replaces all but the first `count` values, whatever they are. `count` may be negative, or larger than the
 * number of values in a pack. */
static __device__ inline pack first_of(pack values, int64_t count, float filler)
{
    int kept = (int)lesser<int64_t>(count, PACK);
    for (int i = 0; i < PACK; i++) {
        values.at[i] = i < kept ? values.at[i] : filler;
    }
    return values;
}

/* Applies ReLU, under which NaN stays NaN, and returns the byte of the mask. */
static __device__ inline uint8_t rectify(pack *values)
{
    unsigned bits = 0;
    for (int i = 0; i < PACK; i++) {
        bits |= (unsigned)(values->at[i] > 0.0F) << i;
        values->at[i] = values->at[i] <= 0.0F ? 0.0F : values->at[i];
    }
    return (uint8_t)bits;
}

static __device__ inline pack masked(pack values, unsigned bits)
{
    for (int i = 0; i < PACK; i++) {
        values.at[i] = (bits >> i & 1U) != 0 ? values.at[i] : 0.0F;
    }
    return values;
}

#endif
