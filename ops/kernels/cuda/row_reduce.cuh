/* Reductions along a row, by one block. The row's length fixes their order, so the same row always
 * gives the same bits. */
#ifndef OPS_KERNELS_CUDA_ROW_REDUCE_CUH
#define OPS_KERNELS_CUDA_ROW_REDUCE_CUH

#include <float.h>

#include "ops/kernels/cuda/pack.cuh"

/* A block for each row, of whole warps, with about two packs for a thread until the block is full. */
static inline launch_shape block_for_each_row(const matrix_shape &shape)
{
    int64_t threads = size_round_up(size_divide_up(shape.row_packs, 2), WARP_THREADS);
    return {shape.rows, dim3((unsigned)size_min(threads, BLOCK_THREADS))};
}

/* A thread's share of its block's row is the packs from first_column() on, column_step() apart. */
static __device__ inline int64_t first_column()
{
    return (int64_t)threadIdx.x * PACK;
}

static __device__ inline int64_t column_step()
{
    return (int64_t)blockDim.x * PACK;
}

/* All threads of the block call this, and all get the same result, as `combine` is commutative. */
template <typename Value, typename Combine> static __device__ Value block_reduce(Value value, Combine combine)
{
    __shared__ Value of_warps[BLOCK_THREADS / WARP_THREADS];
    for (int distance = WARP_THREADS / 2; distance > 0; distance /= 2) {
        value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    }
    if (blockDim.x == WARP_THREADS) {
        return value;
    }
    if (threadIdx.x % WARP_THREADS == 0) {
        of_warps[threadIdx.x / WARP_THREADS] = value;
    }
    __syncthreads();
    value = of_warps[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP_THREADS; warp++) {
        value = combine(value, of_warps[warp]);
    }
    __syncthreads(); /* the next reduction writes `of_warps` again */
    return value;
}

template <typename Value> static __device__ inline Value block_sum(Value value)
{
    return block_reduce(value, [](Value a, Value b) { return a + b; });
}

static __device__ inline float largest_of(const pack &values)
{
    float largest = values.at[0];
    for (int i = 1; i < PACK; i++) {
        largest = fmaxf(largest, values.at[i]);
    }
    return largest;
}

/* exp(values - shift). The fast exponential is good to a few units in the last place near 0, where the values
 * that matter to a softmax lie. */
static __device__ inline pack exponentials(pack values, float shift)
{
    for (int i = 0; i < PACK; i++) {
        values.at[i] = __expf(values.at[i] - shift);
    }
    return values;
}

/* A softmax's maximum and its sum of exp(value - maximum), in one pass: the sum is rescaled whenever the
 * maximum rises. The maximum starts finite, so that values of minus infinity add 0 and not NaN. */
struct running_softmax {
    float maximum = -FLT_MAX;
    float sum = 0.0F;

    __device__ void raise_to(float value)
    {
        if (value > maximum) {
            sum *= __expf(maximum - value);
            maximum = value;
        }
    }

    __device__ void add(const pack &values)
    {
        raise_to(largest_of(values));
        sum += sum_of(exponentials(values, maximum));
    }

    /* Turns every thread's part into the whole row's. */
    __device__ void gather_from_block()
    {
        raise_to(block_reduce(maximum, [](float a, float b) { return fmaxf(a, b); }));
        sum = block_sum(sum);
    }
};

#endif
