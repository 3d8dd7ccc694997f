/* Quantises to NF4 and back. The order of the roundings is that of bitsandbytes, so the bits are too. */
#include "base/nf4.h"

#include <string.h>

/* Keeps a block of zeros from being divided by zero. */
#define SMALLEST_DIVISOR 1e-38F

const float nf4_levels[NF4_LEVEL_COUNT] = {NF4_LEVELS};

/* A NaN is kept, so that a damaged weight spoils the loss in 4 bits as it would in 16. */
static float largest_magnitude(const float *values, int64_t count)
{
    int32_t largest = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        bits &= INT32_MAX;
        largest = bits > largest ? bits : largest;
    }
    float magnitude;
    memcpy(&magnitude, &largest, sizeof magnitude);
    return magnitude;
}

/* The code of the nearest level is the number of midpoints below the value. Counting them vectorises. */
static void encode_block(const float *scaled, uint8_t *codes)
{
    float midpoints[NF4_LEVEL_COUNT - 1];
    for (int level = 0; level < NF4_LEVEL_COUNT - 1; level++) {
        midpoints[level] = (nf4_levels[level] + nf4_levels[level + 1]) / 2;
    }
    int32_t nearest[NF4_BLOCK_ELEMENTS];
    for (int i = 0; i < NF4_BLOCK_ELEMENTS; i++) {
        int32_t below = 0;
#pragma GCC unroll 15
        for (int level = 0; level < NF4_LEVEL_COUNT - 1; level++) {
            below += scaled[i] > midpoints[level];
        }
        nearest[i] = below;
    }
    for (int64_t i = 0; i < NF4_BLOCK_CODE_BYTES; i++) {
        codes[i] = (uint8_t)(nearest[2 * i] << 4 | nearest[2 * i + 1]);
    }
}

static float quantize_whole_block(const float *values, uint8_t *codes)
{
    float scale = largest_magnitude(values, NF4_BLOCK_ELEMENTS);
    float inverse = 1 / (scale < SMALLEST_DIVISOR ? SMALLEST_DIVISOR : scale);
    float scaled[NF4_BLOCK_ELEMENTS];
    for (int i = 0; i < NF4_BLOCK_ELEMENTS; i++) {
        scaled[i] = values[i] * inverse;
    }
    encode_block(scaled, codes);
    return scale;
}

/* Here bitsandbytes divides, and gives an odd last element a zero for its partner. */
static float quantize_partial_block(const float *values, int64_t count, uint8_t *codes)
{
    float scale = largest_magnitude(values, count);
    scale = scale < SMALLEST_DIVISOR ? SMALLEST_DIVISOR : scale;
    float scaled[NF4_BLOCK_ELEMENTS] = {0};
    for (int64_t i = 0; i < count; i++) {
        scaled[i] = values[i] / scale;
    }
    encode_block(scaled, codes);
    int64_t used_bytes = (count + 1) / 2;
    memset(codes + used_bytes, 0, (size_t)(NF4_BLOCK_CODE_BYTES - used_bytes));
    return scale;
}

void nf4_quantize(const float *values, int64_t count, uint8_t *codes, float *scales)
{
    for (int64_t block = 0; block < nf4_blocks(count); block++) {
        int64_t first = block * NF4_BLOCK_ELEMENTS;
        scales[block] = count - first >= NF4_BLOCK_ELEMENTS
                            ? quantize_whole_block(values + first, codes + first / 2)
                            : quantize_partial_block(values + first, count - first, codes + first / 2);
    }
}

void nf4_dequantize(const uint8_t *codes, const float *scales, int64_t count, float *values)
{
    for (int64_t i = 0; i < count; i++) {
        values[i] = nf4_levels[nf4_code(codes, i)] * scales[i / NF4_BLOCK_ELEMENTS];
    }
}

void nf4_decode_scales(const nf4_nesting *nesting, const uint8_t *codes, int64_t first_block, int64_t count,
                       float *scales)
{
    for (int64_t i = 0; i < count; i++) {
        /* Volatile keeps the product from being fused with the sum, which would round once less. */
        volatile float centred =
            nesting->levels[codes[i]] * nesting->group_scales[(first_block + i) / nesting->group_blocks];
        scales[i] = centred + nesting->offset;
    }
}
