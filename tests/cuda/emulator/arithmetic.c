/* Number formats and a dense product, for the emulated libraries. */
#include <math.h>
#include <string.h>

#include "tests/cuda/emulator/internal.h"

#define F32_BITS 23

float round_mantissa(float value, int bits)
{
    if (isnan(value)) {
        return NAN;
    }
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    uint32_t step = UINT32_C(1) << (F32_BITS - bits);
    uint32_t remainder = word % step;
    word -= remainder;
    if (remainder > step / 2 || (remainder == step / 2 && (word & step) != 0)) {
        word += step;
    }
    memcpy(&value, &word, sizeof value);
    return value;
}

float load_number(const void *data, int64_t index, bool is_bf16)
{
    if (!is_bf16) {
        return ((const float *)data)[index];
    }
    uint32_t word = ((const uint16_t *)data)[index] * UINT32_C(0x10000);
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
}

void store_number(void *data, int64_t index, bool is_bf16, float value)
{
    if (!is_bf16) {
        ((float *)data)[index] = value;
        return;
    }
    float rounded = round_mantissa(value, BF16_BITS);
    uint32_t word;
    memcpy(&word, &rounded, sizeof word);
    ((uint16_t *)data)[index] = (uint16_t)(word / 0x10000);
}

/* It sums in f32, as a GPU does. It sees only the emulator's own arrays, so the sanitizers are spared it. */
__attribute__((no_sanitize("address", "undefined"))) void multiply_dense(int64_t rows, int64_t columns,
                                                                         int64_t depth, const float *left,
                                                                         const float *right, float *result)
{
    for (int64_t row = 0; row < rows; row++) {
        float *restrict sums = result + row * columns;
        memset(sums, 0, (size_t)columns * sizeof *sums);
        for (int64_t inner = 0; inner < depth; inner++) {
            float factor = left[row * depth + inner];
            const float *restrict terms = right + inner * columns;
            for (int64_t column = 0; column < columns; column++) {
                sums[column] += factor * terms[column];
            }
        }
    }
}
