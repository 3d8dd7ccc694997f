/* Evaluates the points of a sweep. */
#include "study/point.h"

#include <math.h>

#include "base/text.h"
#include "job/run.h"
#include "study/analysis.h"
#include "study/traces.h"

/* Two steps are profiled, and the median of the rest counts. */
#define DEFAULT_RUN_STEPS 7

/* `run` is NULL for a point that was only planned. */
static void take_figures(point *self, const analysis *found, const run_result *run, double peak_flops_per_s)
{
    const overview *facts = &found->facts;
    *self = (point){.basis = run ? "measured" : found->basis,
                    .limit = found->limit,
                    .plan = facts->plan,
                    .parameters = facts->trainer.parameter_count,
                    .unconstrained_bytes = facts->trace.unconstrained_bytes,
                    .compute_seconds = facts->trace.compute_seconds,
                    .predicted_seconds = overview_step_seconds(facts),
                    .samples = found->samples,
                    .flops = found->flops,
                    .joules = run ? meter_joules_per_step(&run->meter) : found->estimated_joules};
    self->plan.budget_bytes = overview_budget_bytes(facts);
    self->step_seconds = run ? run->step_seconds : self->predicted_seconds;
    self->slowdown = found->slowdown * self->step_seconds / self->predicted_seconds;
    double peak = isnan(found->peak_flops_per_s) ? peak_flops_per_s : found->peak_flops_per_s;
    self->flop_utilization = self->flops / self->step_seconds / peak;
    self->meter_note = run && text_equal(run->meter.name, "none") ? run->meter.note : NULL;
}

static trainrt_status evaluate_job(job *work, double peak_flops_per_s, point *self, trainrt_error *error)
{
    run_result run;
    if (work->given->runs) {
        TRY(run_job(work, (run_options){0}, &run, error));
    }
    analysis found;
    trainrt_status status = analysis_of_job(work, &found, error);
    if (status == TRAINRT_OK) {
        take_figures(self, &found, work->given->runs ? &run : NULL, peak_flops_per_s);
    }
    analysis_release(&found);
    return status;
}

static trainrt_status evaluate_model(const options *wanted, double peak_flops_per_s, point *self,
                                     trainrt_error *error)
{
    job *work;
    TRY(job_create(wanted, (job_purpose){.default_steps = DEFAULT_RUN_STEPS}, &work, error));
    trainrt_status status = evaluate_job(work, peak_flops_per_s, self, error);
    job_destroy(work);
    return status;
}

static trainrt_status evaluate_trace(const options *wanted, point *self, trainrt_error *error)
{
    planned_trace planned;
    analysis found = {0};
    trainrt_status status = planned_trace_open(wanted, &planned, error);
    if (status == TRAINRT_OK) {
        status = analysis_of_plan(wanted, planned.trace, planned.plan, &found, error);
    }
    if (status == TRAINRT_OK) {
        take_figures(self, &found, NULL, NAN);
    }
    analysis_release(&found);
    planned_trace_close(&planned);
    return status;
}

trainrt_status point_evaluate(const options *wanted, double peak_flops_per_s, point *self,
                              trainrt_error *error)
{
    trainrt_error cause = {0};
    trainrt_status status = wanted->trace_path ? evaluate_trace(wanted, self, &cause)
                                               : evaluate_model(wanted, peak_flops_per_s, self, &cause);
    if (status == TRAINRT_DOES_NOT_FIT || status == TRAINRT_INVALID) {
        *self = (point){.status = status,
                        .message = text_duplicate(cause.message),
                        .working_budget_bytes = cause.working_budget_bytes};
        return self->message ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
    }
    if (status != TRAINRT_OK) {
        *error = cause;
    }
    return status;
}

static void add_count(table_row *made, const char *key, int64_t count, bool is_known)
{
    if (is_known) {
        row_integer(made, key, count);
    } else {
        row_number(made, key, NAN);
    }
}

void point_add_cells(const point *self, table_row *made)
{
    bool fits = self->status == TRAINRT_OK;
    double known = fits ? 1 : NAN;
    row_text(made, "status", fits ? "ok" : (self->status == TRAINRT_INVALID ? "invalid" : "does_not_fit"));
    row_text(made, "basis", self->basis);
    add_count(made, "parameters", self->parameters, self->parameters > 0);
    add_count(made, "unconstrained_bytes", self->unconstrained_bytes, fits);
    add_count(made, "budget_bytes", self->plan.budget_bytes, fits);
    add_count(made, "device_peak_bytes", self->plan.device_peak_bytes, fits);
    add_count(made, "host_peak_bytes", self->plan.host_peak_bytes, fits);
    add_count(made, "out_bytes", self->plan.out_bytes, fits);
    add_count(made, "in_bytes", self->plan.in_bytes, fits);
    add_count(made, "replays", self->plan.replays, fits);
    row_number(made, "step_seconds", known * self->step_seconds);
    row_number(made, "predicted_step_seconds", known * self->predicted_seconds);
    row_number(made, "bound_step_seconds", known * self->plan.bound_seconds);
    row_number(made, "compute_seconds", known * self->compute_seconds);
    row_number(made, "slowdown", known * self->slowdown);
    row_text(made, "limit", self->limit);
    row_number(made, "samples_per_s", fits ? self->samples / self->step_seconds : NAN);
    row_number(made, "flops", known * self->flops);
    row_number(made, "flop_utilization", known * self->flop_utilization);
    row_number(made, "joules_per_step", known * self->joules);
    row_number(made, "joules_per_sample", fits ? self->joules / self->samples : NAN);
    add_count(made, "working_budget_bytes", self->working_budget_bytes, self->working_budget_bytes > 0);
    row_text(made, "message", self->message);
}
