/* The simulator: three queues, where a step waits for each earlier step that touches its bytes in a
 * conflicting way. */
#include "planner/verify/simulate.h"

#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/range_map.h"
#include "base/size.h"

/* One copy of a tensor, or a workspace. */
typedef struct {
    double written_at;
    double idle_at; /* when its last reader or writer ends */
} copy_times;

typedef struct {
    range_map owners;
    int32_t *latest; /* each tensor's last copy; copy 0 stands for none, and is always idle */
    int64_t peak_bytes;
} timed_tier;

typedef struct {
    const trainrt_trace *trace;
    const trainrt_plan *plan;
    timed_tier device;
    timed_tier host;
    copy_times *copies;
    int32_t copy_count;
    double clocks[TASK_KIND_COUNT];
    task_times latest_times; /* of the step that was timed last */
    bool out_of_memory;
} simulator;

/* Makes a new copy, and returns when the earlier users of its bytes are done with them. */
static double claim(simulator *self, timed_tier *tier, int64_t at, int64_t bytes)
{
    int32_t copy = self->copy_count++;
    double free_at = 0;
    if (bytes == 0) {
        return free_at;
    }
    const range_map *map = &tier->owners;
    for (int32_t i = range_map_find(map, at);
         map->ranges && i < map->count && map->ranges[i].start < at + bytes; i++) {
        free_at = fmax(free_at, self->copies[map->ranges[i].owner].idle_at);
    }
    self->out_of_memory |= !range_map_claim(&tier->owners, (byte_range){at, at + bytes, copy});
    tier->peak_bytes = size_max(tier->peak_bytes, at + bytes);
    return free_at;
}

static double place(simulator *self, timed_tier *tier, int32_t tensor, int64_t at)
{
    int64_t bytes = self->trace->tensors[tensor].bytes;
    int32_t earlier = tier->latest[tensor];
    tier->latest[tensor] = self->copy_count;
    if (tier == &self->host && !self->plan->has_host_addresses) {
        self->copy_count++;
        tier->peak_bytes += earlier ? 0 : bytes;
        return self->copies[earlier].idle_at;
    }
    return claim(self, tier, at, bytes);
}

static double occupy(simulator *self, task_kind queue, double ready_at, double seconds)
{
    double start = fmax(self->clocks[queue], ready_at);
    self->clocks[queue] = start + seconds;
    self->latest_times = (task_times){start, start + seconds};
    return self->clocks[queue];
}

static void time_copy(simulator *self, const plan_task *task)
{
    const trace_link *link = &self->trace->link;
    bool outward = task->kind == TASK_OUT;
    timed_tier *to = outward ? &self->host : &self->device;
    copy_times *source = &self->copies[(outward ? self->device : self->host).latest[task->index]];
    double ready_at = fmax(source->written_at, place(self, to, task->index, task->at));
    double end = occupy(self, link->duplex ? task->kind : TASK_IN, ready_at,
                        link_seconds(link, task->kind, self->trace->tensors[task->index].bytes));
    self->copies[to->latest[task->index]] = (copy_times){end, end};
    source->idle_at = fmax(source->idle_at, end);
}

static void time_run(simulator *self, const plan_task *task)
{
    const trace_op *op = &self->trace->ops[task->index];
    const int32_t *latest = self->device.latest;
    int32_t first_new_copy = self->copy_count;
    double ready_at = 0;
    for (int32_t i = 0; i < op->reads.count; i++) {
        ready_at = fmax(ready_at, self->copies[latest[op->reads.ids[i]]].written_at);
    }
    for (int32_t i = 0; i < op->updates.count; i++) {
        ready_at = fmax(ready_at, self->copies[latest[op->updates.ids[i]]].idle_at);
    }
    for (int32_t i = 0; i < op->writes.count; i++) {
        int64_t at = self->plan->offsets[task->first_offset + i];
        ready_at = fmax(ready_at, place(self, &self->device, op->writes.ids[i], at));
    }
    ready_at = fmax(ready_at, claim(self, &self->device, task->at, op->workspace_bytes));
    double end = occupy(self, TASK_RUN, ready_at, op->seconds);
    for (int32_t i = 0; i < op->reads.count; i++) {
        copy_times *read = &self->copies[latest[op->reads.ids[i]]];
        read->idle_at = fmax(read->idle_at, end);
    }
    for (int32_t i = 0; i < op->updates.count; i++) {
        self->copies[latest[op->updates.ids[i]]] = (copy_times){end, end};
    }
    for (int32_t copy = first_new_copy; copy < self->copy_count; copy++) {
        self->copies[copy] = (copy_times){end, end};
    }
}

static void lay_out(simulator *self)
{
    const plan_layout *layout = &self->plan->layout;
    for (int32_t i = 0; i < layout->counts[TIER_DEVICE]; i++) {
        place(self, &self->device, layout->places[TIER_DEVICE][i].tensor, layout->places[TIER_DEVICE][i].at);
    }
    for (int32_t tensor = 0; !self->plan->has_host_addresses && tensor < self->trace->tensor_count;
         tensor++) {
        const trace_tensor *described = &self->trace->tensors[tensor];
        if (described->kind == TRAINRT_INPUT || described->constant ||
            (kind_is_state(described->kind) && !self->device.latest[tensor])) {
            place(self, &self->host, tensor, NO_OFFSET);
        }
    }
    for (int32_t i = 0; self->plan->has_host_addresses && i < layout->counts[TIER_HOST]; i++) {
        plan_place listed = layout->places[TIER_HOST][i];
        if (!self->device.latest[listed.tensor] || self->trace->tensors[listed.tensor].constant) {
            place(self, &self->host, listed.tensor, listed.at);
        }
    }
}

static plan_cost time_plan(simulator *self, task_times *times)
{
    plan_cost cost = {.replays = -self->trace->op_count};
    lay_out(self);
    for (int32_t i = 0; i < self->plan->task_count; i++) {
        const plan_task *task = &self->plan->tasks[i];
        if (task->kind == TASK_RUN) {
            time_run(self, task);
            cost.replays++;
        } else {
            time_copy(self, task);
            *(task->kind == TASK_OUT ? &cost.copied_bytes[TASK_OUT] : &cost.copied_bytes[TASK_IN]) +=
                self->trace->tensors[task->index].bytes;
        }
        if (times) {
            times[i] = self->latest_times;
        }
    }
    cost.seconds = fmax(self->clocks[TASK_RUN], fmax(self->clocks[TASK_OUT], self->clocks[TASK_IN]));
    cost.peak_bytes[TIER_DEVICE] = self->device.peak_bytes;
    cost.peak_bytes[TIER_HOST] = self->host.peak_bytes;
    return cost;
}

trainrt_status plan_simulate(const trainrt_trace *trace, const trainrt_plan *plan, plan_cost *cost,
                             trainrt_error *error)
{
    return plan_time_tasks(trace, plan, NULL, cost, error);
}

trainrt_status plan_time_tasks(const trainrt_trace *trace, const trainrt_plan *plan, task_times *times,
                               plan_cost *cost, trainrt_error *error)
{
    int64_t most_copies = 1 + 2 * (int64_t)trace->tensor_count + plan->task_count + plan->offset_count;
    simulator self = {
        .trace = trace,
        .plan = plan,
        .device.latest = NEW_ARRAY(int32_t, trace->tensor_count),
        .host.latest = NEW_ARRAY(int32_t, trace->tensor_count),
        .copies = NEW_ARRAY(copy_times, most_copies),
        .copy_count = 1,
    };
    self.out_of_memory = !self.device.latest || !self.host.latest || !self.copies;
    if (!self.out_of_memory) {
        *cost = time_plan(&self, times);
    }
    memory_free(self.device.latest);
    memory_free(self.device.owners.ranges);
    memory_free(self.host.latest);
    memory_free(self.host.owners.ranges);
    memory_free(self.copies);
    return self.out_of_memory ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
}
