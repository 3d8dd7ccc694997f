/* Migration is a permutation in place. Each chunk goes straight to its destination, and whatever still waits
 * there takes the room that the chunk leaves. So no byte of spare room is needed, and at most twice the bytes
 * that change places are copied.
 *
 * Only one copy of a tensor moves, and none if it keeps a place. Its other new places are filled last. */
#include "runtime/execute/layout.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/size.h"

#define CHUNK_BYTES (2 * MIB)
/* Moves use one range of addresses for all tiers, in which each tier has this many. */
#define TIER_SPAN (2 * LARGEST_TOTAL_BYTES)
_Static_assert(TIER_COUNT - 1 <= INT64_MAX / TIER_SPAN, "the addresses of all tiers fit in 64 bits");

static memory_tier fastest_tier(const tensor_location *location)
{
    memory_tier tier = TIER_DEVICE;
    while (tier + 1 < TIER_COUNT && location->at[tier] == NO_OFFSET) {
        tier++;
    }
    return tier;
}

trainrt_status location_write(device *target, tensor_location location, int64_t offset, const void *data,
                              int64_t bytes, trainrt_error *error)
{
    if (is_in_file(location.at[location_slowest_tier(&location)])) {
        return FAIL(error, TRAINRT_INVALID, "a weight that is read in place from its file cannot be written");
    }
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        if (location.at[tier] != NO_OFFSET) {
            TRY(target->methods->write(target, tier, location.at[tier] + offset, data, bytes, error));
        }
    }
    return TRAINRT_OK;
}

trainrt_status location_read(device *target, tensor_location location, int64_t offset, void *data,
                             int64_t bytes, trainrt_error *error)
{
    memory_tier tier = fastest_tier(&location);
    int64_t at = location.at[tier] + offset;
    return is_in_file(at) ? file_tensors_read(target->files, at, data, bytes, error)
                          : target->methods->read(target, tier, at, data, bytes, error);
}

typedef struct {
    int64_t from;
    int64_t to;
    int64_t bytes;
} move;

typedef struct {
    device *target;
    move *pending; /* taken from the end */
    int32_t count;
    int32_t capacity;
    char *carried;
    char *displaced;
    trainrt_error *error;
} migration;

/* Of a tensor's fastest copy. */
static int64_t address_of(const tensor_location *location)
{
    memory_tier tier = fastest_tier(location);
    return tier * TIER_SPAN + location->at[tier];
}

static tensor_location location_at(int64_t address)
{
    return location_in((memory_tier)(address / TIER_SPAN), address % TIER_SPAN);
}

static trainrt_status add_move(migration *m, move added)
{
    if (added.bytes > 0 && added.from != added.to) {
        if (!RESERVE(m->pending, m->capacity, m->count + 1)) {
            return FAIL_OUT_OF_MEMORY(m->error);
        }
        m->pending[m->count++] = added;
    }
    return TRAINRT_OK;
}

static trainrt_status copy_chunk(const migration *m, move chunk)
{
    TRY(location_read(m->target, location_at(chunk.from), 0, m->displaced, chunk.bytes, m->error));
    return location_write(m->target, location_at(chunk.to), 0, m->displaced, chunk.bytes, m->error);
}

/* Moves the bytes of pending moves that lie within the source of `shift`, as `shift` says. A pending move
 * that lies only partly there is split. */
static trainrt_status displace(migration *m, move shift)
{
    for (int32_t i = m->count - 1; i >= 0; i--) {
        move old = m->pending[i];
        int64_t begin = size_max(old.from, shift.from);
        int64_t end = size_min(old.from + old.bytes, shift.from + shift.bytes);
        if (begin < end) {
            int64_t new_place = begin - shift.from + shift.to;
            TRY(copy_chunk(m, (move){begin, new_place, end - begin}));
            m->pending[i] = (move){new_place, old.to + (begin - old.from), end - begin};
            TRY(add_move(m, (move){old.from, old.to, begin - old.from}));
            TRY(add_move(m, (move){end, old.to + (end - old.from), old.from + old.bytes - end}));
        }
    }
    return TRAINRT_OK;
}

/* As in memmove, a tensor that goes up is taken from its end, so that it does not run into itself. */
static move take_chunk(migration *m)
{
    move *next = &m->pending[m->count - 1];
    move chunk = {next->from, next->to, size_min(next->bytes, CHUNK_BYTES)};
    next->bytes -= chunk.bytes;
    move *advanced = chunk.to > chunk.from ? &chunk : next;
    int64_t advance = chunk.to > chunk.from ? next->bytes : chunk.bytes;
    advanced->from += advance;
    advanced->to += advance;
    m->count -= next->bytes == 0 ? 1 : 0;
    return chunk;
}

static trainrt_status run_moves(migration *m)
{
    while (m->count > 0) {
        move chunk = take_chunk(m);
        if (chunk.from == chunk.to) {
            continue;
        }
        TRY(location_read(m->target, location_at(chunk.from), 0, m->carried, chunk.bytes, m->error));
        /* The chunk may overlap its destination. Only the bytes outside the overlap are exchanged. */
        int64_t exchanged = size_min(llabs(chunk.to - chunk.from), chunk.bytes);
        int64_t kept = chunk.bytes - exchanged;
        bool upward = chunk.to > chunk.from;
        TRY(displace(m, (move){chunk.to + (upward ? kept : 0), chunk.from + (upward ? 0 : kept), exchanged}));
        TRY(location_write(m->target, location_at(chunk.to), 0, m->carried, chunk.bytes, m->error));
    }
    return TRAINRT_OK;
}

/* Downward moves from the lowest on, then upward ones from the highest on. Where two layouts keep one order,
 * nothing is then displaced. */
static int compare_moves(const void *left, const void *right)
{
    const move *a = left;
    const move *b = right;
    bool upward = a->to > a->from;
    if (upward != (b->to > b->from)) {
        return upward ? -1 : 1;
    }
    int order = (a->to > b->to) - (a->to < b->to);
    return upward ? order : -order;
}

/* The places that a tensor has in both layouts. No move reads or writes them. */
static tensor_location kept_places(const tensor_location *from, const tensor_location *to)
{
    tensor_location kept;
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        kept.at[tier] = from->at[tier] == to->at[tier] ? to->at[tier] : NO_OFFSET;
    }
    return kept;
}

static bool is_nowhere(const tensor_location *location)
{
    return location->at[fastest_tier(location)] == NO_OFFSET;
}

/* Copies a tensor from `filled`, which is some of the places of `all`, to the others. */
static trainrt_status fill_places(const migration *m, tensor_location filled, tensor_location all,
                                  int64_t bytes)
{
    tensor_location empty;
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        empty.at[tier] = filled.at[tier] == NO_OFFSET ? all.at[tier] : NO_OFFSET;
    }
    for (int64_t done = 0; !is_nowhere(&empty) && done < bytes; done += 2 * CHUNK_BYTES) {
        int64_t length = size_min(bytes - done, 2 * CHUNK_BYTES); /* the two buffers are neighbours */
        TRY(location_read(m->target, filled, done, m->carried, length, m->error));
        TRY(location_write(m->target, empty, done, m->carried, length, m->error));
    }
    return TRAINRT_OK;
}

static trainrt_status migrate(migration *m, const trainrt_trace *trace, const tensor_location *from,
                              const tensor_location *to, int32_t count)
{
    for (int32_t id = 0; id < count; id++) {
        tensor_location kept = kept_places(&from[id], &to[id]);
        if (is_nowhere(&kept)) {
            TRY(add_move(m, (move){address_of(&from[id]), address_of(&to[id]), trace->tensors[id].bytes}));
        }
    }
    if (m->count > 0) {
        qsort(m->pending, (size_t)m->count, sizeof *m->pending, compare_moves);
    }
    TRY(run_moves(m));

    for (int32_t id = 0; id < count; id++) {
        tensor_location kept = kept_places(&from[id], &to[id]);
        tensor_location filled = is_nowhere(&kept) ? location_at(address_of(&to[id])) : kept;
        TRY(fill_places(m, filled, to[id], trace->tensors[id].bytes));
    }
    return TRAINRT_OK;
}

trainrt_status layout_migrate(device *target, const trainrt_trace *trace, const tensor_location *from,
                              const tensor_location *to, int32_t count, trainrt_error *error)
{
    char *buffers = memory_allocate_aligned(2 * CHUNK_BYTES, (size_t)target->facts.alignment);
    if (buffers == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    migration m = {.target = target, .carried = buffers, .displaced = buffers + CHUNK_BYTES, .error = error};
    trainrt_status status = migrate(&m, trace, from, to, count);
    memory_free(m.pending);
    memory_free(buffers);
    return status;
}

/* It is a migration from a layout in which those tensors lie in their files alone. */
trainrt_status layout_load_files(device *target, const trainrt_trace *trace, const tensor_location *locations,
                                 int32_t count, trainrt_error *error)
{
    tensor_location *from = memory_duplicate(locations, count, sizeof *from);
    if (from == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t id = 0; id < count; id++) {
        if (trace->tensors[id].in_file) {
            from[id] = location_in(location_slowest_tier(&locations[id]), file_tensor_at(id));
        }
    }
    trainrt_status status = layout_migrate(target, trace, from, locations, count, error);
    memory_free(from);
    return status;
}
