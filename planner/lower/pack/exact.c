/* An exact search for a packing, built from the bottom up. Some packing that fits has every block resting on
 * another or on the floor, so at the lowest height where a block can rest, pick a section and branch: which
 * block lies there, or none. A block that has been refused a height waits until a later one lifts it.
 *
 * Each block that is left has a bound, under which it cannot lie. A branch ends when, in some section, the
 * blocks with a certain bound or more do not fit above it. Sections that often end branches are picked first,
 * blocks that leave the skyline level are tried first, and parts that share no block are solved apart. An
 * early mistake is rarely undone by backtracking, so the search soon starts again with other preferences. */
#include <math.h>

#include "base/size.h"
#include "planner/lower/pack/methods.h"

/* Limits the recursion, and so the stack. */
enum { DEEPEST_SEARCH = 3000 };
/* The trail has room for each block to lift this many others, and for a few changes of its own. */
enum { TRAIL_LIFTS_PER_BLOCK = 200, TRAIL_SPARE_PER_BLOCK = 4 };

/* The other constants of this file steer the search. They were chosen roughly, on packings that are nearly
 * full, and any values give results that are right. */

/* A short run visits this many nodes for each block; a descent without mistakes needs about one. One run in
 * so many may be longer, so that in the end one is long enough to show that there is no packing. */
enum { NODES_PER_BLOCK = 2, RUNS_PER_LONG_RUN = 8 };
/* How strongly a section's free share of the capacity counts against branching on it. */
#define SLACK_WEIGHT 2.0
/* The share of a section's failures that the next run remembers. */
#define FAILURE_DECAY 0.4
/* In a block's priority, each run draws the weights of these up to the limits here: the logarithms of its
 * lifetime and size, and noise. */
#define MOST_LENGTH_WEIGHT 2.0
#define MOST_SIZE_WEIGHT 0.6
#define MOST_NOISE 1.5
/* A block's priority rises for each end that touches a wall of the skyline, and further if its top is level
 * with that wall's. */
#define WALL_BONUS 0.7
#define LEVEL_BONUS 1.0

typedef enum { SOLVED, IMPOSSIBLE, GAVE_UP } verdict;

typedef struct {
    int64_t base;    /* the top of all that is placed under it */
    int64_t refused; /* the height at which it was last refused, or -1 */
    bool placed;
} block_state;

/* All but the failures are worked out anew at each node. */
typedef struct {
    int64_t room;   /* the capacity, less the blocks that are left to place here */
    int64_t lowest; /* of their bounds */
    int32_t candidates;
    double failures;
} section_state;

typedef struct {
    int32_t block;
    block_state state;
} trail_entry;

typedef struct {
    packing *packed;
    block_state *blocks;
    double *priorities;
    int64_t *bounds;
    int32_t *by_bound; /* all blocks, the highest bound first */
    section_state *sections;
    trail_entry *trail;
    int32_t trail_count;
    int32_t trail_capacity;
    int64_t capacity_bytes;
    int64_t nodes_left;
    int64_t work_limit;
} exact_search;

/* Blocks from `first` up to `past`, and the sections that those not yet placed cover. */
typedef struct {
    int32_t first;
    int32_t past;
    int32_t start;
    int32_t end;
} part;

static block_state *change(exact_search *self, int32_t block)
{
    self->trail[self->trail_count++] = (trail_entry){block, self->blocks[block]};
    return &self->blocks[block];
}

static void backtrack(exact_search *self, int32_t trail_count)
{
    while (self->trail_count > trail_count) {
        trail_entry entry = self->trail[--self->trail_count];
        self->blocks[entry.block] = entry.state;
    }
}

static void place(exact_search *self, part within, int32_t index)
{
    pack_block *blocks = self->packed->blocks;
    pack_block *block = &blocks[index];
    block->at = self->blocks[index].base;
    change(self, index)->placed = true;
    int64_t top = block->at + block->bytes;
    for (int32_t i = within.first; i < within.past && blocks[i].start < block->end; i++) {
        if (!self->blocks[i].placed && blocks[i].end > block->start && self->blocks[i].base < top) {
            change(self, i)->base = top;
        }
    }
}

static bool is_open(const block_state *block)
{
    return !block->placed && block->refused != block->base;
}

/* ---- What follows from the choices so far ---- */

/* A refused block must rest on one that is still to be placed, and no such top is under `next_top`. Returns
 * false if it would fit under all of those, for then it should not have been refused. */
static bool bound_refused(exact_search *self, part within, int32_t index, int64_t next_top)
{
    const pack_block *blocks = self->packed->blocks;
    int64_t lowest_bottom = INT64_MAX;
    int64_t lowest_top = INT64_MAX;
    int32_t i = within.first;
    for (; i < within.past && blocks[i].start < blocks[index].end; i++) {
        const block_state *other = &self->blocks[i];
        if (i != index && !other->placed && blocks[i].end > blocks[index].start) {
            int64_t bottom = is_open(other) ? other->base : next_top;
            lowest_bottom = size_min(lowest_bottom, bottom);
            lowest_top = size_min(lowest_top, bottom + blocks[i].bytes);
        }
    }
    self->packed->work += WORK_REFUSED_BLOCK * (i - within.first);
    self->bounds[index] = lowest_top;
    return self->blocks[index].base + blocks[index].bytes > lowest_bottom;
}

/* Sets the bounds, and returns the lowest height at which a block may rest, or -1 if the branch is dead. */
static int64_t bound_blocks(exact_search *self, part within)
{
    int64_t height = INT64_MAX;
    int64_t next_top = INT64_MAX;
    for (int32_t i = within.first; i < within.past; i++) {
        if (is_open(&self->blocks[i])) {
            self->bounds[i] = self->blocks[i].base;
            height = size_min(height, self->bounds[i]);
            next_top = size_min(next_top, self->bounds[i] + self->packed->blocks[i].bytes);
        }
    }
    for (int32_t i = within.first; height < INT64_MAX && i < within.past; i++) {
        const block_state *block = &self->blocks[i];
        if (!block->placed && !is_open(block) && !bound_refused(self, within, i, next_top)) {
            return -1;
        }
    }
    return height < INT64_MAX ? height : -1;
}

/* Few bounds change from one node to the next, so an insertion sort is quick. */
static void sort_by_bound(exact_search *self)
{
    int32_t *order = self->by_bound;
    int64_t shifts = 0;
    for (int32_t rank = 1; rank < self->packed->plain_count; rank++) {
        int32_t block = order[rank];
        int32_t to = rank;
        for (; to > 0 && self->bounds[order[to - 1]] < self->bounds[block]; to--) {
            order[to] = order[to - 1];
        }
        order[to] = block;
        shifts += rank - to;
    }
    self->packed->work += WORK_SORTED_BLOCK * (int64_t)self->packed->plain_count + shifts;
}

/* Hangs the blocks from the top of each section, the highest bound first. Returns false if one reaches under
 * its bound. Blocks whose bound is `height` are the sections' candidates. */
static bool fill_sections(exact_search *self, part within, int64_t height)
{
    for (int32_t index = within.start; index < within.end; index++) {
        self->sections[index].room = self->capacity_bytes;
        self->sections[index].candidates = 0;
    }
    sort_by_bound(self);
    for (int32_t rank = 0; rank < self->packed->plain_count; rank++) {
        int32_t index = self->by_bound[rank];
        if (index < within.first || index >= within.past || self->blocks[index].placed) {
            continue;
        }
        pack_block block = self->packed->blocks[index];
        int64_t bound = self->bounds[index];
        self->packed->work += WORK_SURVEY_BLOCK + block.end - block.start;
        for (section_state *section = &self->sections[block.start]; section < &self->sections[block.end];
             section++) {
            section->room -= block.bytes;
            section->lowest = bound;
            section->candidates += bound == height;
            if (section->room < bound) {
                section->failures++;
                return false;
            }
        }
    }
    return true;
}

/* ---- The next choice ---- */

/* The section to branch on: few candidates, little slack and many past failures speak for one. */
static int32_t choose_section(const exact_search *self, part within)
{
    int32_t best = within.start;
    double best_score = HUGE_VAL;
    for (int32_t index = within.start; index < within.end; index++) {
        const section_state *section = &self->sections[index];
        if (section->candidates > 0) {
            int64_t slack = section->room - section->lowest;
            double score = (section->candidates + (slack > 0)) *
                           (1 + SLACK_WEIGHT * (double)slack / (double)self->capacity_bytes) /
                           section->failures;
            best = score < best_score ? index : best;
            best_score = fmin(score, best_score);
        }
    }
    return best;
}

/* For a block from `bottom` to `top`, with this section beside it. */
static double bonus_beside(const exact_search *self, part within, int32_t section, int64_t bottom,
                           int64_t top)
{
    if (section < within.start || section >= within.end) {
        return WALL_BONUS;
    }
    int64_t level = self->sections[section].lowest;
    return (level > bottom ? WALL_BONUS : 0) + (level == top ? LEVEL_BONUS : 0);
}

static int32_t choose_block(const exact_search *self, part within, int64_t height)
{
    const pack_block *blocks = self->packed->blocks;
    int32_t section = choose_section(self, within);
    int32_t best = within.first;
    double best_priority = -HUGE_VAL;
    for (int32_t i = within.first; i < within.past && blocks[i].start <= section; i++) {
        if (is_open(&self->blocks[i]) && self->blocks[i].base == height && blocks[i].end > section) {
            int64_t top = height + blocks[i].bytes;
            double priority = self->priorities[i] +
                              bonus_beside(self, within, blocks[i].start - 1, height, top) +
                              bonus_beside(self, within, blocks[i].end, height, top);
            best = priority > best_priority ? i : best;
            best_priority = fmax(priority, best_priority);
        }
    }
    return best;
}

/* ---- The search ---- */

/* Refuses a block its base, along with those that nothing tells from it. */
static void refuse(exact_search *self, part within, int32_t index)
{
    const pack_block *blocks = self->packed->blocks;
    for (int32_t i = within.first; i < within.past && blocks[i].start <= blocks[index].start; i++) {
        if (is_open(&self->blocks[i]) && blocks[i].start == blocks[index].start &&
            blocks[i].end == blocks[index].end && blocks[i].bytes == blocks[index].bytes) {
            change(self, i)->refused = self->blocks[i].base;
        }
    }
}

static verdict solve_parts(exact_search *self, int32_t first, int32_t past, int32_t depth);

static verdict solve(exact_search *self, part within, int32_t depth)
{
    packing *packed = self->packed;
    for (;;) {
        packed->work += WORK_NODE + WORK_NODE_BLOCK * (within.past - within.first) +
                        WORK_NODE_SECTION * (within.end - within.start);
        int32_t trail_count = self->trail_count;
        if (self->nodes_left-- <= 0 || packed->work > self->work_limit || depth > DEEPEST_SEARCH ||
            trail_count > self->trail_capacity - 2 * packed->plain_count) {
            return GAVE_UP;
        }
        int64_t height = bound_blocks(self, within);
        if (height < 0 || !fill_sections(self, within, height)) {
            return IMPOSSIBLE;
        }
        int32_t chosen = choose_block(self, within, height);
        place(self, within, chosen);
        verdict result = solve_parts(self, within.first, within.past, depth + 1);
        if (result != IMPOSSIBLE) {
            return result;
        }
        backtrack(self, trail_count);
        refuse(self, within, chosen);
    }
}

static verdict solve_parts(exact_search *self, int32_t first, int32_t past, int32_t depth)
{
    const pack_block *blocks = self->packed->blocks;
    while (first < past) {
        if (self->blocks[first].placed) {
            first++;
            continue;
        }
        part within = {first, first + 1, blocks[first].start, blocks[first].end};
        for (; within.past < past && blocks[within.past].start < within.end; within.past++) {
            if (!self->blocks[within.past].placed && blocks[within.past].end > within.end) {
                within.end = blocks[within.past].end;
            }
        }
        verdict result = solve(self, within, depth);
        if (result != SOLVED) {
            return result;
        }
        first = within.past;
    }
    return SOLVED;
}

static void start_over(exact_search *self, random_stream *random)
{
    packing *packed = self->packed;
    double length_weight = MOST_LENGTH_WEIGHT * random_unit(random);
    double size_weight = MOST_SIZE_WEIGHT * random_unit(random);
    double noise = MOST_NOISE * random_unit(random);
    backtrack(self, 0);
    for (int32_t i = 0; i < packed->plain_count; i++) {
        const pack_block *block = &packed->blocks[i];
        self->priorities[i] = length_weight * log(block->end - block->start) +
                              size_weight * log((double)block->bytes) + noise * random_unit(random);
    }
    for (int32_t section = 0; section < packed->section_count; section++) {
        self->sections[section].failures = 1 + FAILURE_DECAY * self->sections[section].failures;
    }
}

/* 1, 1, 2, 1, 1, 2, 4, ...: Luby's lengths, which waste least when the right one is unknown. */
static int64_t luby(int64_t index)
{
    int64_t length = 1;
    while (length < index) {
        length = 2 * length + 1;
    }
    return length == index ? (length + 1) / 2 : luby(index - length / 2);
}

bool exact_pack(packing *packed, int64_t capacity_bytes, int64_t work_limit, random_stream *random,
                array_pool *pool)
{
    int64_t most_changes = (int64_t)packed->plain_count *
                           (size_min(packed->plain_count, TRAIL_LIFTS_PER_BLOCK) + TRAIL_SPARE_PER_BLOCK);
    exact_search self = {
        .packed = packed,
        .blocks = TAKE(pool, block_state, packed->plain_count),
        .priorities = TAKE(pool, double, packed->plain_count),
        .bounds = TAKE(pool, int64_t, packed->plain_count),
        .by_bound = TAKE(pool, int32_t, packed->plain_count),
        .sections = TAKE(pool, section_state, packed->section_count),
        .trail = TAKE(pool, trail_entry, most_changes),
        .trail_capacity = (int32_t)most_changes,
        .capacity_bytes = capacity_bytes,
        .work_limit = work_limit,
    };
    if (pool->failed) {
        return false;
    }
    for (int32_t i = 0; i < packed->plain_count; i++) {
        const pack_block *block = &packed->blocks[i];
        self.by_bound[i] = i;
        self.blocks[i].refused = -1;
        for (int32_t section = block->start; section < block->end; section++) {
            self.blocks[i].base = size_max(self.blocks[i].base, packed->floors[section]);
        }
    }
    verdict result = GAVE_UP;
    for (int64_t run = 1; result == GAVE_UP && packed->work < work_limit; run++) {
        int64_t length = run % RUNS_PER_LONG_RUN == 0 ? 2 * luby(run / RUNS_PER_LONG_RUN) : 1;
        start_over(&self, random);
        self.nodes_left = length * NODES_PER_BLOCK * (packed->plain_count + 1);
        result = solve_parts(&self, 0, packed->plain_count, 0);
    }
    return result == SOLVED;
}
