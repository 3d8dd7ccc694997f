/* The ring is filled from the top of the host downward. Its floor is the top of the kept stays, so it is long
 * while they are few. Whatever is put on the host first evicts what streams there. */
#include "planner/lower/disk/ring.h"

#include "base/memory.h"
#include "base/range_map.h"
#include "base/ranking.h"
#include "planner/schedule/levels.h"

/* A streamed tensor's copy on the host. */
typedef struct {
    int64_t at;        /* NO_OFFSET if it has none */
    int32_t placed_by; /* these three are indices of copies */
    int32_t last_copy;
    int32_t dirtied_by; /* NONE if the disk has its contents */
} cached_tensor;

typedef struct {
    const host_traffic *traffic;
    const host_division *division;
    disk_traffic result;
    cached_tensor *cached; /* by tensor */
    range_map owners;      /* the first copy to each range */
    level_tree floors;     /* by copy: the top of the kept stays */
    int64_t *streamed;     /* by copy: the bytes of those before it that stream */
    int64_t cursor;        /* the ring goes on below this offset */
    int32_t copy;          /* the one that is being served */
    bool out_of_memory;
} ring;

static int64_t bytes_of(const ring *self, int32_t tensor)
{
    return self->traffic->problem->tensors[tensor].bytes;
}

static void find_floors(ring *self, array_pool *pool)
{
    const host_traffic *traffic = self->traffic;
    int64_t *floors = TAKE(pool, int64_t, traffic->copy_count);
    ranked_heap highest = {TAKE(pool, ranked, traffic->stay_count), 0};
    for (int32_t i = 0; !pool->failed && i < traffic->copy_count; i++) {
        const host_copy *copy = &traffic->copies[i];
        int64_t at = division_kept_offset(self->division, copy);
        self->streamed[i + 1] = self->streamed[i] + (at == NO_OFFSET ? bytes_of(self, copy->tensor) : 0);
        if (copy->is_out && copy->stay != NONE && at != NO_OFFSET) {
            heap_push(&highest, -(double)(at + traffic->stays[copy->stay].bytes), copy->stay);
        }
        while (highest.count > 0 && traffic->stays[highest.entries[0].id].end <= i) {
            heap_pop(&highest);
        }
        floors[i] = self->division->homes_end;
        if (highest.count > 0) {
            int32_t stay = highest.entries[0].id;
            floors[i] = self->division->stay_offsets[stay] + traffic->stays[stay].bytes;
        }
    }
    self->floors = levels_create(floors, traffic->copy_count, pool);
}

static int32_t first_copy_past(const ring *self, int64_t streamed_bytes)
{
    int32_t low = 0;
    for (int32_t high = self->traffic->copy_count; low < high;) {
        int32_t middle = low + (high - low) / 2;
        if (self->streamed[middle] < streamed_bytes) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* A read is to start long before its copy, and a write long after. So the ring keeps off the bytes that kept
 * stays use within half a turn either way. */
static int64_t next_in_ring(ring *self, int64_t bytes)
{
    int64_t ring_end = self->division->ring_end;
    int64_t half_turn_bytes = (ring_end - levels_highest(&self->floors, self->copy, self->copy + 1)) / 2;
    int32_t first = first_copy_past(self, self->streamed[self->copy] - half_turn_bytes);
    int32_t past = first_copy_past(self, self->streamed[self->copy + 1] + half_turn_bytes);
    int64_t floor = levels_highest(&self->floors, first, past);
    int64_t alignment = disk_alignment(self->traffic->problem, bytes);
    self->cursor = (self->cursor - bytes < floor + alignment ? ring_end : self->cursor) - bytes;
    if (self->cursor - self->cursor % alignment >= floor) {
        self->cursor -= self->cursor % alignment;
    }
    return self->cursor;
}

static void evict(ring *self, int32_t tensor, int32_t before)
{
    cached_tensor *cached = &self->cached[tensor];
    if (cached->dirtied_by != NONE) {
        self->result.tasks[self->result.task_count++] =
            (disk_task){TASK_WRITE, tensor, before, cached->dirtied_by, NO_OFFSET};
    }
    cached->at = NO_OFFSET;
    cached->dirtied_by = NONE;
}

/* Takes a range for the current copy. Returns the last copy that used any of it, or NONE. */
static int32_t claim(ring *self, int64_t at, int64_t bytes)
{
    const range_map *map = &self->owners;
    int32_t last_user = NONE;
    for (int32_t i = range_map_find(map, at);
         bytes > 0 && map->ranges && i < map->count && map->ranges[i].start < at + bytes; i++) {
        int32_t owner = map->ranges[i].owner;
        const host_copy *first = &self->traffic->copies[owner];
        const cached_tensor *cached = &self->cached[first->tensor];
        if (division_kept_offset(self->division, first) != NO_OFFSET) {
            owner = self->traffic->stays[first->stay].end - 1;
        } else if (cached->at != NO_OFFSET && cached->placed_by == owner) {
            owner = cached->last_copy;
            evict(self, first->tensor, self->copy);
        }
        last_user = owner > last_user ? owner : last_user;
    }
    self->out_of_memory |=
        bytes > 0 && !range_map_claim(&self->owners, (byte_range){at, at + bytes, self->copy});
    return last_user;
}

/* A changed tensor goes back to the bytes that it came from, unless the ring will soon come round to them. */
static bool may_return_in_place(const ring *self, const cached_tensor *cached)
{
    int64_t ring_bytes = self->division->ring_end - levels_highest(&self->floors, self->copy, self->copy + 1);
    return cached->at != NO_OFFSET &&
           self->streamed[self->copy] - self->streamed[cached->placed_by] < ring_bytes / 4;
}

static int64_t serve_streamed(ring *self, const host_copy *copy)
{
    cached_tensor *cached = &self->cached[copy->tensor];
    int64_t bytes = bytes_of(self, copy->tensor);
    if (copy->is_out && !may_return_in_place(self, cached)) {
        cached->at = NO_OFFSET;
    }
    if (cached->at == NO_OFFSET) {
        int64_t at = next_in_ring(self, bytes);
        int32_t last_user = claim(self, at, bytes);
        *cached = (cached_tensor){.at = at, .placed_by = self->copy, .dirtied_by = NONE};
        if (!copy->is_out) {
            self->result.tasks[self->result.task_count++] =
                (disk_task){TASK_READ, copy->tensor, self->copy, last_user, at};
        }
    }
    cached->last_copy = self->copy;
    cached->dirtied_by = copy->is_out ? self->copy : cached->dirtied_by;
    /* Contents that nothing will fetch need no write, unless they are the last of state that lives on disk.
     */
    if (!copy->is_read_later && !(copy->stay == NONE && copy->is_final)) {
        cached->dirtied_by = NONE;
    }
    return cached->at;
}

disk_traffic stream_through_ring(const host_traffic *traffic, const host_division *division, array_pool *pool)
{
    int32_t tensor_count = traffic->problem->tensor_count;
    ring self = {
        .traffic = traffic,
        .division = division,
        /* A copy in needs at most one read, and a copy out one write. */
        .result = {TAKE(pool, disk_task, traffic->copy_count), TAKE(pool, int64_t, traffic->copy_count), 0},
        .cached = TAKE(pool, cached_tensor, tensor_count),
        .streamed = TAKE(pool, int64_t, traffic->copy_count + 1),
        .cursor = division->ring_end,
    };
    find_floors(&self, pool);
    if (pool->failed) {
        return self.result;
    }
    for (int32_t tensor = 0; tensor < tensor_count; tensor++) {
        self.cached[tensor] = (cached_tensor){.at = NO_OFFSET, .dirtied_by = NONE};
    }
    for (; self.copy < traffic->copy_count; self.copy++) {
        const host_copy *copy = &traffic->copies[self.copy];
        int64_t at = division_kept_offset(division, copy);
        if (at != NO_OFFSET && copy->is_out && copy->stay != NONE) {
            claim(&self, at, bytes_of(&self, copy->tensor));
        }
        self.result.offsets[self.copy] = at != NO_OFFSET ? at : serve_streamed(&self, copy);
    }
    for (int32_t i = 0; i < traffic->copy_count; i++) {
        if (self.cached[traffic->copies[i].tensor].dirtied_by == i) {
            evict(&self, traffic->copies[i].tensor, traffic->copy_count);
        }
    }
    memory_free(self.owners.ranges);
    pool->failed |= self.out_of_memory;
    return self.result;
}
