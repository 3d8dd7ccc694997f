/* Sums down the columns of a matrix, without atomics and in an order that its shape fixes.
 *
 * The rows are cut into slabs, enough to fill the GPU. One kernel sums each slab in f32 into the workspace,
 * and a second adds up the slabs in f64. What is summed is given by a struct of terms, which has:
 *
 * - COUNT, the number of sums for each column: 1 or 2;
 * - add<Layout>(shape, where, sums), which adds the terms of one pack to `pack sums[COUNT]`;
 * - finish(shape, column, sums), which stores a column's results, given `double sums[COUNT]`. */
#ifndef OPS_KERNELS_CUDA_COLUMN_SUMS_CUH
#define OPS_KERNELS_CUDA_COLUMN_SUMS_CUH

#include "ops/kernels/cuda/pack.cuh"

constexpr int SLAB_BLOCKS_PER_MULTIPROCESSOR = 4;
constexpr int LEAST_SLAB_ROWS_PER_THREAD = 8;
constexpr int FINISH_COLUMNS =
    8; /* of a block: one 32-byte sector, which leaves 32 threads for each column */

struct slab_cut {
    launch_shape grid; /* x runs along the columns, and y down the rows and through the slabs */
    int64_t slab_rows;
};

static inline slab_cut cut_into_slabs(const cuda_context *context, const matrix_shape &shape)
{
    unsigned block_packs = 1;
    while (block_packs < WARP_THREADS && block_packs < shape.row_packs) {
        block_packs *= 2;
    }
    dim3 block(block_packs, BLOCK_THREADS / block_packs);
    int64_t tiles = size_divide_up(shape.row_packs, block.x);
    int64_t wanted_slabs =
        size_divide_up((int64_t)context->settings.multiprocessors * SLAB_BLOCKS_PER_MULTIPROCESSOR, tiles);
    int64_t slab_rows =
        size_max(size_divide_up(shape.rows, wanted_slabs), (int64_t)block.y * LEAST_SLAB_ROWS_PER_THREAD);
    return {{tiles, block, size_divide_up(shape.rows, slab_rows)}, slab_rows};
}

template <typename Terms> struct column_sums {
    static constexpr int COUNT = Terms::COUNT;

    /* An op's `prepare`. Its first input is the matrix, here and in `run`. */
    static trainrt_status prepare(void *context, const op_signature *signature, void **,
                                  int64_t *workspace_bytes, trainrt_error *)
    {
        matrix_shape shape = rows_of(signature->inputs[0]);
        slab_cut cut = cut_into_slabs(static_cast<const cuda_context *>(context), shape);
        *workspace_bytes = cut.grid.block_layers * COUNT * shape.columns * (int64_t)sizeof(float);
        return TRAINRT_OK;
    }

    static trainrt_status run(const op_call *call, const Terms &terms, trainrt_error *error);
};

/* Writes `slab_sums` [slabs, COUNT, columns]. */
template <typename Layout, typename Terms>
KERNEL sum_slabs_kernel(matrix_shape shape, int64_t slab_rows, Terms terms, float *slab_sums)
{
    __shared__ pack of_threads[Terms::COUNT][BLOCK_THREADS];
    int64_t tile_column = (int64_t)blockIdx.x * blockDim.x * PACK;
    int64_t column = tile_column + threadIdx.x * PACK;
    pack sums[Terms::COUNT] = {};
    if (column < shape.columns) {
        int64_t end = lesser((blockIdx.y + 1) * slab_rows, shape.rows);
#pragma unroll(Layout::whole ? 4 : 1)
        for (int64_t row = blockIdx.y * slab_rows + threadIdx.y; row < end; row += blockDim.y) {
            terms.template add<Layout>(shape, Layout::locate(shape, row, column), sums);
        }
    }
    unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    for (int sum = 0; sum < Terms::COUNT; sum++) {
        of_threads[sum][thread] = sums[sum];
    }
    __syncthreads();

    /* From here on, a thread stands for one column of the tile. */
    if (thread < blockDim.x * PACK && tile_column + thread < shape.columns) {
        for (int sum = 0; sum < Terms::COUNT; sum++) {
            float total = 0.0F;
            for (unsigned y = 0; y < blockDim.y; y++) {
                total += of_threads[sum][y * blockDim.x + thread / PACK].at[thread % PACK];
            }
            slab_sums[(blockIdx.y * Terms::COUNT + sum) * shape.columns + tile_column + thread] = total;
        }
    }
}

template <typename Terms>
KERNEL finish_columns_kernel(matrix_shape shape, int64_t slabs, Terms terms, const float *slab_sums)
{
    __shared__ double of_threads[Terms::COUNT][BLOCK_THREADS / FINISH_COLUMNS][FINISH_COLUMNS];
    int64_t column = (int64_t)blockIdx.x * FINISH_COLUMNS + threadIdx.x;
    for (int sum = 0; sum < Terms::COUNT; sum++) {
        double total = 0.0;
        for (int64_t slab = threadIdx.y; slab < slabs && column < shape.columns; slab += blockDim.y) {
            total += slab_sums[(slab * Terms::COUNT + sum) * shape.columns + column];
        }
        of_threads[sum][threadIdx.y][threadIdx.x] = total;
    }
    __syncthreads();

    if (threadIdx.y == 0 && column < shape.columns) {
        double sums[Terms::COUNT] = {};
        for (int sum = 0; sum < Terms::COUNT; sum++) {
            for (unsigned y = 0; y < blockDim.y; y++) {
                sums[sum] += of_threads[sum][y][threadIdx.x];
            }
        }
        terms.finish(shape, column, sums);
    }
}

template <typename Terms>
trainrt_status column_sums<Terms>::run(const op_call *call, const Terms &terms, trainrt_error *error)
{
    const tensor_type &type = call->signature->inputs[0];
    matrix_shape shape = rows_of(type);
    slab_cut cut = cut_into_slabs(context_of(call), shape);
    void (*const instances[2][2])(matrix_shape, int64_t, Terms, float *) = {
        {sum_slabs_kernel<f32_ragged, Terms>, sum_slabs_kernel<f32_whole, Terms>},
        {sum_slabs_kernel<bf16_ragged, Terms>, sum_slabs_kernel<bf16_whole, Terms>}};
    TRY(launch(context_of(call), error, instances[type.dtype == TRAINRT_BF16][shape.columns % PACK == 0],
               cut.grid, shape, cut.slab_rows, terms, workspace(call)));

    launch_shape finish = {size_divide_up(shape.columns, FINISH_COLUMNS),
                           dim3(FINISH_COLUMNS, BLOCK_THREADS / FINISH_COLUMNS)};
    return launch(context_of(call), error, finish_columns_kernel<Terms>, finish, shape, cut.grid.block_layers,
                  terms, workspace(call));
}

#endif
