/* A job in the form that the packing methods take, and their lists of placed blocks. */
#include <string.h>

#include "base/size.h"
#include "planner/lower/pack/methods.h"

/* The highest load is kept for each group of this many sections, to skip them at once. It changes only
 * the speed. */
enum { SECTIONS_PER_PEAK = 64 };

static bool wraps(const pack_block *block)
{
    return block->end < block->start;
}

/* Fixed blocks that last throughout and lie one upon another from offset 0 become one. */
static int64_t find_foundation(const pack_job *job, ranked *order, int32_t event_count)
{
    int32_t count = 0;
    for (int32_t i = 0; i < job->block_count; i++) {
        const pack_block *block = &job->blocks[i];
        if (block->fixed && block->start == 0 && block->end == event_count) {
            order[count++] = (ranked){(double)block->at, i};
        }
    }
    ranking_sort(order, count);
    int64_t top = 0;
    for (int32_t i = 0; i < count && job->blocks[order[i].id].at <= top; i++) {
        top = size_max(top, job->blocks[order[i].id].at + job->blocks[order[i].id].bytes);
    }
    return top;
}

/* Returns the number of events. */
static int32_t sort_blocks(packing *packed, const pack_job *job, ranked *order)
{
    int32_t event_count = 1;
    for (int32_t i = 0; i < job->block_count; i++) {
        event_count = (int32_t)size_max(event_count, size_max(job->blocks[i].end, job->blocks[i].start + 1));
    }
    int64_t foundation_bytes = find_foundation(job, order, event_count);
    for (int32_t i = 0; i < job->block_count; i++) {
        const pack_block *block = &job->blocks[i];
        if (block->bytes > 0 && !(block->fixed && block->at + block->bytes <= foundation_bytes)) {
            order[packed->block_count++] =
                (ranked){block->fixed ? event_count + 1 : (wraps(block) ? event_count : block->start), i};
            packed->plain_count += !block->fixed && !wraps(block);
            packed->free_count += !block->fixed;
        }
    }
    ranking_sort(order, packed->block_count);
    for (int32_t i = 0; i < packed->block_count; i++) {
        packed->origins[i] = order[i].id;
        packed->blocks[i] = job->blocks[order[i].id];
    }
    if (foundation_bytes > 0) {
        packed->blocks[packed->block_count++] = (pack_block){0, event_count, foundation_bytes, 0, true};
    }
    return event_count;
}

/* A new section begins only where a block starts after another has ended. */
static void cut_sections(packing *packed, int32_t event_count, array_pool *pool)
{
    int32_t *sections = TAKE(pool, int32_t, event_count);
    bool *starts = TAKE(pool, bool, event_count);
    bool *ends = TAKE(pool, bool, event_count);
    if (pool->failed) {
        return;
    }
    for (int32_t i = 0; i < packed->block_count; i++) {
        starts[packed->blocks[i].start] = true;
        ends[packed->blocks[i].end - 1] = true;
    }
    bool ended = false;
    for (int32_t event = 0; event < event_count; event++) {
        packed->section_count += ended && starts[event];
        ended = (ended && !starts[event]) || ends[event];
        sections[event] = packed->section_count;
    }
    packed->section_count++;
    for (int32_t i = 0; i < packed->block_count; i++) {
        pack_block *block = &packed->blocks[i];
        bool wrapped = wraps(block);
        block->start = sections[block->start];
        block->end = sections[block->end - 1] + 1;
        if (wrapped && !wraps(block)) {
            block->start = 0;
            block->end = packed->section_count;
        }
    }
}

void add_to_changes(int64_t *changes, const pack_block *block)
{
    changes[0] += wraps(block) ? block->bytes : 0;
    changes[block->start] += block->bytes;
    changes[block->end] -= block->bytes;
}

static void measure_loads(packing *packed, int64_t *loads, int64_t *peaks)
{
    for (int32_t i = 0; i < packed->block_count; i++) {
        const pack_block *block = &packed->blocks[i];
        add_to_changes(loads, block);
        packed->least_bytes = size_max(packed->least_bytes, block->fixed ? block->at + block->bytes : 0);
    }
    for (int32_t section = 0; section < packed->section_count; section++) {
        loads[section + 1] += loads[section];
        peaks[section / SECTIONS_PER_PEAK] = size_max(peaks[section / SECTIONS_PER_PEAK], loads[section]);
        packed->least_bytes = size_max(packed->least_bytes, loads[section]);
    }
    for (int32_t i = 0; i < packed->free_count; i++) {
        const pack_block *block = &packed->blocks[i];
        int64_t most_bytes = i < packed->plain_count ? 0 : packed->least_bytes;
        for (int32_t section = block->start; section < block->end;) {
            bool whole = section % SECTIONS_PER_PEAK == 0 && section + SECTIONS_PER_PEAK <= block->end;
            most_bytes = size_max(most_bytes, whole ? peaks[section / SECTIONS_PER_PEAK] : loads[section]);
            section += whole ? SECTIONS_PER_PEAK : 1;
        }
        packed->fullness[i] = (double)most_bytes / (double)packed->least_bytes;
    }
}

/* Nearly every block under the floor reaches the first section, the last, or both, so the floor follows from
 * one sweep in each direction. */
static void find_floors(packing *packed, int64_t *from_start, int64_t *to_end)
{
    int32_t count = packed->section_count;
    for (int32_t i = packed->plain_count; i < packed->block_count; i++) {
        const pack_block *block = &packed->blocks[i];
        int64_t top = block->at + block->bytes;
        bool at_start = wraps(block) || block->start == 0;
        bool at_end = wraps(block) || block->end == count;
        from_start[block->end - 1] = size_max(from_start[block->end - 1], at_start ? top : 0);
        to_end[block->start] = size_max(to_end[block->start], at_end ? top : 0);
        for (int32_t section = block->start; !at_start && !at_end && section < block->end; section++) {
            packed->floors[section] = size_max(packed->floors[section], top);
        }
    }
    for (int32_t section = 1; section < count; section++) {
        to_end[section] = size_max(to_end[section], to_end[section - 1]);
        from_start[count - 1 - section] =
            size_max(from_start[count - 1 - section], from_start[count - section]);
    }
    for (int32_t section = 0; section < count; section++) {
        packed->floors[section] =
            size_max(packed->floors[section], size_max(from_start[section], to_end[section]));
    }
}

bool packing_prepare(packing *packed, const pack_job *job, array_pool *pool)
{
    *packed = (packing){
        .blocks = TAKE(pool, pack_block, job->block_count + 1),
        .origins = TAKE(pool, int32_t, job->block_count),
        .fullness = TAKE(pool, double, job->block_count),
        .work = WORK_PACK + WORK_PACK_BLOCK * (int64_t)job->block_count,
    };
    ranked *order = TAKE(pool, ranked, job->block_count);
    if (pool->failed) {
        return false;
    }
    cut_sections(packed, sort_blocks(packed, job, order), pool);
    int32_t count = packed->section_count + 1;
    int64_t *scratch = TAKE(pool, int64_t, 4 * (int64_t)count);
    packed->floors = TAKE(pool, int64_t, count);
    packed->first_blocks = TAKE(pool, int32_t, count);
    if (pool->failed) {
        return false;
    }
    for (int32_t section = 0, block = 0; section < count; section++) {
        while (block < packed->plain_count && packed->blocks[block].start < section) {
            block++;
        }
        packed->first_blocks[section] = block;
    }
    measure_loads(packed, scratch, scratch + count);
    find_floors(packed, scratch + 2 * count, scratch + 3 * count);
    return true;
}

void placed_insert(packing *packed, placed_list *placed, int32_t index)
{
    const pack_block *block = &packed->blocks[index];
    int32_t low = 0;
    for (int32_t high = placed->count; low < high;) {
        int32_t middle = low + (high - low) / 2;
        if (placed->blocks[middle].at <= block->at) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    memmove(&placed->blocks[low + 1], &placed->blocks[low],
            (size_t)(placed->count - low) * sizeof(placed_block));
    placed->blocks[low] =
        (placed_block){block->at, block->at + block->bytes, block->start, block->end, index};
    packed->work += WORK_INSERT + (placed->count++ - low) / 2;
}
