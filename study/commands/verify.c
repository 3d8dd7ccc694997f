/* `trainrt verify`: trains twice, within the budget and without it, and compares every loss and all state. */
#include <inttypes.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "job/options/defaults.h"
#include "job/run/summary.h"
#include "job/setup/overview.h"
#include "study/commands/commands.h"

#define RUNS_DIFFER "the runs differ, by a bug in trainrt or by faulty memory or storage"

/* The caller frees the losses. */
static trainrt_status run_with_losses(job_state *job, training_run *run, trainrt_error *error)
{
    run->job = job;
    run->losses = NEW_ARRAY(double, job->steps);
    return run->losses ? run_to_end(run, error) : FAIL_OUT_OF_MEMORY(error);
}

static trainrt_status restart_within(job_state *job, int64_t budget_bytes, trainrt_error *error)
{
    trainrt_plan_options planning = {.size = sizeof planning, .budget_bytes = budget_bytes};
    return job_restart(job, &planning, error);
}

/* Halfway down to the smallest budget, or halfway up to what is free, whichever is further. */
static int64_t other_budget_bytes(const overview *first, int64_t free_bytes)
{
    int64_t peak_bytes = first->update.device_peak_bytes;
    int64_t below_bytes = peak_bytes - first->trace.largest_op_bytes;
    int64_t above_bytes = size_min(free_bytes - peak_bytes, peak_bytes);
    return below_bytes >= above_bytes ? peak_bytes - below_bytes / 2 : peak_bytes + above_bytes / 2;
}

/* Gives the job a trainer without a budget, if the free memory holds it, and else one with another plan. */
static trainrt_status restart_for_reference(job_state *job, const overview *first, trainrt_error *error)
{
    overview facts;
    TRY(restart_within(job, 0, error));
    TRY(overview_of_job(job, &facts, error));
    int64_t free_bytes = facts.trainer.budget_bytes;
    if (free_bytes >= facts.need_bytes) {
        TRY(restart_within(job, TRAINRT_UNLIMITED, error));
        trainrt_status status = trainrt_trainer_start(job->trainer, error);
        if (status != TRAINRT_OUT_OF_MEMORY && status != TRAINRT_DOES_NOT_FIT) {
            return status;
        }
    }
    return restart_within(job, other_budget_bytes(first, free_bytes), error);
}

static bool has_same_plan(const training_run *a, const training_run *b)
{
    const trainrt_plan_report *first = &a->facts.update;
    const trainrt_plan_report *second = &b->facts.update;
    return first->device_peak_bytes == second->device_peak_bytes && first->out_bytes == second->out_bytes &&
           first->in_bytes == second->in_bytes && first->read_bytes == second->read_bytes &&
           first->replays == second->replays;
}

static trainrt_status compare(const training_run *budgeted, const training_run *reference,
                              trainrt_error *error)
{
    for (int64_t index = 0; index < budgeted->position.steps; index++) {
        if (budgeted->losses[index] != reference->losses[index]) {
            return FAIL(error, TRAINRT_INTERNAL_ERROR,
                        RUNS_DIFFER ": at step %" PRId64 " the loss is %.9g and %.9g", index + 1,
                        budgeted->losses[index], reference->losses[index]);
        }
    }
    if (!text_equal(budgeted->state_hash, reference->state_hash)) {
        return FAIL(error, TRAINRT_INTERNAL_ERROR, RUNS_DIFFER ": they end in the states %s and %s",
                    budgeted->state_hash, reference->state_hash);
    }
    return TRAINRT_OK;
}

static trainrt_status report(const job_state *job, const training_run *budgeted,
                             const training_run *reference, trainrt_error *error)
{
    bool is_unconstrained = job->is_unlimited;
    if (has_same_plan(budgeted, reference)) {
        events_warning(job->events, "both runs had much the same plan; a tighter --budget tests more");
    }
    trainrt_status verdict = compare(budgeted, reference, error);
    if (verdict == TRAINRT_OK) {
        events_result(job->events,
                      "result   identical: all %" PRId64 " losses and the state, within %s and %s %s",
                      budgeted->position.steps, size_format(budgeted->facts.trainer.budget_bytes).text,
                      is_unconstrained ? "without a budget, in" : "within",
                      size_format(reference->facts.trainer.budget_bytes).text);
        events_result(job->events, "state    %s", budgeted->state_hash);
    }
    run_summary summary;
    summary_make(budgeted, NULL, &summary);
    fields_add_boolean(&summary.fields, "identical", verdict == TRAINRT_OK);
    fields_add_boolean(&summary.fields, "reference_unconstrained", is_unconstrained);
    fields_add_integer(&summary.fields, "reference_budget_bytes", reference->facts.trainer.budget_bytes);
    fields_add_text(&summary.fields, "reference_state_hash", reference->state_hash);
    TRY(events_send_summary(job->events, &summary.fields, error));
    return verdict;
}

static trainrt_status verify(job_state *job, training_run *budgeted, training_run *reference,
                             trainrt_error *error)
{
    TRY(run_with_losses(job, budgeted, error));
    if (events_is_stopped(job->events)) {
        return TRAINRT_OK;
    }
    TRY(restart_for_reference(job, &budgeted->facts, error));
    events_info(job->events, "%s", "");
    events_info(job->events, "%s",
                job->is_unlimited
                    ? "Now the same without a budget."
                    : "The model does not fit without a budget. Now the same under another plan.");
    TRY(run_with_losses(job, reference, error));
    return events_is_stopped(job->events) ? TRAINRT_OK : report(job, budgeted, reference, error);
}

/* All free memory, the default of other commands, would seldom make a plan that differs from none. So take
 * half of the need, but no more than is free and no less than works. */
static trainrt_status halve_budget(job_state *job, trainrt_error *error)
{
    overview facts;
    TRY(overview_of_job(job, &facts, error));
    trainrt_plan_options planning = job_plan_options(job->options);
    planning.budget_bytes = size_min(size_divide_up(facts.need_bytes, 2), facts.trainer.budget_bytes);
    trainrt_status status = job_restart(job, &planning, error);
    if (status == TRAINRT_DOES_NOT_FIT && error->working_budget_bytes > 0) {
        planning.budget_bytes = error->working_budget_bytes;
        return job_restart(job, &planning, error);
    }
    return status;
}

trainrt_status verify_command(trainrt_job *handle, trainrt_error *error)
{
    job_purpose purpose = {.default_steps = DEFAULT_VERIFY_STEPS};
    TRY(job_create(&handle->options, purpose, &handle->events, &handle->state, error));
    TRY(options_is_set(&handle->options, "--budget") ? TRAINRT_OK : halve_budget(handle->state, error));
    training_run *runs = NEW_ARRAY(training_run, 2);
    if (!runs) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    runs[0].sends_steps = true;
    trainrt_status status = verify(handle->state, &runs[0], &runs[1], error);
    memory_free(runs[0].losses);
    memory_free(runs[1].losses);
    memory_free(runs);
    return status;
}
