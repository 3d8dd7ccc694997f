/* Dropout of a pack, with the random numbers that every device draws. */
#ifndef OPS_KERNELS_CUDA_DROPOUT_CUH
#define OPS_KERNELS_CUDA_DROPOUT_CUH

#include "ops/kernels/cuda/pack.cuh"

struct dropout_rule {
    const step_controls *controls;
    int64_t stream;
    uint32_t threshold;
    float scale;

    /* The byte of a mask, with a bit set for each element that is kept. `row` is the logical tensor's. */
    __device__ unsigned draw(int64_t row, int64_t column) const
    {
        uint64_t key = dropout_row_key(controls, stream, row);
        unsigned kept = 0;
        for (int i = 0; i < PACK; i++) {
            kept |= (unsigned)(dropout_bits(key, (uint32_t)(column + i)) >= threshold) << i;
        }
        return kept;
    }

    __device__ pack apply(const pack &values, unsigned kept) const
    {
        return masked(values * repeated(scale), kept);
    }
};

static inline dropout_rule dropout_rule_of(double probability, int64_t stream, const step_controls *controls)
{
    return {controls, stream, dropout_threshold(probability), (float)(1.0 / (1.0 - probability))};
}

#endif
