/* What the packing methods share. */
#ifndef PLANNER_LOWER_PACK_METHODS_H
#define PLANNER_LOWER_PACK_METHODS_H

#include "base/pool.h"
#include "base/random.h"
#include "base/ranking.h"
#include "planner/lower/pack/pack.h"
#include "planner/schedule/work.h"

/* A job as the methods take it. Time is cut into sections, as few as still show which blocks are live
 * together, and empty blocks are left out. A block is free unless it is fixed, and plain if it is free and
 * does not wrap. The skyline, the sweep and the exact search move only plain blocks. */
typedef struct {
    pack_block *blocks;    /* first the plain ones, by start; then those that wrap; then the fixed */
    int32_t *origins;      /* each free block's index in the job */
    double *fullness;      /* by free block: the highest load while it is live, as a share of `least_bytes` */
    int64_t *floors;       /* by section: the top of the blocks that are not plain */
    int32_t *first_blocks; /* by section, and one more: the first plain block that starts there or later */
    int32_t plain_count;
    int32_t free_count;
    int32_t block_count;
    int32_t section_count;
    int64_t least_bytes; /* no packing is lower */
    int64_t work;
} packing;

/* Returns false if memory is short. */
bool packing_prepare(packing *packed, const pack_job *job, array_pool *pool);
/* Adds a block to an array by section, whose running sum is the bytes that are live in each. */
void add_to_changes(int64_t *changes, const pack_block *block);

static inline int32_t sections_of(const packing *packed, const pack_block *block)
{
    return block->end - block->start + (block->end < block->start ? packed->section_count : 0);
}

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

/* Blocks may wrap, so they are arcs of a circle, and two meet if either starts within the other. Unsigned
 * subtraction wraps in the same way. */
static inline bool is_live_with(const placed_block *placed, const pack_block *block)
{
    return ((uint32_t)(block->start - placed->start) < (uint32_t)(placed->end - placed->start)) |
           ((uint32_t)(placed->start - block->start) < (uint32_t)(block->end - block->start));
}

/* Puts each block in `order` at the lowest offset where it fits. Returns false if memory is short. */
bool first_fit_pack(packing *packed, const ranked *order);

/* Goes through time and puts each block under the ceiling if it can. `order` and `scratch` have room for all
 * blocks. Its work grows with the number of blocks that are live together, and sweep_work estimates it. */
void sweep_pack(packing *packed, int64_t ceiling_bytes, bool backwards, ranked *order, placed_block *scratch);
double sweep_work(const packing *packed);

/* Moves the blocks of a packing until all lie within the capacity. If it returns false, they may overlap. */
typedef struct repairer repairer;
repairer *repairer_create(packing *packed, random_stream *random, array_pool *pool);
bool repair_packing(repairer *self, int64_t capacity_bytes, int64_t work_limit);

/* Searches for a packing within the capacity until `packed->work` reaches the limit. Returns whether it found
 * one; its arrays come from `pool`. */
bool exact_pack(packing *packed, int64_t capacity_bytes, int64_t work_limit, random_stream *random,
                array_pool *pool);

#endif
