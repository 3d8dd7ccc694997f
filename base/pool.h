/* Arrays that are freed together, with one check for all of their allocations. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zero is empty. */
typedef struct {
    void *newest;
    bool failed;
} array_pool;

/* Returns zeroed items, or NULL with `failed` set. */
void *pool_take(array_pool *pool, int64_t count, size_t item_bytes);
void pool_release(array_pool *pool);

#define TAKE(pool, type, count) ((type *)pool_take(pool, count, sizeof(type)))

#endif
