/* Migration is a permutation in place. Each chunk goes straight to its destination, and whatever still waits
 * there takes the room that the chunk leaves. So no byte of spare room is needed, and at most twice the bytes
 * that change places are copied. */
#include "runtime/execute/layout.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/size.h"

#define CHUNK_BYTES (2 * MIB)
/* Moves use one range of addresses for all tiers, in which each tier has this many. */
#define TIER_SPAN (2 * LARGEST_TOTAL_BYTES)
_Static_assert(TIER_COUNT - 1 <= INT64_MAX / TIER_SPAN, "the addresses of all tiers fit in 64 bits");

trainrt_status location_write(device *target, tensor_location location, int64_t offset, const void *data,
                              int64_t bytes, trainrt_error *error)
{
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
    memory_tier fastest = TIER_DEVICE;
    while (fastest + 1 < TIER_COUNT && location.at[fastest] == NO_OFFSET) {
        fastest++;
    }
    return target->methods->read(target, fastest, location.at[fastest] + offset, data, bytes, error);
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

static int64_t address_in(const tensor_location *location, memory_tier tier)
{
    return tier * TIER_SPAN + location->at[tier];
}

/* A tensor with several copies is moved by its slowest. */
static int64_t address_of(const tensor_location *location)
{
    return address_in(location, location_slowest_tier(location));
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

static trainrt_status fill_faster_copies(const migration *m, const tensor_location *location, int64_t bytes)
{
    for (memory_tier tier = 0; tier < location_slowest_tier(location); tier++) {
        for (int64_t done = 0; location->at[tier] != NO_OFFSET && done < bytes; done += CHUNK_BYTES) {
            TRY(copy_chunk(m, (move){address_of(location) + done, address_in(location, tier) + done,
                                     size_min(bytes - done, CHUNK_BYTES)}));
        }
    }
    return TRAINRT_OK;
}

static trainrt_status migrate(migration *m, const trainrt_trace *trace, const tensor_location *from,
                              const tensor_location *to, int32_t count)
{
    for (int32_t id = 0; id < count; id++) {
        TRY(add_move(m, (move){address_of(&from[id]), address_of(&to[id]), trace->tensors[id].bytes}));
    }
    if (m->count > 0) {
        qsort(m->pending, (size_t)m->count, sizeof *m->pending, compare_moves);
    }
    TRY(run_moves(m));

    for (int32_t id = 0; id < count; id++) {
        TRY(fill_faster_copies(m, &to[id], trace->tensors[id].bytes));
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
