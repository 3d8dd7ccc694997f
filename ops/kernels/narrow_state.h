/* How every device rounds and encodes state that is narrower than f32. It compiles as C, C++ and CUDA.
 *
 * Rounding to the nearest would drop each change that is less than half the gap between two stored numbers,
 * which in bf16 is most updates of a fine-tune. Stochastic rounding goes up with a probability that grows
 * from 0 to 1 across the gap, so on average it stores the exact value. On a float's bits that is an addition
 * of random bits below the cut. */
#ifndef OPS_KERNELS_NARROW_STATE_H
#define OPS_KERNELS_NARROW_STATE_H

#include "ops/compile/updates.h"
#include "ops/kernels/numerics.h"

/* A sum and an update of one weight may be given the same controls, and must not draw alike. */
typedef enum { ROUNDING_UPDATE, ROUNDING_SUM } rounding_purpose;

SHARED_INLINE uint64_t rounding_key(const step_controls *controls, int64_t stream, rounding_purpose purpose)
{
    return random_at(random_at(controls->random_key, (uint64_t)stream), (uint64_t)purpose);
}

/* Two draws of 16 bits for an element of the logical tensor. The low one rounds the weight or the sum. The
 * high one rounds both moments, each of which is unbiased all the same. */
SHARED_INLINE uint32_t rounding_draws(uint64_t key, int64_t element)
{
    return dropout_bits(key, (uint32_t)element);
}

#define FLOAT_MAGNITUDE 0x7fffffffU
#define FLOAT_INFINITY 0x7f800000U
#define FLOAT_QUIET_BIT 0x400000U

/* The float's bits after a draw is added to the `cut_bits` lowest, which the caller then cuts off. They are
 * at least 16. An infinity stays one, since its mantissa is 0, and a NaN is kept from overflowing. */
SHARED_INLINE uint32_t dithered_bits(float value, uint32_t draw, int cut_bits)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (bits & FLOAT_MAGNITUDE) > FLOAT_INFINITY ? bits | FLOAT_QUIET_BIT
                                                     : bits + (draw << (cut_bits - 16));
}

SHARED_INLINE uint16_t bf16_from_draw(float value, uint32_t draw)
{
    return (uint16_t)(dithered_bits(value, draw, 16) >> 16);
}

/* ---- Moments in 8 bits ----
 *
 * A moment is rounded to a float with three bits of mantissa. The bits of that float's magnitude are its
 * level, which grows by 8 when it doubles. A block's scale is its highest level, and a code counts down from
 * there. So the numbers that can be stored do not move with the scale, and a moment that does not change is
 * not rounded again.
 *
 * The first moment has a sign and 127 codes, which reach down to 2^-16 of the block's largest, and below that
 * it becomes 0. The second has 255, which reach 2^-32, the square of that. Below that it is raised to the
 * lowest code. Both errors shorten a step, where a second moment that fell to 0 would make it huge. */
enum { LEVEL_SHIFT = 20, LEVEL_SIGN = 0x800, CODE_SIGN = 0x80, TOP_FIRST_CODE = 127, TOP_SECOND_CODE = 255 };

/* With LEVEL_SIGN if the value is negative. */
SHARED_INLINE int32_t signed_level(float value, uint32_t draw)
{
    return (int32_t)(dithered_bits(value, draw, LEVEL_SHIFT) >> LEVEL_SHIFT);
}

SHARED_INLINE int32_t level_magnitude(int32_t level)
{
    return level & (LEVEL_SIGN - 1);
}

SHARED_INLINE float level_value(int32_t level)
{
    uint32_t bits = (uint32_t)level << LEVEL_SHIFT;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

SHARED_INLINE uint8_t first_moment_code(int32_t level, int32_t scale)
{
    int32_t code = level_magnitude(level) - scale + TOP_FIRST_CODE;
    int32_t sign = (level & LEVEL_SIGN) != 0 ? CODE_SIGN : 0;
    return (uint8_t)(code > 0 && level_magnitude(level) > 0 ? code | sign : 0);
}

SHARED_INLINE uint8_t second_moment_code(int32_t level, int32_t scale)
{
    int32_t code = level_magnitude(level) - scale + TOP_SECOND_CODE;
    return (uint8_t)(level_magnitude(level) == 0 ? 0 : code > 1 ? code : 1);
}

SHARED_INLINE float first_moment_value(int32_t code, int32_t scale)
{
    int32_t sign = (code & CODE_SIGN) != 0 ? LEVEL_SIGN : 0;
    return code == 0 ? 0.0F : level_value(((code & TOP_FIRST_CODE) + scale - TOP_FIRST_CODE) | sign);
}

SHARED_INLINE float second_moment_value(int32_t code, int32_t scale)
{
    return code == 0 ? 0.0F : level_value(code + scale - TOP_SECOND_CODE);
}

#endif
