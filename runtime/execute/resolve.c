/* Goes through a plan's tasks once, in order, and keeps track of where each tensor was put last. */
#include "runtime/execute/resolve.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/size.h"
#include "runtime/devices/file_tensors.h"
#include "runtime/execute/waits.h"

/* The newest copy of a tensor in each tier, and the tasks that have used the one in the arena. */
typedef struct {
    tensor_location location;
    int32_t placed_by;  /* NO_TASK if it lay there before the step */
    int32_t written_by; /* the last task that placed or updated it */
    task_per_queue last_uses;
} tracked_tensor;

typedef struct {
    int32_t task; /* after which the range is dead */
    arena_range range;
} dead_range;

typedef struct {
    const trainrt_trace *trace;
    const trainrt_plan *plan;
    file_tensor_source source;
    resolved_plan *resolved;
    wait_tracker *waits;
    tracked_tensor *tensors;
    trainrt_place *next_operand;
    dead_range *dead;
    int32_t dead_count;

    int32_t task; /* the one that is being resolved */
    memory_access *accesses;
    int32_t access_count;
} resolver;

static int64_t bytes_of(const resolver *self, int32_t tensor)
{
    return self->trace->tensors[tensor].bytes;
}

/* Such bytes take no room, and no task waits for them, since nothing writes them. */
static bool lies_in_its_file(const resolver *self, int32_t tensor, int64_t at)
{
    return self->source == FILES_IN_PLACE && self->trace->tensors[tensor].in_file &&
           at == file_tensor_at(tensor);
}

static void extend_tier(resolver *self, memory_tier tier, int64_t at, int64_t bytes)
{
    if (bytes > 0) {
        self->resolved->extent_bytes[tier] = size_max(self->resolved->extent_bytes[tier], at + bytes);
    }
}

/* ---- Dead bytes ---- */

static bool run_writes_at(const trainrt_plan *plan, int32_t index, int64_t at)
{
    const plan_task *task = &plan->tasks[index];
    for (int32_t i = 0; i < task->offset_count; i++) {
        if (plan->offsets[task->first_offset + i] == at) {
            return true;
        }
    }
    return false;
}

/* The tensor's copy in the arena will not be used again. Its bytes are dead after its last use, if all its
 * other uses are sure to have ended by then, and that use did not write a result in their place. */
static void retire_arena_copy(resolver *self, int32_t tensor)
{
    const tracked_tensor *tracked = &self->tensors[tensor];
    int64_t at = tracked->location.at[TIER_DEVICE];
    int32_t last = NO_TASK;
    for (task_queue queue = 0; queue < QUEUE_COUNT; queue++) {
        last = tracked->last_uses.on[queue] > last ? tracked->last_uses.on[queue] : last;
    }
    if (last != NO_TASK && (last == tracked->placed_by || !run_writes_at(self->plan, last, at)) &&
        waits_all_ended_by(self->waits, &tracked->last_uses, last)) {
        self->dead[self->dead_count++] = (dead_range){last, {at, bytes_of(self, tensor)}};
    }
}

static int compare_dead_ranges(const void *left, const void *right)
{
    return ((const dead_range *)left)->task - ((const dead_range *)right)->task;
}

static void give_dead_ranges_to_tasks(resolver *self)
{
    qsort(self->dead, (size_t)self->dead_count, sizeof *self->dead, compare_dead_ranges);
    for (int32_t i = 0; i < self->dead_count; i++) {
        device_task *task = &self->resolved->list.tasks[self->dead[i].task];
        self->resolved->dead[i] = self->dead[i].range;
        task->dead = task->dead_count++ == 0 ? &self->resolved->dead[i] : task->dead;
    }
}

/* ---- One task ---- */

static void add_access(resolver *self, memory_access access)
{
    extend_tier(self, access.tier, access.at, access.bytes);
    if (access.bytes > 0) {
        self->accesses[self->access_count++] = access;
    }
}

/* The task reads or writes the tensor's newest copy in a tier. Returns that copy's offset. */
static int64_t use_tensor(resolver *self, int32_t tensor, memory_tier tier, bool writes)
{
    tracked_tensor *tracked = &self->tensors[tensor];
    if (tier == TIER_DEVICE) {
        tracked->last_uses.on[task_kind_queue(self->plan->tasks[self->task].kind)] = self->task;
        tracked->written_by = writes ? self->task : tracked->written_by;
    }
    if (writes || !lies_in_its_file(self, tensor, tracked->location.at[tier])) {
        add_access(self, (memory_access){tier, writes, tracked->location.at[tier], bytes_of(self, tensor)});
    }
    return tracked->location.at[tier];
}

/* The task makes a new copy of the tensor in a tier. Returns `at`. */
static int64_t place_tensor(resolver *self, int32_t tensor, memory_tier tier, int64_t at)
{
    tracked_tensor *tracked = &self->tensors[tensor];
    if (tier == TIER_DEVICE) {
        retire_arena_copy(self, tensor);
        tracked->placed_by = self->task;
        tracked->last_uses = no_tasks();
    }
    tracked->location.at[tier] = at;
    return use_tensor(self, tensor, tier, true);
}

static void use_operands(resolver *self, tensor_list list, bool writes)
{
    for (int32_t i = 0; i < list.count; i++) {
        *self->next_operand++ =
            (trainrt_place){list.ids[i], use_tensor(self, list.ids[i], TIER_DEVICE, writes)};
    }
}

static device_task resolve_run(resolver *self, const plan_task *planned)
{
    const trace_op *op = &self->trace->ops[planned->index];
    use_operands(self, op->reads, false);
    use_operands(self, op->updates, true);
    for (int32_t i = 0; i < op->writes.count; i++) {
        int32_t tensor = op->writes.ids[i];
        int64_t at = self->plan->offsets[planned->first_offset + i];
        *self->next_operand++ = (trainrt_place){tensor, place_tensor(self, tensor, TIER_DEVICE, at)};
    }
    device_task task = {.kind = planned->kind, .name = op->name, .bytes = op->workspace_bytes};
    if (op->workspace_bytes > 0) {
        task.at[TIER_DEVICE] = planned->at;
        add_access(self, (memory_access){TIER_DEVICE, true, planned->at, op->workspace_bytes});
        self->dead[self->dead_count++] = (dead_range){self->task, {planned->at, op->workspace_bytes}};
    }
    return task;
}

static device_task resolve_copy(resolver *self, const plan_task *planned)
{
    const task_kind_traits *traits = &task_kinds[planned->kind];
    const trace_tensor *tensor = &self->trace->tensors[planned->index];
    int64_t from_at = use_tensor(self, planned->index, traits->from, false);
    int64_t to_at = place_tensor(self, planned->index, traits->to, planned->at);
    return device_task_copy(planned->kind, tensor->name, from_at, to_at, tensor->bytes);
}

/* ---- Between steps ---- */

static void start_from_layout(resolver *self)
{
    tensor_location *locations = self->resolved->locations;
    const plan_layout *layout = &self->plan->layout;
    for (int32_t tensor = 0; tensor < self->trace->tensor_count; tensor++) {
        bool is_in_place = self->source == FILES_IN_PLACE && self->trace->tensors[tensor].in_file;
        locations[tensor] = is_in_place
                                ? location_in(link_slowest_tier(&self->trace->link), file_tensor_at(tensor))
                                : location_nowhere();
    }
    for (memory_tier tier = 0; tier < TIER_COUNT; tier++) {
        for (int32_t i = 0; i < layout->counts[tier]; i++) {
            plan_place place = layout->places[tier][i];
            if (!lies_in_its_file(self, place.tensor, locations[place.tensor].at[tier])) {
                locations[place.tensor].at[tier] = place.at;
                extend_tier(self, tier, place.at, bytes_of(self, place.tensor));
            }
        }
    }
    for (int32_t tensor = 0; tensor < self->trace->tensor_count; tensor++) {
        self->tensors[tensor] = (tracked_tensor){locations[tensor], NO_TASK, NO_TASK, no_tasks()};
    }
}

/* An output is in the arena unless something was written over it there. Then it is in the slowest tier that
 * it was copied to. */
static tensor_location locate_output(const resolver *self, int32_t tensor)
{
    const tracked_tensor *tracked = &self->tensors[tensor];
    memory_access in_arena = {TIER_DEVICE, false, tracked->location.at[TIER_DEVICE], bytes_of(self, tensor)};
    bool is_intact = in_arena.bytes == 0 || waits_last_writer(self->waits, &in_arena) == tracked->written_by;
    memory_tier tier = is_intact ? TIER_DEVICE : location_slowest_tier(&tracked->location);
    return location_in(tier, tracked->location.at[tier]);
}

static bool is_overwritten(const resolver *self, int32_t tensor)
{
    const tensor_location *location = &self->resolved->locations[tensor];
    memory_tier tier = location_slowest_tier(location);
    memory_access range = {tier, false, location->at[tier], bytes_of(self, tensor)};
    return waits_last_writer(self->waits, &range) != NO_TASK;
}

static void finish_step(resolver *self)
{
    resolved_plan *resolved = self->resolved;
    resolved->overwritten_input = -1;
    for (int32_t tensor = 0; tensor < self->trace->tensor_count; tensor++) {
        trainrt_kind kind = self->trace->tensors[tensor].kind;
        if (kind == TRAINRT_INPUT && resolved->overwritten_input < 0 && is_overwritten(self, tensor)) {
            resolved->overwritten_input = tensor;
        }
        if (kind == TRAINRT_OUTPUT) {
            resolved->locations[tensor] = locate_output(self, tensor);
        } else if (resolved->locations[tensor].at[TIER_DEVICE] == NO_OFFSET) {
            retire_arena_copy(self, tensor);
        }
    }
    give_dead_ranges_to_tasks(self);
}

/* ---- The whole plan. These return false if memory is short. ---- */

static bool allocate(resolver *self)
{
    const trainrt_plan *plan = self->plan;
    int64_t operand_count = 0;
    int64_t most_accesses = 2; /* the two ends of a copy */
    for (int32_t i = 0; i < plan->task_count; i++) {
        if (!task_kind_copies(plan->tasks[i].kind)) {
            int64_t count = op_operand_count(&self->trace->ops[plan->tasks[i].index]);
            operand_count += count;
            most_accesses = size_max(most_accesses, count + 1); /* with the workspace */
        }
    }
    /* Each copy in the arena dies at most once, and so does each workspace. */
    int64_t most_dead = (int64_t)plan->layout.counts[TIER_DEVICE] + plan->offset_count + plan->task_count;
    resolved_plan *resolved = self->resolved;
    resolved->list = (task_list){NEW_ARRAY(device_task, plan->task_count), plan->task_count};
    resolved->operands = self->next_operand = NEW_ARRAY(trainrt_place, operand_count);
    resolved->locations = NEW_ARRAY(tensor_location, self->trace->tensor_count);
    resolved->dead = NEW_ARRAY(arena_range, most_dead);
    self->waits = waits_create(plan->task_count);
    self->tensors = NEW_ARRAY(tracked_tensor, self->trace->tensor_count);
    self->accesses = NEW_ARRAY(memory_access, most_accesses);
    self->dead = NEW_ARRAY(dead_range, most_dead);
    return resolved->list.tasks != NULL && resolved->operands != NULL && resolved->locations != NULL &&
           resolved->dead != NULL && self->waits != NULL && self->tensors != NULL && self->accesses != NULL &&
           self->dead != NULL;
}

static bool resolve_tasks(resolver *self)
{
    task_list *list = &self->resolved->list;
    start_from_layout(self);
    for (self->task = 0; self->task < list->task_count; self->task++) {
        const plan_task *planned = &self->plan->tasks[self->task];
        self->access_count = 0;
        list->tasks[self->task] =
            task_kind_copies(planned->kind) ? resolve_copy(self, planned) : resolve_run(self, planned);
        if (!waits_add(self->waits, list, self->task, self->accesses, self->access_count)) {
            return false;
        }
    }
    finish_step(self);
    return true;
}

trainrt_status plan_resolve(const trainrt_trace *trace, const trainrt_plan *plan, file_tensor_source source,
                            resolved_plan *resolved, trainrt_error *error)
{
    resolver self = {.trace = trace, .plan = plan, .source = source, .resolved = resolved};
    bool is_done = allocate(&self) && resolve_tasks(&self);
    waits_destroy(self.waits);
    memory_free(self.tensors);
    memory_free(self.accesses);
    memory_free(self.dead);
    return is_done ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

void resolved_plan_release(resolved_plan *resolved)
{
    memory_free(resolved->list.tasks);
    memory_free(resolved->operands);
    memory_free(resolved->locations);
    memory_free(resolved->dead);
}
