/* Packing on a skyline, which takes n log n time but never fills a hole that it has built over. */
#include <string.h>

#include "base/size.h"
#include "planner/lower/pack/methods.h"

enum { ABSENT = INT32_MAX };

/* Over a range of the blocks that are still to be placed. */
typedef struct {
    int32_t least_end;
    int32_t least_rank;
} waiting_node;

/* A stretch of the skyline, kept at its first section. `end` is 0 where none begins. */
typedef struct {
    int64_t height;
    int32_t end;
    int32_t before;
} stretch;

struct skyline {
    packing *packed;
    waiting_node *tree;
    int32_t leaf_count;
    stretch *stretches;
    ranked_heap lowest;
};

skyline *skyline_create(packing *packed, array_pool *pool)
{
    skyline made = {.packed = packed, .leaf_count = 1};
    while (made.leaf_count < packed->plain_count) {
        made.leaf_count *= 2;
    }
    made.tree = TAKE(pool, waiting_node, 2 * made.leaf_count);
    made.stretches = TAKE(pool, stretch, packed->section_count + 1);
    made.lowest.entries =
        TAKE(pool, ranked, 2 * (int64_t)packed->section_count + 4 * packed->plain_count + 4);
    skyline *self = TAKE(pool, skyline, 1);
    if (pool->failed) {
        return NULL;
    }
    *self = made;
    return self;
}

static void join_children(waiting_node *tree, int32_t node)
{
    waiting_node left = tree[2 * node];
    waiting_node right = tree[2 * node + 1];
    tree[node].least_end = left.least_end < right.least_end ? left.least_end : right.least_end;
    tree[node].least_rank = left.least_rank < right.least_rank ? left.least_rank : right.least_rank;
}

static int32_t best_under(skyline *self, int32_t node, int32_t end, int32_t best)
{
    const waiting_node *tree = self->tree;
    self->packed->work += WORK_SKYLINE_NODE;
    if (tree[node].least_end > end || tree[node].least_rank >= best) {
        return best;
    }
    if (node >= self->leaf_count) {
        return tree[node].least_rank;
    }
    int32_t better = 2 * node + (tree[2 * node + 1].least_rank < tree[2 * node].least_rank);
    return best_under(self, better ^ 1, end, best_under(self, better, end, best));
}

static int32_t best_within(skyline *self, int32_t start, int32_t end)
{
    int32_t best = ABSENT;
    int32_t low = self->leaf_count + self->packed->first_blocks[start];
    int32_t high = self->leaf_count + self->packed->first_blocks[end];
    for (; low < high; low /= 2, high /= 2) {
        best = low % 2 ? best_under(self, low++, end, best) : best;
        best = high % 2 ? best_under(self, --high, end, best) : best;
    }
    return best;
}

static void set_stretch(skyline *self, int32_t start, int32_t end, int64_t height)
{
    stretch *stretches = self->stretches;
    if (end < self->packed->section_count && stretches[end].end && stretches[end].height == height) {
        int32_t joined = end;
        end = stretches[joined].end;
        stretches[joined].end = 0;
    }
    if (start > 0 && stretches[stretches[start].before].height == height) {
        stretches[start].end = 0;
        start = stretches[start].before;
    }
    stretches[start].height = height;
    stretches[start].end = end;
    stretches[end].before = start;
    heap_push(&self->lowest, (double)height, start);
}

static void start_skyline(skyline *self, const ranked *order)
{
    const packing *packed = self->packed;
    for (int32_t leaf = packed->plain_count; leaf < self->leaf_count; leaf++) {
        self->tree[self->leaf_count + leaf] = (waiting_node){ABSENT, ABSENT};
    }
    for (int32_t rank = 0; rank < packed->plain_count; rank++) {
        self->tree[self->leaf_count + order[rank].id] =
            (waiting_node){packed->blocks[order[rank].id].end, rank};
    }
    for (int32_t node = self->leaf_count - 1; node > 0; node--) {
        join_children(self->tree, node);
    }
    self->lowest.count = 0;
    memset(self->stretches, 0, (size_t)(packed->section_count + 1) * sizeof(stretch));
    for (int32_t start = 0, end = 0; start < packed->section_count; start = end) {
        while (end < packed->section_count && packed->floors[end] == packed->floors[start]) {
            end++;
        }
        set_stretch(self, start, end, packed->floors[start]);
    }
}

static void build_on(skyline *self, int32_t start, int32_t index)
{
    pack_block *block = &self->packed->blocks[index];
    stretch *stretches = self->stretches;
    stretch ground = stretches[start];
    block->at = ground.height;
    self->tree[self->leaf_count + index] = (waiting_node){ABSENT, ABSENT};
    for (int32_t node = (self->leaf_count + index) / 2; node > 0; node /= 2) {
        join_children(self->tree, node);
    }
    if (block->start > start) {
        stretches[start].end = block->start;
        stretches[block->start].before = start;
        heap_push(&self->lowest, (double)ground.height, start);
    }
    if (block->end < ground.end) {
        stretches[block->end] = (stretch){ground.height, ground.end, block->start};
        stretches[ground.end].before = block->end;
        heap_push(&self->lowest, (double)ground.height, block->end);
    }
    set_stretch(self, block->start, block->end, ground.height + block->bytes);
}

void skyline_pack(skyline *self, const ranked *order)
{
    packing *packed = self->packed;
    start_skyline(self, order);
    for (int32_t left = packed->plain_count; left > 0;) {
        ranked entry = heap_pop(&self->lowest);
        stretch ground = self->stretches[entry.id];
        packed->work += WORK_SKYLINE_STRETCH;
        if (!ground.end || (double)ground.height != entry.key) {
            continue;
        }
        int32_t rank = best_within(self, entry.id, ground.end);
        if (rank != ABSENT) {
            build_on(self, entry.id, order[rank].id);
            left--;
            continue;
        }
        int64_t before = entry.id > 0 ? self->stretches[ground.before].height : INT64_MAX;
        int64_t after = ground.end < packed->section_count ? self->stretches[ground.end].height : INT64_MAX;
        set_stretch(self, entry.id, ground.end, size_min(before, after));
    }
}
