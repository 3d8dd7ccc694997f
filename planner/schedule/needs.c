/* Measures a trace's peak by going through its ops in order. */
#include "planner/schedule/needs.h"

#include "base/error.h"
#include "planner/schedule/problem.h"

/* A tensor is live from its first use to its last. State is live throughout, and an output to the end. */
static void find_peak(const planning_problem *problem, int32_t *last_uses, bool *live, trace_needs *needs)
{
    const trainrt_trace *trace = problem->trace;
    for (int32_t op = 0; op <= problem->closing_op; op++) {
        for (int32_t i = 0; op != problem->opening_op && i < problem->ops[op].operand_count; i++) {
            last_uses[problem->ops[op].operands[i].tensor] = op;
        }
    }
    int64_t by_kind[TRAINRT_OUTPUT + 1] = {0};
    int64_t total = 0;
    for (int32_t tensor = 0; tensor < trace->tensor_count; tensor++) {
        live[tensor] = problem->tensors[tensor].is_state;
        by_kind[trace->tensors[tensor].kind] += live[tensor] ? trace->tensors[tensor].bytes : 0;
        total += live[tensor] ? trace->tensors[tensor].bytes : 0;
    }
    /* The closing op is visited too, so that a trace without ops still counts its state. */
    for (int32_t op = 0; op <= trace->op_count; op++) {
        const op_facts *facts = &problem->ops[op < trace->op_count ? op : problem->closing_op];
        for (int32_t i = 0; i < facts->operand_count; i++) {
            const trace_tensor *tensor = &trace->tensors[facts->operands[i].tensor];
            int64_t added = live[facts->operands[i].tensor] ? 0 : tensor->bytes;
            live[facts->operands[i].tensor] = true;
            by_kind[tensor->kind] += added;
            total += added;
        }
        int64_t with_workspace = total + (op < trace->op_count ? trace->ops[op].workspace_bytes : 0);
        if (with_workspace > needs->unconstrained_bytes) {
            needs->unconstrained_bytes = with_workspace;
            needs->peak_op = op;
            for (size_t kind = 0; kind < COUNT_OF(by_kind); kind++) {
                needs->bytes_at_peak[kind] = by_kind[kind];
            }
        }
        for (int32_t i = 0; i < facts->operand_count; i++) {
            const trace_tensor *tensor = &trace->tensors[facts->operands[i].tensor];
            int64_t freed = last_uses[facts->operands[i].tensor] == op ? tensor->bytes : 0;
            by_kind[tensor->kind] -= freed;
            total -= freed;
        }
    }
}

trainrt_status trace_measure(const trainrt_trace *trace, trace_needs *needs, trainrt_error *error)
{
    planning_problem problem;
    trainrt_status status = problem_prepare(&problem, trace, &(planner_request){0}, ALLOW_NEITHER, error);
    int32_t *last_uses = TAKE(&problem.pool, int32_t, trace->tensor_count);
    bool *live = TAKE(&problem.pool, bool, trace->tensor_count);
    if (status == TRAINRT_OK && problem.pool.failed) {
        status = FAIL_OUT_OF_MEMORY(error);
    }
    if (status == TRAINRT_OK) {
        *needs = (trace_needs){
            .largest_op = problem.largest_op,
            .largest_op_bytes = problem.ops[problem.largest_op].least_bytes,
            .compute_seconds = problem.compute_seconds,
        };
        find_peak(&problem, last_uses, live, needs);
    }
    problem_release(&problem);
    return status;
}
