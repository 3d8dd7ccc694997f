/* A sorted array of byte ranges. */
#include "base/range_map.h"

#include <string.h>

#include "base/memory.h"

int32_t range_map_find(const range_map *map, int64_t at)
{
    int32_t first = 0;
    for (int32_t length = map->count; length > 0;) {
        int32_t half = length / 2;
        bool before = map->ranges[first + half].end <= at;
        first += before ? half + 1 : 0;
        length = before ? length - half - 1 : half;
    }
    return first;
}

bool range_map_claim(range_map *map, byte_range claim)
{
    if (!RESERVE(map->ranges, map->capacity, map->count + 2)) {
        return false;
    }
    int32_t first = range_map_find(map, claim.start);
    int32_t past = first;
    while (past < map->count && map->ranges[past].start < claim.end) {
        past++;
    }
    byte_range pieces[3];
    int32_t piece_count = 0;
    if (past > first && map->ranges[first].start < claim.start) {
        pieces[piece_count++] = (byte_range){map->ranges[first].start, claim.start, map->ranges[first].owner};
    }
    pieces[piece_count++] = claim;
    if (past > first && map->ranges[past - 1].end > claim.end) {
        pieces[piece_count++] =
            (byte_range){claim.end, map->ranges[past - 1].end, map->ranges[past - 1].owner};
    }
    if (first + piece_count != past) {
        memmove(&map->ranges[first + piece_count], &map->ranges[past],
                (size_t)(map->count - past) * sizeof(byte_range));
    }
    memcpy(&map->ranges[first], pieces, (size_t)piece_count * sizeof(byte_range));
    map->count += piece_count - (past - first);
    return true;
}
