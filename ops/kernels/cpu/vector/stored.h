/* Reading a weight in whichever dtype stores it, a vector of f32 at a time. */
#ifndef OPS_KERNELS_CPU_VECTOR_STORED_H
#define OPS_KERNELS_CPU_VECTOR_STORED_H

#include "base/nf4.h"
#include "ops/kernels/cpu/vector/vector.h"

typedef struct {
    const void *data;
    trainrt_dtype dtype;
    int64_t elements;
} stored_array;

INLINE stored_array stored_input(const op_call *call, int32_t index)
{
    const tensor_type *type = &call->signature->inputs[index];
    return (stored_array){call->inputs[index], type->dtype, type_elements(type)};
}

/* Each instruction set defines these.
 *
 * load_f16: LANES numbers.
 * load_nf4_levels: the levels of the LANES codes in the bytes from `codes` on. */

#if LANES == 16
INLINE floats load_f16(const uint16_t *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
}

/* Each lane shifts its code to the lowest four bits, which are all that the permutation looks at. */
INLINE floats load_nf4_levels(const uint8_t *codes)
{
    uint32_t eights[2];
    memcpy(eights, codes, sizeof eights);
    words packed = (words)_mm512_mask_set1_epi32(_mm512_set1_epi32((int)eights[0]), 0xff00, (int)eights[1]);
    words shifts = {4, 0, 12, 8, 20, 16, 28, 24, 4, 0, 12, 8, 20, 16, 28, 24};
    return _mm512_permutexvar_ps((__m512i)(packed >> shifts), (floats){NF4_LEVELS});
}

#elif LANES == 8
INLINE floats load_f16(const uint16_t *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
}

/* A code's lowest three bits pick from each half of the levels, and its fourth picks the half. */
INLINE floats load_nf4_levels(const uint8_t *codes)
{
    static const float levels[] = {NF4_LEVELS};
    uint32_t packed;
    memcpy(&packed, codes, sizeof packed);
    words code = splat_word(packed) >> (words){4, 0, 12, 8, 20, 16, 28, 24};
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(load_whole(levels), (__m256i)code),
                            _mm256_permutevar8x32_ps(load_whole(levels + LANES), (__m256i)code),
                            (floats)(code << 28));
}

#else
/* The vector form of f16_to_float. */
INLINE floats load_f16(const uint16_t *from)
{
    words bits = load_halves(from);
    integers magnitude = (integers)(bits & ~F16_SIGN);
    integers moved = (magnitude << 13) + F16_TO_F32_BIAS;
    moved += (magnitude >= (int32_t)F16_EXPONENT) & F16_TO_F32_BIAS;
    floats subnormal = __builtin_convertvector(magnitude, floats) * 0x1p-24F;
    floats number = choose(magnitude < F16_LEAST_NORMAL, subnormal, (floats)moved);
    return (floats)((words)number | (bits & F16_SIGN) << 16);
}

INLINE floats load_nf4_levels(const uint8_t *codes)
{
    return (floats){nf4_levels[codes[0] >> 4], nf4_levels[codes[0] & 0xf], nf4_levels[codes[1] >> 4],
                    nf4_levels[codes[1] & 0xf]};
}
#endif

/* Only rows whose length is no multiple of LANES have vectors that begin within a byte or span two blocks. */
INLINE floats load_nf4(stored_array from, int64_t at, int64_t left)
{
    const uint8_t *codes = from.data;
    const float *scales = nf4_scales(from.data, from.elements);
    uint64_t index = (uint64_t)at;
    if (USUALLY(index % 2 == 0 && index % NF4_BLOCK_ELEMENTS <= NF4_BLOCK_ELEMENTS - LANES &&
                left >= LANES)) {
        return load_nf4_levels(codes + index / 2) * scales[index / NF4_BLOCK_ELEMENTS];
    }
    float values[LANES] = {0};
    for (int64_t i = 0; i < size_min(left, LANES); i++) {
        values[i] = nf4_levels[nf4_code(codes, at + i)] * scales[(at + i) / NF4_BLOCK_ELEMENTS];
    }
    return load_whole(values);
}

/* Lanes past `left` are 0. */
INLINE floats load_stored(stored_array from, int64_t at, int64_t left)
{
    if (from.dtype == TRAINRT_NF4) {
        return load_nf4(from, at, left);
    }
    if (from.dtype != TRAINRT_F16) {
        return load((array){(void *)from.data, from.dtype == TRAINRT_BF16}, at, left);
    }
    const uint16_t *halves = (const uint16_t *)from.data + at;
    if (USUALLY(left >= LANES)) {
        return load_f16(halves);
    }
    uint16_t some[LANES] = {0};
    memcpy(some, halves, (size_t)left * sizeof *some);
    return load_f16(some);
}

#endif
