/* Dynamic Tensor Rematerialization. When memory is full, drop the tensor with the least
 * (its cost + the cost of its dropped neighbours) / (bytes x time since its last use), and replay on demand.
 * Dropped neighbours are tracked as equivalence classes, which merge but never split. */
#include "planner/policies/policy.h"

#include <math.h>

#include "base/memory.h"

/* A tensor under 1% of the mean size is never dropped, since scoring it costs more than it
 * can free. Not tuned. */
enum { SMALL_TENSOR_DIVISOR = 100 };
/* Keeps the score of a tensor that has just been used from dividing by zero. */
#define LEAST_STALENESS_SECONDS 1e-12

typedef struct {
    int32_t version; /* NONE while it is not in memory */
    int32_t slot;    /* in `droppable` */
    int32_t locks;
    int32_t last_op; /* the last op of the trace to need it */
    int32_t expires; /* the op after which it cannot be made again, since its sources have changed */
    int32_t group;   /* while it is dropped */
    int32_t first_reader;
    double used_at;
} tensor_record;

typedef struct {
    int32_t parent;
    int32_t visit;
    double seconds;
} dropped_group;

typedef struct {
    int32_t op;
    int32_t next;
} reader;

typedef struct {
    const planning_problem *problem;
    run_schedule *schedule;
    tensor_record *tensors;
    reader *readers;
    int32_t *droppable;
    dropped_group *groups;
    int32_t droppable_count;
    int32_t group_count;
    int32_t group_capacity;
    int32_t visit;
    int32_t op; /* of the trace, for whose sake all that runs now is run */
    int64_t free_bytes;
    int64_t small_bytes; /* tensors under this size are not worth scoring */
    int64_t work;
    double clock;
} dtr_runtime;

static int32_t root_of(const dtr_runtime *self, int32_t group)
{
    while (self->groups[group].parent != group) {
        group = self->groups[group].parent = self->groups[self->groups[group].parent].parent;
    }
    return group;
}

static double own_seconds(const dtr_runtime *self, int32_t tensor)
{
    return self->problem->ops[self->problem->tensors[tensor].producers[0]].seconds;
}

/* Returns the seconds of the groups that an op's dropped inputs, or outputs, belong to. Unless `into` is
 * NONE, it also merges those groups into that one. */
static double visit_op(dtr_runtime *self, int32_t op, bool outputs, int32_t into)
{
    const op_facts *facts = &self->problem->ops[op];
    double seconds = 0;
    self->work += WORK_DTR_OPERAND * facts->operand_count;
    for (int32_t i = 0; i < facts->operand_count; i++) {
        int32_t group = self->tensors[facts->operands[i].tensor].group;
        if ((facts->operands[i].needs == NONE) != outputs || group == NONE) {
            continue;
        }
        dropped_group *root = &self->groups[root_of(self, group)];
        seconds += root->visit == self->visit ? 0 : root->seconds;
        root->visit = self->visit;
        root->parent = into == NONE ? root->parent : into;
    }
    return seconds;
}

static double neighbourhood_seconds(dtr_runtime *self, int32_t tensor, int32_t into)
{
    double seconds = own_seconds(self, tensor);
    seconds += visit_op(self, self->problem->tensors[tensor].producers[0], false, into);
    for (int32_t i = self->tensors[tensor].first_reader; i != NONE && self->readers[i].op <= self->op;
         i = self->readers[i].next) {
        seconds += visit_op(self, self->readers[i].op, true, into);
    }
    return seconds;
}

static void drop(dtr_runtime *self, int32_t tensor)
{
    tensor_record *record = &self->tensors[tensor];
    self->free_bytes += self->problem->tensors[tensor].bytes;
    record->version = NONE;
    if (record->slot != NONE) {
        int32_t moved = self->droppable[record->slot] = self->droppable[--self->droppable_count];
        self->tensors[moved].slot = record->slot;
        record->slot = NONE;
    }
    if (!RESERVE(self->groups, self->group_capacity, self->group_count + 1)) {
        self->schedule->failed = true;
        return;
    }
    int32_t group = self->group_count++;
    self->groups[group] = (dropped_group){.parent = group, .visit = ++self->visit};
    self->groups[group].seconds = neighbourhood_seconds(self, tensor, group);
    record->group = group;
}

static bool make_room(dtr_runtime *self, int64_t bytes)
{
    while (self->free_bytes < bytes) {
        int32_t best = NONE;
        double best_score = HUGE_VAL;
        self->work += WORK_DTR_CANDIDATE * self->droppable_count;
        for (int32_t i = 0; i < self->droppable_count; i++) {
            int32_t tensor = self->droppable[i];
            const tensor_record *record = &self->tensors[tensor];
            double weight = (double)self->problem->tensors[tensor].bytes *
                            (self->clock - record->used_at + LEAST_STALENESS_SECONDS);
            if (record->locks == 0 && own_seconds(self, tensor) < best_score * weight) {
                self->visit++;
                double score = neighbourhood_seconds(self, tensor, NONE) / weight;
                best = score < best_score ? tensor : best;
                best_score = earlier(score, best_score);
            }
        }
        if (best == NONE) {
            return false;
        }
        drop(self, best);
    }
    return true;
}

static void admit(dtr_runtime *self, int32_t tensor)
{
    tensor_record *record = &self->tensors[tensor];
    const tensor_facts *facts = &self->problem->tensors[tensor];
    self->free_bytes -= facts->bytes;
    if (record->group != NONE) {
        self->groups[root_of(self, record->group)].seconds -= own_seconds(self, tensor);
        record->group = NONE;
    }
    if (facts->may_replay && facts->bytes > self->small_bytes && record->expires >= record->last_op) {
        record->slot = self->droppable_count;
        self->droppable[self->droppable_count++] = tensor;
    }
}

static bool perform(dtr_runtime *self, int32_t op, int32_t depth);

static bool provide(dtr_runtime *self, int32_t tensor, int32_t version, int32_t depth)
{
    const tensor_record *record = &self->tensors[tensor];
    if (record->version == version) {
        return true;
    }
    int32_t producer = self->problem->tensors[tensor].producers[version];
    return self->problem->ops[producer].may_replay && perform(self, producer, depth + 1);
}

/* What the rest of the trace does not need is dropped at once, unless it could not be made again. */
static void drop_if_dead(dtr_runtime *self, int32_t tensor, int32_t next_op)
{
    const tensor_record *record = &self->tensors[tensor];
    if (record->version != NONE && record->locks == 0 && record->last_op < next_op &&
        self->problem->tensors[tensor].residency == RESIDENCY_TRANSIENT) {
        drop(self, tensor);
    }
}

static bool perform(dtr_runtime *self, int32_t op, int32_t depth)
{
    const op_facts *facts = &self->problem->ops[op];
    int64_t new_bytes = facts->workspace_bytes;
    if (depth > DEEPEST_REPLAY || self->schedule->failed ||
        self->schedule->run_count > MOST_RUNS_PER_OP * (int64_t)self->problem->op_count) {
        return false;
    }
    for (int32_t i = 0; i < facts->operand_count; i++) {
        tensor_access used = facts->operands[i];
        if (used.needs != NONE && !provide(self, used.tensor, used.needs, depth)) {
            return false;
        }
        self->tensors[used.tensor].locks++;
        bool absent = self->tensors[used.tensor].version == NONE && op != self->problem->closing_op;
        new_bytes += absent ? self->problem->tensors[used.tensor].bytes : 0;
    }
    if (!make_room(self, new_bytes)) {
        return false;
    }
    self->clock += facts->seconds;
    for (int32_t i = 0; i < facts->operand_count; i++) {
        tensor_access used = facts->operands[i];
        tensor_record *record = &self->tensors[used.tensor];
        if (used.needs != NONE && record->version != used.needs) {
            return false;
        }
        if (record->version == NONE) {
            admit(self, used.tensor);
        }
        record->version = used.leaves;
        record->used_at = self->clock;
        record->locks--;
    }
    if (op != self->problem->closing_op) {
        schedule_add(self->schedule, op);
    }
    for (int32_t i = 0; depth == 0 && i < facts->operand_count; i++) {
        drop_if_dead(self, facts->operands[i].tensor, op + 1);
    }
    return true;
}

/* Finds until which op each tensor can be made again from state and inputs. */
static void note_op(dtr_runtime *self, int32_t op)
{
    const planning_problem *problem = self->problem;
    const op_facts *facts = &problem->ops[op];
    int32_t expires = facts->may_replay ? INT32_MAX : NONE;
    for (int32_t i = 0; i < facts->operand_count; i++) {
        tensor_access used = facts->operands[i];
        const tensor_facts *tensor = &problem->tensors[used.tensor];
        int32_t until = used.needs == NONE ? INT32_MAX : self->tensors[used.tensor].expires;
        if (used.needs != NONE && tensor->residency != RESIDENCY_TRANSIENT) {
            until = used.needs < tensor->final_version ? tensor->producers[used.needs + 1] : INT32_MAX;
        }
        expires = until < expires ? until : expires;
        self->tensors[used.tensor].last_op = op;
    }
    for (int32_t i = 0; i < facts->operand_count; i++) {
        if (facts->operands[i].needs != facts->operands[i].leaves) {
            self->tensors[facts->operands[i].tensor].expires = expires;
        }
    }
}

static void prepare(dtr_runtime *self)
{
    const planning_problem *problem = self->problem;
    double total_bytes = 0;
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        bool given = problem->tensors[tensor].residency != RESIDENCY_TRANSIENT;
        self->tensors[tensor] =
            (tensor_record){.version = given ? 0 : NONE, .slot = NONE, .group = NONE, .first_reader = NONE};
        self->free_bytes -= given ? problem->tensors[tensor].bytes : 0;
        total_bytes += (double)problem->tensors[tensor].bytes;
    }
    self->small_bytes = (int64_t)(total_bytes / (problem->tensor_count + 1) / SMALL_TENSOR_DIVISOR);
    for (int32_t op = problem->op_count - 1, count = 0; op >= 0; op--) {
        for (int32_t i = 0; i < problem->ops[op].operand_count; i++) {
            tensor_access used = problem->ops[op].operands[i];
            if (used.needs != NONE) {
                self->readers[count] = (reader){op, self->tensors[used.tensor].first_reader};
                self->tensors[used.tensor].first_reader = count++;
            }
        }
    }
    for (int32_t op = 0; op < problem->op_count; op++) {
        note_op(self, op);
    }
    note_op(self, problem->closing_op);
}

static bool simulate_dtr(plan_selector *selector, void *context, int64_t limit_bytes, run_schedule *schedule)
{
    (void)context;
    const planning_problem *problem = selector->problem;
    array_pool pool = {0};
    dtr_runtime self = {
        .problem = problem,
        .schedule = schedule,
        .tensors = TAKE(&pool, tensor_record, problem->tensor_count),
        .readers = TAKE(&pool, reader, problem->operand_count),
        .droppable = TAKE(&pool, int32_t, problem->tensor_count),
        .free_bytes = limit_bytes,
    };
    schedule_open(schedule, problem);
    bool going =
        !pool.failed && !schedule->failed && RESERVE(self.groups, self.group_capacity, 1) && self.groups;
    schedule->failed = !going;
    if (going) {
        prepare(&self);
    }
    for (; going && self.op < problem->op_count; self.op++) {
        going = perform(&self, self.op, 0) && self.work < selector->work_limit - selector->work;
    }
    going = going && perform(&self, problem->closing_op, 1);
    schedule_close(schedule);
    selector->work += self.work;
    memory_free(self.groups);
    pool_release(&pool);
    return going;
}

void policy_dtr(plan_selector *selector)
{
    fit_by_tightening(selector, simulate_dtr, NULL);
}
