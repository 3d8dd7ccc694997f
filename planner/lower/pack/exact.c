/* An exact search for a packing, built from the bottom up. Some packing that fits has every block resting on
 * another or on the floor, so at the lowest height where a block can rest, pick a section and branch: which
 * block lies there, or none. A block that has been refused a height waits until a later one lifts it.
 *
 * A branch ends when some section cannot hold what is left to place in it. Sections that often end branches
 * are picked first, parts that share no block are solved apart, and the search starts again with other
 * preferences whenever it has run for too long. */
#include <math.h>

#include "base/size.h"
#include "planner/lower/pack/methods.h"

/* Limits the recursion, and so the stack. */
enum { DEEPEST_SEARCH = 3000 };

/* The other constants of this file steer the search, and are not tuned. */

/* A restart of unit length visits this many nodes for each block; a descent without
 * mistakes needs about one. */
enum { NODES_PER_BLOCK = 3 };
/* The trail has room for each block to lift this many others, and for a few changes of its own. */
enum { TRAIL_LIFTS_PER_BLOCK = 200, TRAIL_SPARE_PER_BLOCK = 4 };
/* How strongly a section's free share of the capacity counts against branching on it. */
#define SLACK_WEIGHT 20.0
/* At a restart: the most noise in the blocks' priorities, and the share of a section's
 * failures that is remembered. */
#define MOST_NOISE 0.5
#define FAILURE_DECAY 0.7

typedef enum { SOLVED, IMPOSSIBLE, GAVE_UP } verdict;

typedef struct {
    int64_t base;    /* the top of all that is placed under it */
    int64_t refused; /* the height at which it was last refused, or -1 */
    double priority;
    bool placed;
} block_state;

typedef struct {
    int64_t load;   /* left to place */
    int64_t lowest; /* offset that a block left to place may have */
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

static void add_load(exact_search *self, const pack_block *block, int64_t bytes)
{
    for (int32_t section = block->start; section < block->end; section++) {
        self->sections[section].load += bytes;
    }
}

static void backtrack(exact_search *self, int32_t trail_count)
{
    while (self->trail_count > trail_count) {
        trail_entry entry = self->trail[--self->trail_count];
        if (self->blocks[entry.block].placed && !entry.state.placed) {
            add_load(self, &self->packed->blocks[entry.block], self->packed->blocks[entry.block].bytes);
        }
        self->blocks[entry.block] = entry.state;
    }
}

static void place(exact_search *self, part within, int32_t index)
{
    pack_block *blocks = self->packed->blocks;
    pack_block *block = &blocks[index];
    block->at = self->blocks[index].base;
    change(self, index)->placed = true;
    add_load(self, block, -block->bytes);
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

/* Finds the lowest height at which a block may rest, and the lowest offset left in each section. Returns -1
 * if the branch is dead. */
static int64_t survey(exact_search *self, part within)
{
    const pack_block *blocks = self->packed->blocks;
    int64_t height = INT64_MAX;
    int64_t next_top = INT64_MAX;
    for (int32_t i = within.first; i < within.past; i++) {
        if (is_open(&self->blocks[i])) {
            height = size_min(height, self->blocks[i].base);
            next_top = size_min(next_top, self->blocks[i].base + blocks[i].bytes);
        }
    }
    for (int32_t section = within.start; section < within.end; section++) {
        self->sections[section].lowest = INT64_MAX;
        self->sections[section].candidates = 0;
    }
    for (int32_t i = within.first; i < within.past; i++) {
        const block_state *block = &self->blocks[i];
        if (block->placed) {
            continue;
        }
        /* A refused block that would fit in the space now wasted should not have been refused. */
        if (!is_open(block) && block->base + blocks[i].bytes <= height) {
            return -1;
        }
        int64_t lowest = is_open(block) ? block->base : size_max(next_top, block->base + 1);
        for (int32_t section = blocks[i].start; section < blocks[i].end; section++) {
            self->sections[section].lowest = size_min(self->sections[section].lowest, lowest);
            self->sections[section].candidates += lowest == height;
        }
        self->packed->work += WORK_SURVEY_BLOCK + blocks[i].end - blocks[i].start;
    }
    return height;
}

/* The section to branch on: few candidates, little slack and many past failures speak for one. Returns -1
 * if some section cannot hold what is left to place in it. */
static int32_t choose_section(exact_search *self, part within)
{
    int64_t capacity = self->capacity_bytes;
    int32_t best = -1;
    double best_score = HUGE_VAL;
    for (int32_t index = within.start; index < within.end; index++) {
        section_state *section = &self->sections[index];
        int64_t slack = capacity - section->load - section->lowest;
        if (slack < 0) {
            section->failures++;
            return -1;
        }
        double score = (section->candidates + (slack > 0)) *
                       (1 + SLACK_WEIGHT * (double)slack / (double)capacity) / section->failures;
        if (section->candidates > 0 && score < best_score) {
            best = index;
            best_score = score;
        }
    }
    return best;
}

static bool are_alike(const pack_block *a, const pack_block *b)
{
    return a->start == b->start && a->end == b->end && a->bytes == b->bytes;
}

static int32_t best_candidate(const exact_search *self, part within, int32_t section, int64_t height)
{
    const pack_block *blocks = self->packed->blocks;
    int32_t best = -1;
    for (int32_t i = within.first; i < within.past && blocks[i].start <= section; i++) {
        if (is_open(&self->blocks[i]) && self->blocks[i].base == height && blocks[i].end > section &&
            (best < 0 || self->blocks[i].priority > self->blocks[best].priority)) {
            best = i;
        }
    }
    return best;
}

static verdict solve_parts(exact_search *self, int32_t first, int32_t past, int32_t depth);

static verdict solve(exact_search *self, part within, int32_t depth)
{
    const pack_block *blocks = self->packed->blocks;
    self->packed->work += WORK_NODE + WORK_NODE_BLOCK * (within.past - within.first) +
                          WORK_NODE_SECTION * (within.end - within.start);
    if (self->nodes_left-- <= 0 || self->packed->work > self->work_limit || depth > DEEPEST_SEARCH) {
        return GAVE_UP;
    }
    int64_t height = survey(self, within);
    int32_t section = height < 0 ? -1 : choose_section(self, within);
    if (section < 0) {
        return IMPOSSIBLE;
    }
    for (int32_t chosen; (chosen = best_candidate(self, within, section, height)) >= 0;) {
        int32_t trail_count = self->trail_count;
        if (trail_count > self->trail_capacity - 2 * self->packed->plain_count) {
            return GAVE_UP;
        }
        place(self, within, chosen);
        verdict result = solve_parts(self, within.first, within.past, depth + 1);
        if (result != IMPOSSIBLE) {
            return result;
        }
        backtrack(self, trail_count);
        for (int32_t i = within.first; i < within.past && blocks[i].start <= section; i++) {
            if (is_open(&self->blocks[i]) && are_alike(&blocks[i], &blocks[chosen])) {
                change(self, i)->refused = height;
            }
        }
    }
    return solve(self, within, depth + 1);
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
    const packing *packed = self->packed;
    double length_power = random_unit(random);
    double size_power = random_unit(random);
    double noise = MOST_NOISE * random_unit(random);
    backtrack(self, 0);
    for (int32_t i = 0; i < packed->plain_count; i++) {
        const pack_block *block = &packed->blocks[i];
        self->blocks[i].priority = length_power * log(block->end - block->start) +
                                   size_power * log((double)block->bytes) + noise * random_unit(random);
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
        self.blocks[i].refused = -1;
        for (int32_t section = block->start; section < block->end; section++) {
            self.blocks[i].base = size_max(self.blocks[i].base, packed->floors[section]);
        }
        add_load(&self, block, block->bytes);
    }
    verdict result = GAVE_UP;
    for (int64_t round = 1; result == GAVE_UP && packed->work < work_limit; round++) {
        start_over(&self, random);
        self.nodes_left = luby(round) * NODES_PER_BLOCK * (packed->plain_count + 1);
        result = solve_parts(&self, 0, packed->plain_count, 0);
    }
    return result == SOLVED;
}
