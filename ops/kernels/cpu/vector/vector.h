/* What the vectorised kernels are written in: arrays of either dtype, masks, sums across lanes and exp.
 *
 * Every access takes `left`, the number of elements from there to the end of the row or range, and touches
 * the lesser of that and LANES. So one loop serves a row and its tail, with the same arithmetic for both. */
#ifndef OPS_KERNELS_CPU_VECTOR_VECTOR_H
#define OPS_KERNELS_CPU_VECTOR_VECTOR_H

#include "base/size.h"
#include "ops/kernels/cpu/threads.h"
#include "ops/kernels/cpu/vector/lanes.h"
#include "ops/kernels/numerics.h"

#define USUALLY(condition) __builtin_expect(condition, 1)

/* For loops whose count is a small constant once their function is inlined. */
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

enum { LINE_BYTES = 64, LINE_FLOATS = 16 }; /* in a cache line */

/* ---- Arrays ---- */

typedef struct {
    void *data; /* NULL if the operand is absent */
    bool bf16;
} array;

INLINE array input_array(const op_call *call, int32_t index)
{
    return (array){call->inputs[index], call->signature->inputs[index].dtype == TRAINRT_BF16};
}

INLINE array output_array(const op_call *call, int32_t index)
{
    return (array){call->outputs[index], call->signature->outputs[index].dtype == TRAINRT_BF16};
}

INLINE floats load_whole(const float *from)
{
    floats values;
    memcpy(&values, from, sizeof values);
    return values;
}

INLINE void store_whole(float *to, floats values)
{
    typedef floats unaligned __attribute__((aligned(4)));
    *(unaligned *)to = values;
}

/* Lanes past `left` are 0. */
INLINE floats load_floats(const float *from, int64_t left)
{
    return USUALLY(left >= LANES) ? load_whole(from) : load_first(from, left);
}

INLINE void store_floats(float *to, int64_t left, floats values)
{
    if (USUALLY(left >= LANES)) {
        store_whole(to, values);
    } else {
        store_first(to, left, values);
    }
}

INLINE floats load(array from, int64_t at, int64_t left)
{
    if (!from.bf16) {
        return load_floats((const float *)from.data + at, left);
    }
    const uint16_t *halves = (const uint16_t *)from.data + at;
    return (floats)((USUALLY(left >= LANES) ? load_halves(halves) : load_first_halves(halves, left)) << 16);
}

INLINE void store(array to, int64_t at, int64_t left, floats values)
{
    if (!to.bf16) {
        store_floats((float *)to.data + at, left, values);
    } else if (USUALLY(left >= LANES)) {
        store_rounded((uint16_t *)to.data + at, values);
    } else {
        store_first_halves((uint16_t *)to.data + at, left, round_to_bf16(values));
    }
}

/* Asks for an element that will be needed soon. It may lie past the end of the array. */
INLINE void prefetch(array from, int64_t at)
{
    __builtin_prefetch((const char *)from.data + at * (from.bf16 ? 2 : 4), 0, 2);
}

/* Adds an optional operand. */
INLINE floats plus(floats values, array addend, int64_t at, int64_t left)
{
    return addend.data != NULL ? values + load(addend, at, left) : values;
}

/* ---- Conditions and masks ---- */

INLINE floats keep(integers condition, floats values)
{
    return (floats)(condition & (integers)values);
}

INLINE integers lanes_before(int64_t left)
{
    return lane_numbers() < (int32_t)size_min(left, LANES);
}

INLINE floats rectify(floats values)
{
    return larger(splat(0), values);
}

INLINE int64_t mask_row_bytes(int64_t columns)
{
    return (columns + 7) >> 3;
}

/* `column` is a multiple of LANES. */
INLINE integers load_mask(const uint8_t *row, int64_t column, int64_t left)
{
    const uint8_t *bytes = row + (column >> 3);
    int32_t bits = bytes[0] >> (LANES < 8 ? column & 7 : 0);
    if (LANES > 8 && left > 8) {
        bits |= bytes[1] << 8;
    }
    return (bits & (((integers){0} + 1) << lane_numbers())) != 0;
}

/* A row is stored in order. */
INLINE void store_mask(uint8_t *row, int64_t column, int64_t left, integers condition)
{
    uint8_t *bytes = row + (column >> 3);
    uint32_t bits = condition_bits(USUALLY(left >= LANES) ? condition : condition & lanes_before(left));
    bytes[0] = (uint8_t)(LANES < 8 && (column & 7) != 0 ? bytes[0] | bits << 4 : bits);
    if (LANES > 8 && left > 8) {
        bytes[1] = (uint8_t)(bits >> 8);
    }
}

/* The vector form of dropout_bits, for the halves of each lane's row key. */
INLINE words dropout_words(words key_low, words key_high, words columns)
{
    words bits = key_low + columns * DROPOUT_COLUMN_STEP;
    bits = (bits ^ bits >> 16) * DROPOUT_FIRST_FACTOR ^ key_high;
    bits = (bits ^ bits >> 15) * DROPOUT_SECOND_FACTOR;
    return bits ^ bits >> 16;
}

INLINE integers dropout_keeps(words key_low, words key_high, words columns, uint32_t threshold)
{
    return dropout_words(key_low, key_high, columns) >= threshold;
}

INLINE words splat_word(uint32_t value)
{
    return (words){0} + value;
}

/* ---- Arithmetic ---- */

INLINE float sum_of_lanes(floats values)
{
    float sums[4] = {0};
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        sums[lane % 4] += values[lane];
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* exp(x) = 2^n exp(r), where n is x / ln 2 rounded and so |r| < 0.35: seven terms of the series then reach
 * f32's precision, and 2^n is n put in a float's exponent. It gives 0 below -87.7, and it stops growing
 * when x reaches 88. */
INLINE floats exponential(floats x)
{
    const float rounder = 0x1.8p23F + 127; /* adding it leaves n + 127 in the lowest bits */
    const float ln2_high = 0x1.62ep-1F;    /* short, so that its product with n is exact */
    const float ln2_low = (float)(M_LN2 - 0x1.62ep-1);
    x = smaller(splat(88), larger(splat(-88), x));
    floats shifted = x * (float)M_LOG2E + rounder;
    floats n = shifted - rounder;
    floats r = x - n * ln2_high - n * ln2_low;
    floats series = r * (1.0F / 720) + 1.0F / 120;
    series = series * r + 1.0F / 24;
    series = series * r + 1.0F / 6;
    series = series * r + 0.5F;
    series = series * r + 1;
    series = series * r + 1;
    return series * (floats)((words)shifted << 23);
}

/* ---- Tables of ops ----
 *
 * A file of kernels ends in a table, `const cpu_op PER_VARIANT(NAME)[]`. The build finds the tables. */

#define CPU_OP(name, ...)                                                                                    \
    {                                                                                                        \
        .entry = {name, cpu_prepare, cpu_run, cpu_release}, .compute = __VA_ARGS__                           \
    }
#define END_OF_OPS                                                                                           \
    {                                                                                                        \
        .compute = NULL                                                                                      \
    }

/* Defines the op `name` from the function that does a range of its elements. */
#define BY_ELEMENTS(name)                                                                                    \
    static void name(const op_call *call)                                                                    \
    {                                                                                                        \
        cpu_for_ranges(call, type_elements(call->signature->outputs), 1, name##_range);                      \
    }

/* Shares the rows of a matrix of this type among the threads. */
INLINE void for_rows_of(const op_call *call, const tensor_type *type, range_worker *work)
{
    cpu_for_ranges(call, type->dims[0], type->dims[1], work);
}

#endif
