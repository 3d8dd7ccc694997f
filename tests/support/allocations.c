/* The linker sends the calls of base/memory.h through here. */
#include "tests/support/allocations.h"

#include <stddef.h>

void *real_allocate(int64_t count, size_t item_bytes) __asm__("__real_memory_allocate");
void *real_duplicate(const void *items, int64_t count, size_t item_bytes) __asm__("__real_memory_duplicate");
bool real_reserve(void *items, int32_t *capacity, int64_t needed,
                  size_t item_bytes) __asm__("__real_memory_reserve");
void real_free(void *block) __asm__("__real_memory_free");

void *wrapped_allocate(int64_t count, size_t item_bytes) __asm__("__wrap_memory_allocate");
void *wrapped_duplicate(const void *items, int64_t count,
                        size_t item_bytes) __asm__("__wrap_memory_duplicate");
bool wrapped_reserve(void *items, int32_t *capacity, int64_t needed,
                     size_t item_bytes) __asm__("__wrap_memory_reserve");
void wrapped_free(void *block) __asm__("__wrap_memory_free");

/* The allocation that takes this to 0 is refused. */
static _Atomic int64_t countdown;
static _Atomic int64_t live_blocks;

void allocations_refuse(int64_t ordinal)
{
    countdown = ordinal;
}

bool allocations_allow(void)
{
    bool was_refused = countdown <= 0;
    countdown = 0;
    return was_refused;
}

int64_t allocations_live(void)
{
    return live_blocks;
}

static bool is_granted(int new_blocks)
{
    if (--countdown == 0) {
        return false;
    }
    live_blocks += new_blocks;
    return true;
}

void *wrapped_allocate(int64_t count, size_t item_bytes)
{
    return is_granted(1) ? real_allocate(count, item_bytes) : NULL;
}

void *wrapped_duplicate(const void *items, int64_t count, size_t item_bytes)
{
    return is_granted(1) ? real_duplicate(items, count, item_bytes) : NULL;
}

bool wrapped_reserve(void *items, int32_t *capacity, int64_t needed, size_t item_bytes)
{
    return (needed <= *capacity || is_granted(*capacity == 0)) &&
           real_reserve(items, capacity, needed, item_bytes);
}

void wrapped_free(void *block)
{
    live_blocks -= block != NULL;
    real_free(block);
}
