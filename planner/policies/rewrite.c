/* Turning a policy's choice of tensors into a schedule. */
#include "base/ranking.h"
#include "planner/policies/policy.h"

typedef struct {
    run_schedule *schedule;
    const network_labels *labels;
    const bool *dropped;
    int32_t *versions;
    int32_t *made_for; /* by tensor: the `turn` in which it was last made; 0 for the forward pass */
    int32_t turn;
} rewriter;

/* The ops that made a tensor may run again if all else that they touch is as they found it. */
static bool can_remake(const rewriter *self, int32_t tensor)
{
    const planning_problem *problem = self->labels->problem;
    const tensor_facts *facts = &problem->tensors[tensor];
    for (int32_t version = 0; facts->may_replay && version <= self->versions[tensor]; version++) {
        const op_facts *op = &problem->ops[facts->producers[version]];
        if (!op->may_replay || facts->producers[version] >= self->labels->forward_count) {
            return false;
        }
        for (int32_t i = 0; i < op->operand_count; i++) {
            tensor_access other = op->operands[i];
            bool updates = other.needs != NONE && other.needs != other.leaves;
            if (other.tensor != tensor && (updates || self->versions[other.tensor] != other.leaves)) {
                return false;
            }
        }
    }
    return facts->may_replay;
}

static void provide_operands(rewriter *self, int32_t op, int32_t except, int32_t depth);

static void provide(rewriter *self, int32_t tensor, int32_t depth)
{
    const planning_problem *problem = self->labels->problem;
    if (!self->dropped[tensor] || self->made_for[tensor] == self->turn || depth > DEEPEST_REPLAY ||
        self->schedule->run_count > MOST_RUNS_PER_OP * (int64_t)problem->op_count ||
        !can_remake(self, tensor)) {
        return;
    }
    for (int32_t version = 0; version <= self->versions[tensor]; version++) {
        const op_facts *op = &problem->ops[problem->tensors[tensor].producers[version]];
        provide_operands(self, problem->tensors[tensor].producers[version], tensor, depth + 1);
        schedule_add(self->schedule, problem->tensors[tensor].producers[version]);
        for (int32_t i = 0; i < op->operand_count; i++) {
            if (op->operands[i].needs == NONE) {
                self->made_for[op->operands[i].tensor] = self->turn;
            }
        }
    }
}

static void provide_operands(rewriter *self, int32_t op, int32_t except, int32_t depth)
{
    const op_facts *facts = &self->labels->problem->ops[op];
    for (int32_t i = 0; i < facts->operand_count; i++) {
        if (facts->operands[i].needs != NONE && facts->operands[i].tensor != except) {
            provide(self, facts->operands[i].tensor, depth);
        }
    }
}

void schedule_with_drops(run_schedule *schedule, const network_labels *labels, const bool *dropped,
                         bool every_time)
{
    const planning_problem *problem = labels->problem;
    array_pool pool = {0};
    rewriter self = {
        .schedule = schedule,
        .labels = labels,
        .dropped = dropped,
        .versions = TAKE(&pool, int32_t, problem->tensor_count),
        .made_for = TAKE(&pool, int32_t, problem->tensor_count),
    };
    schedule_open(schedule, problem);
    for (int32_t place = 0; !pool.failed && place < problem->op_count; place++) {
        int32_t op = labels->order ? labels->order[place] : place;
        if (op >= labels->forward_count) {
            self.turn = every_time ? op + 1 : 1;
            provide_operands(&self, op, NONE, 0);
        }
        schedule_add(schedule, op);
        for (int32_t i = 0; i < problem->ops[op].operand_count; i++) {
            self.versions[problem->ops[op].operands[i].tensor] = problem->ops[op].operands[i].leaves;
        }
    }
    schedule->failed |= pool.failed;
    schedule_close(schedule);
    pool_release(&pool);
}

void swap_across_passes(run_schedule *schedule, const network_labels *labels, const bool *chosen)
{
    for (int32_t use = 0; !schedule->failed && use < schedule->use_count; use++) {
        tensor_use *used = &schedule->uses[use];
        used->swapped |= chosen[used->tensor] && labels->problem->tensors[used->tensor].may_swap &&
                         used->previous != NONE && used->run > labels->forward_count &&
                         schedule->uses[used->previous].run <= labels->forward_count;
    }
}

void leave_room_for_ops(run_schedule *schedule)
{
    const planning_problem *problem = schedule->problem;
    array_pool pool = {0};
    ranked_heap latest = {TAKE(&pool, ranked, problem->tensor_count), 0};
    schedule->failed |= pool.failed;
    int64_t room_bytes = problem->budget_bytes[TIER_DEVICE] - problem->ops[problem->largest_op].least_bytes;
    for (int32_t use = 0; !schedule->failed && use < schedule_uses_end(schedule, 0); use++) {
        int32_t tensor = schedule->uses[use].tensor;
        room_bytes -= schedule->resident[tensor] ? problem->tensors[tensor].bytes : 0;
        if (schedule->resident[tensor] && problem->tensors[tensor].residency == RESIDENCY_EITHER) {
            heap_push(&latest, -schedule->uses[schedule->uses[use].next].run, tensor);
        }
    }
    while (room_bytes < 0 && latest.count > 0) {
        int32_t tensor = heap_pop(&latest).id;
        schedule_offload_state(schedule, tensor);
        room_bytes += problem->tensors[tensor].bytes;
    }
    pool_release(&pool);
}
