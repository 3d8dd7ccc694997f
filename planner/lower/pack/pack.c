/* Packing tries harder methods until the blocks fit or the work is spent: a few greedy passes; the best
 * of them again and again, with the blocks that stuck out moved forward, or under other ceilings; repair; and
 * on small problems an exact search. Most blocks of a training step are tiny, so these methods see only the
 * others, and the tiny ones fill the holes afterwards. */
#include <math.h>

#include "base/size.h"
#include "planner/lower/pack/methods.h"

/* None of the constants of this file is tuned. They decide where the work goes, and any values give packings
 * that are right. */

/* Shares of the work: before the exact search, where there is one; of that, for greedy orders; for packing
 * the large blocks alone; and for packing all but the tiny ones. */
#define SHARE_BEFORE_EXACT 0.3
#define GREEDY_SHARE 0.3
#define LARGE_SHARE 0.4
#define UNTINY_SHARE 0.8
/* The smallest blocks are tiny if together they never take more than this share of the capacity. */
#define TINY_LOAD 0.004
/* A block is large from this share of the capacity. */
#define LARGE_BLOCK 0.02
/* Repair lowers a packing by this share of the capacity at a time. */
#define REPAIR_CUT 0.01
/* Far above any priority that a greedy method gives, which is a few hundred at most. */
#define OVERRIDING_PRIORITY 1e6

/* Large blocks are packed alone only if there are no more than this many. */
enum { MOST_LARGE_BLOCKS = 500 };
/* Tiny blocks are set aside only among this many blocks or more, and if at least 1
 * in TINY_DIVISOR is tiny. */
enum { FEWEST_BLOCKS_TO_SPLIT = 60, TINY_DIVISOR = 4 };

/* With less work than this for each block, there is only the skyline, which is the quickest pass. */
enum { LEAST_WORK_PER_BLOCK = 1000 };
/* Fewer blocks than this make no stream, and their work is better spent on the exact search. */
enum { FEWEST_BLOCKS_TO_SWEEP = 100 };

typedef enum { FIRST_FIT, SKYLINE, SWEEP_FORWARDS, SWEEP_BACKWARDS } placing;

/* A greedy method that is no sweep places blocks by falling priority: a weighted sum of the logarithms of a
 * block's lifetime and size, and of how full memory gets while it is live. */
typedef struct {
    placing how;
    double length_weight;
    double size_weight;
    double fullness_weight;
} greedy_method;

static const greedy_method methods[] = {
    {FIRST_FIT, 0.3, 1, 10}, {.how = SWEEP_BACKWARDS}, {SKYLINE, 1, 0.5, 10},  {.how = SWEEP_FORWARDS},
    {FIRST_FIT, 0.01, 1, 0}, {SKYLINE, 1, 0.01, 200},  {FIRST_FIT, 1, 1, 200}, {SKYLINE, 1, 1, 0},
};
enum { METHOD_COUNT = sizeof methods / sizeof methods[0] };

typedef struct {
    pack_job *job;
    packing packed;
    array_pool pool;
    double *priorities;
    ranked *order;
    int64_t *stacked_at;  /* of the blocks that wrap, as the job gave it */
    int64_t *changes;     /* scratch, by section */
    placed_block *placed; /* scratch */
    skyline *builder;
    int64_t goal_bytes;
    random_stream random;
    bool is_part;
} packer;

static bool pack_part(pack_job *job, bool is_part);

static bool is_done(const packer *self, int64_t work_limit)
{
    return self->job->height_bytes <= self->goal_bytes || self->packed.work >= work_limit ||
           self->pool.failed;
}

static int64_t share_of_work(const packer *self, double share)
{
    return (int64_t)(share * (double)self->job->work_limit);
}

static int64_t keep_if_lower(packer *self)
{
    const packing *packed = &self->packed;
    int64_t height = 0;
    for (int32_t i = 0; i < packed->block_count; i++) {
        height = size_max(height, packed->blocks[i].at + packed->blocks[i].bytes);
    }
    if (height < self->job->height_bytes) {
        self->job->height_bytes = height;
        for (int32_t i = 0; i < packed->free_count; i++) {
            self->job->blocks[packed->origins[i]].at = packed->blocks[i].at;
        }
    }
    return height;
}

static void stack_wrapping_blocks(packer *self)
{
    for (int32_t i = self->packed.plain_count; i < self->packed.free_count; i++) {
        self->packed.blocks[i].at = self->stacked_at[i];
    }
}

static void set_priorities(packer *self, const greedy_method *method)
{
    const packing *packed = &self->packed;
    for (int32_t i = 0; i < packed->free_count; i++) {
        self->priorities[i] = method->length_weight * log(sections_of(packed, &packed->blocks[i])) +
                              method->size_weight * log((double)packed->blocks[i].bytes) +
                              method->fullness_weight * packed->fullness[i];
    }
}

static int64_t pack_once(packer *self, const greedy_method *method)
{
    packing *packed = &self->packed;
    int32_t count = method->how == SKYLINE ? packed->plain_count : packed->free_count;
    for (int32_t i = 0; i < count; i++) {
        self->order[i] = (ranked){-self->priorities[i], i};
    }
    ranking_sort(self->order, count);
    packed->work += WORK_GREEDY + WORK_GREEDY_BLOCK * (int64_t)packed->block_count;
    if (method->how == SKYLINE) {
        stack_wrapping_blocks(self);
        skyline_pack(self->builder, self->order);
    } else if (!first_fit_pack(packed, self->order)) {
        self->pool.failed = true;
        return INT64_MAX;
    }
    return keep_if_lower(self);
}

static bool is_sweep(const greedy_method *method)
{
    return method->how == SWEEP_FORWARDS || method->how == SWEEP_BACKWARDS;
}

/* If the blocks do not fit, first fit in the order of their offsets lets each fall as far as it can. */
static int64_t sweep_once(packer *self, const greedy_method *method, int64_t ceiling_bytes)
{
    packing *packed = &self->packed;
    stack_wrapping_blocks(self);
    packed->work += WORK_GREEDY + WORK_GREEDY_BLOCK * (int64_t)packed->block_count;
    sweep_pack(packed, ceiling_bytes - ceiling_bytes % self->job->alignment, method->how == SWEEP_BACKWARDS,
               self->order, self->placed);
    int64_t height = keep_if_lower(self);
    if (height <= self->goal_bytes) {
        return height;
    }
    for (int32_t i = 0; i < packed->free_count; i++) {
        self->priorities[i] = -(double)packed->blocks[i].at;
    }
    return pack_once(self, &methods[0]);
}

static bool affords_first_fit(const packer *self)
{
    int64_t count = self->packed.block_count;
    return count * size_min(count / 2, LEAST_WORK_PER_BLOCK) <= self->job->work_limit;
}

static bool suits(const packer *self, const greedy_method *method)
{
    if (is_sweep(method) && (self->packed.plain_count < FEWEST_BLOCKS_TO_SWEEP ||
                             sweep_work(&self->packed) > (double)self->job->work_limit)) {
        return false;
    }
    return method->how == SKYLINE || affords_first_fit(self);
}

static void try_each_method(packer *self)
{
    pack_job *job = self->job;
    int32_t first = job->method;
    int64_t best_height = INT64_MAX;
    for (int32_t i = 0; i < METHOD_COUNT && (best_height == INT64_MAX || !is_done(self, job->work_limit));
         i++) {
        int32_t index = (first + i) % METHOD_COUNT;
        const greedy_method *method = &methods[index];
        if (!self->pool.failed && suits(self, method)) {
            set_priorities(self, method);
            int64_t height =
                is_sweep(method) ? sweep_once(self, method, self->goal_bytes) : pack_once(self, method);
            job->method = height < best_height ? index : job->method;
            best_height = size_min(height, best_height);
        }
    }
}

static void promote_overflow(packer *self, int64_t work_limit)
{
    set_priorities(self, &methods[self->job->method]);
    while (!is_done(self, work_limit)) {
        pack_once(self, &methods[self->job->method]);
        for (int32_t i = 0; i < self->packed.free_count; i++) {
            const pack_block *block = &self->packed.blocks[i];
            self->priorities[i] +=
                block->at + block->bytes > self->goal_bytes ? random_unit(&self->random) : 0;
        }
    }
}

/* A sweep that fails makes matters worse for itself, so one under a higher ceiling often ends lower. */
static void vary_ceiling(packer *self, int64_t work_limit)
{
    while (!is_done(self, work_limit)) {
        int64_t over_bytes = self->job->height_bytes - self->goal_bytes;
        sweep_once(self, &methods[self->job->method],
                   self->goal_bytes + random_below(&self->random, over_bytes));
    }
}

static void repair(packer *self, int64_t work_limit)
{
    packing *packed = &self->packed;
    repairer *mender = is_done(self, work_limit) ? NULL : repairer_create(packed, &self->random, &self->pool);
    for (int32_t i = 0; mender && i < packed->free_count; i++) {
        packed->blocks[i].at = self->job->blocks[packed->origins[i]].at;
    }
    while (mender && !is_done(self, work_limit)) {
        int64_t cut_bytes = 1 + (int64_t)(REPAIR_CUT * (double)self->goal_bytes);
        int64_t capacity_bytes = size_max(self->job->height_bytes - cut_bytes, self->goal_bytes);
        if (!repair_packing(mender, capacity_bytes - capacity_bytes % self->job->alignment, work_limit)) {
            return;
        }
        keep_if_lower(self);
    }
}

/* The most bytes that free blocks under a size take at once. `*count` becomes the number of the others. */
static int64_t load_under(packer *self, double size_bytes, int32_t *count)
{
    packing *packed = &self->packed;
    *count = 0;
    for (int32_t i = 0; i < packed->free_count; i++) {
        if ((double)packed->blocks[i].bytes < size_bytes) {
            add_to_changes(self->changes, &packed->blocks[i]);
        } else {
            ++*count;
        }
    }
    int64_t load = 0;
    int64_t most = 0;
    for (int32_t section = 0; section <= packed->section_count; section++) {
        load += self->changes[section];
        self->changes[section] = 0;
        most = size_max(most, load);
    }
    packed->work += WORK_LOAD_BLOCK * (int64_t)packed->block_count;
    return most;
}

/* Packs the blocks from a size up alone, with room left for the others. First fit then puts them back in the
 * order of their offsets, which raises none, and the others around them. */
static void pack_larger_first(packer *self, double size_bytes, int64_t work_limit)
{
    packing *packed = &self->packed;
    pack_job part = *self->job;
    int64_t room_bytes = load_under(self, size_bytes, &part.block_count);
    part.blocks = TAKE(&self->pool, pack_block, part.block_count + packed->block_count - packed->free_count);
    part.block_count = 0;
    part.capacity_bytes = size_max(self->goal_bytes - room_bytes, 0);
    part.work_limit = work_limit;
    stack_wrapping_blocks(self);
    for (int32_t i = 0; part.blocks && i < packed->block_count; i++) {
        if (i >= packed->free_count || (double)packed->blocks[i].bytes >= size_bytes) {
            part.blocks[part.block_count++] = packed->blocks[i];
        }
    }
    self->pool.failed = self->pool.failed || !pack_part(&part, true);
    if (self->pool.failed) {
        return;
    }
    packed->work += part.work;
    self->job->method = self->is_part ? self->job->method : part.method;
    set_priorities(self, &methods[0]);
    for (int32_t i = 0, taken = 0; i < packed->free_count; i++) {
        if ((double)packed->blocks[i].bytes >= size_bytes) {
            self->priorities[i] =
                OVERRIDING_PRIORITY * (2 - (double)part.blocks[taken++].at / (double)part.height_bytes);
        }
    }
    pack_once(self, &methods[0]);
}

/* Returns false if too few blocks are tiny for it to pay. */
static bool pack_tiny_blocks_last(packer *self)
{
    if (self->is_part || self->packed.free_count < FEWEST_BLOCKS_TO_SPLIT || !affords_first_fit(self)) {
        return false;
    }
    double most_bytes = TINY_LOAD * (double)self->goal_bytes;
    double size_bytes = most_bytes;
    int32_t count = 0;
    while ((double)load_under(self, size_bytes, &count) > most_bytes) {
        size_bytes /= 2;
    }
    if (count == 0 || TINY_DIVISOR * count > (TINY_DIVISOR - 1) * self->packed.free_count) {
        return false;
    }
    pack_larger_first(self, size_bytes, share_of_work(self, UNTINY_SHARE));
    return true;
}

static bool suits_exact_search(const packer *self)
{
    int64_t pass_work = 0;
    for (int32_t i = 0; i < self->packed.plain_count; i++) {
        pass_work +=
            self->packed.blocks[i].end - self->packed.blocks[i].start + WORK_SURVEY_BLOCK + WORK_NODE_BLOCK;
    }
    return (double)pass_work * self->packed.plain_count < (double)self->job->work_limit;
}

static void search(packer *self)
{
    int64_t work_limit = self->job->work_limit;
    bool exactly = suits_exact_search(self);
    int64_t inexact_work = share_of_work(self, exactly ? SHARE_BEFORE_EXACT : 1);
    try_each_method(self);
    int64_t greedy_work = (int64_t)(GREEDY_SHARE * (double)inexact_work);
    if (is_sweep(&methods[self->job->method])) {
        vary_ceiling(self, greedy_work);
    } else {
        promote_overflow(self, greedy_work);
    }
    if (!exactly && !is_done(self, work_limit) && affords_first_fit(self)) {
        int32_t count = 0;
        load_under(self, LARGE_BLOCK * (double)self->goal_bytes, &count);
        if (count > 0 && count < self->packed.free_count && count <= MOST_LARGE_BLOCKS) {
            pack_larger_first(self, LARGE_BLOCK * (double)self->goal_bytes, share_of_work(self, LARGE_SHARE));
        }
    }
    repair(self, inexact_work);
    if (exactly && !is_done(self, work_limit)) {
        stack_wrapping_blocks(self);
        if (exact_pack(&self->packed, self->goal_bytes, work_limit, &self->random, &self->pool)) {
            keep_if_lower(self);
        }
    }
}

static bool prepare(packer *self)
{
    packing *packed = &self->packed;
    array_pool *pool = &self->pool;
    if (!packing_prepare(packed, self->job, pool)) {
        return false;
    }
    self->goal_bytes = size_max(self->job->capacity_bytes, packed->least_bytes);
    self->priorities = TAKE(pool, double, packed->free_count);
    self->order = TAKE(pool, ranked, packed->free_count);
    self->stacked_at = TAKE(pool, int64_t, packed->free_count);
    self->changes = TAKE(pool, int64_t, packed->section_count + 1);
    self->placed = TAKE(pool, placed_block, packed->block_count);
    self->builder = skyline_create(packed, pool);
    for (int32_t i = 0; !pool->failed && i < packed->free_count; i++) {
        self->stacked_at[i] = packed->blocks[i].at;
    }
    return !pool->failed;
}

static bool pack_part(pack_job *job, bool is_part)
{
    packer self = {.job = job, .random = random_start(job->seed), .is_part = is_part};
    job->height_bytes = INT64_MAX;
    if (prepare(&self)) {
        if (pack_tiny_blocks_last(&self)) {
            repair(&self, job->work_limit);
        } else {
            search(&self);
        }
    }
    job->work = self.packed.work;
    pool_release(&self.pool);
    return !self.pool.failed;
}

bool pack_blocks(pack_job *job)
{
    for (int32_t i = 0; i < job->block_count; i++) {
        job->blocks[i].at = job->blocks[i].bytes == 0 && !job->blocks[i].fixed ? 0 : job->blocks[i].at;
    }
    return pack_part(job, false);
}
