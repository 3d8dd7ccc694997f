/* Host allocation for bookkeeping. Tensors never live here: they are in a device's arena. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns `count` zeroed items, or NULL if memory is short or the size overflows. A count of 0 is fine. */
void *memory_allocate(int64_t count, size_t item_bytes);
/* As above, at a multiple of `alignment`, a power of two. */
void *memory_allocate_aligned(size_t bytes, size_t alignment);
void *memory_duplicate(const void *items, int64_t count, size_t item_bytes);
void memory_free(void *block);

/* Makes room for `needed` items in the array that `items_pointer` points to, at least doubling it when it
 * grows. New items are zero. On failure it returns false and leaves the array as it was. */
bool memory_reserve(void *items_pointer, int32_t *capacity, int64_t needed, size_t item_bytes);

#define NEW(type) ((type *)memory_allocate(1, sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)memory_allocate(count, sizeof(type)))
#define RESERVE(items, capacity, needed) memory_reserve(&(items), &(capacity), needed, sizeof *(items))

#endif
