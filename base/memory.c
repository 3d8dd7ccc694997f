/* Host allocation through jemalloc's own entry points if the program has them, as ours does, and else through
 * the C library. The shared library does not bring jemalloc in: its thread-local data cannot be loaded by
 * dlopen, which is how Python and plug-ins load us. Sanitizer builds use the C library's, which the
 * sanitizers watch. */
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

#ifdef TRAINRT_WITH_JEMALLOC
#include <jemalloc/jemalloc.h>
#pragma weak mallocx
#pragma weak dallocx
#endif

enum { DEFAULT_ALIGNMENT = 16, SMALLEST_CAPACITY = 8 };

void *memory_allocate_aligned(size_t bytes, size_t alignment)
{
    bytes = bytes ? bytes : 1;
#ifdef TRAINRT_WITH_JEMALLOC
    if (mallocx != NULL) {
        return mallocx(bytes, MALLOCX_ZERO | MALLOCX_ALIGN(alignment));
    }
#endif
    void *block = NULL;
    if (alignment <= DEFAULT_ALIGNMENT) {
        return calloc(1, bytes);
    }
    return posix_memalign(&block, alignment, bytes) == 0 ? memset(block, 0, bytes) : NULL;
}

void memory_free(void *block)
{
#ifdef TRAINRT_WITH_JEMALLOC
    if (block && dallocx != NULL) {
        dallocx(block, 0);
        return;
    }
#endif
    free(block);
}

void *memory_allocate(int64_t count, size_t item_bytes)
{
    size_t bytes;
    if (count < 0 || __builtin_mul_overflow((size_t)count, item_bytes, &bytes)) {
        return NULL;
    }
    return memory_allocate_aligned(bytes, DEFAULT_ALIGNMENT);
}

void *memory_duplicate(const void *items, int64_t count, size_t item_bytes)
{
    void *copy = memory_allocate(count, item_bytes);
    if (copy && count > 0) {
        memcpy(copy, items, (size_t)count * item_bytes);
    }
    return copy;
}

bool memory_reserve(void *items_pointer, int32_t *capacity, int64_t needed, size_t item_bytes)
{
    if (needed <= *capacity) {
        return true;
    }
    if (needed > INT32_MAX / 2) {
        return false;
    }
    int32_t grown = *capacity < SMALLEST_CAPACITY ? SMALLEST_CAPACITY : 2 * *capacity;
    grown = grown < needed ? (int32_t)needed : grown;
    void *larger = memory_allocate(grown, item_bytes);
    if (!larger) {
        return false;
    }
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    if (items) {
        memcpy(larger, items, (size_t)*capacity * item_bytes);
    }
    memory_free(items);
    memcpy(items_pointer, &larger, sizeof larger);
    *capacity = grown;
    return true;
}
