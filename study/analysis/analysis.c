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

static void say_busy_shares(analysis *self, double to_percent)
{
    const trainrt_study_report *update = &self->update;
    SAY(self, "; the link is busy %.0f%% of the time out and %.0f%% in", to_percent * update->out_seconds,
        to_percent * update->in_seconds);
    if (update->disk_seconds > 0) {
        SAY(self, ", and the disk %.0f%%", to_percent * update->disk_seconds);
    }
}

static void find_limit(analysis *self)
{
    const trainrt_study_report *update = &self->update;
    double step_seconds = self->facts.update.predicted_seconds;
    double to_percent = step_seconds > 0 ? 100 / step_seconds : 0;
    double replays = to_percent * update->replay_seconds;
    double stalls = to_percent * update->stall_seconds;
    double disk_stalls = to_percent * update->disk_stall_seconds;
    double copying = to_percent * update->copying_stall_seconds;
    bool is_untouched = overview_fits_as_it_is(&self->facts);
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
    } else if (2 * disk_stalls > stalls) {
        self->limit = "disk";
        SAY(self,
            "the disk: compute waits for it for %.1f%% of the step and for the link for %.1f%%, and replays "
            "take %.1f%%",
            disk_stalls, fmax(stalls - disk_stalls, 0), replays);
    } else if (2 * copying > stalls) {
        self->limit = "copying";
        SAY(self,
            "copying: the processor spends %.1f%% of the step on it and waits for %.1f%%, and replays take "
            "%.1f%%",
            copying, fmax(stalls - copying, 0), replays);
    } else if (update->in_seconds + update->out_seconds >= SATURATED_SHARE * step_seconds) {
        self->limit = "link";
        SAY(self, "the link: compute waits for copies for %.1f%% of the step, and replays take %.1f%%",
            stalls, replays);
    } else {
        self->limit = "stalls";
        SAY(self, "%s that no compute can hide: waits take %.1f%% of the step, and replays %.1f%%",
            is_untouched ? "copies of inputs" : "copies", stalls, replays);
    }
    if (!is_untouched || !text_equal(self->limit, "compute")) {
        say_busy_shares(self, to_percent);
    }
}

/* The card draws its idle power all the time, and its busy power while it computes. */
static double estimate_joules(const analysis *self)
{
    const trainrt_machine_report *machine = &self->machine;
    double step_seconds = self->facts.update.predicted_seconds;
    if (machine->busy_watts == 0 || step_seconds == 0) {
        return NAN;
    }
    double busy_seconds = step_seconds - self->update.stall_seconds;
    return machine->idle_watts * step_seconds + (machine->busy_watts - machine->idle_watts) * busy_seconds;
}

static trainrt_status add_runs(analysis *self, const trainrt_study *study, int64_t runs, trainrt_error *error)
{
    trainrt_study_report each = {.size = sizeof each};
    TRY(trainrt_study_describe(study, &each, error));
    trainrt_study_report *update = &self->update;
    update->flops += (double)runs * each.flops;
    update->replay_seconds += (double)runs * each.replay_seconds;
    update->stall_seconds += (double)runs * each.stall_seconds;
    update->disk_stall_seconds += (double)runs * each.disk_stall_seconds;
    update->copying_stall_seconds += (double)runs * each.copying_stall_seconds;
    update->out_seconds += (double)runs * each.out_seconds;
    update->in_seconds += (double)runs * each.in_seconds;
    update->disk_seconds += (double)runs * each.disk_seconds;
    return TRAINRT_OK;
}

/* The first program has its study already. */
static trainrt_status add_program(analysis *self, int32_t index, trainrt_error *error)
{
    trainrt_program_report program = {.size = sizeof program};
    TRY(trainrt_trainer_program(self->job->trainer, index, &program, error));
    trainrt_study *own = NULL;
    TRY(index > 0 ? trainrt_study_create(program.trace, program.plan, &own, error) : TRAINRT_OK);
    trainrt_status status = add_runs(self, own ? own : self->study, program.runs, error);
    trainrt_study_destroy(own);
    return status;
}

static double count_tokens(const job_state *job, double samples)
{
    const sample_layout *layout = &dataset_describe(job->data)->layout;
    return layout->kind == DATA_TOKENS ? samples * (double)layout->sequence : NAN;
}

static trainrt_status conclude(analysis *self, trainrt_error *error)
{
    self->totals.size = sizeof self->totals;
    TRY(trainrt_study_describe(self->study, &self->totals, error));
    const job_state *job = self->job;
    const overview *facts = &self->facts;
    self->slowdown =
        facts->compute_seconds > 0 ? facts->update.predicted_seconds / facts->compute_seconds : NAN;
    self->samples = job ? (double)(job->batch_size * job->micro_batches) : NAN;
    self->tokens = job ? count_tokens(job, self->samples) : NAN;
    self->flops = self->update.flops > 0 ? self->update.flops : NAN;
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
    for (int32_t index = 0; index < self->facts.trainer.program_count; index++) {
        TRY(add_program(self, index, error));
    }
    return conclude(self, error);
}

trainrt_status analysis_of_plan(const job_options *options, event_sink *events, const trainrt_trace *trace,
                                const trainrt_plan *plan, analysis *self, trainrt_error *error)
{
    *self = (analysis){.options = options, .events = events, .trace = trace, .basis = "trace"};
    TRY(overview_of_plan(trace, plan, &self->facts, error));
    TRY(trainrt_study_create(trace, plan, &self->study, error));
    TRY(add_runs(self, self->study, 1, error));
    return conclude(self, error);
}

void analysis_release(analysis *self)
{
    trainrt_study_destroy(self->study);
    self->study = NULL;
}

static void tell_speed(const analysis *self)
{
    double step_seconds = self->facts.update.predicted_seconds;
    bool has_tokens = !isnan(self->tokens);
    double rate = (has_tokens ? self->tokens : self->samples) / step_seconds;
    event_line line = {""};
    if (has_tokens && rate >= 100) {
        LINE_APPEND(line, "speed    %.0f tokens a second", rate);
    } else {
        LINE_APPEND(line, "speed    %s %s a second", format_quantity(rate).text,
                    has_tokens ? "tokens" : "samples");
    }
    if (!isnan(self->peak_flops_per_s)) {
        LINE_APPEND(line, " and %s, or %.0f%% of the peak",
                    format_with_unit(self->flops / step_seconds, "FLOP/s").text,
                    100 * self->flops / step_seconds / self->peak_flops_per_s);
    }
    events_info(self->events, "%s, estimated", line.text);
}

void analysis_tell(const analysis *self)
{
    if (!overview_tells_tiers(&self->facts)) {
        events_info(self->events, "host     holds %s, and nothing is copied to it",
                    size_format(self->facts.update.host_peak_bytes).text);
    }
    events_info(self->events, "limit    %s", self->verdict);
    if (self->job) {
        tell_speed(self);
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
    fields_add_number(made, "replay_seconds", self->update.replay_seconds);
    fields_add_number(made, "stall_seconds", self->update.stall_seconds);
    fields_add_number(made, "disk_stall_seconds", self->update.disk_stall_seconds);
    fields_add_number(made, "estimated_tokens_per_s", self->tokens / self->facts.update.predicted_seconds);
    fields_add_number(made, "flops", self->flops);
    fields_add_number(made, "flop_utilization",
                      self->flops / self->facts.update.predicted_seconds / self->peak_flops_per_s);
    fields_add_number(made, "estimated_joules_per_step", self->estimated_joules);
    fields_add_number(made, "estimated_joules_per_sample", self->estimated_joules / self->samples);
}
