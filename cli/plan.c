/* `trainrt plan`: plans a model or a trace, or checks a saved plan, and runs nothing. */
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/size.h"
#include "cli/commands.h"
#include "cli/event.h"
#include "cli/output.h"
#include "cli/overview.h"
#include "cli/save.h"

static const char *const action_names[] = {
    [TRAINRT_KEEP] = "keep", [TRAINRT_SWAP] = "swap", [TRAINRT_RECOMPUTE] = "recompute"};

/* A reason may open by naming the action, which has a column of its own. */
static const char *reason_after_action(const trainrt_decision *decision)
{
    static const char *const openings[] = {[TRAINRT_KEEP] = "kept: ",
                                           [TRAINRT_SWAP] = "swapped, which ",
                                           [TRAINRT_RECOMPUTE] = "recomputed, which "};
    const char *opening = openings[decision->action];
    size_t length = strlen(opening);
    return decision->reason + (strncmp(decision->reason, opening, length) == 0 ? length : 0);
}

static trainrt_status print_decision(const options *given, const trainrt_decision *decision,
                                     trainrt_error *error)
{
    if (!given->prints_json) {
        printf("%-9s %10s  %s: %s\n", action_names[decision->action], size_format(decision->bytes).text,
               decision->tensor, reason_after_action(decision));
        return TRAINRT_OK;
    }
    event_begin("decision");
    event_text("tensor", decision->tensor);
    event_integer("bytes", decision->bytes);
    event_text("action", action_names[decision->action]);
    event_text("reason", decision->reason);
    return event_end(error);
}

static trainrt_status explain(const options *given, const trainrt_trace *trace, const trainrt_plan *plan,
                              int64_t count, trainrt_error *error)
{
    for (int64_t index = 0; index < count; index++) {
        trainrt_decision decision = {.size = sizeof decision};
        TRY(trainrt_plan_decision(plan, trace, index, &decision, error));
        TRY(print_decision(given, &decision, error));
    }
    fputs(count > 0 ? "\n" : "The plan records no decisions.\n\n", output_for_text(given));
    return TRAINRT_OK;
}

/* `work` is NULL for a trace from a file. */
static trainrt_status report(const options *given, const job *work, const trainrt_trace *trace,
                             const trainrt_plan *plan, trainrt_error *error)
{
    overview facts;
    TRY(work ? overview_of_job(work, &facts, error) : overview_of_plan(trace, plan, &facts, error));
    TRY(save_trace_and_plan(given, trace, plan, error));
    if (given->explains) {
        TRY(explain(given, trace, plan, facts.plan.decision_count, error));
    }
    overview_print(output_for_text(given), work, &facts);
    if (!given->prints_json) {
        return TRAINRT_OK;
    }
    event_begin("summary");
    overview_add_fields(&facts);
    return event_end(error);
}

static trainrt_status check_peak(const char *flag, int64_t peak_bytes, double limit_bytes,
                                 trainrt_error *error)
{
    if (limit_bytes > 0 && (double)peak_bytes > limit_bytes) {
        return FAIL(error, TRAINRT_DOES_NOT_FIT, "the saved plan needs a %s of %s (%" PRId64 " bytes)", flag,
                    size_format(peak_bytes).text, peak_bytes);
    }
    return TRAINRT_OK;
}

static trainrt_status load_plan(const options *given, const trainrt_trace *trace, trainrt_plan **plan,
                                trainrt_error *error)
{
    overview facts;
    TRY(trainrt_plan_load(trace, given->plan_path, plan, error));
    TRY(overview_of_plan(trace, *plan, &facts, error));
    double budget_bytes =
        (double)given->budget.bytes + given->budget.share * (double)facts.trace.unconstrained_bytes;
    TRY(check_peak("--budget", facts.plan.device_peak_bytes, budget_bytes, error));
    return check_peak("--host-budget", facts.plan.host_peak_bytes, (double)given->host_budget_bytes, error);
}

static trainrt_status plan_trace(const options *given, trainrt_trace **trace, trainrt_plan **plan,
                                 trainrt_error *error)
{
    TRY(save_check_paths(given, error));
    TRY(trainrt_trace_load(given->trace_path, trace, error));
    if (given->link_bytes_per_s > 0) {
        TRY(trainrt_trace_set_link_speed(*trace, given->link_bytes_per_s, error));
    }
    trainrt_plan_options planning = planning_of(given);
    TRY(given->plan_path ? load_plan(given, *trace, plan, error)
                         : trainrt_plan_create(*trace, &planning, plan, error));
    return report(given, NULL, *trace, *plan, error);
}

static trainrt_status plan_model(const options *given, trainrt_error *error)
{
    if (!given->model) {
        return FAIL(error, TRAINRT_INVALID, "plan needs --model NAME or --trace FILE");
    }
    job *work;
    TRY(job_create(given, (job_purpose){.evaluates = true}, &work, error));
    trainrt_status status =
        report(given, work, trainrt_trainer_trace(work->trainer), trainrt_trainer_plan(work->trainer), error);
    job_destroy(work);
    return status;
}

trainrt_status plan_command(const options *given, trainrt_error *error)
{
    if (!given->trace_path) {
        return plan_model(given, error);
    }
    trainrt_trace *trace = NULL;
    trainrt_plan *plan = NULL;
    trainrt_status status = plan_trace(given, &trace, &plan, error);
    trainrt_plan_destroy(plan);
    trainrt_trace_destroy(trace);
    return status;
}
