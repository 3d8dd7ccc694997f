/* Draws conclusions from a study. */
#include "study/analysis/analysis.h"

#include <math.h>

#include "base/text.h"
#include "base/words/quantities.h"

/* A step that is slower than its compute by less than this share is limited by that. */
#define NEGLIGIBLE_SHARE 0.02
/* What goes out comes back later, so the two directions mostly take turns. Once they add up to this share of
 * the step, the link has no time left to hide more. */
#define SATURATED_SHARE 0.8

const char *const kind_keys[] = {
    [TRAINRT_PARAMETER] = "parameter", [TRAINRT_OPTIMIZER] = "optimizer",   [TRAINRT_BUFFER] = "buffer",
    [TRAINRT_INPUT] = "input",         [TRAINRT_ACTIVATION] = "activation", [TRAINRT_GRADIENT] = "gradient",
    [TRAINRT_OUTPUT] = "output",
};
const char *const action_keys[] = {
    [TRAINRT_KEEP] = "keep", [TRAINRT_SWAP] = "swap", [TRAINRT_RECOMPUTE] = "recompute"};

#define SAY(self, ...) text_append((self)->verdict, sizeof(self)->verdict, __VA_ARGS__)

static void find_limit(analysis *self)
{
    const trainrt_study_report *totals = &self->totals;
    double step_seconds = self->facts.plan.predicted_seconds;
    double to_percent = step_seconds > 0 ? 100 / step_seconds : 0;
    double link_seconds = totals->in_seconds + totals->out_seconds;
    double replays = to_percent * totals->replay_seconds;
    double stalls = to_percent * totals->stall_seconds;
    bool is_untouched = self->facts.plan.out_bytes == 0 && self->facts.plan.replays == 0 &&
                        self->facts.trace.unconstrained_bytes <= overview_budget_bytes(&self->facts);
    if (is_untouched && stalls < 100 * NEGLIGIBLE_SHARE) {
        self->limit = "compute";
        SAY(self, "compute: the step fits as it is, so more memory would gain nothing");
    } else if (replays + stalls < 100 * NEGLIGIBLE_SHARE) {
        self->limit = "compute";
        SAY(self, "compute: replays and waits take only %.1f%% of the step, so more memory would gain little",
            replays + stalls);
    } else if (replays > stalls) {
        self->limit = "replays";
        SAY(self, "replays: they take %.1f%% of the step, and waits for copies %.1f%%", replays, stalls);
    } else if (link_seconds >= SATURATED_SHARE * step_seconds) {
        self->limit = "link";
        SAY(self, "the link: compute waits for copies for %.1f%% of the step, and replays take %.1f%%",
            stalls, replays);
    } else {
        self->limit = "stalls";
        SAY(self, "%s that no compute can hide: waits take %.1f%% of the step, and replays %.1f%%",
            is_untouched ? "copies of inputs" : "copies", stalls, replays);
    }
    if (self->facts.plan.out_bytes > 0 || !text_equal(self->limit, "compute")) {
        SAY(self, "; the link is busy %.0f%% of the time out and %.0f%% in", to_percent * totals->out_seconds,
            to_percent * totals->in_seconds);
    }
}

/* The card draws its idle power all the time, and its busy power while it computes. */
static double estimate_joules(const analysis *self)
{
    const trainrt_machine_report *machine = &self->machine;
    double step_seconds = self->facts.plan.predicted_seconds;
    if (machine->busy_watts == 0 || step_seconds == 0) {
        return NAN;
    }
    double busy_share = 1 - self->totals.stall_seconds / step_seconds;
    double watts = machine->idle_watts + busy_share * (machine->busy_watts - machine->idle_watts);
    return watts * overview_step_seconds(&self->facts);
}

static trainrt_status conclude(analysis *self, trainrt_error *error)
{
    self->totals.size = sizeof self->totals;
    TRY(trainrt_study_describe(self->study, &self->totals, error));
    const job_state *job = self->job;
    double compute_seconds = self->facts.trace.compute_seconds;
    self->slowdown = compute_seconds > 0 ? self->facts.plan.predicted_seconds / compute_seconds : NAN;
    self->samples = job ? (double)(job->batch_size * job->micro_batches) : NAN;
    self->flops = self->totals.flops > 0 ? self->totals.flops * (double)(job ? job->micro_batches : 1) : NAN;
    self->peak_flops_per_s =
        self->machine.size ? overview_peak_flops_per_s(&self->machine, self->options) : NAN;
    self->estimated_joules = estimate_joules(self);
    find_limit(self);
    return TRAINRT_OK;
}

trainrt_status analysis_of_job(const job_state *job, analysis *self, trainrt_error *error)
{
    *self = (analysis){.options = job->options,
                       .events = job->events,
                       .job = job,
                       .trace = trainrt_trainer_trace(job->trainer)};
    TRY(overview_of_job(job, &self->facts, error));
    self->basis = self->facts.trainer.profiled ? "profiled" : "estimated";
    self->machine = self->facts.machine;
    TRY(trainrt_trainer_study(job->trainer, &self->study, error));
    return conclude(self, error);
}

trainrt_status analysis_of_plan(const job_options *options, event_sink *events, const trainrt_trace *trace,
                                const trainrt_plan *plan, analysis *self, trainrt_error *error)
{
    *self = (analysis){.options = options, .events = events, .trace = trace, .basis = "trace"};
    TRY(overview_of_plan(trace, plan, &self->facts, error));
    TRY(trainrt_study_create(trace, plan, &self->study, error));
    return conclude(self, error);
}

void analysis_release(analysis *self)
{
    trainrt_study_destroy(self->study);
    self->study = NULL;
}

void analysis_tell(const analysis *self)
{
    if (self->facts.plan.out_bytes == 0) {
        events_info(self->events, "host     holds %s, and nothing is copied to it",
                    size_format(self->facts.plan.host_peak_bytes).text);
    }
    events_info(self->events, "limit    %s", self->verdict);
    double step_seconds = overview_step_seconds(&self->facts);
    if (!isnan(self->peak_flops_per_s)) {
        events_info(self->events, "speed    %s samples a second and %s, or %.0f%% of the peak, estimated",
                    format_quantity(self->samples / step_seconds).text,
                    format_with_unit(self->flops / step_seconds, "FLOP/s").text,
                    100 * self->flops / step_seconds / self->peak_flops_per_s);
    }
    if (!isnan(self->estimated_joules)) {
        events_info(self->events, "energy   %s a step and %s a sample, estimated",
                    format_with_unit(self->estimated_joules, "J").text,
                    format_with_unit(self->estimated_joules / self->samples, "J").text);
    }
}

void analysis_add_fields(const analysis *self, trainrt_fields *made)
{
    fields_add_text(made, "machine", self->machine.name);
    fields_add_text(made, "limit", self->limit);
    fields_add_number(made, "slowdown", self->slowdown);
    fields_add_number(made, "replay_seconds", self->totals.replay_seconds);
    fields_add_number(made, "stall_seconds", self->totals.stall_seconds);
    fields_add_number(made, "flops", self->flops);
    fields_add_number(made, "flop_utilization",
                      self->flops / overview_step_seconds(&self->facts) / self->peak_flops_per_s);
    fields_add_number(made, "estimated_joules_per_step", self->estimated_joules);
    fields_add_number(made, "estimated_joules_per_sample", self->estimated_joules / self->samples);
}
