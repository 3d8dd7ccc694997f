/* No op can make state, so to state the device is a cache that only copies in can fill, and the device and
 * the host together are one that only reads can fill. No cache misses fewer bytes than Belady's, which evicts
 * those that are needed last and may keep part of a tensor. It starts empty here, and a full start could save
 * no more than its size. State that a step changes and that a cache cannot hold at the end is copied out of
 * that cache. */
#include "planner/verify/traffic.h"

#include <math.h>

#include "base/pool.h"
#include "base/ranking.h"
#include "base/size.h"

/* One use of a state tensor. */
typedef struct {
    int32_t tensor;
    int32_t next; /* the index of its next use, or INT32_MAX */
} state_use;

typedef struct {
    const trainrt_trace *trace;
    state_use *uses;
    int32_t use_count;
    int32_t *last_uses; /* by tensor: one more than the index, or 0 */
    bool *is_counted;
    int64_t *cached_bytes;
    ranked *heap_room;
    double input_bytes;
    double changed_bytes;
} traffic_counter;

static int64_t count_state_uses(const trainrt_trace *trace)
{
    int64_t count = 0;
    for (const trace_op *op = trace->ops; op < trace->ops + trace->op_count; op++) {
        for (int32_t i = 0; i < op->reads.count; i++) {
            count += kind_is_state(trace->tensors[op->reads.ids[i]].kind);
        }
        count += op->updates.count;
    }
    return count;
}

static void note_uses(traffic_counter *self, tensor_list list, bool changes)
{
    for (int32_t i = 0; i < list.count; i++) {
        int32_t tensor = list.ids[i];
        const trace_tensor *described = &self->trace->tensors[tensor];
        bool is_state = kind_is_state(described->kind);
        if (!self->is_counted[tensor] && (is_state ? changes : described->kind == TRAINRT_INPUT)) {
            self->is_counted[tensor] = true;
            *(is_state ? &self->changed_bytes : &self->input_bytes) += (double)described->bytes;
        }
        if (!is_state) {
            continue;
        }
        if (self->last_uses[tensor] > 0) {
            self->uses[self->last_uses[tensor] - 1].next = self->use_count;
        }
        self->uses[self->use_count++] = (state_use){tensor, INT32_MAX};
        self->last_uses[tensor] = self->use_count;
    }
}

/* The entries of uses that have passed stay in the heap, below those of all tensors that are cached. */
static double least_misses(const traffic_counter *self, int64_t cache_bytes)
{
    ranked_heap needed_last = {self->heap_room, 0};
    int64_t *cached_bytes = self->cached_bytes;
    int64_t level_bytes = 0;
    double missed_bytes = 0;
    for (int32_t tensor = 0; tensor < self->trace->tensor_count; tensor++) {
        cached_bytes[tensor] = 0;
    }
    for (const state_use *use = self->uses; use < self->uses + self->use_count; use++) {
        int64_t lacking_bytes = self->trace->tensors[use->tensor].bytes - cached_bytes[use->tensor];
        missed_bytes += (double)lacking_bytes;
        level_bytes += lacking_bytes;
        cached_bytes[use->tensor] += lacking_bytes;
        heap_push(&needed_last, -(double)use->next, use->tensor);
        while (level_bytes > cache_bytes) {
            int32_t victim = needed_last.entries[0].id;
            int64_t evicted_bytes = size_min(cached_bytes[victim], level_bytes - cache_bytes);
            level_bytes -= evicted_bytes;
            cached_bytes[victim] -= evicted_bytes;
            if (cached_bytes[victim] == 0) {
                heap_pop(&needed_last);
            }
        }
    }
    return fmax(missed_bytes - (double)cache_bytes, 0);
}

bool least_traffic(const trainrt_trace *trace, const int32_t *order, int64_t device_bytes, int64_t host_bytes,
                   double bytes[TASK_KIND_COUNT])
{
    array_pool pool = {0};
    int64_t most_uses = count_state_uses(trace);
    traffic_counter self = {
        .trace = trace,
        .uses = TAKE(&pool, state_use, most_uses),
        .last_uses = TAKE(&pool, int32_t, trace->tensor_count),
        .is_counted = TAKE(&pool, bool, trace->tensor_count),
        .cached_bytes = TAKE(&pool, int64_t, trace->tensor_count),
        .heap_room = TAKE(&pool, ranked, most_uses),
    };
    bool ready = !pool.failed;
    for (int32_t position = 0; ready && position < trace->op_count; position++) {
        note_uses(&self, trace->ops[order[position]].reads, false);
        note_uses(&self, trace->ops[order[position]].updates, true);
    }
    if (ready) {
        bool has_disk = link_has_disk(&trace->link);
        int64_t both_bytes =
            size_min(device_bytes, LARGEST_TOTAL_BYTES) + size_min(host_bytes, LARGEST_TOTAL_BYTES);
        bytes[TASK_RUN] = 0;
        bytes[TASK_IN] = self.input_bytes + least_misses(&self, device_bytes);
        bytes[TASK_OUT] = fmax(self.changed_bytes - (double)device_bytes, 0);
        bytes[TASK_READ] = has_disk ? least_misses(&self, both_bytes) : 0;
        bytes[TASK_WRITE] = has_disk ? fmax(self.changed_bytes - (double)both_bytes, 0) : 0;
    }
    pool_release(&pool);
    return ready;
}
