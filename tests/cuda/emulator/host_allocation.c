/* The linker sends the emulated module's host allocations here, so that they too can be made to fail. */
#include "tests/cuda/emulator/internal.h"

void *real_allocate(int64_t count, size_t item_bytes) __asm__("__real_memory_allocate");
void *wrapped_allocate(int64_t count, size_t item_bytes) __asm__("__wrap_memory_allocate");

void *wrapped_allocate(int64_t count, size_t item_bytes)
{
    return call_fails("memory_allocate") ? NULL : real_allocate(count, item_bytes);
}

bool real_reserve(void *items, int32_t *capacity, int64_t needed,
                  size_t item_bytes) __asm__("__real_memory_reserve");
bool wrapped_reserve(void *items, int32_t *capacity, int64_t needed,
                     size_t item_bytes) __asm__("__wrap_memory_reserve");

bool wrapped_reserve(void *items, int32_t *capacity, int64_t needed, size_t item_bytes)
{
    return !call_fails("memory_reserve") && real_reserve(items, capacity, needed, item_bytes);
}
