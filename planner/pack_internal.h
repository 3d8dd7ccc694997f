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
    int64_t *loads;  /* by section: the bytes of its blocks */
    int64_t capacity_bytes;
    int64_t work;
} packing;

/* Fills the lowest stretch of the skyline, again and again, with the first block in `order` that lies within
 * it. Its arrays come from `pool`. */
typedef struct skyline skyline;
skyline *skyline_create(packing *packed, array_pool *pool);
void skyline_pack(skyline *self, const ranked *order);

typedef struct {
    int64_t at;
    int64_t top;
    int32_t start;
    int32_t end;
    int32_t id;
} placed_block;

/* By offset. It has room for all blocks. */
typedef struct {
    placed_block *blocks;
    int32_t count;
} placed_list;

void placed_insert(packing *packed, placed_list *placed, int32_t index);

static inline bool is_live_with(const placed_block *placed, const pack_block *block)
{
    return (placed->start < block->end) & (block->start < placed->end);
}

/* Puts each block in `order` at the lowest offset where it fits. */
void first_fit_pack(packing *packed, const ranked *order, placed_list *placed);

/* Moves the blocks of a packing until all lie within the capacity. If it returns false, they may overlap. */
typedef struct repairer repairer;
repairer *repairer_create(packing *packed, random_stream *random, array_pool *pool);
bool repair_packing(repairer *self, int64_t capacity_bytes, int64_t work_limit);

/* Searches for a packing within the capacity until `packed->work` reaches the limit. Returns whether it found
 * one; its arrays come from `pool`. */
bool exact_pack(packing *packed, int64_t work_limit, random_stream *random, array_pool *pool);

#endif
