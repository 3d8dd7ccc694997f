/* Products of matrices of up to 64 x 64 by one block of threads, through shared memory: on tensor cores in
 * bf16, and by ordinary multiplications in f32.
 *
 * Between products, such a square is spread over the block's registers. Eight neighbouring threads hold a
 * row, a pack each, and every thread has one row in the upper half and one in the lower. */
#ifndef OPS_KERNELS_CUDA_ATTENTION_SQUARE_CUH
#define OPS_KERNELS_CUDA_ATTENTION_SQUARE_CUH

#include <cuda_bf16.h>
#include <mma.h>

#include "ops/kernels/cuda/pack.cuh"

constexpr int SIDE = 64;
constexpr int ROW_THREADS = SIDE / PACK;
constexpr int HALVES = 2;
static_assert(SIDE * ROW_THREADS == HALVES * BLOCK_THREADS, "a thread holds a pack of each which");

/* This thread's share. */
struct square {
    pack of[HALVES];
};

static __device__ inline int own_row(int which)
{
    return (int)threadIdx.x / ROW_THREADS + which * (SIDE / HALVES);
}

static __device__ inline int own_column()
{
    return (int)threadIdx.x % ROW_THREADS * PACK;
}

static __device__ inline square operator+(const square &a, const square &b)
{
    return {{a.of[0] + b.of[0], a.of[1] + b.of[1]}};
}

/* All threads call this, and those of a row get the same result. */
template <typename Combine> static __device__ inline float along_row(float value, Combine combine)
{
    for (int distance = ROW_THREADS / 2; distance > 0; distance /= 2) {
        value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    }
    return value;
}

static __device__ inline float row_sum(float value)
{
    return along_row(value, [](float a, float b) { return a + b; });
}

/* The parts of a product's factors that are not zero. */
struct product_size {
    int rows;
    int columns;
    int depth;
};

/* The two factors of a product, in shared memory. A factor that is "turned" is stored as its transpose. All
 * threads call `multiply` once they have stored their shares, and may store the next ones when it returns. */
template <bool IS_BF16> struct factors;

template <> struct factors<false> {
    /* Rows are spaced so that those which a warp reads together begin in different banks. */
    static constexpr int STRIDE = SIDE + 4;
    alignas(16) float left[SIDE * STRIDE + SIDE / 2];
    alignas(16) float right[SIDE * STRIDE + SIDE / 2];

    static __device__ int offset(int row, int column)
    {
        return row * STRIDE + row / PACK * 4 + column;
    }

    template <bool TURNS_LEFT, bool TURNS_RIGHT> __device__ square multiply(product_size size) const
    {
        __syncthreads();
        square sums = {};
        int depth = own_row(0) < size.rows && own_column() < size.columns ? size.depth : 0;
#pragma unroll 1
        for (int first = 0; first < depth; first += PACK) {
            const float *upper = left + (TURNS_LEFT ? offset(first, own_row(0)) : offset(own_row(0), first));
            const float *lower = left + (TURNS_LEFT ? offset(first, own_row(1)) : offset(own_row(1), first));
            const float *columns =
                right + (TURNS_RIGHT ? offset(own_column(), first) : offset(first, own_column()));
#pragma unroll
            for (int k = 0; k < PACK; k++) {
                float of_upper = upper[TURNS_LEFT ? k * STRIDE : k];
                float of_lower = lower[TURNS_LEFT ? k * STRIDE : k];
#pragma unroll
                for (int i = 0; i < PACK; i++) {
                    float of_column = columns[TURNS_RIGHT ? i * STRIDE + k : k * STRIDE + i];
                    sums.of[0].at[i] += of_upper * of_column;
                    sums.of[1].at[i] += of_lower * of_column;
                }
            }
        }
        __syncthreads();
        return sums;
    }
};

template <bool IS_TURNED> struct fragment_order {
    using type = nvcuda::wmma::row_major;
};

template <> struct fragment_order<true> {
    using type = nvcuda::wmma::col_major;
};

/* Which thread holds which element of a fragment is not documented, so sums return through shared memory. */
template <> struct factors<true> {
    static constexpr int FRAGMENT = 16;
    static constexpr int STRIDE = SIDE + 8;
    static constexpr int SUM_STRIDE = SIDE + 4;
    alignas(32) uint16_t left[SIDE * STRIDE];
    alignas(32) uint16_t right[SIDE * STRIDE];
    alignas(32) float sums[SIDE * SUM_STRIDE];

    static __device__ int offset(int row, int column)
    {
        return row * STRIDE + column;
    }

    /* A warp computes two fragments that lie side by side. */
    template <bool TURNS_LEFT, bool TURNS_RIGHT> __device__ square multiply(product_size size)
    {
        namespace wmma = nvcuda::wmma;
        __syncthreads();
        int warp = (int)threadIdx.x / WARP_THREADS;
        int row = warp / 2 * FRAGMENT;
        int column = warp % 2 * 2 * FRAGMENT;
        wmma::fragment<wmma::accumulator, FRAGMENT, FRAGMENT, FRAGMENT, float> own[2];
        wmma::fill_fragment(own[0], 0.0F);
        wmma::fill_fragment(own[1], 0.0F);
        int depth = row < size.rows && column < size.columns ? size.depth : 0;
#pragma unroll 1
        for (int k = 0; k < depth; k += FRAGMENT) {
            factor<wmma::matrix_a, TURNS_LEFT> rows;
            wmma::load_matrix_sync(rows, fragment_at<TURNS_LEFT>(left, row, k), STRIDE);
#pragma unroll
            for (int i = 0; i < 2; i++) {
                factor<wmma::matrix_b, TURNS_RIGHT> columns;
                wmma::load_matrix_sync(columns, fragment_at<TURNS_RIGHT>(right, k, column + i * FRAGMENT),
                                       STRIDE);
                wmma::mma_sync(own[i], rows, columns, own[i]);
            }
        }
        float *corner = sums + row * SUM_STRIDE + column;
        wmma::store_matrix_sync(corner, own[0], SUM_STRIDE, wmma::mem_row_major);
        wmma::store_matrix_sync(corner + FRAGMENT, own[1], SUM_STRIDE, wmma::mem_row_major);
        __syncthreads();
        return {{own_sums(0), own_sums(1)}};
    }

  private:
    template <typename Use, bool IS_TURNED>
    using factor = nvcuda::wmma::fragment<Use, FRAGMENT, FRAGMENT, FRAGMENT, __nv_bfloat16,
                                          typename fragment_order<IS_TURNED>::type>;

    template <bool IS_TURNED>
    static __device__ const __nv_bfloat16 *fragment_at(const uint16_t *stored, int row, int column)
    {
        return reinterpret_cast<const __nv_bfloat16 *>(stored) +
               (IS_TURNED ? offset(column, row) : offset(row, column));
    }

    __device__ pack own_sums(int which) const
    {
        return f32_whole::load(sums, {0, 0, own_row(which) * SUM_STRIDE + own_column(), PACK});
    }
};

/* Up to SIDE rows of one head in device memory, of any width. */
struct head_rows {
    void *data;
    int64_t offset;
    int64_t stride;
    int64_t width;
    int count;

    /* Of the square that begins at this column. */
    __device__ int columns_from(int64_t first_column) const
    {
        return (int)lesser<int64_t>(SIDE, width - first_column);
    }

    /* Finds this thread's pack in that square. False if it has none. */
    __device__ bool find(int which, int64_t first_column, place *where) const
    {
        int64_t column = first_column + own_column();
        *where = {own_row(which), column, offset + own_row(which) * stride + column,
                  (int)lesser<int64_t>(PACK, width - column)};
        return own_row(which) < count && column < width;
    }

    /* Zeros where there is nothing. */
    template <typename Layout> __device__ pack load(int which, int64_t first_column) const
    {
        place where;
        return find(which, first_column, &where) ? Layout::load_or_zero(data, where) : pack{};
    }
};

/* The products that attention needs. All threads of the block call each method. */
template <typename Layout> struct multiplier {
    /* The dot products of each of a's rows with each of b's. */
    __device__ square pair_up(const head_rows &a, const head_rows &b)
    {
        square sums = {};
#pragma unroll 1
        for (int64_t column = 0; column < a.width; column += SIDE) {
            fetch(stored.left, a, column);
            fetch(stored.right, b, column);
            sums = sums + stored.template multiply<false, true>({a.count, b.count, a.columns_from(column)});
        }
        return sums;
    }

    /* For `mix`, until the next `pair_up`. */
    __device__ void set_weights(const square &weights)
    {
#pragma unroll
        for (int which = 0; which < HALVES; which++) {
            Layout::padded::store(stored.left, own_place(which), weights.of[which]);
        }
    }

    /* The weights, or their transpose, times a square of `rows`. The product has `count` rows. */
    template <bool TURNS_WEIGHTS>
    __device__ square mix(int count, const head_rows &rows, int64_t first_column)
    {
        fetch(stored.right, rows, first_column);
        return stored.template multiply<TURNS_WEIGHTS, false>(
            {count, rows.columns_from(first_column), rows.count});
    }

    factors<Layout::is_bf16> stored;

  private:
    static __device__ place own_place(int which)
    {
        return {0, 0, factors<Layout::is_bf16>::offset(own_row(which), own_column()), PACK};
    }

    static __device__ void fetch(void *factor, const head_rows &rows, int64_t first_column)
    {
#pragma unroll
        for (int which = 0; which < HALVES; which++) {
            if constexpr (Layout::is_bf16 && Layout::whole) { /* needs no rounding, and so no floats */
                place from;
                uint4 bits = {};
                if (rows.find(which, first_column, &from)) {
                    bits = static_cast<const uint4 *>(rows.data)[from.offset / PACK];
                }
                static_cast<uint4 *>(factor)[own_place(which).offset / PACK] = bits;
            } else {
                Layout::padded::store(factor, own_place(which), rows.load<Layout>(which, first_column));
            }
        }
    }
};

#endif
