/* The choice is a minimum cut. The network has a node for each op of the forward pass, which is on the
 * source's side if the op is replayed, and one for each tensor, which is there if the backward pass needs it.
 * A replay needs its inputs. A needed tensor whose op is not replayed is saved, which cuts an edge with the
 * price of its bytes, and a replay cuts an edge with its time. */
#include "planner/search/construct/replays.h"

#include <math.h>

#include "base/ranking.h"
#include "planner/policies/policy.h"
#include "planner/search/order.h"

/* The price rises by this factor from the first op of the forward pass to the last. So equal layers do not
 * all change at one price. The later ones are replayed first, since the link has least time to take their
 * results away. Not tuned. */
#define PRICE_TILT 1.6
/* A tensor made in this last share of the forward pass is needed again so soon that its price fades. Not
 * tuned. */
#define FADING_SHARE 0.02
/* The range of prices begins where this share of the bytes is cheaper to make than to save. It ends at this
 * many times the cost of the dearest bytes but that share, as a replay can need several others. Not tuned. */
#define OUTLYING_SHARE 0.03
#define CHAIN_FACTOR 4.0
/* Of one cut, for each arc: about as much as 40 phases. Steps of a network take fewer than 10. */
enum { MOST_CUT_WORK_PER_ARC = 100 * WORK_CUT_STEP };

/* By the trace's labels, or else at the peak of the activations. */
static int32_t count_forward_ops(const planning_problem *problem, array_pool *pool)
{
    for (int32_t op = problem->op_count; op > 0; op--) {
        if (problem->trace->ops[op - 1].phase == TRACE_PHASE_FORWARD) {
            return op;
        }
    }
    run_schedule plain = {0};
    schedule_in_order(&plain, problem, NULL);
    int64_t *levels = TAKE(pool, int64_t, plain.run_count);
    pool->failed |= plain.failed;
    int32_t peak_run = 0;
    for (int64_t peak = pool->failed ? 0 : schedule_levels(&plain, levels);
         !pool->failed && levels[peak_run] < peak;) {
        peak_run++;
    }
    schedule_release(&plain);
    return (int32_t)size_min(peak_run, problem->op_count);
}

static int32_t *list_eager_order(const planning_problem *problem, array_pool *pool)
{
    int32_t *order = TAKE(pool, int32_t, problem->op_count);
    run_schedule eager = {0};
    schedule_eagerly(&eager, problem);
    pool->failed |= eager.failed;
    for (int32_t place = 0; !pool->failed && place < problem->op_count; place++) {
        order[place] = eager.runs[place + 1].op;
    }
    schedule_release(&eager);
    return order;
}

static bool makes_only_droppable(const planning_problem *problem, const op_facts *op)
{
    for (int32_t i = 0; i < op->operand_count; i++) {
        const tensor_facts *tensor = &problem->tensors[op->operands[i].tensor];
        bool changes = op->operands[i].needs != op->operands[i].leaves;
        if (changes && (!tensor->may_replay || tensor->final_version > 0)) {
            return false;
        }
    }
    return op->may_replay;
}

/* Also lists the ops that may be replayed, by their seconds for each byte that they make. */
static int32_t weigh_tensors(replay_chooser *self, ranked *ops)
{
    const planning_problem *problem = self->problem;
    double forward_seconds = 0;
    for (int32_t op = 0; op < self->forward_count; op++) {
        forward_seconds += problem->ops[op].seconds;
    }
    double seconds = 0;
    int32_t count = 0;
    for (int32_t op = 0; op < self->forward_count; op++) {
        const op_facts *facts = &problem->ops[op];
        double progress = forward_seconds > 0 ? seconds / forward_seconds : 0;
        double weight = pow(PRICE_TILT, progress) * fmin(1, (1 - progress) / FADING_SHARE);
        seconds += facts->seconds;
        int64_t made_bytes = 0;
        for (int32_t i = 0; i < facts->operand_count; i++) {
            if (facts->operands[i].needs == NONE) {
                self->weights[facts->operands[i].tensor] = weight;
                made_bytes += problem->tensors[facts->operands[i].tensor].bytes;
            }
        }
        if (made_bytes > 0 && facts->seconds > 0 && makes_only_droppable(problem, facts)) {
            ops[count++] = (ranked){facts->seconds / (double)made_bytes, op};
        }
    }
    return count;
}

static void find_prices(replay_chooser *self, ranked *ops, int32_t count)
{
    ranking_sort(ops, count);
    double all_bytes = 0;
    for (int32_t i = 0; i < count; i++) {
        all_bytes += self->problem->ops[ops[i].id].seconds / ops[i].key;
    }
    double bytes = 0;
    for (int32_t i = 0; i < count && bytes <= (1 - OUTLYING_SHARE) * all_bytes; i++) {
        self->least_price = bytes <= OUTLYING_SHARE * all_bytes ? ops[i].key : self->least_price;
        self->most_price = CHAIN_FACTOR * ops[i].key;
        bytes += self->problem->ops[ops[i].id].seconds / ops[i].key;
    }
}

replay_chooser replays_prepare(const planning_problem *problem, array_pool *pool)
{
    replay_chooser self = {.problem = problem,
                           .forward_count = count_forward_ops(problem, pool),
                           .eager_order = list_eager_order(problem, pool),
                           .weights = TAKE(pool, double, problem->tensor_count),
                           .needed_late = TAKE(pool, bool, problem->tensor_count),
                           .dropped = TAKE(pool, bool, problem->tensor_count)};
    int64_t edge_count = 0;
    for (int32_t op = 0; op < self.forward_count; op++) {
        edge_count += 1 + 2 * (int64_t)problem->ops[op].operand_count;
    }
    self.network =
        network_create(FIRST_CUT_NODE + self.forward_count + problem->tensor_count, edge_count, pool);
    ranked *ops = TAKE(pool, ranked, self.forward_count);
    if (pool->failed) {
        return self;
    }
    for (int32_t op = self.forward_count; op < problem->op_count; op++) {
        for (int32_t i = 0; i < problem->ops[op].operand_count; i++) {
            self.needed_late[problem->ops[op].operands[i].tensor] = true;
        }
    }
    find_prices(&self, ops, weigh_tensors(&self, ops));
    return self;
}

static int32_t node_of_tensor(const replay_chooser *self, int32_t tensor)
{
    return FIRST_CUT_NODE + self->forward_count + tensor;
}

static void add_edges_of_op(replay_chooser *self, int32_t op, double price)
{
    const op_facts *facts = &self->problem->ops[op];
    bool may_replay = makes_only_droppable(self->problem, facts);
    int32_t node = may_replay ? FIRST_CUT_NODE + op : CUT_SINK;
    if (may_replay) {
        network_add_edge(&self->network, node, CUT_SINK, facts->seconds);
    }
    for (int32_t i = 0; i < facts->operand_count; i++) {
        int32_t tensor = facts->operands[i].tensor;
        int32_t tensor_node = node_of_tensor(self, tensor);
        double saving_price = price * self->weights[tensor] * (double)self->problem->tensors[tensor].bytes;
        if (facts->operands[i].needs == NONE) {
            network_add_edge(&self->network, tensor_node, node, saving_price);
            if (self->needed_late[tensor]) {
                network_add_edge(&self->network, CUT_SOURCE, tensor_node, HUGE_VAL);
            }
        } else if (may_replay && saving_price > 0) {
            network_add_edge(&self->network, node, tensor_node, HUGE_VAL);
        }
    }
}

void schedule_with_replays(replay_chooser *chooser, double price, bool is_eager, run_schedule *schedule,
                           int64_t *work)
{
    const planning_problem *problem = chooser->problem;
    network_clear(&chooser->network);
    for (int32_t op = 0; price > 0 && op < chooser->forward_count; op++) {
        add_edges_of_op(chooser, op, price);
    }
    *work += network_cut(&chooser->network, MOST_CUT_WORK_PER_ARC * (int64_t)chooser->network.arc_count);
    for (int32_t op = 0; op < chooser->forward_count; op++) {
        const op_facts *facts = &problem->ops[op];
        for (int32_t i = 0; i < facts->operand_count; i++) {
            if (facts->operands[i].needs == NONE) {
                chooser->dropped[facts->operands[i].tensor] =
                    network_is_with_source(&chooser->network, FIRST_CUT_NODE + op);
            }
        }
    }
    network_labels labels = {.problem = problem,
                             .forward_count = chooser->forward_count,
                             .order = is_eager ? chooser->eager_order : NULL};
    schedule_with_drops(schedule, &labels, chooser->dropped, false);
}
