/* Arithmetic on 64-bit sizes, and sizes as people read and write them. */
#ifndef BASE_SIZE_H
#define BASE_SIZE_H

#include <stdbool.h>

#include "trainrt.h"

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* No tensor is larger (256 TiB), and no step's tensors add up to more than the second (1 EiB). Sums that
 * stay under these cannot overflow. */
#define LARGEST_TENSOR_BYTES (INT64_C(1) << 48)
#define LARGEST_TOTAL_BYTES (INT64_C(1) << 60)

static inline int64_t size_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t size_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t size_divide_up(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

static inline int64_t size_round_up(int64_t value, int64_t multiple)
{
    return size_divide_up(value, multiple) * multiple;
}

/* Returns false if the product overflows. */
static inline bool size_multiply(int64_t a, int64_t b, int64_t *product)
{
    return !__builtin_mul_overflow(a, b, product);
}

/* Reads "2GiB", "1.5G", "500 MB" or plain bytes. K, M, G and T alone are powers of 1024, as KiB is; kB, MB,
 * GB and TB are powers of 1000. */
trainrt_status size_parse(const char *text, int64_t *bytes, trainrt_error *error);

typedef struct {
    char text[32];
} size_text;

/* "1.5 GiB". It rounds up, so a budget that is printed and typed in again is never smaller. */
size_text size_format(int64_t bytes);

#endif
