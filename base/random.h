/* Seeded random numbers that are the same on every machine. */
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include <stdint.h>

/* Marks a function that CUDA kernels call too. */
#ifdef __CUDACC__
#define SHARED_INLINE static inline __host__ __device__
#else
#define SHARED_INLINE static inline
#endif

/* SplitMix64's constants: the increment is 2^64 over the golden ratio. */
#define RANDOM_INCREMENT UINT64_C(0x9e3779b97f4a7c15)

/* The number at `index` in the sequence that `key` names. Use it also to derive one key from another. */
SHARED_INLINE uint64_t random_at(uint64_t key, uint64_t index)
{
    uint64_t bits = key + (index + 1) * RANDOM_INCREMENT;
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

typedef struct {
    uint64_t key;
    uint64_t index;
} random_stream;

static inline random_stream random_start(uint64_t seed)
{
    random_stream stream = {random_at(seed, 0), 0};
    return stream;
}

static inline uint64_t random_next(random_stream *stream)
{
    return random_at(stream->key, stream->index++);
}

/* In [0, bound). */
static inline int64_t random_below(random_stream *stream, int64_t bound)
{
    return (int64_t)(random_next(stream) % (uint64_t)bound);
}

/* In [0, 1). */
static inline double random_unit(random_stream *stream)
{
    return (double)(random_next(stream) >> 11) * 0x1p-53;
}

#endif
