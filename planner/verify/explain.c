/* Choices are read off the finished plan, whatever made it. A reason gives the figures that the choice was
 * weighed by: the bytes freed and for how long, the tier that they wait in, and the cost of each way to get
 * them back. */
#include "planner/verify/explain.h"

#include <string.h>

#include "base/memory.h"

/* A reason quotes no more of a name. */
enum { LONGEST_NAME = 100 };

typedef struct {
    double used_at; /* by the compute clock: the end of its last use */
    double longest_idle_seconds;
    int32_t last_reader; /* the last task to be the first run of an op that uses it */
    int32_t return_task; /* that has brought it back since its last use, or NONE */
    int32_t store_task;  /* of a copy out since its last use, or NONE */
    memory_tier home;    /* the fastest that the layout lists; TIER_COUNT if none does */
    bool was_used;
    bool has_choice;
    bool was_written;    /* to the disk, since its last use */
    bool was_read;       /* from the disk, since it was last copied in or out */
    bool came_from_disk; /* when it was last copied in */
} tensor_history;

typedef struct {
    const planning_problem *problem;
    bool has_rule;
    bool uses_disk;
    trainrt_plan *plan;
    tensor_history *histories;
    int32_t *name_offsets; /* by op: in the plan's names, or 0 until a reason names it */
    bool *has_run;
    double clock;
    bool out_of_memory;
} explainer;

/* Returns the name's offset. */
static int32_t add_name(explainer *self, const char *name)
{
    trainrt_plan *plan = self->plan;
    int32_t offset = plan->name_bytes;
    size_t length = strnlen(name, LONGEST_NAME);
    if (!RESERVE(plan->names, plan->name_capacity, (int64_t)offset + (int64_t)length + 1)) {
        self->out_of_memory = true;
        return 0;
    }
    memcpy(plan->names + offset, name, length);
    plan->name_bytes += (int32_t)length + 1;
    return offset;
}

/* The op past the last stands for the end of the step. */
static int32_t name_of(explainer *self, int32_t op)
{
    const trainrt_trace *trace = self->problem->trace;
    if (self->name_offsets[op] == 0) {
        self->name_offsets[op] =
            add_name(self, op < trace->op_count ? trace->ops[op].name : "the end of the step");
    }
    return self->name_offsets[op];
}

static float copy_seconds(const explainer *self, task_kind kind, int32_t tensor)
{
    return (float)problem_copy_seconds(self->problem, kind, tensor);
}

static void weigh_swap(const explainer *self, int32_t tensor, reason_figures *reason)
{
    if (self->problem->tensors[tensor].may_swap) {
        reason->link_seconds = copy_seconds(self, TASK_OUT, tensor) + copy_seconds(self, TASK_IN, tensor);
        reason->remarks |= REMARK_SWAP_COST;
    }
}

static void weigh_replay(const explainer *self, int32_t tensor, reason_figures *reason)
{
    const tensor_facts *facts = &self->problem->tensors[tensor];
    if (facts->may_replay) {
        const op_facts *producer = &self->problem->ops[facts->producers[0]];
        reason->replay_seconds = (float)producer->seconds;
        reason->remarks |= producer->may_replay ? REMARK_REPLAY_COST : REMARK_RUNS_ONCE;
    }
}

static reason_refuge refuge_in(const explainer *self, int32_t tensor, memory_tier tier)
{
    if (tier == TIER_COUNT || trace_is_own_file(self->problem->trace, tensor, tier)) {
        return self->problem->trace->tensors[tensor].in_file ? WAITS_IN_FILE : WAITS_ON_HOST;
    }
    return tier == TIER_DISK ? WAITS_ON_DISK : WAITS_ON_HOST;
}

/* Says where a swapped tensor has waited and, if the plan has a disk, what that costs or saves there. */
static void weigh_refuge(const explainer *self, int32_t tensor, reason_figures *reason)
{
    const tensor_history *history = &self->histories[tensor];
    const trace_tensor *described = &self->problem->trace->tensors[tensor];
    reason->refuge = (uint8_t)refuge_in(self, tensor, history->came_from_disk ? TIER_DISK : TIER_HOST);
    if (!self->uses_disk) {
        return;
    }
    bool writes = history->came_from_disk ? history->was_written : history->store_task != NONE;
    reason->disk_seconds =
        copy_seconds(self, TASK_READ, tensor) + (writes ? copy_seconds(self, TASK_WRITE, tensor) : 0);
    int64_t spare_bytes = self->problem->budget_bytes[TIER_HOST] - self->plan->cost.peak_bytes[TIER_HOST];
    if (!history->came_from_disk) {
        reason->remarks |= REMARK_SPARES_DISK;
    } else if (described->bytes > spare_bytes) {
        reason->remarks |= REMARK_HOST_IS_FULL;
    }
}

/* Adds the choice to the plan, with who decided. */
static void conclude(explainer *self, int32_t tensor, planner_decision decision, int32_t task,
                     reason_figures reason)
{
    if (self->problem->tensors[tensor].overridden) {
        reason.remarks |= REMARK_OVERRIDE;
    } else if (self->has_rule && decision != DECISION_KEEP) {
        reason.remarks |= REMARK_RULE;
    }
    reason.bytes = self->problem->trace->tensors[tensor].bytes;
    plan_choice choice = {.tensor = tensor, .decision = decision, .task = task, .figures = reason};
    self->out_of_memory |= !plan_add_choice(self->plan, choice);
    self->histories[tensor].has_choice = true;
}

static void explain_swap(explainer *self, int32_t tensor, int32_t next_op)
{
    const tensor_history *history = &self->histories[tensor];
    reason_figures reason = {.opening = REASON_SWAPPED_UNCHANGED,
                             .idle_seconds = (float)(self->clock - history->used_at),
                             .link_seconds = copy_seconds(self, TASK_IN, tensor),
                             .next_op = name_of(self, next_op)};
    if (!history->was_used && history->home != TIER_DEVICE) {
        reason.opening = REASON_STARTS_AWAY;
    } else if (history->store_task != NONE) {
        reason.opening = REASON_SWAPPED;
        reason.link_seconds += copy_seconds(self, TASK_OUT, tensor);
    }
    weigh_refuge(self, tensor, &reason);
    weigh_replay(self, tensor, &reason);
    conclude(self, tensor, DECISION_SWAP, history->return_task, reason);
}

static void explain_replay(explainer *self, int32_t tensor, int32_t next_op, int32_t task)
{
    const tensor_history *history = &self->histories[tensor];
    int32_t producer = self->plan->tasks[history->return_task].index;
    double seconds = self->problem->trace->ops[producer].seconds;
    reason_figures reason = {.opening = history->last_reader < task ? REASON_FEEDS_REPLAY : REASON_RECOMPUTED,
                             .idle_seconds = (float)later(self->clock - history->used_at - seconds, 0),
                             .replay_seconds = (float)seconds,
                             .next_op = name_of(self, next_op),
                             .producer = name_of(self, producer)};
    weigh_swap(self, tensor, &reason);
    conclude(self, tensor, DECISION_RECOMPUTE, history->return_task, reason);
}

/* A tensor is needed: explain how it came to be here. The first copy of an input is no choice. */
static void explain_arrival(explainer *self, int32_t tensor, int32_t next_op, int32_t task)
{
    tensor_history *history = &self->histories[tensor];
    bool is_new_input = !history->was_used && !self->problem->tensors[tensor].is_state;
    if (history->return_task == NONE) {
        history->longest_idle_seconds = later(history->longest_idle_seconds, self->clock - history->used_at);
    } else if (self->plan->tasks[history->return_task].kind == TASK_RUN) {
        explain_replay(self, tensor, next_op, task);
    } else if (!is_new_input) {
        explain_swap(self, tensor, next_op);
    }
}

static void follow_run(explainer *self, int32_t task)
{
    int32_t op = self->plan->tasks[task].index;
    const op_facts *facts = &self->problem->ops[op];
    for (int32_t i = 0; i < facts->operand_count; i++) {
        int32_t tensor = facts->operands[i].tensor;
        tensor_history *history = &self->histories[tensor];
        if (facts->operands[i].needs == NONE && history->was_used) {
            history->return_task = task;
            continue;
        }
        if (facts->operands[i].needs != NONE) {
            explain_arrival(self, tensor, op, task);
        }
        history->was_used = true;
        history->was_written = false;
        history->used_at = self->clock + facts->seconds;
        history->return_task = history->store_task = NONE;
    }
    self->clock += facts->seconds;
}

static void follow_copy(explainer *self, int32_t task)
{
    task_kind kind = self->plan->tasks[task].kind;
    tensor_history *history = &self->histories[self->plan->tasks[task].index];
    if (kind == TASK_WRITE) {
        history->was_written = true;
        return;
    }
    if (kind == TASK_IN) {
        history->return_task = task;
        history->came_from_disk = history->was_read;
    } else if (kind == TASK_OUT) {
        history->store_task = task;
    }
    history->was_read = kind == TASK_READ;
}

static void explain_end(explainer *self, int32_t tensor)
{
    const tensor_history *history = &self->histories[tensor];
    bool is_state = self->problem->tensors[tensor].is_state;
    if (history->home == TIER_DEVICE) {
        explain_arrival(self, tensor, self->problem->op_count, self->plan->task_count);
    } else if (!history->has_choice && (is_state || history->store_task != NONE)) {
        memory_tier tier = history->was_written && !is_state ? TIER_DISK : history->home;
        conclude(self, tensor, DECISION_SWAP, history->store_task,
                 (reason_figures){.opening = is_state ? REASON_STAYS_AWAY : REASON_ENDS_AWAY,
                                  .refuge = (uint8_t)refuge_in(self, tensor, tier)});
    }
}

static void explain_keep(explainer *self, int32_t tensor, bool under_pressure)
{
    reason_figures reason = {.opening = under_pressure ? REASON_KEPT : REASON_ROOM_FOR_ALL,
                             .idle_seconds = (float)self->histories[tensor].longest_idle_seconds};
    if (under_pressure) {
        weigh_swap(self, tensor, &reason);
        weigh_replay(self, tensor, &reason);
    }
    conclude(self, tensor, DECISION_KEEP, NONE, reason);
}

/* Returns the most choices that there can be: one for each tensor and each time that one comes back. */
static int64_t begin_histories(explainer *self)
{
    const trainrt_plan *plan = self->plan;
    int64_t most_choices = self->problem->tensor_count;
    for (int32_t tensor = 0; tensor < self->problem->tensor_count; tensor++) {
        self->histories[tensor] =
            (tensor_history){.return_task = NONE, .store_task = NONE, .home = TIER_COUNT};
    }
    for (int tier = TIER_COUNT - 1; tier >= 0; tier--) {
        for (int32_t i = 0; i < plan->layout.counts[tier]; i++) {
            self->histories[plan->layout.places[tier][i].tensor].home = (memory_tier)tier;
        }
    }
    for (int32_t task = 0; task < plan->task_count; task++) {
        int32_t op = plan->tasks[task].index;
        if (plan->tasks[task].kind != TASK_RUN || self->has_run[op]) {
            most_choices += plan->tasks[task].kind == TASK_IN ? 1 : plan->tasks[task].offset_count;
            continue;
        }
        self->has_run[op] = true;
        for (int32_t i = 0; i < self->problem->ops[op].operand_count; i++) {
            self->histories[self->problem->ops[op].operands[i].tensor].last_reader = task;
        }
    }
    return most_choices;
}

static void explain_all(explainer *self)
{
    const trainrt_plan *plan = self->plan;
    for (int32_t task = 0; task < plan->task_count; task++) {
        if (task_kind_copies(plan->tasks[task].kind)) {
            follow_copy(self, task);
        } else {
            follow_run(self, task);
        }
    }
    for (int32_t tensor = 0; tensor < self->problem->tensor_count; tensor++) {
        explain_end(self, tensor);
    }
    bool under_pressure = plan->choice_count > 0;
    for (int32_t tensor = 0; tensor < self->problem->tensor_count; tensor++) {
        if (!self->histories[tensor].has_choice && self->histories[tensor].longest_idle_seconds > 0) {
            explain_keep(self, tensor, under_pressure);
        }
    }
}

bool explain_plan(const planning_problem *problem, const char *rule, trainrt_plan *plan)
{
    array_pool pool = {0};
    explainer self = {
        .problem = problem,
        .has_rule = rule != NULL,
        .uses_disk = plan_uses_disk(plan),
        .plan = plan,
        .histories = TAKE(&pool, tensor_history, problem->tensor_count),
        .name_offsets = TAKE(&pool, int32_t, problem->op_count + 1),
        .has_run = TAKE(&pool, bool, problem->op_count),
    };
    int64_t most_choices = pool.failed ? 0 : begin_histories(&self);
    self.out_of_memory = pool.failed || !RESERVE(plan->choices, plan->choice_capacity, most_choices);
    if (!self.out_of_memory) {
        add_name(&self, rule ? rule : "");
        explain_all(&self);
    }
    pool_release(&pool);
    return !self.out_of_memory;
}
