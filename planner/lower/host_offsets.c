/* State that lives on the host is always copied to its place in the layout. Every other copy on the host
 * is a block to pack, which lasts from the task that writes it to the last that reads it. */
#include "planner/lower/host_offsets.h"

#include "base/memory.h"
#include "base/size.h"
#include "planner/lower/pack/pack.h"

/* For the second, harder packing, when the first is over the host's budget. Not tuned. */
enum { PACK_WORK_PER_BLOCK = 20000, MOST_PACK_WORK = 50000000 };

typedef struct {
    const planning_problem *problem;
    trainrt_plan *plan;
    int64_t *layout_offsets;
    bool *resident;
    bool *fetched;
    int32_t *latest_blocks; /* by tensor */
    int32_t *tasks;         /* by block: the task that writes it */
    pack_block *blocks;
    int64_t top;
    bool needs_disk;
} host_placer;

static void add_to_layout(host_placer *self, int32_t tensor, int64_t at)
{
    plan_layout *layout = &self->plan->layout;
    layout->places[TIER_HOST][layout->counts[TIER_HOST]++] = (plan_place){tensor, at};
    self->layout_offsets[tensor] = at;
    self->top = size_max(self->top, at + self->problem->tensors[tensor].bytes);
}

static void lay_out_host(host_placer *self)
{
    const planning_problem *problem = self->problem;
    for (int32_t i = 0; i < self->plan->layout.counts[TIER_DEVICE]; i++) {
        self->resident[self->plan->layout.places[TIER_DEVICE][i].tensor] = true;
    }
    for (int32_t i = 0; i < self->plan->task_count; i++) {
        if (task_kinds[self->plan->tasks[i].kind].from == TIER_HOST) {
            self->fetched[self->plan->tasks[i].index] = true;
        }
    }
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        self->layout_offsets[tensor] = NO_OFFSET;
        self->latest_blocks[tensor] = NONE;
        if (problem->trace->tensors[tensor].kind == TRAINRT_INPUT) {
            add_to_layout(self, tensor, self->top);
        }
    }
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        const tensor_facts *facts = &problem->tensors[tensor];
        if (facts->fixed.at[TIER_HOST] != NO_OFFSET) {
            add_to_layout(self, tensor, facts->fixed.at[TIER_HOST]);
        } else if (facts->is_state && !trace_is_own_file(problem->trace, tensor, TIER_HOST) &&
                   (!self->resident[tensor] || (facts->has_host_copy && self->fetched[tensor]))) {
            add_to_layout(self, tensor, self->top);
            self->needs_disk |= problem_fixes_on_disk(problem, tensor);
        }
    }
}

static int32_t list_blocks(host_placer *self)
{
    int32_t count = 0;
    for (int32_t i = 0; i < self->plan->task_count; i++) {
        plan_task *task = &self->plan->tasks[i];
        bool writes_host = task_kinds[task->kind].to == TIER_HOST;
        if (!writes_host && task_kinds[task->kind].from != TIER_HOST) {
            continue;
        }
        const tensor_facts *tensor = &self->problem->tensors[task->index];
        if (writes_host && tensor->is_state && self->layout_offsets[task->index] != NO_OFFSET) {
            task->at = self->layout_offsets[task->index];
        } else if (writes_host) {
            self->latest_blocks[task->index] = count;
            self->tasks[count] = i;
            self->blocks[count++] = (pack_block){.start = i, .end = i + 1, .bytes = tensor->bytes};
        } else if (self->latest_blocks[task->index] != NONE) {
            self->blocks[self->latest_blocks[task->index]].end = i + 1;
        }
    }
    for (int32_t tensor = 0; tensor < self->problem->tensor_count; tensor++) {
        if (self->problem->trace->tensors[tensor].kind == TRAINRT_OUTPUT &&
            self->latest_blocks[tensor] != NONE) {
            self->blocks[self->latest_blocks[tensor]].end = self->plan->task_count;
        }
    }
    return count;
}

/* A copy out that reuses bytes waits for the last copy in from them. So while there is room, a block lasts
 * until the run that needs its last copy in, by when that has surely ended. */
static void extend_to_uses(const host_placer *self, pack_block *blocks, int32_t count)
{
    const trainrt_plan *plan = self->plan;
    for (int32_t i = 0; i < count; i++) {
        int32_t tensor = plan->tasks[self->tasks[i]].index;
        for (bool used = false; !used && blocks[i].end < plan->task_count; blocks[i].end++) {
            const plan_task *task = &plan->tasks[blocks[i].end];
            const trace_op *op = task->kind == TASK_RUN ? &self->problem->trace->ops[task->index] : NULL;
            used = op && (tensor_list_has(op->reads, tensor) || tensor_list_has(op->updates, tensor));
        }
    }
}

static bool place_copies(host_placer *self, int64_t *work)
{
    int32_t count = list_blocks(self);
    pack_job job = {
        .blocks = self->blocks, .block_count = count, .alignment = self->problem->trace->alignment};
    extend_to_uses(self, self->blocks, count);
    if (!pack_blocks(&job)) {
        return false;
    }
    *work += job.work;
    if (self->top + job.height_bytes > self->problem->budget_bytes[TIER_HOST]) {
        for (int32_t tensor = 0; tensor < self->problem->tensor_count; tensor++) {
            self->latest_blocks[tensor] = NONE;
        }
        list_blocks(self);
        job.capacity_bytes =
            (self->problem->budget_bytes[TIER_HOST] - self->top) / job.alignment * job.alignment;
        job.work_limit = size_min((int64_t)count * PACK_WORK_PER_BLOCK, MOST_PACK_WORK);
        if (!pack_blocks(&job)) {
            return false;
        }
        *work += job.work;
    }
    for (int32_t i = 0; i < count; i++) {
        self->plan->tasks[self->tasks[i]].at = self->top + self->blocks[i].at;
    }
    self->plan->has_host_addresses = true;
    self->plan->budget_bytes[TIER_HOST] = self->top + job.height_bytes;
    return true;
}

bool assign_host_offsets(const planning_problem *problem, trainrt_plan *plan, int64_t *work)
{
    array_pool pool = {0};
    host_placer self = {
        .problem = problem,
        .plan = plan,
        .layout_offsets = TAKE(&pool, int64_t, problem->tensor_count),
        .resident = TAKE(&pool, bool, problem->tensor_count),
        .fetched = TAKE(&pool, bool, problem->tensor_count),
        .latest_blocks = TAKE(&pool, int32_t, problem->tensor_count),
        .tasks = TAKE(&pool, int32_t, plan->task_count),
        .blocks = TAKE(&pool, pack_block, plan->task_count),
    };
    plan->layout.places[TIER_HOST] = NEW_ARRAY(plan_place, problem->ops[problem->opening_op].operand_count);
    bool done = !pool.failed && plan->layout.places[TIER_HOST];
    if (done) {
        lay_out_host(&self);
        bool is_hopeless = self.needs_disk || (link_has_disk(&problem->trace->link) &&
                                               self.top > problem->budget_bytes[TIER_HOST]);
        plan->budget_bytes[TIER_HOST] = self.needs_disk ? INT64_MAX : self.top;
        done = is_hopeless || place_copies(&self, work);
    }
    pool_release(&pool);
    return done;
}

bool place_own_files(const planning_problem *problem, trainrt_plan *plan)
{
    memory_tier slowest = link_slowest_tier(&problem->trace->link);
    plan_layout *layout = &plan->layout;
    bool *needs_no_place = NEW_ARRAY(bool, problem->tensor_count);
    if (layout->places[slowest] == NULL) {
        layout->places[slowest] = NEW_ARRAY(plan_place, problem->ops[problem->opening_op].operand_count);
    }
    bool has_memory = needs_no_place != NULL && layout->places[slowest] != NULL;
    for (memory_tier tier = 0; has_memory && tier < slowest; tier++) {
        for (int32_t i = 0; i < layout->counts[tier]; i++) {
            needs_no_place[layout->places[tier][i].tensor] = true;
        }
    }
    for (int32_t i = 0; has_memory && i < plan->task_count; i++) {
        if (task_kinds[plan->tasks[i].kind].from == slowest) {
            needs_no_place[plan->tasks[i].index] = false;
        }
    }
    for (int32_t tensor = 0; has_memory && tensor < problem->tensor_count; tensor++) {
        if (problem->tensors[tensor].in_file && !needs_no_place[tensor]) {
            layout->places[slowest][layout->counts[slowest]++] =
                (plan_place){tensor, plan->budget_bytes[slowest]};
            plan->budget_bytes[slowest] += problem->tensors[tensor].bytes;
        }
    }
    memory_free(needs_no_place);
    return has_memory;
}
