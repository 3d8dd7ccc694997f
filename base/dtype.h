/* Dtypes: how numbers are stored in tensors and in files. A dtype is one row of the table in dtype.c.
 *
 * Elements are stored in blocks, so that a format can share a scale among several elements or take less than
 * a byte for each. The block of a plain dtype is one element. This header compiles as C, C++ and CUDA. */
#ifndef BASE_DTYPE_H
#define BASE_DTYPE_H

#include <stdbool.h>
#include <string.h>

#include "base/random.h"
#include "trainrt_base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const char *name;             /* in flags and messages: "bf16" */
    const char *safetensors_name; /* "BF16" */
    const char *torch_name;       /* in a Hugging Face config: "bfloat16" */
    int64_t block_elements;
    int64_t block_bytes;
    int64_t scale_bytes; /* of those, the block's scale. A tensor's scales follow all its other bytes. */
    uint8_t dlpack_code; /* a DLDataTypeCode. Only the dtypes of trainrt_dtype have one. */
    bool is_computed_in; /* the kernels take activations of this dtype */
    bool stores_weights; /* a frozen parameter may be kept in it */

    /* Both convert `count` elements, which are whole blocks, and both can work in place: `stored` may be
     * `values`. Rounding is to the nearest, and ties to even. They are NULL where weights cannot be read
     * from the dtype, or written as it, and for nf4, whose codec is base/nf4.h. */
    void (*to_f32)(const void *stored, float *values, int64_t count);
    void (*from_f32)(const float *values, void *stored, int64_t count);
} dtype_traits;

/* Its first rows are indexed by trainrt_dtype. The others are dtypes that only files have. */
extern const dtype_traits dtype_table[];

static inline const dtype_traits *dtype_of(trainrt_dtype dtype)
{
    return &dtype_table[dtype];
}

static inline const char *dtype_name(trainrt_dtype dtype)
{
    return dtype_table[dtype].name;
}

/* The bytes that store so many elements. A partial block takes as many as a whole one. */
static inline int64_t dtype_storage_bytes(trainrt_dtype dtype, int64_t elements)
{
    const dtype_traits *traits = dtype_of(dtype);
    return (elements + traits->block_elements - 1) / traits->block_elements * traits->block_bytes;
}

/* The elements in so many bytes of whole blocks. */
static inline int64_t dtype_stored_elements(trainrt_dtype dtype, int64_t bytes)
{
    return bytes / dtype_of(dtype)->block_bytes * dtype_of(dtype)->block_elements;
}

/* A run of a slice's bytes, and where it lies among the bytes of the whole tensor. */
typedef struct {
    int64_t whole_offset;
    int64_t slice_offset;
    int64_t bytes;
} slice_run;

/* A slice is laid out as a tensor of its own, so one with scales is two runs of the whole. */
typedef struct {
    slice_run items[2];
    int32_t count;
} stored_runs;

/* For the slice with `elements` from `first`, which begins a block, of a tensor with `whole_elements`. */
stored_runs dtype_slice_runs(trainrt_dtype dtype, int64_t whole_elements, int64_t first, int64_t elements);

/* Whether a number from a caller is one of trainrt_dtype. The functions above take no other. */
bool dtype_exists(trainrt_dtype dtype);
/* Finds one of trainrt_dtype by its name. */
bool dtype_find(const char *name, trainrt_dtype *dtype);
/* Finds any row that safetensors has by its name there, or returns NULL. */
const dtype_traits *dtype_find_safetensors(const char *name);

/* One element of bf16, for the kernels that have a path for it. */
SHARED_INLINE float bf16_to_float(uint16_t value)
{
    uint32_t bits = (uint32_t)value << 16;
    float result;
    memcpy(&result, &bits, sizeof result);
    return result;
}

/* Rounds to the nearest, and ties to even. */
SHARED_INLINE uint16_t bf16_from_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if ((bits & 0x7fffffffU) > 0x7f800000U) {
        return (uint16_t)((bits >> 16) | 0x40U); /* rounding could turn a NaN into infinity */
    }
    return (uint16_t)((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

#define F16_SIGN 0x8000U
#define F16_EXPONENT 0x7c00U
enum {
    F16_LEAST_NORMAL = 0x400,
    F16_TO_F32_BIAS = (127 - 15) << 23, /* the difference of the exponents' biases, in f32's place */
};

/* A subnormal counts units of 2^-24. Infinity and NaN need the bias twice to keep an exponent of all ones.
 * No f32 here is subnormal, so the result is exact even where those count as 0. */
SHARED_INLINE float f16_to_float(uint16_t value)
{
    uint32_t magnitude = value & ~F16_SIGN;
    uint32_t bits = (magnitude << 13) + (magnitude >= F16_EXPONENT ? 2U : 1U) * F16_TO_F32_BIAS;
    float number;
    memcpy(&number, &bits, sizeof number);
    number = magnitude < F16_LEAST_NORMAL ? (float)magnitude * 0x1p-24F : number;
    return (value & F16_SIGN) != 0 ? -number : number;
}

#ifdef __cplusplus
}
#endif

#endif
