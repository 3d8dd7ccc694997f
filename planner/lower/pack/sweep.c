/* Packing in the order of time, as an allocator would, but knowing when each block ends. A block goes to the
 * end of a hole, beside a neighbour that ends at about the same time, so that they leave one large hole.
 *
 * This suits a step that streams tensors through a full arena. There all lifetimes are alike and staggered,
 * and the methods that place the long or the large blocks first leave gaps that nothing fills. */
#include <math.h>

#include "base/size.h"
#include "planner/lower/pack/methods.h"

/* The cost of a place is the logarithm of how much longer the block lives than its neighbour, or the terms
 * below. They were chosen roughly, on the steps of transformers, and any values give packings that are right.
 */

/* The weight of that logarithm if it is the neighbour that lives longer. */
#define OUTLIVED_WEIGHT 0.5
/* In its place, beside the arena's edge or a block that stays to the end. */
#define WALL_COST 0.1
/* Added beside a block of another size. */
#define OTHER_SIZE_COST 0.4
/* The weight of the logarithm of the hole's size over the block's. */
#define HOLE_WEIGHT 0.1

typedef struct {
    packing *packed;
    placed_list placed; /* the plain blocks that are live, and all others */
    int64_t ceiling_bytes;
} sweeper;

typedef struct {
    int64_t at;
    double cost;
} choice;

/* `neighbour` is NULL at the arena's edge. */
static double cost_beside(const sweeper *self, const pack_block *block, const placed_block *neighbour)
{
    if (neighbour == NULL) {
        return WALL_COST + OTHER_SIZE_COST;
    }
    double cost = neighbour->top - neighbour->at == block->bytes ? 0 : OTHER_SIZE_COST;
    if (neighbour->end <= block->start || neighbour->end == self->packed->section_count) {
        return cost + WALL_COST;
    }
    double longer = log((double)(neighbour->end - block->start) / (block->end - block->start));
    return cost + (longer > 0 ? OUTLIVED_WEIGHT * longer : -longer);
}

/* Offers both ends of a hole, which has room for the block. Only what is under the ceiling counts. */
static void offer_hole(sweeper *self, const pack_block *block, const placed_block *below,
                       const placed_block *above, choice *best)
{
    above = above != NULL && above->at <= self->ceiling_bytes ? above : NULL;
    int64_t at = below != NULL ? below->top : 0;
    int64_t top = above != NULL ? above->at : self->ceiling_bytes;
    if (top - at < block->bytes) {
        best->at = best->at < 0 ? at : best->at;
        return;
    }
    double hole_cost = HOLE_WEIGHT * log((double)(top - at) / (double)block->bytes);
    choice low = {at, hole_cost + cost_beside(self, block, below)};
    choice high = {top - block->bytes, hole_cost + cost_beside(self, block, above)};
    *best = low.cost < best->cost ? low : *best;
    *best = high.cost < best->cost ? high : *best;
    self->packed->work += WORK_SWEEP_HOLE;
}

static void forget_ended(sweeper *self, int32_t section)
{
    placed_list *placed = &self->placed;
    int32_t kept = 0;
    for (int32_t i = 0; i < placed->count; i++) {
        if (placed->blocks[i].end > section || placed->blocks[i].id >= self->packed->plain_count) {
            placed->blocks[kept++] = placed->blocks[i];
        }
    }
    placed->count = kept;
}

/* The cheapest place under the ceiling, or else the lowest place. */
static int64_t choose_offset(sweeper *self, const pack_block *block)
{
    choice best = {-1, HUGE_VAL};
    const placed_block *below = NULL;
    int64_t at = 0;
    for (int32_t i = 0; i < self->placed.count; i++) {
        const placed_block *other = &self->placed.blocks[i];
        if (other->top > at && is_live_with(other, block)) {
            if (other->at - at >= block->bytes) {
                offer_hole(self, block, below, other, &best);
            }
            below = other;
            at = other->top;
        }
    }
    offer_hole(self, block, below, NULL, &best);
    self->packed->work += WORK_SWEEP_BLOCK * (int64_t)self->placed.count;
    return best.at;
}

static void reverse_time(packing *packed)
{
    for (int32_t i = 0; i < packed->block_count; i++) {
        pack_block *block = &packed->blocks[i];
        int32_t start = packed->section_count - block->end;
        block->end = packed->section_count - block->start;
        block->start = start;
    }
}

static void sweep_forward(sweeper *self, ranked *order)
{
    packing *packed = self->packed;
    for (int32_t i = 0; i < packed->plain_count; i++) {
        const pack_block *block = &packed->blocks[i];
        order[i] = (ranked){block->start - block->end / (packed->section_count + 1.0), i};
    }
    ranking_sort(order, packed->plain_count);
    for (int32_t i = packed->plain_count; i < packed->block_count; i++) {
        placed_insert(packed, &self->placed, i);
    }
    for (int32_t rank = 0, section = 0; rank < packed->plain_count; rank++) {
        pack_block *block = &packed->blocks[order[rank].id];
        if (block->start > section) {
            section = block->start;
            forget_ended(self, section);
        }
        block->at = choose_offset(self, block);
        placed_insert(packed, &self->placed, order[rank].id);
    }
}

void sweep_pack(packing *packed, int64_t ceiling_bytes, bool backwards, ranked *order, placed_block *scratch)
{
    sweeper self = {packed, {scratch, 0}, ceiling_bytes};
    if (backwards) {
        reverse_time(packed);
    }
    sweep_forward(&self, order);
    if (backwards) {
        reverse_time(packed);
    }
}

double sweep_work(const packing *packed)
{
    double others = packed->block_count - packed->plain_count;
    double pairs = others * packed->block_count;
    /* Each block is passed by those that start after it and before its end. */
    for (int32_t i = 0; i < packed->plain_count; i++) {
        pairs += packed->first_blocks[packed->blocks[i].end] - i;
    }
    return WORK_SWEEP_BLOCK * pairs;
}
