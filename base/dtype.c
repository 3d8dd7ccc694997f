/* The table of dtypes, and their conversions to and from f32.
 *
 * So that they work in place, conversions that widen go from the last element to the first, and those that
 * narrow from the first to the last. Files are little-endian, as are all machines that trainrt runs on. */
#include "base/dtype.h"

#include <dlpack/dlpack.h>
#include <math.h>

#include "base/nf4.h"
#include "base/text.h"

#define LAST_TENSOR_DTYPE TRAINRT_NF4

static void f32_to_f32(const void *stored, float *values, int64_t count)
{
    memmove(values, stored, (size_t)count * sizeof *values);
}

static void f32_from_f32(const float *values, void *stored, int64_t count)
{
    memmove(stored, values, (size_t)count * sizeof *values);
}

static uint16_t load_16_bits(const void *stored, int64_t index)
{
    uint16_t bits;
    memcpy(&bits, (const char *)stored + index * (int64_t)sizeof bits, sizeof bits);
    return bits;
}

static void bf16_to_f32(const void *stored, float *values, int64_t count)
{
    for (int64_t i = count - 1; i >= 0; i--) {
        values[i] = bf16_to_float(load_16_bits(stored, i));
    }
}

static void bf16_from_f32(const float *values, void *stored, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        uint16_t bits = bf16_from_float(values[i]);
        memcpy((char *)stored + i * (int64_t)sizeof bits, &bits, sizeof bits);
    }
}

static void f16_to_f32(const void *stored, float *values, int64_t count)
{
    for (int64_t i = count - 1; i >= 0; i--) {
        values[i] = f16_to_float(load_16_bits(stored, i));
    }
}

/* Rounds to the nearest, and ties to even. */
static uint16_t f16_from_float(float value)
{
    enum { DROPPED_BITS = 13, F16_QUIET_NAN = 0x7e00 };
    uint32_t sign = signbit(value) ? F16_SIGN : 0;
    float magnitude = fabsf(value);
    if (!(magnitude < 65520.0F)) { /* halfway from the largest f16 to the next power of two */
        return (uint16_t)(sign | (isnan(value) ? F16_QUIET_NAN : F16_EXPONENT));
    }
    if (magnitude < 0x1p-14F) { /* a subnormal counts units of 2^-24 */
        return (uint16_t)(sign | (uint32_t)rintf(magnitude * 0x1p24F));
    }
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    bits += (1U << (DROPPED_BITS - 1)) - 1 + ((bits >> DROPPED_BITS) & 1U);
    return (uint16_t)(sign | (bits - F16_TO_F32_BIAS) >> DROPPED_BITS);
}

static void f16_from_f32(const float *values, void *stored, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        uint16_t bits = f16_from_float(values[i]);
        memcpy((char *)stored + i * (int64_t)sizeof bits, &bits, sizeof bits);
    }
}

#define BLOCK(elements, bytes) .block_elements = (elements), .block_bytes = (bytes)

const dtype_traits dtype_table[] = {
    [TRAINRT_F32] = {"f32", "F32", "float32", BLOCK(1, 4), .dlpack_code = kDLFloat, .is_computed_in = true,
                     .stores_weights = true, .to_f32 = f32_to_f32, .from_f32 = f32_from_f32},
    [TRAINRT_BF16] = {"bf16", "BF16", "bfloat16", BLOCK(1, 2), .dlpack_code = kDLBfloat,
                      .is_computed_in = true, .stores_weights = true, .to_f32 = bf16_to_f32,
                      .from_f32 = bf16_from_f32},
    [TRAINRT_I32] = {"i32", "I32", "int32", BLOCK(1, 4), .dlpack_code = kDLInt},
    [TRAINRT_U8] = {"u8", "U8", "uint8", BLOCK(1, 1), .dlpack_code = kDLUInt},
    [TRAINRT_F64] = {"f64", "F64", "float64", BLOCK(1, 8), .dlpack_code = kDLFloat},
    [TRAINRT_F16] = {"f16", "F16", "float16", BLOCK(1, 2), .dlpack_code = kDLFloat, .stores_weights = true,
                     .to_f32 = f16_to_f32, .from_f32 = f16_from_f32},
    /* Neither safetensors nor PyTorch has this one, so its names there are our own. */
    [TRAINRT_NF4] = {"nf4", "NF4", "nf4", BLOCK(NF4_BLOCK_ELEMENTS, NF4_BLOCK_CODE_BYTES + sizeof(float)),
                     .scale_bytes = sizeof(float), .dlpack_code = kDLOpaqueHandle, .stores_weights = true},

    {"f8_e4m3", "F8_E4M3", "float8_e4m3fn", BLOCK(1, 1)},
    {"f8_e5m2", "F8_E5M2", "float8_e5m2", BLOCK(1, 1)},
    {"i64", "I64", "int64", BLOCK(1, 8)},
    {"i16", "I16", "int16", BLOCK(1, 2)},
    {"i8", "I8", "int8", BLOCK(1, 1)},
    {"u64", "U64", "uint64", BLOCK(1, 8)},
    {"u32", "U32", "uint32", BLOCK(1, 4)},
    {"u16", "U16", "uint16", BLOCK(1, 2)},
    {"bool", "BOOL", "bool", BLOCK(1, 1)},
};

stored_runs dtype_slice_runs(trainrt_dtype dtype, int64_t whole_elements, int64_t first, int64_t elements)
{
    const dtype_traits *traits = dtype_of(dtype);
    int64_t code_bytes = traits->block_bytes - traits->scale_bytes;
    int64_t whole_blocks = dtype_storage_bytes(dtype, whole_elements) / traits->block_bytes;
    int64_t blocks = dtype_storage_bytes(dtype, elements) / traits->block_bytes;
    int64_t first_block = first / traits->block_elements;
    slice_run codes = {first_block * code_bytes, 0, blocks * code_bytes};
    slice_run scales = {whole_blocks * code_bytes + first_block * traits->scale_bytes, codes.bytes,
                        blocks * traits->scale_bytes};
    return (stored_runs){{codes, scales}, traits->scale_bytes > 0 ? 2 : 1};
}

bool dtype_exists(trainrt_dtype dtype)
{
    return (unsigned)dtype <= LAST_TENSOR_DTYPE;
}

bool dtype_find(const char *name, trainrt_dtype *dtype)
{
    for (int row = 0; row <= LAST_TENSOR_DTYPE; row++) {
        if (text_equal(dtype_table[row].name, name)) {
            *dtype = (trainrt_dtype)row;
            return true;
        }
    }
    return false;
}

const dtype_traits *dtype_find_safetensors(const char *name)
{
    for (size_t row = 0; row < COUNT_OF(dtype_table); row++) {
        if (dtype_table[row].block_elements == 1 && text_equal(dtype_table[row].safetensors_name, name)) {
            return &dtype_table[row];
        }
    }
    return NULL;
}
