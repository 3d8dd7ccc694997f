/* Packing: giving offsets to blocks so that no two that are live together overlap. */
#ifndef PLANNER_LOWER_PACK_PACK_H
#define PLANNER_LOWER_PACK_PACK_H

#include <stdbool.h>
#include <stdint.h>

/* A block whose end is before its start wraps: it is live at the beginning and at the end. Its `at` is given
 * as a suggestion, under which it overlaps no other that wraps or is fixed. */
typedef struct {
    int32_t start; /* live from this event up to, but not at, `end` */
    int32_t end;
    int64_t bytes;
    int64_t at;
    bool fixed; /* `at` is given */
} pack_block;

typedef struct {
    pack_block *blocks;
    int32_t block_count;
    int64_t capacity_bytes; /* the search ends once it is met */
    int64_t work_limit;     /* as in work.h; one greedy pass is made in any case */
    uint64_t seed;
    int64_t alignment; /* of every size, fixed offset and the capacity */
    int32_t method;    /* the greedy method to try first; it becomes the one that did best */
    /* Results. The height may be over the capacity. */
    int64_t height_bytes;
    int64_t work;
} pack_job;

/* Returns false if memory is short. Each greedy pass takes about n log n time. With no work there is one,
 * which can waste half of an arena that tensors stream through; 10,000 units a block pay for all kinds of
 * pass. */
bool pack_blocks(pack_job *job);

#endif
