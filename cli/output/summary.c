/* Prints the result of a run, as text or as the summary event, and saves the files that describe it. */
#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/output/event.h"
#include "cli/output/output.h"
#include "cli/process.h"
#include "job/run.h"
#include "job/save.h"
#include "study/report/exports.h"

void run_begin_summary(const job *work, const run_result *result)
{
    const run_position *position = &result->position;
    event_begin("summary");
    event_integer("steps", position->steps);
    event_text("state_hash", result->state_hash);
    event_number("loss", position->loss);
    if (run_is_validated(position)) {
        event_number("accuracy", position->test.accuracy);
        event_number("test_loss", position->test.loss);
    }
    if (run_is_validated(position) && model_reads_tokens(&work->network)) {
        event_number("perplexity", exp(position->test.loss));
    }
    const test_result *initial = &position->initial_test;
    if (initial->targets > 0) {
        event_number("initial_accuracy", initial->accuracy);
        event_number("initial_test_loss", initial->loss);
    }
    if (initial->targets > 0 && model_reads_tokens(&work->network)) {
        event_number("initial_perplexity", exp(initial->loss));
    }
    if (process_is_interrupted()) {
        event_truth("interrupted", true);
    }
    if (result->exported_to) {
        event_text("out", result->exported_to);
    }
    if (result->checkpoint.text[0]) {
        event_text("checkpoint", result->checkpoint.text);
    }
    if (result->step_seconds > 0) {
        event_number("step_seconds", result->step_seconds);
    }
    double joules = meter_joules_per_step(&result->meter);
    event_text("energy_meter", result->meter.name);
    if (!isnan(joules)) {
        event_number("joules_per_step", joules);
        event_number("joules_per_sample", joules / (double)(work->batch_size * work->parts));
    }
    overview_add_fields(&result->facts);
}

static void print_energy(const job *work, const energy_meter *meter)
{
    double joules = meter_joules_per_step(meter);
    if (text_equal(meter->name, "none")) {
        output_print(stdout, "energy   there is no meter: %s\n", meter->note);
    } else if (isnan(joules)) {
        output_print(stdout, "energy   the run was too short for its meter, %s\n", meter->note);
    } else {
        output_print(stdout, "energy   %s a step and %s a sample, measured by %s\n",
                     format_with_unit(joules, "J").text,
                     format_with_unit(joules / (double)(work->batch_size * work->parts), "J").text,
                     meter->note);
    }
}

static void print_result(const job *work, const run_result *result)
{
    const run_position *position = &result->position;
    printf("result   loss %.4f at step %" PRId64, position->loss, position->steps);
    if (result->step_seconds > 0) {
        printf("; %s a step", format_seconds(result->step_seconds).text);
    }
    if (run_is_validated(position)) {
        printf("\n         validation %s", metrics_format_test(work, &position->test).text);
    }
    if (position->initial_test.targets > 0) {
        printf("\n         before the first step: %s%s", run_is_validated(position) ? "" : "validation ",
               metrics_format_test(work, &position->initial_test).text);
    }
    printf("\nstate    %s\n", result->state_hash);
    print_energy(work, &result->meter);
    if (result->exported_to) {
        output_print(stdout, "saved    %s\n", result->exported_to);
    } else if (result->checkpoint.text[0]) {
        output_print(stdout, "saved    %s\n", result->checkpoint.text);
    }
}

static trainrt_status save_exports(const job *work, const run_result *result, trainrt_error *error)
{
    analysis found;
    trainrt_status status = analysis_of_job(work, &found, error);
    if (status == TRAINRT_OK) {
        status = exports_save(&found, &(run_evidence){&result->steps, &result->meter, result->step_seconds},
                              error);
    }
    analysis_release(&found);
    return status;
}

trainrt_status run_finish(const job *work, const run_result *result, trainrt_error *error)
{
    /* The result of a long run is printed even if a file cannot be saved. */
    trainrt_status saved = save_trace_and_plan(work->given, trainrt_trainer_trace(work->trainer),
                                               trainrt_trainer_plan(work->trainer), error);
    trainrt_status exported =
        exports_are_wanted(work->given) ? save_exports(work, result, error) : TRAINRT_OK;
    if (work->given->prints_json) {
        run_begin_summary(work, result);
        TRY(event_end(error));
    } else {
        print_result(work, result);
    }
    return exported != TRAINRT_OK ? exported : saved;
}
