/* Disjoint byte ranges in order, each with the owner that wrote it last. */
#ifndef BASE_RANGE_MAP_H
#define BASE_RANGE_MAP_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t start;
    int64_t end;
    int32_t owner;
} byte_range;

/* Zero is empty. The user frees `ranges`. */
typedef struct {
    byte_range *ranges;
    int32_t count;
    int32_t capacity;
} range_map;

/* The index of the first range that ends after `at`, or the count. */
int32_t range_map_find(const range_map *map, int64_t at);
/* Gives `claim`, which is not empty, its bytes. Earlier ranges keep what lies outside it. Returns false if
 * memory is short. */
bool range_map_claim(range_map *map, byte_range claim);

#endif
