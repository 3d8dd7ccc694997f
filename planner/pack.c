/* Packing by many greedy passes. After each, the blocks that stuck out move forward in the order. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "planner/pack_internal.h"

#define GREEDY_SHARE 0.3
/* A block's first priority is its length and its size, each to a power. */
typedef struct {
    bool by_skyline;
    double length_power;
    double size_power;
} greedy_method;

static const greedy_method methods[] = {
    {true, 1, 0.01}, {true, 1, 1}, {false, 0.01, 1}, {false, 1, 1}, {true, 0.2, 1}, {false, 1, 0.01},
};
enum { METHOD_COUNT = sizeof methods / sizeof methods[0] };

typedef struct {
    pack_job *job;
    packing packed;
    array_pool pool;
    int32_t *origins; /* each block's index in the job */
    double *priorities;
    ranked *order;
    pack_block *placed;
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

static bool prepare(packer *self)
{
    pack_job *job = self->job;
    packing *packed = &self->packed;
    packed->blocks = TAKE(&self->pool, pack_block, job->block_count);
    self->origins = TAKE(&self->pool, int32_t, job->block_count);
    self->priorities = TAKE(&self->pool, double, job->block_count);
    self->order = TAKE(&self->pool, ranked, job->block_count);
    self->placed = TAKE(&self->pool, pack_block, job->block_count);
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
    if (!self->pool.failed) {
        self->goal_bytes = size_max(job->capacity_bytes, measure_sections(packed));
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
        self->priorities[i] = method->length_power * log(block->end - block->start) +
                              method->size_power * log((double)block->bytes);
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
        first_fit_pack(packed, self->order, self->placed);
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
    int64_t first_fit_work = (int64_t)self->packed.block_count * self->packed.block_count;
    const greedy_method *best = methods;
    int64_t best_height = INT64_MAX;
    for (int32_t i = 0; i < METHOD_COUNT && (i == 0 || !is_done(self, work_limit)); i++) {
        if (methods[i].by_skyline || 4 * first_fit_work < work_limit) {
            set_priorities(self, &methods[i]);
            int64_t height = pack_once(self, &methods[i]);
            best = height < best_height ? &methods[i] : best;
            best_height = size_min(height, best_height);
        }
    }
    set_priorities(self, best);
    while (!is_done(self, work_limit)) {
        pack_once(self, best);
        promote_overflow(self);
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
    pack_greedily(self, exactly ? (int64_t)(GREEDY_SHARE * (double)work_limit) : work_limit);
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
