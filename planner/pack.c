/* Packing: a few greedy passes; more of the best, with the blocks that stuck out moved forward in its order;
 * then repair; and on small problems an exact search. */
#include <math.h>

#include "base/size.h"
#include "planner/pack_internal.h"

/* The shares of the work after which each method gives way to the next. */
#define GREEDY_SHARE 0.4
#define SHARE_BEFORE_EXACT 0.3
/* Repair lowers the packing by at most this share at a time. */
#define REPAIR_STEP 0.01

enum { SECTIONS_PER_SUMMIT = 64 };

/* A block's first priority grows with its length, its size, and how full memory gets while it is live. */
typedef struct {
    bool by_skyline;
    double length_weight;
    double size_weight;
    double fullness_weight;
} greedy_method;

static const greedy_method methods[] = {
    {false, 0.3, 1, 10},  {true, 1, 0.5, 10}, {false, 0.01, 1, 0},
    {true, 1, 0.01, 200}, {false, 1, 1, 200}, {true, 1, 1, 0},
};
enum { METHOD_COUNT = sizeof methods / sizeof methods[0] };

typedef struct {
    pack_job *job;
    packing packed;
    array_pool pool;
    int32_t *origins; /* each block's index in the job */
    double *priorities;
    ranked *order;
    double *fullness;
    placed_list placed;
    skyline *builder;
    int64_t goal_bytes;
    random_stream random;
} packer;

/* A new section begins only where a block starts after another has ended. */
static void cut_sections(packer *self, int32_t moment_count)
{
    packing *packed = &self->packed;
    int32_t *sections = TAKE(&self->pool, int32_t, moment_count + 1);
    bool *starts = TAKE(&self->pool, bool, moment_count + 1);
    bool *ends = TAKE(&self->pool, bool, moment_count + 1);
    if (self->pool.failed) {
        return;
    }
    for (int32_t i = 0; i < packed->block_count; i++) {
        starts[packed->blocks[i].start] = true;
        ends[packed->blocks[i].end - 1] = true;
    }
    bool ended = false;
    for (int32_t moment = 0; moment < moment_count; moment++) {
        packed->section_count += ended && starts[moment];
        ended = (ended && !starts[moment]) || ends[moment];
        sections[moment] = packed->section_count;
    }
    packed->section_count++;
    for (int32_t i = 0; i < packed->block_count; i++) {
        packed->blocks[i].start = sections[packed->blocks[i].start];
        packed->blocks[i].end = sections[packed->blocks[i].end - 1] + 1;
    }
}

/* Returns a height that no packing is under. */
static int64_t measure_sections(packing *packed)
{
    int64_t least = 0;
    for (int32_t i = 0; i < packed->block_count; i++) {
        const pack_block *block = &packed->blocks[i];
        packed->loads[block->start] += block->bytes;
        packed->loads[block->end] -= block->bytes;
        least = size_max(least, block->fixed ? block->at + block->bytes : 0);
    }
    for (int32_t section = 0; section < packed->section_count; section++) {
        packed->loads[section + 1] += packed->loads[section];
        least = size_max(least, packed->loads[section]);
    }
    /* Most fixed blocks last from the first section to the last. */
    int64_t common_floor = 0;
    for (int32_t i = packed->free_count; i < packed->block_count; i++) {
        const pack_block *block = &packed->blocks[i];
        bool whole = block->end - block->start == packed->section_count;
        common_floor = size_max(common_floor, whole ? block->at + block->bytes : 0);
        for (int32_t section = block->start; !whole && section < block->end; section++) {
            packed->floors[section] = size_max(packed->floors[section], block->at + block->bytes);
        }
    }
    for (int32_t section = 0; section < packed->section_count; section++) {
        packed->floors[section] = size_max(packed->floors[section], common_floor);
    }
    return least;
}

static void measure_fullness(packer *self, int64_t *summits, int64_t peak_bytes)
{
    const packing *packed = &self->packed;
    for (int32_t section = 0; section < packed->section_count; section++) {
        summits[section / SECTIONS_PER_SUMMIT] =
            size_max(summits[section / SECTIONS_PER_SUMMIT], packed->loads[section]);
    }
    for (int32_t i = 0; i < packed->free_count; i++) {
        int64_t most_bytes = 0;
        for (int32_t section = packed->blocks[i].start; section < packed->blocks[i].end;) {
            bool whole =
                section % SECTIONS_PER_SUMMIT == 0 && section + SECTIONS_PER_SUMMIT <= packed->blocks[i].end;
            most_bytes =
                size_max(most_bytes, whole ? summits[section / SECTIONS_PER_SUMMIT] : packed->loads[section]);
            section += whole ? SECTIONS_PER_SUMMIT : 1;
        }
        self->fullness[i] = (double)most_bytes / (double)peak_bytes;
    }
}

static bool prepare(packer *self)
{
    pack_job *job = self->job;
    packing *packed = &self->packed;
    packed->blocks = TAKE(&self->pool, pack_block, job->block_count);
    self->origins = TAKE(&self->pool, int32_t, job->block_count);
    self->priorities = TAKE(&self->pool, double, job->block_count);
    self->order = TAKE(&self->pool, ranked, job->block_count);
    self->fullness = TAKE(&self->pool, double, job->block_count);
    self->placed.blocks = TAKE(&self->pool, placed_block, job->block_count);
    if (self->pool.failed) {
        return false;
    }
    int32_t moment_count = 0;
    for (int32_t i = 0; i < job->block_count; i++) {
        pack_block *block = &job->blocks[i];
        block->at = block->fixed ? block->at : 0;
        if (block->bytes > 0) {
            self->order[packed->block_count++] = (ranked){block->fixed ? HUGE_VAL : block->start, i};
            packed->free_count += !block->fixed;
            moment_count = block->end > moment_count ? block->end : moment_count;
        }
    }
    ranking_sort(self->order, packed->block_count);
    for (int32_t i = 0; i < packed->block_count; i++) {
        self->origins[i] = self->order[i].id;
        packed->blocks[i] = job->blocks[self->order[i].id];
    }
    cut_sections(self, moment_count);
    packed->floors = TAKE(&self->pool, int64_t, packed->section_count + 1);
    packed->loads = TAKE(&self->pool, int64_t, packed->section_count + 1);
    self->builder = skyline_create(packed, &self->pool);
    int64_t *summits = TAKE(&self->pool, int64_t, packed->section_count / SECTIONS_PER_SUMMIT + 1);
    if (!self->pool.failed) {
        int64_t least_bytes = measure_sections(packed);
        self->goal_bytes = size_max(job->capacity_bytes, least_bytes);
        measure_fullness(self, summits, least_bytes);
        packed->work = 500 + 300 * (int64_t)packed->block_count;
    }
    return !self->pool.failed;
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
            self->job->blocks[self->origins[i]].at = packed->blocks[i].at;
        }
    }
    return height;
}

static void set_priorities(packer *self, const greedy_method *method)
{
    for (int32_t i = 0; i < self->packed.free_count; i++) {
        const pack_block *block = &self->packed.blocks[i];
        self->priorities[i] = method->length_weight * log(block->end - block->start) +
                              method->size_weight * log((double)block->bytes) +
                              method->fullness_weight * self->fullness[i];
    }
}

static int64_t pack_once(packer *self, const greedy_method *method)
{
    packing *packed = &self->packed;
    for (int32_t i = 0; i < packed->free_count; i++) {
        self->order[i] = (ranked){-self->priorities[i], i};
    }
    ranking_sort(self->order, packed->free_count);
    packed->work += 200 + 150 * (int64_t)packed->block_count;
    if (method->by_skyline) {
        skyline_pack(self->builder, self->order);
    } else {
        first_fit_pack(packed, self->order, &self->placed);
    }
    return keep_if_lower(self);
}

static void promote_overflow(packer *self)
{
    for (int32_t i = 0; i < self->packed.free_count; i++) {
        const pack_block *block = &self->packed.blocks[i];
        if (block->at + block->bytes > self->goal_bytes) {
            self->priorities[i] += random_unit(&self->random);
        }
    }
}

static bool is_done(const packer *self, int64_t work_limit)
{
    return self->job->height_bytes <= self->goal_bytes || self->packed.work >= work_limit;
}

static void pack_greedily(packer *self, int64_t work_limit)
{
    pack_job *job = self->job;
    bool fit_is_affordable =
        (int64_t)self->packed.block_count * self->packed.block_count / 2 <= job->work_limit;
    int32_t first = job->method;
    int64_t best_height = INT64_MAX;
    for (int32_t i = 0; i < METHOD_COUNT && (best_height == INT64_MAX || !is_done(self, job->work_limit));
         i++) {
        int32_t index = (first + i) % METHOD_COUNT;
        if (methods[index].by_skyline || fit_is_affordable) {
            set_priorities(self, &methods[index]);
            int64_t height = pack_once(self, &methods[index]);
            job->method = height < best_height ? index : job->method;
            best_height = size_min(height, best_height);
        }
    }
    set_priorities(self, &methods[job->method]);
    while (!is_done(self, work_limit)) {
        pack_once(self, &methods[job->method]);
        promote_overflow(self);
    }
}

static void repair(packer *self, int64_t work_limit)
{
    packing *packed = &self->packed;
    repairer *mender = is_done(self, work_limit) ? NULL : repairer_create(packed, &self->random, &self->pool);
    for (int32_t i = 0; mender && i < packed->free_count; i++) {
        packed->blocks[i].at = self->job->blocks[self->origins[i]].at;
    }
    while (mender && !is_done(self, work_limit)) {
        int64_t step_bytes = 1 + (int64_t)(REPAIR_STEP * (double)self->goal_bytes);
        int64_t capacity_bytes = size_max(self->job->height_bytes - step_bytes, self->goal_bytes);
        if (!repair_packing(mender, capacity_bytes - capacity_bytes % self->job->alignment, work_limit)) {
            return;
        }
        keep_if_lower(self);
    }
}

static bool suits_exact_search(const packer *self)
{
    int64_t pass_work = 0;
    for (int32_t i = 0; i < self->packed.free_count; i++) {
        pass_work += self->packed.blocks[i].end - self->packed.blocks[i].start + 12;
    }
    return (double)pass_work * self->packed.free_count < (double)self->job->work_limit;
}

static void search(packer *self)
{
    int64_t work_limit = self->job->work_limit;
    bool exactly = suits_exact_search(self);
    double inexact_work = (exactly ? SHARE_BEFORE_EXACT : 1) * (double)work_limit;
    pack_greedily(self, (int64_t)(GREEDY_SHARE * inexact_work));
    repair(self, (int64_t)inexact_work);
    self->packed.capacity_bytes = self->goal_bytes;
    if (exactly && !is_done(self, work_limit) &&
        exact_pack(&self->packed, work_limit, &self->random, &self->pool)) {
        keep_if_lower(self);
    }
}

bool pack_blocks(pack_job *job)
{
    packer self = {.job = job, .random = random_start(job->seed)};
    job->height_bytes = INT64_MAX;
    if (prepare(&self)) {
        search(&self);
    }
    job->work = self.packed.work;
    pool_release(&self.pool);
    return !self.pool.failed;
}
