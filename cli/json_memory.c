/* When an allocation fails, Jansson 2.14 drops a byte of the string that it is reading, or calls sound JSON
 * invalid. That would change training data, or make a good checkpoint look damaged. So a reserve tides it
 * over until an allocation of our own reports the shortage, and if that runs out too, the program exits. */
#include "cli/json_memory.h"

#include <jansson.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"

/* Jansson's allocator takes no context. These pages cost nothing until they are used, and are used once. */
static alignas(max_align_t) char reserve[MIB];
static atomic_size_t used_bytes;

static void *allocate(size_t bytes)
{
    void *block = malloc(bytes);
    if (block) {
        return block;
    }
    if (bytes < sizeof reserve) {
        size_t whole_bytes = (size_t)size_round_up((int64_t)bytes, alignof(max_align_t));
        size_t start = atomic_fetch_add(&used_bytes, whole_bytes);
        if (start + whole_bytes <= sizeof reserve) {
            return reserve + start;
        }
    }
    fputs("trainrt: out of host memory\n", stderr);
    _Exit(EXIT_FAILURE);
}

void json_memory_free(void *block)
{
    if ((uintptr_t)block - (uintptr_t)reserve >= sizeof reserve) {
        free(block);
    }
}

void json_memory_install(void)
{
    json_set_alloc_funcs(allocate, json_memory_free);
}
