/* Migration is a permutation in place. Each chunk goes straight to its destination, and whatever still waits
 * there takes the room that the chunk leaves. So no byte of spare room is needed, and at most twice the bytes
 * that change places are copied. */
#include "runtime/execute/layout.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/size.h"

#define CHUNK_BYTES (2 * MIB)
/* Moves use one range of addresses for both spaces, in which the host's begin here. */
#define HOST_BASE (2 * LARGEST_TOTAL_BYTES)

trainrt_status home_write(device *target, tensor_home home, int64_t offset, const void *data, int64_t bytes,
                          trainrt_error *error)
{
    if (home.arena_at != NO_OFFSET) {
        TRY(target->methods->write(target, SPACE_ARENA, home.arena_at + offset, data, bytes, error));
    }
    if (home.host_at != NO_OFFSET) {
        TRY(target->methods->write(target, SPACE_HOST, home.host_at + offset, data, bytes, error));
    }
    return TRAINRT_OK;
}

trainrt_status home_read(device *target, tensor_home home, int64_t offset, void *data, int64_t bytes,
                         trainrt_error *error)
{
    if (home.arena_at != NO_OFFSET) {
        return target->methods->read(target, SPACE_ARENA, home.arena_at + offset, data, bytes, error);
    }
    return target->methods->read(target, SPACE_HOST, home.host_at + offset, data, bytes, error);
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

static int64_t address_of(tensor_home home)
{
    return home.host_at != NO_OFFSET ? HOST_BASE + home.host_at : home.arena_at;
}

static tensor_home home_at(int64_t address)
{
    return address >= HOST_BASE ? (tensor_home){NO_OFFSET, address - HOST_BASE}
                                : (tensor_home){address, NO_OFFSET};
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
    TRY(home_read(m->target, home_at(chunk.from), 0, m->displaced, chunk.bytes, m->error));
    return home_write(m->target, home_at(chunk.to), 0, m->displaced, chunk.bytes, m->error);
}

/* Whatever waits within the source of `shift` is moved as `shift` says. A move that lies partly there splits.
 */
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
    int64_t step = chunk.to > chunk.from ? next->bytes : chunk.bytes;
    advanced->from += step;
    advanced->to += step;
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
        TRY(home_read(m->target, home_at(chunk.from), 0, m->carried, chunk.bytes, m->error));
        /* The chunk may overlap its destination. Only the rest of each changes hands. */
        int64_t exchanged = size_min(llabs(chunk.to - chunk.from), chunk.bytes);
        int64_t kept = chunk.bytes - exchanged;
        bool upward = chunk.to > chunk.from;
        TRY(displace(m, (move){chunk.to + (upward ? kept : 0), chunk.from + (upward ? 0 : kept), exchanged}));
        TRY(home_write(m->target, home_at(chunk.to), 0, m->carried, chunk.bytes, m->error));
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

static trainrt_status migrate(migration *m, const trainrt_trace *trace, const tensor_home *from,
                              const tensor_home *to, int32_t count)
{
    for (int32_t id = 0; id < count; id++) {
        TRY(add_move(m, (move){address_of(from[id]), address_of(to[id]), trace->tensors[id].bytes}));
    }
    if (m->count > 0) {
        qsort(m->pending, (size_t)m->count, sizeof *m->pending, compare_moves);
    }
    TRY(run_moves(m));

    /* A tensor with two homes has so far reached the one on the host. */
    for (int32_t id = 0; id < count; id++) {
        int64_t bytes =
            to[id].arena_at != NO_OFFSET && to[id].host_at != NO_OFFSET ? trace->tensors[id].bytes : 0;
        for (int64_t done = 0; done < bytes; done += CHUNK_BYTES) {
            TRY(copy_chunk(m, (move){address_of(to[id]) + done, to[id].arena_at + done,
                                     size_min(bytes - done, CHUNK_BYTES)}));
        }
    }
    return TRAINRT_OK;
}

trainrt_status layout_migrate(device *target, const trainrt_trace *trace, const tensor_home *from,
                              const tensor_home *to, int32_t count, trainrt_error *error)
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
