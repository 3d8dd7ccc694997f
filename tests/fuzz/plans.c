/* Fuzz targets for what the planner is given: traces, plans, machines and sizes. */
#include <math.h>
#include <stdio.h>

#include "base/size.h"
#include "tests/fuzz/targets.h"
#include "trainrt_study.h"

#define SAVED_FILE "saved.json"

enum { MOST_PLANNED_OPS = 40 };

static void examine_plan(const trainrt_trace *trace, const trainrt_plan *plan, trainrt_error *error)
{
    trainrt_plan_report report = {.size = sizeof report};
    PROMISE_OK(trainrt_plan_describe(plan, &report, error));
    PROMISE(report.device_peak_bytes <= report.budget_bytes && isfinite(report.predicted_seconds));
    PROMISE(report.in_bytes >= 0 && report.out_bytes >= 0 && report.host_peak_bytes >= 0);
    PROMISE(report.read_bytes >= 0 && report.write_bytes >= 0 && report.disk_peak_bytes >= 0);
    for (int64_t i = 0; i < report.decision_count; i++) {
        trainrt_decision decision = {.size = sizeof decision};
        PROMISE_OK(trainrt_plan_decision(plan, trace, i, &decision, error));
    }
    trainrt_plan *again;
    PROMISE_OK(trainrt_plan_save(plan, SAVED_FILE, error));
    PROMISE_OK(trainrt_plan_load(trace, SAVED_FILE, &again, error));
    trainrt_plan_destroy(again);
    remove(SAVED_FILE);
}

/* The options name a policy, "tight" asks for the smallest budget, and "small-host" for a host of that size.
 */
static trainrt_status plan_trace(const bundle *files, const trainrt_trace *trace, trainrt_error *error)
{
    trainrt_trace_report report = {.size = sizeof report};
    PROMISE_OK(trainrt_trace_describe(trace, &report, error));
    if (report.op_count > MOST_PLANNED_OPS) {
        return TRAINRT_OK;
    }
    int64_t room = size_max(report.unconstrained_bytes - report.largest_op_bytes, 0);
    trainrt_plan_options options = {.size = sizeof options, .effort = "low"};
    options.budget_bytes = report.largest_op_bytes + (bundle_has_option(files, "tight") ? 0 : room / 4 * 3);
    options.host_budget_bytes = bundle_has_option(files, "small-host") ? report.largest_op_bytes : 0;
    for (int32_t i = 0; trainrt_policy_name(i); i++) {
        options.policy =
            bundle_has_option(files, trainrt_policy_name(i)) ? trainrt_policy_name(i) : options.policy;
    }
    trainrt_plan *plan;
    trainrt_status status = trainrt_plan_create(trace, &options, &plan, error);
    if (status == TRAINRT_DOES_NOT_FIT && error->working_budget_bytes > 0) {
        options.budget_bytes = error->working_budget_bytes;
        PROMISE_OK(trainrt_plan_create(trace, &options, &plan, error));
    } else {
        TRY(status);
    }
    examine_plan(trace, plan, error);
    trainrt_plan_destroy(plan);
    return TRAINRT_OK;
}

trainrt_status fuzz_trace(const bundle *files, trainrt_error *error)
{
    trainrt_trace *trace;
    TRY(trainrt_trace_load("trace.json", &trace, error));
    PROMISE_OK(trainrt_trace_save(trace, SAVED_FILE, error));
    trainrt_trace_destroy(trace);
    PROMISE_OK(trainrt_trace_load(SAVED_FILE, &trace, error));
    remove(SAVED_FILE);
    trainrt_status status = plan_trace(files, trace, error);
    trainrt_trace_destroy(trace);
    return status;
}

trainrt_status fuzz_plan(const bundle *files, trainrt_error *error)
{
    (void)files;
    trainrt_trace *trace;
    trainrt_plan *plan;
    TRY(trainrt_trace_load("trace.json", &trace, error));
    trainrt_status status = trainrt_plan_load(trace, "plan.json", &plan, error);
    if (status == TRAINRT_OK) {
        examine_plan(trace, plan, error);
        trainrt_plan_destroy(plan);
    }
    trainrt_trace_destroy(trace);
    return status;
}

/* Whatever figures a machine is allowed, its estimates must make a valid trace. */
trainrt_status fuzz_machine(const bundle *files, trainrt_error *error)
{
    (void)files;
    trainrt_machine *machine;
    TRY(trainrt_machine_load("./machine.json", &machine, error));
    PROMISE_OK(trainrt_machine_save(machine, SAVED_FILE, error));
    trainrt_machine_destroy(machine);
    PROMISE_OK(trainrt_machine_load(SAVED_FILE, &machine, error));
    remove(SAVED_FILE);
    trainrt_graph *graph = fuzz_tiny_graph(error);
    trainrt_trainer *trainer = NULL;
    trainrt_trainer_options options = {.size = sizeof options, .machine = machine, .evaluates_only = 1};
    trainrt_status status = trainrt_trainer_create(graph, &options, &trainer, error);
    if (status == TRAINRT_OK) {
        trainrt_plan_report report = {.size = sizeof report};
        PROMISE_OK(trainrt_plan_describe(trainrt_trainer_plan(trainer), &report, error));
        PROMISE(isfinite(report.predicted_seconds) && report.predicted_seconds >= 0);
    }
    trainrt_trainer_destroy(trainer);
    trainrt_graph_destroy(graph);
    trainrt_machine_destroy(machine);
    return status;
}

/* The size is the line of options. One that is printed and typed in again is never smaller. */
trainrt_status fuzz_size(const bundle *files, trainrt_error *error)
{
    int64_t bytes;
    int64_t again;
    TRY(size_parse(files->options, &bytes, error));
    PROMISE(bytes >= 0 && bytes <= LARGEST_TOTAL_BYTES);
    PROMISE_OK(size_parse(size_format(bytes).text, &again, error));
    PROMISE(again >= bytes && again - bytes <= bytes / 50);
    return TRAINRT_OK;
}
