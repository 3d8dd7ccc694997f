/* Repairing a packing that is a little too high. The blocks that stick out are taken off. The heaviest then
 * goes where it displaces least weight, and what it displaces waits its turn. A block that displaces others
 * grows heavier, so the hardest blocks end up with the places that they need. */
#include <math.h>

#include "planner/lower/pack/methods.h"

/* The factor by which a block grows heavier each time that it displaces others. Not tuned. */
#define WEIGHT_GROWTH 1.5
/* Costs are raised at random by up to this share, so that two blocks do not displace each other for ever.
 * Not tuned. */
#define COST_NOISE 0.1

struct repairer {
    packing *packed;
    random_stream *random;
    placed_list placed;
    placed_block *neighbours; /* of the block that is being placed, by offset */
    placed_block *by_top;
    int32_t neighbour_count;
    double *weights;
    ranked *by_offset;
    ranked_heap waiting;
};

repairer *repairer_create(packing *packed, random_stream *random, array_pool *pool)
{
    repairer made = {
        .packed = packed,
        .random = random,
        .placed.blocks = TAKE(pool, placed_block, packed->block_count),
        .neighbours = TAKE(pool, placed_block, packed->block_count + 1),
        .by_top = TAKE(pool, placed_block, packed->block_count),
        .weights = TAKE(pool, double, packed->block_count),
        .by_offset = TAKE(pool, ranked, packed->block_count),
        .waiting.entries = TAKE(pool, ranked, packed->block_count),
    };
    repairer *self = TAKE(pool, repairer, 1);
    if (pool->failed) {
        return NULL;
    }
    *self = made;
    return self;
}

/* Lists the placed blocks that are live with this one, by offset and by top. The two orders are nearly
 * the same, so an insertion sort is quick. */
static void gather_neighbours(repairer *self, const pack_block *block)
{
    int32_t count = 0;
    for (int32_t i = 0; i < self->placed.count; i++) {
        self->neighbours[count] = self->placed.blocks[i];
        count += is_live_with(&self->placed.blocks[i], block);
    }
    int64_t shifts = 0;
    for (int32_t i = 0; i < count; i++) {
        int32_t place = i;
        for (; place > 0 && self->by_top[place - 1].top > self->neighbours[i].top; place--) {
            self->by_top[place] = self->by_top[place - 1];
        }
        self->by_top[place] = self->neighbours[i];
        shifts += i - place;
    }
    self->neighbour_count = count;
    self->packed->work += WORK_REPAIR + WORK_REPAIR_BLOCK * self->placed.count +
                          WORK_REPAIR_NEIGHBOUR * count + WORK_REPAIR_SHIFT * shifts;
}

typedef struct {
    double weight;
    int32_t count;
    int32_t fixed_count;
} displaced;

static void count_displaced(const repairer *self, displaced *sum, const placed_block *block, int32_t sign)
{
    sum->count += sign;
    sum->fixed_count += sign * (block->id >= self->packed->free_count);
    sum->weight = sum->count ? sum->weight + sign * self->weights[block->id] : 0;
}

/* Slides a window up, from one neighbour's top to the next. A hole costs less than nothing, and the tighter
 * it is the less. Returns -1 if fixed blocks are in the way everywhere. */
static int64_t cheapest_offset(repairer *self, int64_t bytes, int64_t capacity_bytes)
{
    displaced sum = {0};
    double best_cost = HUGE_VAL;
    int64_t best_at = -1;
    int64_t ceiling = 0;
    int32_t entered = 0;
    int32_t left = 0;
    for (int64_t at = 0; at + bytes <= capacity_bytes; at = self->by_top[left].top) {
        for (; entered < self->neighbour_count && self->neighbours[entered].at < at + bytes; entered++) {
            count_displaced(self, &sum, &self->neighbours[entered], 1);
        }
        for (; left < self->neighbour_count && self->by_top[left].top <= at; left++) {
            count_displaced(self, &sum, &self->by_top[left], -1);
        }
        int64_t until = entered < self->neighbour_count ? self->neighbours[entered].at : capacity_bytes;
        double cost = sum.count ? sum.weight * (1 + COST_NOISE * random_unit(self->random))
                                : -1 / (double)(1 + until - at - bytes);
        if (sum.fixed_count == 0 && cost < best_cost) {
            best_cost = cost;
            best_at = at;
            ceiling = until < capacity_bytes ? until : capacity_bytes;
        }
        if (left == self->neighbour_count) {
            break;
        }
    }
    return best_at >= 0 && random_below(self->random, 2) ? ceiling - bytes : best_at;
}

static void displace(repairer *self, int32_t index)
{
    const pack_block *block = &self->packed->blocks[index];
    placed_list *placed = &self->placed;
    int32_t kept = 0;
    for (int32_t i = 0; i < placed->count; i++) {
        placed_block other = placed->blocks[i];
        if (other.top > block->at && other.at < block->at + block->bytes && is_live_with(&other, block)) {
            heap_push(&self->waiting, -self->weights[other.id], other.id);
        } else {
            placed->blocks[kept++] = other;
        }
    }
    self->weights[index] *= kept < placed->count ? WEIGHT_GROWTH : 1;
    placed->count = kept;
    placed_insert(self->packed, placed, index);
}

bool repair_packing(repairer *self, int64_t capacity_bytes, int64_t work_limit)
{
    packing *packed = self->packed;
    self->placed.count = self->waiting.count = 0;
    for (int32_t i = 0; i < packed->block_count; i++) {
        self->by_offset[i] = (ranked){(double)packed->blocks[i].at, i};
    }
    ranking_sort(self->by_offset, packed->block_count); /* so that each is inserted at the list's end */
    packed->work += WORK_GREEDY_BLOCK * (int64_t)packed->block_count;
    for (int32_t rank = 0; rank < packed->block_count; rank++) {
        int32_t i = self->by_offset[rank].id;
        const pack_block *block = &packed->blocks[i];
        self->weights[i] = i < packed->free_count ? (double)block->bytes * sections_of(packed, block) : 0;
        if (i < packed->free_count && block->at + block->bytes > capacity_bytes) {
            heap_push(&self->waiting, -self->weights[i], i);
        } else {
            placed_insert(packed, &self->placed, i);
        }
    }
    while (self->waiting.count > 0 && packed->work < work_limit) {
        int32_t index = heap_pop(&self->waiting).id;
        pack_block *block = &packed->blocks[index];
        gather_neighbours(self, block);
        block->at = cheapest_offset(self, block->bytes, capacity_bytes);
        if (block->at < 0) {
            return false;
        }
        displace(self, index);
    }
    return self->waiting.count == 0;
}
