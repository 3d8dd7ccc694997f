/* Gathers the fields of a run's summary, and puts the same into words. */
#include "job/run/summary.h"

#include <inttypes.h>
#include <math.h>

#include "base/words/quantities.h"

static void add_validations(const training_run *run, trainrt_fields *fields)
{
    bool reads_tokens = model_reads_tokens(&run->job->network);
    const evaluation *last = &run->position.validation;
    const evaluation *initial = &run->position.initial_validation;
    if (run_is_validated(&run->position)) {
        fields_add_number(fields, "accuracy", last->accuracy);
        fields_add_number(fields, "test_loss", last->loss);
        if (reads_tokens) {
            fields_add_number(fields, "perplexity", exp(last->loss));
        }
    }
    if (initial->targets > 0) {
        fields_add_number(fields, "initial_accuracy", initial->accuracy);
        fields_add_number(fields, "initial_test_loss", initial->loss);
        if (reads_tokens) {
            fields_add_number(fields, "initial_perplexity", exp(initial->loss));
        }
    }
}

static double joules_per_sample(const training_run *run)
{
    return meter_joules_per_step(&run->meter) / (double)(run->job->batch_size * run->job->micro_batches);
}

void summary_make(const training_run *run, const char *exported_to, run_summary *summary)
{
    trainrt_fields *fields = &summary->fields;
    fields->count = 0;
    fields_add_integer(fields, "steps", run->position.steps);
    fields_add_text(fields, "state_hash", run->state_hash);
    fields_add_number(fields, "loss", run->position.loss);
    add_validations(run, fields);
    if (exported_to) {
        fields_add_text(fields, "out", exported_to);
    }
    if (run->manager) {
        summary->checkpoint = checkpoints_saved_path(run->manager);
        fields_add_text(fields, "checkpoint", summary->checkpoint.text);
    }
    if (run->step_seconds > 0) {
        fields_add_number(fields, "step_seconds", run->step_seconds);
    }
    fields_add_text(fields, "energy_meter", run->meter.name);
    if (!isnan(joules_per_sample(run))) {
        fields_add_number(fields, "joules_per_step", meter_joules_per_step(&run->meter));
        fields_add_number(fields, "joules_per_sample", joules_per_sample(run));
    }
    overview_add_fields(&run->facts, fields);
}

static void tell_losses(const training_run *run)
{
    const job_state *job = run->job;
    const run_position *position = &run->position;
    event_line line = {""};
    LINE_APPEND(line, "result   loss %.4f at step %" PRId64, position->loss, position->steps);
    if (run->step_seconds > 0) {
        LINE_APPEND(line, "; %s a step", format_seconds(run->step_seconds).text);
    }
    events_result(job->events, "%s", line.text);
    if (run_is_validated(position)) {
        events_result(job->events, "         validation %s",
                      evaluation_format(job, &position->validation).text);
    }
    if (position->initial_validation.targets > 0) {
        events_result(job->events, "         before the first step: %s%s",
                      run_is_validated(position) ? "" : "validation ",
                      evaluation_format(job, &position->initial_validation).text);
    }
}

static void tell_energy(const training_run *run)
{
    event_sink *events = run->job->events;
    const energy_meter *meter = &run->meter;
    double joules = meter_joules_per_step(meter);
    if (text_equal(meter->name, "none")) {
        events_result(events, "energy   there is no meter: %s", meter->note);
    } else if (isnan(joules)) {
        events_result(events, "energy   the run was too short for its meter, %s", meter->note);
    } else {
        events_result(events, "energy   %s a step and %s a sample, measured by %s",
                      format_with_unit(joules, "J").text, format_with_unit(joules_per_sample(run), "J").text,
                      meter->note);
    }
}

trainrt_status summary_send(const training_run *run, const char *exported_to, trainrt_error *error)
{
    event_sink *events = run->job->events;
    run_summary summary;
    summary_make(run, exported_to, &summary);
    tell_losses(run);
    events_result(events, "state    %s", run->state_hash);
    tell_energy(run);
    if (run->manager) {
        events_result(events, "saved    %s", exported_to ? exported_to : summary.checkpoint.text);
    }
    return events_send_summary(events, &summary.fields, error);
}
