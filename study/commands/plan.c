/* `trainrt plan`: plans a model or a trace, or checks a saved plan, and runs nothing. */
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "job/files/output_files.h"
#include "job/run/disk_writes.h"
#include "study/analysis/largest.h"
#include "study/analysis/traces.h"
#include "study/commands/commands.h"
#include "study/machines/machines.h"
#include "study/report/exports.h"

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

static trainrt_status send_decision(const trainrt_decision *decision, event_sink *events,
                                    trainrt_error *error)
{
    event_line line = {""};
    LINE_APPEND(line, "%-9s %10s  %s: %s", action_keys[decision->action], size_format(decision->bytes).text,
                decision->tensor, reason_after_action(decision));
    trainrt_fields fields = {.count = 0};
    fields_add_text(&fields, "tensor", decision->tensor);
    fields_add_integer(&fields, "bytes", decision->bytes);
    fields_add_text(&fields, "action", action_keys[decision->action]);
    fields_add_text(&fields, "reason", decision->reason);
    return events_send(events, "decision", line.text, &fields, error);
}

static trainrt_status explain(const analysis *found, const trainrt_plan *plan, trainrt_error *error)
{
    int64_t count = found->facts.plan.decision_count;
    for (int64_t index = 0; index < count; index++) {
        trainrt_decision decision = {.size = sizeof decision};
        TRY(trainrt_plan_decision(plan, found->trace, index, &decision, error));
        TRY(send_decision(&decision, found->events, error));
    }
    if (count == 0) {
        events_info(found->events, "The plan records no decisions.");
    }
    events_info(found->events, "%s", "");
    return TRAINRT_OK;
}

/* `largest` is NULL unless there was a search. */
static trainrt_status report(const analysis *found, const trainrt_plan *plan, const largest_result *largest,
                             trainrt_error *error)
{
    const job_options *options = found->options;
    TRY(exports_save_trace_and_plan(options, found->trace, plan, error));
    TRY(options->explains ? explain(found, plan, error) : TRAINRT_OK);
    if (largest) {
        events_info(found->events, "largest  %s", largest->account);
    }
    overview_tell(found->job, &found->facts, found->events);
    trainrt_fields conclusions = {.count = 0};
    if (found->job && disk_writes_knows_length(found->job)) {
        TRY(disk_writes_tell(found->job, 0, &conclusions, error));
    }
    analysis_tell(found);
    TRY(analysis_tell_peak(found, error));
    if (found->job && !options->machine) {
        events_note(found->events, "these times are rough; --machine this estimates them from measurements");
    }
    TRY(exports_save_views(found, NULL, error));
    trainrt_fields fields = {.count = 0};
    overview_add_fields(&found->facts, &fields);
    analysis_add_fields(found, &conclusions);
    fields_add_known(&fields, &conclusions);
    if (largest) {
        fields_add_integer(&fields, text_equal(options->largest, "batch") ? "largest_batch" : "largest_seq",
                           largest->value);
    }
    return events_send_summary(found->events, &fields, error);
}

static trainrt_status plan_trace(const job_options *options, event_sink *events, trainrt_error *error)
{
    TRY(output_files_check(options, error));
    planned_trace planned;
    analysis found = {0};
    trainrt_status status = planned_trace_open(options, events, &planned, error);
    if (status == TRAINRT_OK) {
        status = analysis_of_plan(options, events, planned.trace, planned.plan, &found, error);
    }
    if (status == TRAINRT_OK) {
        status = report(&found, planned.plan, NULL, error);
    }
    analysis_release(&found);
    planned_trace_close(&planned);
    return status;
}

/* --disk-writes is for a whole run, so it binds only a plan for a run of known length. */
static trainrt_status plan_job(job_state *job, bool *writes_too_much, trainrt_error *error)
{
    return disk_writes_knows_length(job) ? disk_writes_plan(job, 0, writes_too_much, error)
                                         : job_plan(job, error);
}

/* Nothing runs, so a want of room for swapping on this machine is worth a warning and not a refusal. */
static trainrt_status create_job(trainrt_job *handle, trainrt_error *error)
{
    job_options *options = &handle->options;
    /* One that was opened for its batches has no machine, and maybe another batch. */
    job_destroy(handle->state);
    TRY(machines_open_job(options, (job_purpose){.validates = true}, &handle->events, &handle->state, error));
    bool writes_too_much = false;
    trainrt_status status = plan_job(handle->state, &writes_too_much, error);
    if (status != TRAINRT_DOES_NOT_FIT || writes_too_much || error->working_budget_bytes > 0 ||
        options->host_budget_bytes != 0 || options->disk_budget_bytes != 0 || options->machine) {
        return status;
    }
    trainrt_error shortage = *error;
    options->host_budget_bytes = TRAINRT_UNLIMITED;
    TRY(plan_job(handle->state, NULL, error));
    events_warning(&handle->events, "this plan needs more room for swapping than is free here (%s)",
                   shortage.message);
    return TRAINRT_OK;
}

static trainrt_status plan_model(trainrt_job *handle, const largest_result *largest, trainrt_error *error)
{
    TRY(create_job(handle, error));
    analysis found;
    trainrt_status status = analysis_of_job(handle->state, &found, error);
    if (status == TRAINRT_OK) {
        status = report(&found, trainrt_trainer_plan(handle->state->trainer), largest, error);
    }
    analysis_release(&found);
    return status;
}

trainrt_status plan_command(trainrt_job *handle, trainrt_error *error)
{
    job_options *options = &handle->options;
    if (options->trace_path) {
        return plan_trace(options, &handle->events, error);
    }
    if (!options->model) {
        return FAIL(error, TRAINRT_INVALID, "plan needs --model NAME or --trace FILE");
    }
    if (!options->largest) {
        return plan_model(handle, NULL, error);
    }
    largest_result largest;
    TRY(largest_find(options, &handle->events, &largest, error));
    return events_is_stopped(&handle->events) ? TRAINRT_OK : plan_model(handle, &largest, error);
}
