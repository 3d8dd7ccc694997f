/* Vectors, and the operations on them that each instruction set spells in its own way.
 *
 * This folder is compiled once for each set. The build defines LANES, the floats in a vector, and
 * CPU_VARIANT, which PER_VARIANT appends to every name that the linker sees. */
#ifndef OPS_KERNELS_CPU_VECTOR_LANES_H
#define OPS_KERNELS_CPU_VECTOR_LANES_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#define JOIN_NAMES(name, variant) name##_##variant
#define EXPAND_AND_JOIN(name, variant) JOIN_NAMES(name, variant)
#define PER_VARIANT(name) EXPAND_AND_JOIN(name, CPU_VARIANT)

#define INLINE static inline __attribute__((always_inline))

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t integers
    __attribute__((vector_size(4 * LANES))); /* a comparison gives -1 or 0 in each lane */
typedef uint32_t words __attribute__((vector_size(4 * LANES)));

INLINE floats splat(float value)
{
    return value - (floats){0};
}

INLINE floats choose(integers condition, floats yes, floats no)
{
    return (floats)((condition & (integers)yes) | (~condition & (integers)no));
}

INLINE integers lane_numbers(void)
{
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    integers result;
    memcpy(&result, numbers, sizeof result);
    return result;
}

/* The vector form of bf16_from_float. */
INLINE words round_to_bf16(floats values)
{
    words bits = (words)values;
    words rounded = bits + 0x7fff + (bits >> 16 & 1);
    integers is_nan = (integers)(bits & 0x7fffffff) > 0x7f800000;
    return (words)choose(is_nan, (floats)(bits | 0x400000), (floats)rounded) >> 16;
}

/* Each set defines these.
 *
 * larger, smaller: `b` if either is a NaN.
 * condition_bits: lane i becomes bit i.
 * load_first, store_first: touch only `count` floats, from 1 to LANES - 1; the other lanes load as 0.
 * load_halves, store_halves, load_bytes, store_bytes: LANES narrow integers, which must fit.
 * load_first_halves, store_first_halves: the same for fewer than LANES.
 * load_first_pairs: fewer than 2 LANES halves, two to a lane. */

#if LANES == 16
#include <immintrin.h>

INLINE floats larger(floats a, floats b)
{
    return _mm512_max_ps(a, b);
}

INLINE floats smaller(floats a, floats b)
{
    return _mm512_min_ps(a, b);
}

INLINE floats square_root(floats a)
{
    return _mm512_sqrt_ps(a);
}

INLINE uint32_t condition_bits(integers condition)
{
    return _mm512_movepi32_mask((__m512i)condition);
}

INLINE floats load_first(const float *from, int64_t count)
{
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

INLINE void store_first(float *to, int64_t count, floats values)
{
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), values);
}

INLINE words load_halves(const uint16_t *from)
{
    return (words)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from));
}

INLINE void store_halves(uint16_t *to, words values)
{
    _mm256_storeu_si256((void *)to, _mm512_cvtepi32_epi16((__m512i)values));
}

INLINE integers load_bytes(const uint8_t *from)
{
    return (integers)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}

INLINE void store_bytes(uint8_t *to, integers values)
{
    _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)values));
}

INLINE words load_first_pairs(const uint16_t *from, int64_t count)
{
    return (words)_mm512_maskz_loadu_epi16((1U << count) - 1, from);
}

INLINE words load_first_halves(const uint16_t *from, int64_t count)
{
    return (words)_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16((__mmask16)((1U << count) - 1), from));
}

INLINE void store_first_halves(uint16_t *to, int64_t count, words values)
{
    _mm512_mask_cvtepi32_storeu_epi16(to, (__mmask16)((1U << count) - 1), (__m512i)values);
}

#elif LANES == 8
#include <immintrin.h>

INLINE floats larger(floats a, floats b)
{
    return _mm256_max_ps(a, b);
}

INLINE floats smaller(floats a, floats b)
{
    return _mm256_min_ps(a, b);
}

INLINE floats square_root(floats a)
{
    return _mm256_sqrt_ps(a);
}

INLINE uint32_t condition_bits(integers condition)
{
    return (uint32_t)_mm256_movemask_ps((floats)condition);
}

INLINE floats load_first(const float *from, int64_t count)
{
    return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < (int32_t)count));
}

INLINE void store_first(float *to, int64_t count, floats values)
{
    _mm256_maskstore_ps(to, (__m256i)(lane_numbers() < (int32_t)count), values);
}

INLINE words load_halves(const uint16_t *from)
{
    return (words)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from));
}

INLINE __m128i pack_halves(__m256i values)
{
    return _mm_packus_epi32(_mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1));
}

INLINE void store_halves(uint16_t *to, words values)
{
    _mm_storeu_si128((void *)to, pack_halves((__m256i)values));
}

INLINE integers load_bytes(const uint8_t *from)
{
    return (integers)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}

INLINE void store_bytes(uint8_t *to, integers values)
{
    __m128i halves = pack_halves((__m256i)values);
    _mm_storeu_si64(to, _mm_packus_epi16(halves, halves));
}

#else

INLINE floats larger(floats a, floats b)
{
    return choose(a > b, a, b);
}

INLINE floats smaller(floats a, floats b)
{
    return choose(a < b, a, b);
}

INLINE floats square_root(floats a)
{
    return (floats){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}

INLINE uint32_t condition_bits(integers condition)
{
    integers bits = condition & (integers){1, 2, 4, 8};
    return (uint32_t)(bits[0] | bits[1] | bits[2] | bits[3]);
}

INLINE floats load_first(const float *from, int64_t count)
{
    return (floats){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

INLINE void store_first(float *to, int64_t count, floats values)
{
    for (int lane = 0; lane < count; lane++) {
        to[lane] = values[lane];
    }
}

INLINE words load_halves(const uint16_t *from)
{
    return (words){from[0], from[1], from[2], from[3]};
}

INLINE void store_halves(uint16_t *to, words values)
{
    for (int lane = 0; lane < LANES; lane++) {
        to[lane] = (uint16_t)values[lane];
    }
}

INLINE integers load_bytes(const uint8_t *from)
{
    return (integers){from[0], from[1], from[2], from[3]};
}

INLINE void store_bytes(uint8_t *to, integers values)
{
    for (int lane = 0; lane < LANES; lane++) {
        to[lane] = (uint8_t)values[lane];
    }
}

#endif

#if LANES < 16
INLINE words load_first_pairs(const uint16_t *from, int64_t count)
{
    words pairs = {0};
    memcpy(&pairs, from, (size_t)count * sizeof *from);
    return pairs;
}

INLINE words load_first_halves(const uint16_t *from, int64_t count)
{
    uint16_t some[LANES] = {0};
    memcpy(some, from, (size_t)count * sizeof *some);
    return load_halves(some);
}

INLINE void store_first_halves(uint16_t *to, int64_t count, words values)
{
    uint16_t some[LANES];
    store_halves(some, values);
    memcpy(to, some, (size_t)count * sizeof *some);
}
#endif

/* A pair is two bf16 numbers in one lane. add_pair_products adds both products of each lane to its sum, and
 * store_rounded stores LANES numbers as bf16. Only processors with instructions for these multiply pairs. */
#ifdef __AVX512BF16__
enum { MULTIPLIES_PAIRS = 1 };

INLINE floats add_pair_products(floats sums, words a, words b)
{
    return _mm512_dpbf16_ps(sums, (__m512bh)a, (__m512bh)b);
}

INLINE void store_rounded(uint16_t *to, floats values)
{
    _mm256_storeu_si256((void *)to, (__m256i)_mm512_cvtneps_pbh(values));
}
#else
enum { MULTIPLIES_PAIRS = 0 };

INLINE floats add_pair_products(floats sums, words a, words b)
{
    return sums + (floats)(a & 0xffff0000) * (floats)(b & 0xffff0000) + (floats)(a << 16) * (floats)(b << 16);
}

INLINE void store_rounded(uint16_t *to, floats values)
{
    store_halves(to, round_to_bf16(values));
}
#endif

#endif
