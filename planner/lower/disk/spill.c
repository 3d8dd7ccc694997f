/* Merges the ring's reads and writes into a plan, and lays out the disk: first the homes of state, and above
 * them a packing of the stays that were written. */
#include "planner/lower/disk/spill.h"

#include "base/memory.h"
#include "planner/lower/disk/ring.h"

typedef struct {
    const planning_problem *problem;
    trainrt_plan *plan;
    host_traffic traffic;
    host_division division;
    disk_traffic disk;
    int64_t *disk_homes; /* by tensor */
} spiller;

static bool lay_out(spiller *self)
{
    const planning_problem *problem = self->problem;
    plan_layout *layout = &self->plan->layout;
    for (memory_tier tier = TIER_HOST; tier <= TIER_DISK; tier++) {
        memory_free(layout->places[tier]);
        layout->places[tier] = NEW_ARRAY(plan_place, problem->ops[problem->opening_op].operand_count);
        layout->counts[tier] = 0;
    }
    if (layout->places[TIER_HOST] == NULL || layout->places[TIER_DISK] == NULL) {
        return false;
    }
    int64_t top = 0;
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        const tensor_facts *facts = &problem->tensors[tensor];
        int64_t host_at = self->division.home_offsets[tensor];
        int64_t *disk_at = &self->disk_homes[tensor];
        *disk_at = facts->fixed.at[TIER_DISK];
        if (host_at != NO_OFFSET) {
            layout->places[TIER_HOST][layout->counts[TIER_HOST]++] = (plan_place){tensor, host_at};
        } else if (self->traffic.has_home[tensor] && *disk_at == NO_OFFSET && !facts->in_file) {
            *disk_at = size_round_up(top, disk_alignment(problem, facts->bytes));
        }
        if (*disk_at != NO_OFFSET) {
            layout->places[TIER_DISK][layout->counts[TIER_DISK]++] = (plan_place){tensor, *disk_at};
            top = size_max(top, *disk_at + facts->bytes);
        }
    }
    self->plan->budget_bytes[TIER_DISK] = top;
    return true;
}

/* A stay is written at most once, and holds its bytes of the disk until its last copy in. */
static bool place_writes(spiller *self, array_pool *pool, int64_t *work)
{
    pack_job job = {.blocks = TAKE(pool, pack_block, self->disk.task_count),
                    .alignment = self->problem->trace->alignment};
    for (int32_t i = 0; !pool->failed && i < self->disk.task_count; i++) {
        const disk_task *task = &self->disk.tasks[i];
        int32_t stay = task->kind == TASK_WRITE ? self->traffic.copies[task->after].stay : NONE;
        if (stay != NONE) {
            job.blocks[job.block_count] = self->traffic.stays[stay];
            job.blocks[job.block_count++].start = task->before;
        }
    }
    for (int32_t i = 0; i < job.block_count; i++) {
        job.alignment = size_max(job.alignment, disk_alignment(self->problem, job.blocks[i].bytes));
    }
    for (int32_t i = 0; i < job.block_count; i++) {
        job.blocks[i].bytes = size_round_up(job.blocks[i].bytes, job.alignment);
    }
    if (pool->failed || !pack_blocks(&job)) {
        return false;
    }
    int64_t *top = &self->plan->budget_bytes[TIER_DISK];
    *top = size_round_up(*top, job.alignment);
    *work += job.work;
    const pack_block *next = job.blocks;
    for (int32_t i = 0; i < self->disk.task_count; i++) {
        disk_task *task = &self->disk.tasks[i];
        if (task->kind == TASK_WRITE) {
            bool has_home = self->traffic.copies[task->after].stay == NONE;
            task->at = has_home ? self->disk_homes[task->tensor] : *top + next++->at;
        }
    }
    *top += job.height_bytes;
    return true;
}

/* Works from the end, so that each task moves once. */
static bool merge_tasks(spiller *self)
{
    trainrt_plan *plan = self->plan;
    int32_t from = plan->task_count;
    if (!RESERVE(plan->tasks, plan->task_capacity, plan->task_count + self->disk.task_count)) {
        return false;
    }
    plan->task_count += self->disk.task_count;
    for (int32_t i = 0; i < self->traffic.copy_count; i++) {
        if (self->traffic.copies[i].is_out) {
            plan->tasks[self->traffic.copies[i].position].at = self->disk.offsets[i];
        }
    }
    for (int32_t i = self->disk.task_count - 1; i >= 0; i--) {
        const disk_task *task = &self->disk.tasks[i];
        while (task->before < self->traffic.copy_count &&
               from > self->traffic.copies[task->before].position) {
            from--;
            plan->tasks[from + i + 1] = plan->tasks[from];
        }
        plan->tasks[from + i] = (plan_task){.kind = task->kind, .index = task->tensor, .at = task->at};
    }
    return true;
}

bool spill_to_disk(const planning_problem *problem, trainrt_plan *plan, int64_t *work)
{
    array_pool pool = {0};
    spiller self = {
        .problem = problem, .plan = plan, .disk_homes = TAKE(&pool, int64_t, problem->tensor_count)};
    self.traffic = traffic_of_plan(problem, plan, &pool);
    self.division = divide_host(&self.traffic, &pool, work);
    bool fits = self.division.least_bytes <= problem->budget_bytes[TIER_HOST];
    plan->budget_bytes[TIER_HOST] = fits ? self.division.ring_end : self.division.least_bytes;
    bool done = !pool.failed;
    if (done && fits) {
        self.disk = stream_through_ring(&self.traffic, &self.division, &pool);
        done = !pool.failed && lay_out(&self) && place_writes(&self, &pool, work) && merge_tasks(&self);
        plan->has_host_addresses = true;
    }
    pool_release(&pool);
    return done;
}
