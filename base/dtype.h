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
    uint8_t dlpack_code; /* a DLDataTypeCode. Only the dtypes of trainrt_dtype have one. */
    bool is_computed_in; /* the kernels take activations of this dtype */

    /* Both convert `count` elements, which are whole blocks, and both can work in place: `stored` may be
     * `values`. Rounding is to the nearest, and ties to even. They are NULL where weights cannot be read
     * from the dtype, or written as it. */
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

/* Whether a number from a caller is one of trainrt_dtype. The functions above take no other. */
bool dtype_exists(trainrt_dtype dtype);
/* Finds one of trainrt_dtype by its name. */
bool dtype_find(const char *name, trainrt_dtype *dtype);
/* Finds any row by the name that safetensors gives it, or returns NULL. */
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

#ifdef __cplusplus
}
#endif

#endif
