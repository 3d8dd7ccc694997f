/* NF4, the 4-bit NormalFloat of QLoRA (Dettmers et al., 2023), as bitsandbytes stores it.
 *
 * Elements are taken in blocks of 64, in the order of the flattened tensor, so a block may span rows. Each
 * has a 4-bit code, and the even element of a pair is in the high half of its byte. Its value is the code's
 * level times the block's scale, rounded to f32. A tensor of this dtype, and each slice of one, holds the
 * codes of all its blocks and then their f32 scales. A last, partial block takes as much room as the others.
 *
 * This header compiles as C, C++ and CUDA. */
#ifndef BASE_NF4_H
#define BASE_NF4_H

#include <stdint.h>

#include "base/random.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    NF4_BLOCK_ELEMENTS = 64,
    NF4_BLOCK_CODE_BYTES = NF4_BLOCK_ELEMENTS / 2,
    NF4_LEVEL_COUNT = 16,
    NF4_NESTED_LEVEL_COUNT = 256,
};

/* Quantiles of the normal distribution, scaled to end at -1 and 1, with an exact zero. */
#define NF4_LEVELS                                                                                           \
    -1.0F, -0.6961928009986877F, -0.5250730514526367F, -0.39491748809814453F, -0.28444138169288635F,         \
        -0.18477343022823334F, -0.09105003625154495F, 0.0F, 0.07958029955625534F, 0.16093020141124725F,      \
        0.24611230194568634F, 0.33791524171829224F, 0.44070982933044434F, 0.5626170039176941F,               \
        0.7229568362236023F, 1.0F

extern const float nf4_levels[NF4_LEVEL_COUNT];

SHARED_INLINE int64_t nf4_blocks(int64_t elements)
{
    return (elements + NF4_BLOCK_ELEMENTS - 1) / NF4_BLOCK_ELEMENTS;
}

/* Where the scales begin in a tensor or slice of so many elements. */
SHARED_INLINE const float *nf4_scales(const void *stored, int64_t elements)
{
    return (const float *)stored + nf4_blocks(elements) * (NF4_BLOCK_CODE_BYTES / (int64_t)sizeof(float));
}

SHARED_INLINE unsigned nf4_code(const uint8_t *codes, int64_t index)
{
    return (unsigned)(codes[index / 2] >> (index % 2 == 0 ? 4 : 0)) & 0xfU;
}

/* Both take a run of `count` elements that begins with a block, and neither works in place. The run has
 * nf4_blocks(count) scales, and NF4_BLOCK_CODE_BYTES bytes of codes for each. Dequantising reads only the
 * first (count + 1) / 2 of those bytes, which are all that bitsandbytes saves. */
void nf4_quantize(const float *values, int64_t count, uint8_t *codes, float *scales);
void nf4_dequantize(const uint8_t *codes, const float *scales, int64_t count, float *values);

/* Nested scales, or "double quantisation": a file may hold each scale as a byte that indexes `levels`. */
typedef struct {
    const float *levels;       /* NF4_NESTED_LEVEL_COUNT of them: the file's nested_quant_map */
    const float *group_scales; /* of the whole tensor: nested_absmax */
    int64_t group_blocks;      /* that share one of those: nested_blocksize */
    float offset;              /* nested_offset */
} nf4_nesting;

/* Decodes the scales of `count` blocks from `first_block` on, whose bytes begin at `codes`. */
void nf4_decode_scales(const nf4_nesting *nesting, const uint8_t *codes, int64_t first_block, int64_t count,
                       float *scales);

#ifdef __cplusplus
}
#endif

#endif
