/* The vector forms of what ops/kernels/narrow_state.h defines. */
#ifndef OPS_KERNELS_CPU_VECTOR_NARROW_STATE_H
#define OPS_KERNELS_CPU_VECTOR_NARROW_STATE_H

#include "ops/kernels/cpu/vector/vector.h"
#include "ops/kernels/narrow_state.h"

/* What the draws of a call's elements follow from. */
typedef struct {
    words key_low, key_high;
    words first_elements;
} draw_source;

INLINE draw_source draw_source_of(const op_call *call, int32_t controls, rounding_purpose purpose)
{
    const node_position *position = &call->signature->position;
    uint64_t key = rounding_key(call->inputs[controls], position->stream, purpose);
    return (draw_source){splat_word((uint32_t)key), splat_word((uint32_t)(key >> 32)),
                         (words)lane_numbers() + (uint32_t)position->first_row};
}

INLINE words draws_at(const draw_source *source, int64_t at)
{
    return dropout_words(source->key_low, source->key_high, source->first_elements + (uint32_t)at);
}

/* The values are results of arithmetic, so a NaN has its quiet bit already, and only has to go without a
 * draw. */
INLINE words dither(floats values, words draws, int cut_bits)
{
    integers is_number = values <= splat(INFINITY);
    return (words)values + (draws << (cut_bits - 16) & (words)is_number);
}

INLINE void store_state(array to, int64_t at, int64_t left, floats values, words draws)
{
    if (!to.bf16) {
        store_floats((float *)to.data + at, left, values);
    } else if (USUALLY(left >= LANES)) {
        store_halves((uint16_t *)to.data + at, dither(values, draws, 16) >> 16);
    } else {
        store_first_halves((uint16_t *)to.data + at, left, dither(values, draws, 16) >> 16);
    }
}

/* ---- Moments in 8 bits ---- */

/* Compilers make one instruction of this loop. */
INLINE integers higher(integers a, integers b)
{
    for (int lane = 0; lane < LANES; lane++) {
        a[lane] = a[lane] > b[lane] ? a[lane] : b[lane];
    }
    return a;
}

INLINE uint16_t highest_level(integers levels)
{
    int32_t highest = 0;
    for (int lane = 0; lane < LANES; lane++) {
        highest = levels[lane] > highest ? levels[lane] : highest;
    }
    return (uint16_t)highest;
}

INLINE integers signed_levels(floats values, words draws)
{
    return (integers)(dither(values, draws, LEVEL_SHIFT) >> LEVEL_SHIFT);
}

INLINE integers magnitudes(integers levels)
{
    return levels & (LEVEL_SIGN - 1);
}

enum { SIGN_DISTANCE = 4 }; /* in bits, from CODE_SIGN to LEVEL_SIGN */

INLINE integers first_codes(integers levels, int32_t scale)
{
    integers codes = magnitudes(levels) + (TOP_FIRST_CODE - scale);
    integers is_kept = magnitudes(levels) > (int32_t)size_max(scale - TOP_FIRST_CODE, 0);
    return is_kept & (codes | (levels >> SIGN_DISTANCE & CODE_SIGN));
}

INLINE integers second_codes(integers levels, int32_t scale)
{
    integers codes = magnitudes(levels) + (TOP_SECOND_CODE - scale);
    return (magnitudes(levels) > 0) & higher(codes, (integers){0} + 1);
}

INLINE floats first_values(integers codes, int32_t scale)
{
    integers levels = ((codes & TOP_FIRST_CODE) + (scale - TOP_FIRST_CODE)) | (codes & CODE_SIGN)
                                                                                  << SIGN_DISTANCE;
    return keep(codes > 0, (floats)((words)levels << LEVEL_SHIFT));
}

INLINE floats second_values(integers codes, int32_t scale)
{
    return keep(codes > 0, (floats)((words)(codes + (scale - TOP_SECOND_CODE)) << LEVEL_SHIFT));
}

#endif
