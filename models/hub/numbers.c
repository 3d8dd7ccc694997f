/* Converts between f32 and the 16-bit floats of files. */
#include "models/hub/numbers.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

#define F16_SIGN 0x8000U
#define F16_EXPONENT 0x7c00U
#define F32_EXPONENT 0x7f800000U
#define BF16_QUIET 0x40U

static float float_of_bits(uint32_t bits)
{
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static uint32_t half_bits(const void *element)
{
    uint16_t bits;
    memcpy(&bits, element, sizeof bits);
    return bits;
}

static float widen_f32(const void *element)
{
    float number;
    memcpy(&number, element, sizeof number);
    return number;
}

static float widen_bf16(const void *element)
{
    return float_of_bits(half_bits(element) << 16);
}

/* With its bits moved into place, a finite number is too small by the difference of the exponents' biases. */
static float widen_f16(const void *element)
{
    uint32_t bits = half_bits(element);
    uint32_t moved = (bits & F16_SIGN) << 16 | (bits & ~F16_SIGN) << 13;
    bool is_finite = (bits & F16_EXPONENT) != F16_EXPONENT;
    return is_finite ? float_of_bits(moved) * 0x1p112F : float_of_bits(moved | F32_EXPONENT);
}

static const stored_type types[] = {
    {"F32", 4, widen_f32}, {"BF16", 2, widen_bf16}, {"F16", 2, widen_f16}, {"F64", 8, NULL},
    {"F8_E4M3", 1, NULL},  {"F8_E5M2", 1, NULL},    {"I64", 8, NULL},      {"I32", 4, NULL},
    {"I16", 2, NULL},      {"I8", 1, NULL},         {"U64", 8, NULL},      {"U32", 4, NULL},
    {"U16", 2, NULL},      {"U8", 1, NULL},         {"BOOL", 1, NULL},
};

const stored_type *stored_type_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (text_equal(types[i].name, name)) {
            return &types[i];
        }
    }
    return NULL;
}

void numbers_widen(const stored_type *type, float *values, int64_t count)
{
    for (int64_t i = count - 1; i >= 0 && type->bytes < (int64_t)sizeof *values; i--) {
        values[i] = type->widen((const char *)values + i * type->bytes);
    }
}

void numbers_narrow_to_bf16(float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        uint32_t rounded =
            isnan(values[i]) ? bits >> 16 | BF16_QUIET : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
        uint16_t half = (uint16_t)rounded;
        memcpy((char *)values + i * (int64_t)sizeof half, &half, sizeof half);
    }
}
