/* `trainrt plan`: plans a model or a trace, or checks a saved plan, and runs nothing. */
#include <string.h>

#include "base/error.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/output/event.h"
#include "cli/output/output.h"
#include "job/save.h"
#include "study/largest.h"
#include "study/report/exports.h"
#include "study/traces.h"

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
        output_print(stdout, "%-9s %10s  %s: %s\n", action_keys[decision->action],
                     size_format(decision->bytes).text, decision->tensor, reason_after_action(decision));
        return TRAINRT_OK;
    }
    event_begin("decision");
    event_text("tensor", decision->tensor);
    event_integer("bytes", decision->bytes);
    event_text("action", action_keys[decision->action]);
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

/* `largest` is NULL unless there was a search. */
static trainrt_status report(const analysis *found, const trainrt_plan *plan, const largest_result *largest,
                             trainrt_error *error)
{
    const options *given = found->given;
    FILE *stream = output_for_text(given);
    TRY(save_trace_and_plan(given, found->trace, plan, error));
    if (given->explains) {
        TRY(explain(given, found->trace, plan, found->facts.plan.decision_count, error));
    }
    if (largest) {
        output_print(stream, "largest  %s\n", largest->account);
    }
    overview_print(stream, found->work, &found->facts);
    analysis_print(stream, found);
    TRY(analysis_print_peak(found, error));
    TRY(output_flush(error)); /* the answer need not wait for the report */
    if (found->work && !given->machine) {
        output_say(TRAINRT_NOTE, "these times are rough; --machine this estimates them from measurements");
    }
    TRY(exports_save(found, NULL, error));
    if (!given->prints_json) {
        return TRAINRT_OK;
    }
    table_row conclusions = {.count = 0};
    analysis_add_cells(found, &conclusions);
    if (largest) {
        row_integer(&conclusions, text_equal(given->largest, "batch") ? "largest_batch" : "largest_seq",
                    largest->value);
    }
    event_begin("summary");
    overview_add_fields(&found->facts);
    row_add_to_event(&conclusions);
    return event_end(error);
}

static trainrt_status plan_trace(const options *given, trainrt_error *error)
{
    TRY(save_check_paths(given, error));
    planned_trace planned;
    analysis found = {0};
    trainrt_status status = planned_trace_open(given, &planned, error);
    if (status == TRAINRT_OK) {
        status = analysis_of_plan(given, planned.trace, planned.plan, &found, error);
    }
    if (status == TRAINRT_OK) {
        status = report(&found, planned.plan, NULL, error);
    }
    analysis_release(&found);
    planned_trace_close(&planned);
    return status;
}

/* Nothing runs, so a want of room for swapping on this machine is worth a warning and not a refusal. */
static trainrt_status create_job(options *wanted, job **work, trainrt_error *error)
{
    const job_purpose purpose = {.evaluates = true};
    trainrt_status status = job_create(wanted, purpose, work, error);
    if (status != TRAINRT_DOES_NOT_FIT || error->working_budget_bytes > 0 || wanted->host_budget_bytes != 0 ||
        wanted->machine) {
        return status;
    }
    trainrt_error shortage = *error;
    wanted->host_budget_bytes = TRAINRT_UNLIMITED;
    TRY(job_create(wanted, purpose, work, error));
    output_say(TRAINRT_WARNING, "this plan needs more room for swapping than is free here (%s)",
               shortage.message);
    return TRAINRT_OK;
}

static trainrt_status plan_model(const options *given, const largest_result *largest, trainrt_error *error)
{
    options wanted = *given;
    job *work;
    TRY(create_job(&wanted, &work, error));
    analysis found;
    trainrt_status status = analysis_of_job(work, &found, error);
    if (status == TRAINRT_OK) {
        status = report(&found, trainrt_trainer_plan(work->trainer), largest, error);
    }
    analysis_release(&found);
    job_destroy(work);
    return status;
}

trainrt_status plan_command(const options *given, trainrt_error *error)
{
    if (given->trace_path) {
        return plan_trace(given, error);
    }
    if (!given->model) {
        return FAIL(error, TRAINRT_INVALID, "plan needs --model NAME or --trace FILE");
    }
    if (!given->largest) {
        return plan_model(given, NULL, error);
    }
    options wanted = *given;
    largest_result largest;
    TRY(largest_find(&wanted, &largest, error));
    return plan_model(&wanted, &largest, error);
}
