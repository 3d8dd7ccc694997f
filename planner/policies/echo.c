/* Echo. Only light ops are replayed. Going forward through them, an op at the front of the replayed region is
 * taken out of it whenever keeping its results costs no more than keeping its inputs. */
#include "planner/policies/policy.h"

static void drop_light_results(network_labels *labels, int32_t *light_readers)
{
    const planning_problem *problem = labels->problem;
    for (int32_t op = 0; op < labels->forward_count; op++) {
        const op_facts *facts = &problem->ops[op];
        for (int32_t i = 0;
             labels->classes[op] == TRACE_CLASS_LIGHT && facts->may_replay && i < facts->operand_count; i++) {
            tensor_access used = facts->operands[i];
            labels->marks[used.tensor] |= used.needs == NONE;
            light_readers[used.tensor] += used.needs == used.leaves;
        }
    }
}

/* An input that is saved anyway costs nothing, and one that several replays share costs each a part. */
static void keep_if_smaller(network_labels *labels, const int32_t *light_readers, const op_facts *op)
{
    bool *dropped = labels->marks;
    double input_bytes = 0;
    double result_bytes = 0;
    for (int32_t i = 0; i < op->operand_count; i++) {
        tensor_access used = op->operands[i];
        const tensor_facts *tensor = &labels->problem->tensors[used.tensor];
        if (used.needs == NONE) {
            result_bytes += (double)tensor->bytes;
        } else if (!dropped[used.tensor] && !labels->saved[used.tensor] &&
                   tensor->residency == RESIDENCY_TRANSIENT) {
            input_bytes += (double)tensor->bytes / later(light_readers[used.tensor], 1);
        }
    }
    for (int32_t i = 0; result_bytes <= input_bytes && i < op->operand_count; i++) {
        if (op->operands[i].needs == NONE) {
            dropped[op->operands[i].tensor] = false;
        }
    }
}

static void run(plan_selector *selector, network_labels *labels)
{
    int32_t *light_readers = TAKE(&labels->pool, int32_t, labels->problem->tensor_count);
    if (!light_readers) {
        return;
    }
    drop_light_results(labels, light_readers);
    for (int32_t op = 0; op < labels->forward_count; op++) {
        keep_if_smaller(labels, light_readers, &labels->problem->ops[op]);
    }
    run_schedule schedule = {0};
    schedule_with_drops(&schedule, labels, labels->marks, false);
    fit_as_it_is(selector, &schedule);
    schedule_release(&schedule);
}

void policy_echo(plan_selector *selector)
{
    with_labels(selector, run);
}
