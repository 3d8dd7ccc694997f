/* Ids ordered by a key, the least first: sorted at once, or kept in a heap. Ties go to the lower id. */
#ifndef BASE_RANKING_H
#define BASE_RANKING_H

#include <stdint.h>

typedef struct {
    double key;
    int32_t id;
} ranked;

void ranking_sort(ranked *entries, int32_t count);

/* Its user provides enough room. `entries[0]` is the least. */
typedef struct {
    ranked *entries;
    int32_t count;
} ranked_heap;

void heap_push(ranked_heap *heap, double key, int32_t id);
ranked heap_pop(ranked_heap *heap);

#endif
