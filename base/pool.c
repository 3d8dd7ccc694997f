/* A pool is a chain of blocks, each of which begins with a link to the one before. */
#include "base/pool.h"

#include "base/memory.h"

typedef union {
    void *older;
    max_align_t alignment;
} block_head;

void *pool_take(array_pool *pool, int64_t count, size_t item_bytes)
{
    block_head *head = memory_allocate(count * (int64_t)item_bytes + (int64_t)sizeof(block_head), 1);
    if (!head) {
        pool->failed = true;
        return NULL;
    }
    head->older = pool->newest;
    pool->newest = head;
    return head + 1;
}

void pool_release(array_pool *pool)
{
    while (pool->newest) {
        block_head *head = pool->newest;
        pool->newest = head->older;
        memory_free(head);
    }
}
