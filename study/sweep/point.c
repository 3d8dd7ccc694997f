/* Evaluates the points of a sweep. */
#include "study/sweep/point.h"

#include <math.h>

#include "base/text.h"
#include "job/options/defaults.h"
#include "job/run/run.h"
#include "study/analysis/analysis.h"
#include "study/analysis/traces.h"
#include "study/machines/machines.h"

/* `run` is NULL for a point that was only planned. */
static void take_figures(point *self, const analysis *found, const training_run *run, double peak_flops_per_s)
{
    const overview *facts = &found->facts;
    *self = (point){.basis = run ? "measured" : found->basis,
                    .limit = found->limit,
                    .plan = facts->update,
                    .parameters = facts->trainer.parameter_count,
                    .unconstrained_bytes = facts->need_bytes,
                    .compute_seconds = facts->compute_seconds,
                    .predicted_seconds = facts->update.predicted_seconds,
                    .samples = found->samples,
                    .tokens = found->tokens,
                    .flops = found->flops,
                    .joules = run ? meter_joules_per_step(&run->meter) : found->estimated_joules};
    self->plan.budget_bytes = overview_budget_bytes(facts);
    self->step_seconds = run ? run->step_seconds : self->predicted_seconds;
    self->slowdown = found->slowdown * self->step_seconds / self->predicted_seconds;
    double peak = isnan(found->peak_flops_per_s) ? peak_flops_per_s : found->peak_flops_per_s;
    self->flop_utilization = self->flops / self->step_seconds / peak;
    self->meter_note = run && text_equal(run->meter.name, "none") ? run->meter.note : NULL;
}

static trainrt_status evaluate_job(job_state *job, double peak_flops_per_s, point *self, trainrt_error *error)
{
    training_run run = {.job = job};
    if (job->options->trains_points) {
        TRY(run_to_end(&run, error));
        if (!run.has_begun) {
            return TRAINRT_OK; /* the sweep was stopped, and drops this point */
        }
    }
    analysis found;
    trainrt_status status = analysis_of_job(job, &found, error);
    if (status == TRAINRT_OK) {
        take_figures(self, &found, job->options->trains_points ? &run : NULL, peak_flops_per_s);
    }
    analysis_release(&found);
    return status;
}

static trainrt_status evaluate_model(const job_options *options, event_sink *events, double peak_flops_per_s,
                                     point *self, trainrt_error *error)
{
    job_state *job;
    job_purpose purpose = {.default_steps = DEFAULT_SWEEP_STEPS, .is_quiet = true};
    trainrt_status status = machines_create_job(options, purpose, events, &job, error);
    if (status == TRAINRT_OK) {
        status = evaluate_job(job, peak_flops_per_s, self, error);
    }
    job_destroy(job);
    return status;
}

static trainrt_status evaluate_trace(const job_options *options, event_sink *events, point *self,
                                     trainrt_error *error)
{
    planned_trace planned;
    analysis found = {0};
    trainrt_status status = planned_trace_open(options, events, &planned, error);
    if (status == TRAINRT_OK) {
        status = analysis_of_plan(options, events, planned.trace, planned.plan, &found, error);
    }
    if (status == TRAINRT_OK) {
        take_figures(self, &found, NULL, NAN);
    }
    analysis_release(&found);
    planned_trace_close(&planned);
    return status;
}

trainrt_status point_evaluate(const job_options *options, event_sink *events, double peak_flops_per_s,
                              point *self, trainrt_error *error)
{
    trainrt_error cause = {0};
    trainrt_status status = options->trace_path
                                ? evaluate_trace(options, events, self, &cause)
                                : evaluate_model(options, events, peak_flops_per_s, self, &cause);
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

static void add_count(trainrt_fields *made, const char *key, int64_t count, bool is_known)
{
    if (is_known) {
        fields_add_integer(made, key, count);
    } else {
        fields_add_number(made, key, NAN);
    }
}

void point_add_fields(const point *self, trainrt_fields *made)
{
    bool fits = self->status == TRAINRT_OK;
    double known = fits ? 1 : NAN;
    fields_add_text(made, "status",
                    fits ? "ok" : (self->status == TRAINRT_INVALID ? "invalid" : "does_not_fit"));
    fields_add_text(made, "basis", self->basis);
    add_count(made, "parameters", self->parameters, self->parameters > 0);
    add_count(made, "unconstrained_bytes", self->unconstrained_bytes, fits);
    add_count(made, "budget_bytes", self->plan.budget_bytes, fits);
    add_count(made, "device_peak_bytes", self->plan.device_peak_bytes, fits);
    add_count(made, "host_peak_bytes", self->plan.host_peak_bytes, fits);
    add_count(made, "disk_peak_bytes", self->plan.disk_peak_bytes, fits);
    add_count(made, "out_bytes", self->plan.out_bytes, fits);
    add_count(made, "in_bytes", self->plan.in_bytes, fits);
    add_count(made, "read_bytes", self->plan.read_bytes, fits);
    add_count(made, "write_bytes", self->plan.write_bytes, fits);
    add_count(made, "replays", self->plan.replays, fits);
    fields_add_number(made, "step_seconds", known * self->step_seconds);
    fields_add_number(made, "predicted_step_seconds", known * self->predicted_seconds);
    fields_add_number(made, "bound_step_seconds", known * self->plan.bound_seconds);
    fields_add_number(made, "compute_seconds", known * self->compute_seconds);
    fields_add_number(made, "slowdown", known * self->slowdown);
    fields_add_text(made, "limit", self->limit);
    fields_add_number(made, "samples_per_s", fits ? self->samples / self->step_seconds : NAN);
    fields_add_number(made, "tokens_per_s", fits ? self->tokens / self->step_seconds : NAN);
    fields_add_number(made, "flops", known * self->flops);
    fields_add_number(made, "flop_utilization", known * self->flop_utilization);
    fields_add_number(made, "joules_per_step", known * self->joules);
    fields_add_number(made, "joules_per_sample", fits ? self->joules / self->samples : NAN);
    add_count(made, "working_budget_bytes", self->working_budget_bytes, self->working_budget_bytes > 0);
    fields_add_text(made, "message", self->message);
}
