/* The public face of the planner: traces and plans. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/growable.h"
#include "planner/request.h"
#include "planner/trace_builder.h"

const char *trainrt_version(void)
{
    return TRAINRT_VERSION_TEXT;
}

trainrt_status trainrt_trace_load(const char *path, trainrt_trace **trace, trainrt_error *error)
{
    REQUIRE_ARGUMENT(path, error);
    REQUIRE_ARGUMENT(trace, error);
    return trace_load(path, trace, error);
}

trainrt_status trainrt_trace_save(const trainrt_trace *trace, const char *path, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trace, error);
    REQUIRE_ARGUMENT(path, error);
    return trace_save(trace, path, error);
}

trainrt_status trainrt_trace_describe(const trainrt_trace *trace, trainrt_trace_report *report,
                                      trainrt_error *error)
{
    REQUIRE_ARGUMENT(trace, error);
    trace_needs needs;
    TRY(trace_measure(trace, &needs, error));
    bool has_ops = needs.largest_op >= 0 && needs.largest_op < trace->op_count;
    trainrt_trace_report full = {.name = trace->name,
                                 .tensor_count = trace->tensor_count,
                                 .op_count = trace->op_count,
                                 .unconstrained_bytes = needs.unconstrained_bytes,
                                 .largest_op_bytes = needs.largest_op_bytes,
                                 .largest_op = has_ops ? trace->ops[needs.largest_op].name : "",
                                 .compute_seconds = needs.compute_seconds,
                                 .out_bytes_per_s =
                                     trace->link.present ? trace->link.bytes_per_s[TASK_OUT] : 0,
                                 .in_bytes_per_s = trace->link.present ? trace->link.bytes_per_s[TASK_IN] : 0,
                                 .disk_read_bytes_per_s = trace->link.bytes_per_s[TASK_READ],
                                 .disk_write_bytes_per_s = trace->link.bytes_per_s[TASK_WRITE],
                                 .host_is_disk = trace->link.host_is_disk};
    for (int32_t i = 0; i < trace->tensor_count; i++) {
        full.in_file_bytes += trace->tensors[i].in_file ? trace->tensors[i].bytes : 0;
    }
    memcpy(full.bytes_at_peak, needs.bytes_at_peak, sizeof full.bytes_at_peak);
    return growable_write(report, &full, sizeof full, "trainrt_trace_report", error);
}

trainrt_status trainrt_trace_op(const trainrt_trace *trace, int64_t index, trainrt_op_report *report,
                                trainrt_error *error)
{
    REQUIRE_ARGUMENT(trace, error);
    if (index < 0 || index >= trace->op_count) {
        return FAIL(error, TRAINRT_INVALID, "the trace has only %d ops", trace->op_count);
    }
    const trace_op *op = &trace->ops[index];
    trainrt_op_report full = {.name = op->name,
                              .layer = op->layer != NULL ? op->layer : "",
                              .op_class = trace_class_labels[op->op_class],
                              .phase = trace_phase_labels[op->phase],
                              .seconds = op->seconds};
    return growable_write(report, &full, sizeof full, "trainrt_op_report", error);
}

trainrt_status trainrt_trace_tensor(const trainrt_trace *trace, int64_t index, trainrt_tensor_entry *tensor,
                                    trainrt_error *error)
{
    REQUIRE_ARGUMENT(trace, error);
    if (index < 0 || index >= trace->tensor_count) {
        return FAIL(error, TRAINRT_INVALID, "the trace has only %d tensors", trace->tensor_count);
    }
    const trace_tensor *found = &trace->tensors[index];
    trainrt_tensor_entry full = {.name = found->name,
                                 .bytes = found->bytes,
                                 .kind = found->kind,
                                 .constant = found->constant,
                                 .in_file = found->in_file};
    return growable_write(tensor, &full, sizeof full, "trainrt_tensor_entry", error);
}

trainrt_status trainrt_trace_set_link_speed(trainrt_trace *trace, double bytes_per_s, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trace, error);
    if (!(bytes_per_s >= 1) || !isfinite(bytes_per_s)) {
        return FAIL(error, TRAINRT_INVALID, "the link's speed must be finite and at least one byte a second");
    }
    if (!trace->link.present) {
        trace->link = (trace_link){.present = true, .duplex = true};
    }
    trace->link.bytes_per_s[TASK_OUT] = trace->link.bytes_per_s[TASK_IN] = bytes_per_s;
    return TRAINRT_OK;
}

trainrt_status trainrt_trace_set_disk_speed(trainrt_trace *trace, double read_bytes_per_s,
                                            double write_bytes_per_s, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trace, error);
    trace_link earlier = trace->link;
    trace->link.bytes_per_s[TASK_READ] = read_bytes_per_s;
    trace->link.bytes_per_s[TASK_WRITE] = write_bytes_per_s;
    trace->link.host_is_disk &= !link_has_disk(&trace->link);
    trainrt_status status = trace_validate(trace, error);
    if (status != TRAINRT_OK) {
        trace->link = earlier;
    }
    return status;
}

void trainrt_trace_destroy(trainrt_trace *trace)
{
    trace_destroy(trace);
}

const char *trainrt_policy_name(int32_t index)
{
    return index >= 0 && planner_policy_at(index) != NULL ? planner_policy_at(index)->name : NULL;
}

const char *trainrt_policy_summary(int32_t index)
{
    return trainrt_policy_name(index) != NULL ? planner_policy_at(index)->summary : NULL;
}

trainrt_status trainrt_plan_create(const trainrt_trace *trace, const trainrt_plan_options *options,
                                   trainrt_plan **plan, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trace, error);
    REQUIRE_ARGUMENT(plan, error);
    stored_request stored = {0};
    trainrt_status status = request_read(options, &stored, error);
    if (status == TRAINRT_OK) {
        status = request_resolve(&stored, trace, NULL, error);
    }
    if (status == TRAINRT_OK) {
        status = planner_run(trace, &stored.request, plan, error);
    }
    request_release(&stored);
    return status;
}

trainrt_status trainrt_plan_load(const trainrt_trace *trace, const char *path, trainrt_plan **plan,
                                 trainrt_error *error)
{
    REQUIRE_ARGUMENT(trace, error);
    REQUIRE_ARGUMENT(path, error);
    REQUIRE_ARGUMENT(plan, error);
    trainrt_plan *loaded;
    TRY(plan_load(path, &loaded, error));
    trainrt_status status = plan_check(trace, loaded, error);
    if (status == TRAINRT_OK) {
        status = plan_simulate(trace, loaded, &loaded->cost, error);
    }
    if (status != TRAINRT_OK) {
        error_add_context(error, "%s", path);
        plan_destroy(loaded);
        return status;
    }
    *plan = loaded;
    return TRAINRT_OK;
}

trainrt_status trainrt_plan_save(const trainrt_plan *plan, const char *path, trainrt_error *error)
{
    REQUIRE_ARGUMENT(plan, error);
    REQUIRE_ARGUMENT(path, error);
    return plan_save(plan, path, error);
}

trainrt_status trainrt_plan_describe(const trainrt_plan *plan, trainrt_plan_report *report,
                                     trainrt_error *error)
{
    REQUIRE_ARGUMENT(plan, error);
    trainrt_plan_report full = {.budget_bytes = plan->budget_bytes[TIER_DEVICE],
                                .device_peak_bytes = plan->cost.peak_bytes[TIER_DEVICE],
                                .host_peak_bytes = plan->cost.peak_bytes[TIER_HOST],
                                .out_bytes = plan->cost.copied_bytes[TASK_OUT],
                                .in_bytes = plan->cost.copied_bytes[TASK_IN],
                                .replays = plan->cost.replays,
                                .predicted_seconds = plan->cost.seconds,
                                .bound_seconds = plan->bound_seconds,
                                .decision_count = plan->choice_count,
                                .disk_peak_bytes = plan->cost.peak_bytes[TIER_DISK],
                                .read_bytes = plan->cost.copied_bytes[TASK_READ],
                                .write_bytes = plan->cost.copied_bytes[TASK_WRITE],
                                .host_budget_bytes = plan->allowed_bytes[TIER_HOST],
                                .disk_budget_bytes = plan->allowed_bytes[TIER_DISK]};
    return growable_write(report, &full, sizeof full, "trainrt_plan_report", error);
}

trainrt_status trainrt_plan_decision(const trainrt_plan *plan, const trainrt_trace *trace, int64_t index,
                                     trainrt_decision *decision, trainrt_error *error)
{
    static const trainrt_action ACTIONS[] = {[DECISION_KEEP] = TRAINRT_KEEP,
                                             [DECISION_SWAP] = TRAINRT_SWAP,
                                             [DECISION_RECOMPUTE] = TRAINRT_RECOMPUTE};
    REQUIRE_ARGUMENT(plan, error);
    REQUIRE_ARGUMENT(trace, error);
    if (index < 0 || index >= plan->choice_count) {
        return FAIL(error, TRAINRT_INVALID, "the plan has only %d decisions", plan->choice_count);
    }
    const plan_choice *choice = &plan->choices[index];
    if (choice->tensor < 0 || choice->tensor >= trace->tensor_count) {
        return FAIL(error, TRAINRT_INVALID, "the decision is about a tensor that the trace lacks");
    }
    trainrt_decision full = {.tensor = trace->tensors[choice->tensor].name,
                             .bytes = trace->tensors[choice->tensor].bytes,
                             .action = ACTIONS[choice->decision],
                             .reason = plan_choice_reason(plan, (int32_t)index)};
    if (full.reason == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    return growable_write(decision, &full, sizeof full, "trainrt_decision", error);
}

void trainrt_plan_destroy(trainrt_plan *plan)
{
    plan_destroy(plan);
}
