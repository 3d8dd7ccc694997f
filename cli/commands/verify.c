/* `trainrt verify`: trains twice, within the budget and without it, and compares every loss and all state. */
#include <inttypes.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/output/event.h"
#include "cli/output/output.h"
#include "cli/output/overview.h"
#include "cli/process.h"
#include "job/run.h"

/* Two steps are profiled, so this many also cover the change of plan. */
#define DEFAULT_STEPS 4
#define RUNS_DIFFER "the runs differ, by a bug in trainrt or by faulty memory or storage"

typedef struct {
    run_result result;
    double *losses;
} trial;

static trainrt_status run_trial(job *work, bool prints_events, trial *run, trainrt_error *error)
{
    run->losses = NEW_ARRAY(double, work->steps);
    if (!run->losses) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    return run_job(work, (run_options){.prints_events = prints_events, .losses = run->losses}, &run->result,
                   error);
}

static trainrt_status restart_within(job *work, int64_t budget_bytes, trainrt_error *error)
{
    trainrt_plan_options planning = {.size = sizeof planning, .budget_bytes = budget_bytes};
    return job_restart(work, &planning, error);
}

/* Halfway down to the smallest budget, or halfway up to what is free, whichever is further. */
static int64_t other_budget_bytes(const overview *first, int64_t free_bytes)
{
    int64_t peak_bytes = first->plan.device_peak_bytes;
    int64_t below_bytes = peak_bytes - first->trace.largest_op_bytes;
    int64_t above_bytes = size_min(free_bytes - peak_bytes, peak_bytes);
    return below_bytes >= above_bytes ? peak_bytes - below_bytes / 2 : peak_bytes + above_bytes / 2;
}

/* Gives the job a trainer without a budget, if the free memory holds it, and else one with another plan. */
static trainrt_status restart_for_reference(job *work, const overview *first, trainrt_error *error)
{
    overview facts;
    TRY(restart_within(work, 0, error));
    TRY(overview_of_job(work, &facts, error));
    int64_t free_bytes = facts.trainer.budget_bytes;
    if (free_bytes >= facts.trace.unconstrained_bytes) {
        TRY(restart_within(work, TRAINRT_UNLIMITED, error));
        trainrt_status status = trainrt_trainer_start(work->trainer, error);
        if (status != TRAINRT_OUT_OF_MEMORY && status != TRAINRT_DOES_NOT_FIT) {
            return status;
        }
    }
    return restart_within(work, other_budget_bytes(first, free_bytes), error);
}

static bool has_same_plan(const trial *a, const trial *b)
{
    const trainrt_plan_report *first = &a->result.facts.plan;
    const trainrt_plan_report *second = &b->result.facts.plan;
    return first->device_peak_bytes == second->device_peak_bytes && first->out_bytes == second->out_bytes &&
           first->in_bytes == second->in_bytes && first->replays == second->replays;
}

static trainrt_status compare(const trial *budgeted, const trial *reference, trainrt_error *error)
{
    for (int64_t index = 0; index < budgeted->result.position.steps; index++) {
        if (budgeted->losses[index] != reference->losses[index]) {
            return FAIL(error, COMMAND_FAILED, RUNS_DIFFER ": at step %" PRId64 " the loss is %.9g and %.9g",
                        index + 1, budgeted->losses[index], reference->losses[index]);
        }
    }
    if (!text_equal(budgeted->result.state_hash, reference->result.state_hash)) {
        return FAIL(error, COMMAND_FAILED, RUNS_DIFFER ": they end in the states %s and %s",
                    budgeted->result.state_hash, reference->result.state_hash);
    }
    return TRAINRT_OK;
}

static trainrt_status report(const job *work, const trial *budgeted, const trial *reference,
                             trainrt_error *error)
{
    bool is_unconstrained = work->is_unlimited;
    if (has_same_plan(budgeted, reference)) {
        output_log(NULL, TRAINRT_WARNING, "both runs had much the same plan; a tighter --budget tests more");
    }
    trainrt_status verdict = compare(budgeted, reference, error);
    if (work->given->prints_json) {
        run_begin_summary(work, &budgeted->result);
        event_truth("identical", verdict == TRAINRT_OK);
        event_truth("reference_unconstrained", is_unconstrained);
        event_integer("reference_budget_bytes", reference->result.facts.trainer.budget_bytes);
        event_text("reference_state_hash", reference->result.state_hash);
        TRY(event_end(error));
    } else if (verdict == TRAINRT_OK) {
        printf("result   identical: all %" PRId64 " losses and the state, within %s and %s %s\nstate    %s\n",
               budgeted->result.position.steps, size_format(budgeted->result.facts.trainer.budget_bytes).text,
               is_unconstrained ? "without a budget, in" : "within",
               size_format(reference->result.facts.trainer.budget_bytes).text, budgeted->result.state_hash);
    }
    return verdict;
}

static trainrt_status verify(job *work, trial *budgeted, trial *reference, trainrt_error *error)
{
    TRY(run_trial(work, work->given->prints_json, budgeted, error));
    if (process_is_interrupted()) {
        return TRAINRT_OK;
    }
    TRY(restart_for_reference(work, &budgeted->result.facts, error));
    fputs(work->is_unlimited
              ? "\nNow the same without a budget.\n"
              : "\nThe model does not fit without a budget. Now the same under another plan.\n",
          stderr);
    TRY(run_trial(work, false, reference, error));
    return process_is_interrupted() ? TRAINRT_OK : report(work, budgeted, reference, error);
}

/* All free memory, the default of other commands, would seldom make a plan that differs from none. So take
 * half of the need, but no more than is free and no less than works. */
static trainrt_status halve_budget(job *work, trainrt_error *error)
{
    overview facts;
    TRY(overview_of_job(work, &facts, error));
    trainrt_plan_options planning = planning_of(work->given);
    planning.budget_bytes =
        size_min(size_divide_up(facts.trace.unconstrained_bytes, 2), facts.trainer.budget_bytes);
    trainrt_status status = job_restart(work, &planning, error);
    if (status == TRAINRT_DOES_NOT_FIT && error->working_budget_bytes > 0) {
        planning.budget_bytes = error->working_budget_bytes;
        return job_restart(work, &planning, error);
    }
    return status;
}

trainrt_status verify_command(const options *given, trainrt_error *error)
{
    job *work;
    TRY(job_create(given, (job_purpose){.default_steps = DEFAULT_STEPS}, &work, error));
    trial budgeted = {.losses = NULL};
    trial reference = {.losses = NULL};
    bool has_budget = given->budget.bytes > 0 || given->budget.share > 0;
    trainrt_status status = has_budget ? TRAINRT_OK : halve_budget(work, error);
    if (status == TRAINRT_OK) {
        status = verify(work, &budgeted, &reference, error);
    }
    memory_free(budgeted.losses);
    memory_free(reference.losses);
    job_destroy(work);
    return status;
}
