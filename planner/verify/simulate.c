/* The simulator. Each queue does its tasks in order, and a task also waits for every earlier one that
 * touches the same bytes, unless both only read them. Where copies take the processor's time, the compute
 * queue pays for each before the next run in the list. */
#include "planner/verify/simulate.h"

#include "base/error.h"
#include "base/pool.h"
#include "base/size.h"
#include "planner/verify/byte_owners.h"

/* One copy of a tensor, or a workspace. */
typedef struct {
    double written_at;
    double idle_at; /* when its last reader or writer ends */
} copy_times;

typedef struct {
    byte_owners owners; /* each is a copy */
    int32_t *latest;    /* each tensor's last copy; copy 0 stands for none, and is always idle */
    int64_t peak_bytes;
    bool has_offsets;
} timed_tier;

typedef struct {
    const trainrt_trace *trace;
    const trainrt_plan *plan;
    timed_tier *tiers; /* by memory_tier */
    copy_times *copies;
    int32_t copy_count;
    double clocks[QUEUE_COUNT]; /* when each queue is next free */
    task_times latest_times;    /* of the task that was timed last */
    bool out_of_memory;
} simulator;

/* Unlike fmax, it is never a call. */
static inline double last_of(double a, double b)
{
    return a > b ? a : b;
}

/* Makes a new copy, and returns when the earlier users of its bytes are done with them. */
static double claim(simulator *self, timed_tier *tier, int64_t at, int64_t bytes)
{
    int32_t copy = self->copy_count++;
    double free_at = 0;
    if (bytes == 0) {
        return free_at;
    }
    self->out_of_memory |= !byte_owners_claim(&tier->owners, at, at + bytes, copy);
    for (int32_t i = 0; i < tier->owners.displaced_count; i++) {
        free_at = last_of(free_at, self->copies[tier->owners.displaced[i]].idle_at);
    }
    tier->peak_bytes = size_max(tier->peak_bytes, at + bytes);
    return free_at;
}

/* Makes a tensor's new copy in a tier, and returns when its bytes are free to be written. */
static double place(simulator *self, timed_tier *tier, int32_t tensor, int64_t at)
{
    int64_t bytes = self->trace->tensors[tensor].bytes;
    int32_t earlier = tier->latest[tensor];
    tier->latest[tensor] = self->copy_count;
    if (!tier->has_offsets) {
        self->copy_count++;
        tier->peak_bytes += earlier ? 0 : bytes;
        return self->copies[earlier].idle_at;
    }
    return claim(self, tier, at, bytes);
}

static double occupy(simulator *self, task_kind kind, double ready_at, double seconds)
{
    task_queue queue = link_queue(&self->trace->link, kind);
    double start = last_of(self->clocks[queue], ready_at);
    self->clocks[queue] = start + seconds;
    self->latest_times = (task_times){start, start + seconds};
    return self->clocks[queue];
}

static void time_copy(simulator *self, const plan_task *task)
{
    const trace_link *link = &self->trace->link;
    timed_tier *to = &self->tiers[task_kinds[task->kind].to];
    copy_times *source = &self->copies[self->tiers[task_kinds[task->kind].from].latest[task->index]];
    double ready_at = last_of(source->written_at, place(self, to, task->index, task->at));
    int64_t bytes = self->trace->tensors[task->index].bytes;
    double end = occupy(self, task->kind, ready_at, link_seconds(link, task->kind, bytes));
    self->clocks[QUEUE_COMPUTE] += link_compute_seconds(link, task->kind, bytes);
    self->copies[to->latest[task->index]] = (copy_times){end, end};
    source->idle_at = last_of(source->idle_at, end);
}

static void time_run(simulator *self, const plan_task *task)
{
    const trace_op *op = &self->trace->ops[task->index];
    timed_tier *device = &self->tiers[TIER_DEVICE];
    const int32_t *latest = device->latest;
    int32_t first_new_copy = self->copy_count;
    double ready_at = 0;
    for (int32_t i = 0; i < op->reads.count; i++) {
        ready_at = last_of(ready_at, self->copies[latest[op->reads.ids[i]]].written_at);
    }
    for (int32_t i = 0; i < op->updates.count; i++) {
        ready_at = last_of(ready_at, self->copies[latest[op->updates.ids[i]]].idle_at);
    }
    for (int32_t i = 0; i < op->writes.count; i++) {
        int64_t at = self->plan->offsets[task->first_offset + i];
        ready_at = last_of(ready_at, place(self, device, op->writes.ids[i], at));
    }
    ready_at = last_of(ready_at, claim(self, device, task->at, op->workspace_bytes));
    double end = occupy(self, task->kind, ready_at, op->seconds);
    for (int32_t i = 0; i < op->reads.count; i++) {
        copy_times *read = &self->copies[latest[op->reads.ids[i]]];
        read->idle_at = last_of(read->idle_at, end);
    }
    for (int32_t i = 0; i < op->updates.count; i++) {
        self->copies[latest[op->updates.ids[i]]] = (copy_times){end, end};
    }
    for (int32_t copy = first_new_copy; copy < self->copy_count; copy++) {
        self->copies[copy] = (copy_times){end, end};
    }
}

/* Places what a tier holds when the step begins; plan_uses_disk has the rule for resident state. A tensor's
 * own file takes no room. Without offsets, all else that is off the device starts on the host. */
static void lay_out(simulator *self, memory_tier tier, bool uses_disk)
{
    const plan_layout *layout = &self->plan->layout;
    timed_tier *memory = &self->tiers[tier];
    int32_t count = memory->has_offsets ? layout->counts[tier] : self->trace->tensor_count;
    for (int32_t i = 0; i < count; i++) {
        plan_place listed = memory->has_offsets ? layout->places[tier][i] : (plan_place){i, NO_OFFSET};
        const trace_tensor *described = &self->trace->tensors[listed.tensor];
        bool is_resident = self->tiers[TIER_DEVICE].latest[listed.tensor] != 0;
        bool is_good = described->kind == TRAINRT_INPUT || described->constant ||
                       (kind_is_state(described->kind) && !is_resident);
        if (trace_is_own_file(self->trace, listed.tensor, tier)) {
            memory->latest[listed.tensor] = self->copy_count++;
        } else if (memory->has_offsets ? is_good || uses_disk : is_good && tier == TIER_HOST) {
            place(self, memory, listed.tensor, listed.at);
        }
    }
}

static plan_cost time_plan(simulator *self, task_times *times)
{
    plan_cost cost = {.replays = -self->trace->op_count};
    bool uses_disk = plan_uses_disk(self->plan);
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        lay_out(self, tier, uses_disk);
    }
    for (int32_t i = 0; i < self->plan->task_count; i++) {
        const plan_task *task = &self->plan->tasks[i];
        if (!task_kind_copies(task->kind)) {
            time_run(self, task);
            cost.replays++;
        } else {
            time_copy(self, task);
            cost.copied_bytes[task->kind] += self->trace->tensors[task->index].bytes;
        }
        if (times) {
            times[i] = self->latest_times;
        }
    }
    for (task_queue queue = 0; queue < QUEUE_COUNT; queue++) {
        cost.seconds = last_of(cost.seconds, self->clocks[queue]);
    }
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        cost.peak_bytes[tier] = self->tiers[tier].peak_bytes;
    }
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
    int64_t most_copies = 1 + (int64_t)plan->task_count + plan->offset_count;
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        most_copies += plan_has_offsets(plan, tier) ? plan->layout.counts[tier] : trace->tensor_count;
    }
    array_pool pool = {0};
    timed_tier tiers[TIER_COUNT];
    simulator self = {
        .tiers = tiers,
        .trace = trace,
        .plan = plan,
        .copies = TAKE(&pool, copy_times, most_copies),
        .copy_count = 1,
    };
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        tiers[tier] = (timed_tier){.latest = TAKE(&pool, int32_t, trace->tensor_count),
                                   .has_offsets = plan_has_offsets(plan, tier)};
    }
    self.out_of_memory = pool.failed;
    if (!self.out_of_memory) {
        *cost = time_plan(&self, times);
    }
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        byte_owners_release(&tiers[tier].owners);
    }
    pool_release(&pool);
    return self.out_of_memory ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
}
