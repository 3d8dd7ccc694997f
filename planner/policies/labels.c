/* The classes and phases that the baseline policies are stated in. */
#include <string.h>

#include "base/error.h"
#include "base/ranking.h"
#include "planner/policies/policy.h"

/* An op whose name says nothing is heavy if it takes this many times the median time for
 * each byte. Not tuned. */
enum { HEAVY_FACTOR = 4 };

static const struct {
    const char *word;
    trace_class op_class;
} class_words[] = {
    {"conv", TRACE_CLASS_CONV},     {"attention", TRACE_CLASS_ATTENTION}, {"matmul", TRACE_CLASS_MATMUL},
    {"linear", TRACE_CLASS_MATMUL}, {"mm", TRACE_CLASS_MATMUL},
};

static trace_class stated_class(const trace_op *op)
{
    for (size_t i = 0; op->op_class == TRACE_CLASS_UNKNOWN && i < COUNT_OF(class_words); i++) {
        if (strcasestr(op->name, class_words[i].word)) {
            return class_words[i].op_class;
        }
    }
    return op->op_class;
}

static double seconds_per_byte(const op_facts *op)
{
    return op->seconds / (double)(op->least_bytes + 1);
}

static void label_classes(network_labels *labels, ranked *order)
{
    const planning_problem *problem = labels->problem;
    int32_t counts[TRACE_CLASS_LIGHT + 1] = {0};
    for (int32_t op = 0; op < problem->op_count; op++) {
        labels->classes[op] = stated_class(&problem->trace->ops[op]);
        counts[labels->classes[op]]++;
        order[op] = (ranked){seconds_per_byte(&problem->ops[op]), op};
    }
    ranking_sort(order, problem->op_count);
    bool nameless = counts[TRACE_CLASS_UNKNOWN] == problem->op_count;
    for (int32_t op = 0; op < problem->op_count; op++) {
        trace_class *op_class = &labels->classes[op];
        if (*op_class == TRACE_CLASS_UNKNOWN) {
            bool slow = seconds_per_byte(&problem->ops[op]) > HEAVY_FACTOR * order[problem->op_count / 2].key;
            *op_class = nameless && slow ? TRACE_CLASS_MATMUL : TRACE_CLASS_LIGHT;
        }
        *op_class =
            *op_class == TRACE_CLASS_MATMUL && !counts[TRACE_CLASS_CONV] ? TRACE_CLASS_CONV : *op_class;
    }
}

static bool is_past_forward(const trainrt_trace *trace, const trace_op *op)
{
    if (op->phase != TRACE_PHASE_UNKNOWN) {
        return op->phase != TRACE_PHASE_FORWARD;
    }
    bool makes_gradient = op->writes.count > 0 && trace->tensors[op->writes.ids[0]].kind == TRAINRT_GRADIENT;
    return makes_gradient || strcasestr(op->name, "backward") != NULL;
}

/* Where nothing marks a backward pass, it is taken to begin where memory is fullest. */
static bool find_forward_pass(network_labels *labels)
{
    const planning_problem *problem = labels->problem;
    while (labels->forward_count < problem->op_count &&
           !is_past_forward(problem->trace, &problem->trace->ops[labels->forward_count])) {
        labels->forward_count++;
    }
    run_schedule schedule = {0};
    schedule_in_order(&schedule, problem, NULL);
    int64_t *levels = TAKE(&labels->pool, int64_t, problem->op_count + 2);
    bool ready = levels && !schedule.failed;
    if (ready && labels->forward_count == problem->op_count) {
        int64_t peak_bytes = schedule_levels(&schedule, levels);
        while (labels->forward_count > 0 && levels[labels->forward_count] != peak_bytes) {
            labels->forward_count--;
        }
    }
    for (int32_t use = 0; ready && use < schedule.use_count; use++) {
        const tensor_use *used = &schedule.uses[use];
        int32_t next_run = used->next == NONE ? 0 : schedule.uses[used->next].run;
        labels->saved[used->tensor] |= used->run > 0 && used->run <= labels->forward_count &&
                                       next_run > labels->forward_count && next_run <= problem->op_count &&
                                       !problem->tensors[used->tensor].is_state;
    }
    schedule_release(&schedule);
    return ready;
}

bool is_made_forward(const network_labels *labels, int32_t tensor)
{
    return labels->problem->tensors[tensor].producers[0] < labels->forward_count;
}

void with_labels(plan_selector *selector, void (*run)(plan_selector *selector, network_labels *labels))
{
    const planning_problem *problem = selector->problem;
    network_labels labels = {.problem = problem};
    labels.classes = TAKE(&labels.pool, trace_class, problem->op_count);
    labels.saved = TAKE(&labels.pool, bool, problem->tensor_count);
    labels.marks = TAKE(&labels.pool, bool, problem->tensor_count);
    labels.other_marks = TAKE(&labels.pool, bool, problem->tensor_count);
    ranked *order = TAKE(&labels.pool, ranked, problem->op_count);
    if (labels.pool.failed || !find_forward_pass(&labels)) {
        selector->out_of_memory = true;
    } else {
        label_classes(&labels, order);
        selector->work += WORK_LABEL_OPERAND * (int64_t)problem->operand_count;
        run(selector, &labels);
    }
    selector->out_of_memory |= labels.pool.failed;
    pool_release(&labels.pool);
}
