/* An op that frees more bytes than it makes is hoisted: it goes just after the last op that it depends
 * on, or that uses what it frees. That op is its root. */
#include "planner/search/order.h"

typedef struct {
    int32_t root;   /* the op of the trace's order that it follows; itself if it stays */
    int32_t next;   /* hoisted behind the same root */
    int32_t newest; /* of a root: the last op in its list */
} op_place;

typedef struct {
    const planning_problem *problem;
    op_place *places;
    int32_t *last_ops;      /* by tensor: its last op in the trace */
    int32_t *changed_roots; /* by tensor: the root of its last change so far */
    int32_t *used_roots;    /* by tensor: the greatest root of its uses so far */
} orderer;

static int32_t greater(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

/* Returns the op itself if nothing is gained. */
static int32_t choose_root(const orderer *self, int32_t op)
{
    const planning_problem *problem = self->problem;
    const op_facts *facts = &problem->ops[op];
    int64_t made_bytes = 0;
    int64_t freed_bytes = 0;
    int32_t root = NONE;
    for (int32_t i = 0; i < facts->operand_count; i++) {
        tensor_access used = facts->operands[i];
        const tensor_facts *tensor = &problem->tensors[used.tensor];
        bool frees = used.needs != NONE && self->last_ops[used.tensor] == op;
        made_bytes += used.needs == NONE && self->last_ops[used.tensor] != op ? tensor->bytes : 0;
        freed_bytes += frees && tensor->residency == RESIDENCY_TRANSIENT ? tensor->bytes : 0;
        bool follows_all = frees || used.needs != used.leaves;
        root = greater(root, (follows_all ? self->used_roots : self->changed_roots)[used.tensor]);
    }
    return root != NONE && freed_bytes > made_bytes ? root : op;
}

static void place_op(orderer *self, int32_t op)
{
    int32_t root = choose_root(self, op);
    self->places[op] = (op_place){root, NONE, op};
    if (root != op) {
        self->places[self->places[root].newest].next = op;
        self->places[root].newest = op;
    }
    const op_facts *facts = &self->problem->ops[op];
    for (int32_t i = 0; i < facts->operand_count; i++) {
        tensor_access used = facts->operands[i];
        self->used_roots[used.tensor] = greater(self->used_roots[used.tensor], root);
        self->changed_roots[used.tensor] =
            used.needs != used.leaves ? root : self->changed_roots[used.tensor];
    }
}

static void order_ops(orderer *self, run_schedule *schedule)
{
    const planning_problem *problem = self->problem;
    for (int32_t tensor = 0; tensor < problem->tensor_count; tensor++) {
        self->changed_roots[tensor] = self->used_roots[tensor] = NONE;
    }
    for (int32_t op = 0; op <= problem->closing_op; op++) {
        for (int32_t i = 0; op != problem->opening_op && i < problem->ops[op].operand_count; i++) {
            self->last_ops[problem->ops[op].operands[i].tensor] = op;
        }
    }
    for (int32_t op = 0; op < problem->op_count; op++) {
        place_op(self, op);
    }
    for (int32_t root = 0; root < problem->op_count; root++) {
        for (int32_t op = root; self->places[root].root == root && op != NONE; op = self->places[op].next) {
            schedule_add(schedule, op);
        }
    }
}

void schedule_eagerly(run_schedule *schedule, const planning_problem *problem)
{
    array_pool pool = {0};
    orderer self = {
        .problem = problem,
        .places = TAKE(&pool, op_place, problem->op_count),
        .last_ops = TAKE(&pool, int32_t, problem->tensor_count),
        .changed_roots = TAKE(&pool, int32_t, problem->tensor_count),
        .used_roots = TAKE(&pool, int32_t, problem->tensor_count),
    };
    schedule_open(schedule, problem);
    schedule->failed |= pool.failed;
    if (!pool.failed) {
        order_ops(&self, schedule);
    }
    schedule_close(schedule);
    pool_release(&pool);
}
