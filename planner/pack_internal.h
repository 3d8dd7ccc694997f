/* What the packing methods share. */
#ifndef PLANNER_PACK_INTERNAL_H
#define PLANNER_PACK_INTERNAL_H

#include "base/random.h"
#include "planner/pack.h"
#include "planner/pool.h"
#include "planner/ranking.h"

/* Time is cut into sections, as few as keep every overlap. Empty blocks are left out. */
typedef struct {
    pack_block *blocks; /* those that are free to move, by start; then the fixed ones */
    int32_t free_count;
    int32_t block_count;
    int32_t section_count;
    int64_t *floors; /* by section: the top of the fixed blocks */
    int64_t *loads;  /* by section: the floor and the bytes of the free blocks */
    int64_t capacity_bytes;
    int64_t work;
} packing;

/* Fills the lowest stretch of the skyline, again and again, with the first block in `order` that lies within
 * it. Its arrays come from `pool`. */
typedef struct skyline skyline;
skyline *skyline_create(packing *packed, array_pool *pool);
void skyline_pack(skyline *self, const ranked *order);

/* Puts each block in `order` at the lowest offset where it fits. `placed` has room for all blocks. */
void first_fit_pack(packing *packed, const ranked *order, pack_block *placed);

/* Searches for a packing within the capacity until `packed->work` reaches the limit. Returns whether it found
 * one; its arrays come from `pool`. */
bool exact_pack(packing *packed, int64_t work_limit, random_stream *random, array_pool *pool);

#endif
