/* First fit, in about n log n time. A segment tree over the sections keeps the offsets that
 * are taken. Ranges that touch are merged, so a search passes a stack of blocks in one step. */
#include <string.h>

#include "base/size.h"
#include "planner/lower/pack/methods.h"

/* Sets take their ranges from chunks of at least this many. */
enum { CHUNK_RANGES = 1 << 16 };
/* A block's lifetime is at most two runs of sections. Each has two nodes on a level, and two above them. */
enum { MOST_SETS = 2 * 4 * 32 };

typedef struct {
    int64_t at;
    int64_t top;
} taken_range;

/* In order, and none touches the next. */
typedef struct {
    taken_range *ranges;
    int32_t count;
    int32_t capacity;
} range_set;

typedef struct {
    range_set throughout; /* of the blocks that span this node's sections, but not its parent's */
    range_set sometime;   /* of those blocks, and those of all nodes under it */
} tree_node;

typedef struct {
    packing *packed;
    array_pool pool;
    tree_node *tree;
    int32_t leaf_count;
    taken_range *spare;
    int64_t spare_count;
} occupancy;

/* The nodes that a block's sections are made of, and all nodes above them. */
typedef struct {
    int32_t spanned[MOST_SETS];
    int32_t above[MOST_SETS];
    int32_t spanned_count;
    int32_t above_count;
} node_lists;

static void list_run(const occupancy *self, int32_t start, int32_t end, node_lists *lists)
{
    int32_t first = self->leaf_count + start;
    int32_t past = self->leaf_count + end;
    for (int32_t low = first, high = past; low < high; low /= 2, high /= 2) {
        if (low % 2) {
            lists->spanned[lists->spanned_count++] = low++;
        }
        if (high % 2) {
            lists->spanned[lists->spanned_count++] = --high;
        }
    }
    for (int32_t level = 1; self->leaf_count >> level > 0; level++) {
        bool cuts_first = first >> level << level != first;
        bool cuts_last = past >> level << level != past;
        if (cuts_first) {
            lists->above[lists->above_count++] = first >> level;
        }
        if (cuts_last && !(cuts_first && past >> level == first >> level)) {
            lists->above[lists->above_count++] = past >> level;
        }
    }
}

static void list_nodes(const occupancy *self, const pack_block *block, node_lists *lists)
{
    lists->spanned_count = lists->above_count = 0;
    if (block->start < block->end) {
        list_run(self, block->start, block->end, lists);
    } else {
        list_run(self, 0, block->end, lists);
        list_run(self, block->start, self->packed->section_count, lists);
    }
}

/* The first range from `low` on whose top is over `at`. */
static int32_t first_over(const range_set *set, int32_t low, int64_t at)
{
    for (int32_t high = set->count; low < high;) {
        int32_t middle = low + (high - low) / 2;
        if (set->ranges[middle].top <= at) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static bool grow(occupancy *self, range_set *set)
{
    int32_t capacity = set->capacity > 0 ? 2 * set->capacity : 1;
    if (self->spare_count < capacity) {
        self->spare_count = size_max(capacity, size_min(CHUNK_RANGES, self->packed->block_count));
        self->spare = TAKE(&self->pool, taken_range, self->spare_count);
    }
    if (self->pool.failed) {
        return false;
    }
    if (set->count > 0) {
        memcpy(self->spare, set->ranges, (size_t)set->count * sizeof(taken_range));
    }
    set->ranges = self->spare;
    set->capacity = capacity;
    self->spare += capacity;
    self->spare_count -= capacity;
    return true;
}

static void add_range(occupancy *self, range_set *set, taken_range added)
{
    int32_t first = first_over(set, 0, added.at - 1);
    int32_t past = first;
    for (; past < set->count && set->ranges[past].at <= added.top; past++) {
        added.at = size_min(added.at, set->ranges[past].at);
        added.top = size_max(added.top, set->ranges[past].top);
    }
    if (past == first && set->count == set->capacity && !grow(self, set)) {
        return;
    }
    if (past != first + 1) {
        memmove(&set->ranges[first + 1], &set->ranges[past],
                (size_t)(set->count - past) * sizeof(taken_range));
        self->packed->work += (set->count - past) / RANGES_PER_WORK;
        set->count += first + 1 - past;
    }
    set->ranges[first] = added;
    self->packed->work += WORK_TAKE_RANGE;
}

static void take(occupancy *self, const pack_block *block, const node_lists *lists)
{
    taken_range range = {block->at, block->at + block->bytes};
    for (int32_t i = 0; i < lists->spanned_count; i++) {
        add_range(self, &self->tree[lists->spanned[i]].sometime, range);
        if (lists->spanned[i] < self->leaf_count) {
            add_range(self, &self->tree[lists->spanned[i]].throughout, range);
        }
    }
    for (int32_t i = 0; i < lists->above_count; i++) {
        add_range(self, &self->tree[lists->above[i]].sometime, range);
    }
}

/* Each set in turn raises the offset to its next hole, until a whole round leaves it where it is. */
static int64_t lowest_hole(occupancy *self, int64_t bytes, const node_lists *lists)
{
    const range_set *sets[2 * MOST_SETS];
    int32_t cursors[2 * MOST_SETS];
    int32_t count = 0;
    for (int32_t i = 0; i < lists->above_count + lists->spanned_count; i++) {
        sets[count] = i < lists->above_count ? &self->tree[lists->above[i]].throughout
                                             : &self->tree[lists->spanned[i - lists->above_count]].sometime;
        cursors[count] = 0;
        count += sets[count]->count > 0;
    }
    int64_t at = 0;
    int64_t steps = 0;
    for (int32_t i = 0, agreed = 0; agreed < count; i = i + 1 < count ? i + 1 : 0, agreed++, steps++) {
        const range_set *set = sets[i];
        int32_t next = cursors[i];
        for (; next < set->count && set->ranges[next].at < at + bytes; next++, steps++) {
            agreed = set->ranges[next].top > at ? 0 : agreed;
            at = size_max(at, set->ranges[next].top);
        }
        cursors[i] = next;
    }
    self->packed->work += WORK_HOLE_STEP * steps;
    return at;
}

bool first_fit_pack(packing *packed, const ranked *order)
{
    occupancy self = {.packed = packed, .leaf_count = 1};
    while (self.leaf_count < packed->section_count) {
        self.leaf_count *= 2;
    }
    self.tree = TAKE(&self.pool, tree_node, 2 * (int64_t)self.leaf_count);
    node_lists lists;
    for (int32_t i = packed->free_count; !self.pool.failed && i < packed->block_count; i++) {
        list_nodes(&self, &packed->blocks[i], &lists);
        take(&self, &packed->blocks[i], &lists);
    }
    for (int32_t rank = 0; !self.pool.failed && rank < packed->free_count; rank++) {
        pack_block *block = &packed->blocks[order[rank].id];
        list_nodes(&self, block, &lists);
        block->at = lowest_hole(&self, block->bytes, &lists);
        take(&self, block, &lists);
    }
    bool failed = self.pool.failed;
    pool_release(&self.pool);
    return !failed;
}
