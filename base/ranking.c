/* A binary heap, and a sort with the same order. */
#include "base/ranking.h"

#include <stdbool.h>
#include <stdlib.h>

static bool precedes(ranked a, ranked b)
{
    return a.key < b.key || (a.key == b.key && a.id < b.id);
}

static int compare(const void *left, const void *right)
{
    ranked a = *(const ranked *)left;
    ranked b = *(const ranked *)right;
    return precedes(b, a) - precedes(a, b);
}

void ranking_sort(ranked *entries, int32_t count)
{
    if (count > 1) {
        qsort(entries, (size_t)count, sizeof *entries, compare);
    }
}

void heap_push(ranked_heap *heap, double key, int32_t id)
{
    ranked entry = {key, id};
    int32_t hole = heap->count++;
    while (hole > 0 && precedes(entry, heap->entries[(hole - 1) / 2])) {
        heap->entries[hole] = heap->entries[(hole - 1) / 2];
        hole = (hole - 1) / 2;
    }
    heap->entries[hole] = entry;
}

ranked heap_pop(ranked_heap *heap)
{
    ranked *entries = heap->entries;
    ranked least = entries[0];
    ranked last = entries[--heap->count];
    int32_t hole = 0;
    for (int32_t child = 1; child < heap->count; child = 2 * hole + 1) {
        child += child + 1 < heap->count && precedes(entries[child + 1], entries[child]);
        if (!precedes(entries[child], last)) {
            break;
        }
        entries[hole] = entries[child];
        hole = child;
    }
    entries[hole] = last;
    return least;
}
