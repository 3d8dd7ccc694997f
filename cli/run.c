/* The training loop, with its validations and checkpoints, and its summary. */
#include "cli/run.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/event.h"
#include "cli/output.h"
#include "cli/process.h"
#include "cli/progress.h"
#include "cli/save.h"
#include "cli/study/exports.h"

#define TIMED_STEPS 1000

/* A ring of the latest times, so that memory does not grow with the run. */
typedef struct {
    double seconds[TIMED_STEPS];
    int64_t count;
} step_times;

static int compare_seconds(const void *a, const void *b)
{
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

static double median_seconds(step_times *times)
{
    size_t count = (size_t)size_min(times->count, TIMED_STEPS);
    qsort(times->seconds, count, sizeof times->seconds[0], compare_seconds);
    return (times->seconds[(count - 1) / 2] + times->seconds[count / 2]) / 2;
}

/* Once profiling has ended, and after every later change of plan. */
static trainrt_status print_news(const job *work, const trainrt_step_report *step, trainrt_error *error)
{
    if (work->given->is_quiet || step->step == work->steps || (!step->profiling && !step->replanned)) {
        return TRAINRT_OK;
    }
    overview facts;
    TRY(overview_of_job(work, &facts, error));
    if (facts.trainer.profiled) {
        output_erase_bar();
        fprintf(stderr, "measured after step %" PRId64 ", and %s\n", step->step,
                step->replanned ? "planned again" : "the plan stays");
        overview_print_plan(stderr, &facts);
    }
    return TRAINRT_OK;
}

static metrics_targets targets_of(run_options wanted)
{
    return (metrics_targets){wanted.keeping ? &wanted.keeping->metrics : NULL, wanted.prints_events};
}

static trainrt_status take_step(job *work, run_options wanted, run_position *position,
                                trainrt_step_report *step, trainrt_error *error)
{
    TRY(batches_update(work, position->steps, step, error));
    if (wanted.losses) {
        wanted.losses[position->steps] = step->loss;
    }
    position->steps++;
    position->loss = step->loss;
    TRY(metrics_report_step(targets_of(wanted), step, error));
    if (!isfinite(step->loss)) {
        return FAIL(error, COMMAND_FAILED,
                    "the loss is not finite at step %" PRId64 "; try a lower --lr, a --warmup or --clip 1",
                    step->step);
    }
    return print_news(work, step, error);
}

static bool is_validation_due(const job *work, const run_position *position)
{
    int64_t interval = work->given->test_interval_steps;
    return work->test_batches > 0 && position->test.step != position->steps &&
           (position->steps == work->steps || (interval > 0 && position->steps % interval == 0));
}

static trainrt_status validate_if_due(job *work, run_options wanted, run_position *position,
                                      trainrt_error *error)
{
    if (!is_validation_due(work, position)) {
        return TRAINRT_OK;
    }
    test_result test = {.step = position->steps};
    TRY(batches_test(work, &test, error));
    if (test.targets == 0) {
        return TRAINRT_OK;
    }
    position->test = test;
    output_erase_bar();
    fprintf(stderr, "validate after step %" PRId64 ": %s\n", test.step,
            metrics_format_test(work, &test).text);
    TRY(metrics_report_test(targets_of(wanted), work, &test, error));
    return isfinite(test.loss) ? TRAINRT_OK
                               : FAIL(error, COMMAND_FAILED,
                                      "the validation loss is not finite after step %" PRId64
                                      "; try a lower --lr, a --warmup or --clip 1",
                                      test.step);
}

/* The last step is timed task by task for the exports. So is the first after each new plan, in case the run
 * is cut short. */
static trainrt_status take_recorded_step(job *work, run_options wanted, run_result *result,
                                         trainrt_step_report *step, trainrt_error *error)
{
    bool is_timed = step->replanned || result->position.steps + 1 == work->steps;
    if (is_timed && exports_are_wanted(work->given)) {
        TRY(trainrt_trainer_time_next_step(work->trainer, error));
    }
    trainrt_plan_report plan = {.size = sizeof plan};
    trainrt_trainer_report trainer = {.size = sizeof trainer};
    TRY(trainrt_plan_describe(trainrt_trainer_plan(work->trainer), &plan, error));
    TRY(trainrt_trainer_describe(work->trainer, &trainer, error));
    if (trainer.profiled) {
        meter_run(&result->meter);
    }
    TRY(take_step(work, wanted, &result->position, step, error));
    meter_count_step(&result->meter);
    history_add(&result->steps, step,
                plan.predicted_seconds + (double)(work->parts - 1) * trainer.accumulation_seconds);
    return TRAINRT_OK;
}

static trainrt_status train(job *work, run_options wanted, run_result *result, trainrt_error *error)
{
    run_position *position = &result->position;
    step_times times = {.count = 0};
    /* An interrupt may have come between a step and its validation. */
    TRY(validate_if_due(work, wanted, position, error));
    progress bar = batches_progress(work, "step", work->steps, work->batch_size * work->parts);
    trainrt_step_report step = {.size = sizeof step};
    while (position->steps < work->steps && !(process_is_interrupted() && position->steps > 0)) {
        TRY(take_recorded_step(work, wanted, result, &step, error));
        if (!work->given->is_quiet) {
            progress_update(&bar, position->steps, step.loss);
        }
        result->step_seconds = step.seconds;
        if (!step.profiling) {
            times.seconds[times.count++ % TIMED_STEPS] = step.seconds;
        }
        if (is_validation_due(work, position)) {
            meter_pause(&result->meter);
            TRY(validate_if_due(work, wanted, position, error));
        }
        if (wanted.keeping && keeper_is_due(wanted.keeping, work->given, position)) {
            meter_pause(&result->meter);
            TRY(keeper_save(wanted.keeping, work, position, error));
        }
        progress_resume(&bar);
    }
    meter_pause(&result->meter);
    if (times.count > 0) {
        result->step_seconds = median_seconds(&times);
    }
    result->is_cut_short = position->steps < work->steps || is_validation_due(work, position);
    return wanted.keeping ? keeper_save(wanted.keeping, work, position, error) : TRAINRT_OK;
}

/* A bad sample or a closed pipe leaves the trainer sound, and then its work is worth saving. */
static void save_what_is_sound(const job *work, keeper *keeping, const run_position *position,
                               trainrt_status failure)
{
    if (failure != COMMAND_FAILED && isfinite(position->loss) && isfinite(position->test.loss)) {
        keeper_save(keeping, work, position, NULL);
    }
    if (keeping->saved.steps > 0) {
        output_say(TRAINRT_NOTE, "the last good checkpoint, of step %" PRId64 ", is in %s",
                   keeping->saved.steps, keeping->folder.checkpoints.text);
    }
}

trainrt_status run_job(job *work, run_options wanted, run_result *result, trainrt_error *error)
{
    *result = (run_result){0};
    TRY(overview_of_job(work, &result->facts, error));
    if (!work->given->is_quiet) {
        overview_print(stderr, work, &result->facts);
    }
    TRY(wanted.keeping ? keeper_start(wanted.keeping, work, &result->position, error)
                       : job_start(work, error));
    process_defer_interrupts();
    meter_open(&result->meter, result->facts.device, POWERCAP_FOLDER);
    trainrt_status status = train(work, wanted, result, error);
    meter_close(&result->meter);
    if (status != TRAINRT_OK && wanted.keeping) {
        save_what_is_sound(work, wanted.keeping, &result->position, status);
    }
    TRY(status);
    output_erase_bar();
    if (result->is_cut_short) {
        fprintf(stderr, "interrupted after step %" PRId64 "%s\n", result->position.steps,
                wanted.keeping ? ", and saved; the same command with --resume goes on" : "");
    }
    TRY(overview_of_job(work, &result->facts, error));
    return trainrt_trainer_state_hash(work->trainer, result->state_hash, error);
}

static bool is_validated(const run_position *position)
{
    return position->test.targets > 0 && position->test.step == position->steps;
}

void run_begin_summary(const job *work, const run_result *result)
{
    const run_position *position = &result->position;
    event_begin("summary");
    event_integer("steps", position->steps);
    event_text("state_hash", result->state_hash);
    event_number("loss", position->loss);
    if (is_validated(position)) {
        event_number("accuracy", position->test.accuracy);
        event_number("test_loss", position->test.loss);
    }
    if (is_validated(position) && model_reads_tokens(&work->network)) {
        event_number("perplexity", exp(position->test.loss));
    }
    if (process_is_interrupted()) {
        event_truth("interrupted", true);
    }
    if (result->exported_to) {
        event_text("out", result->exported_to);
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
        printf("energy   there is no meter: %s\n", meter->note);
    } else if (isnan(joules)) {
        printf("energy   the run was too short for its meter, %s\n", meter->note);
    } else {
        printf("energy   %s a step and %s a sample, measured by %s\n", format_with_unit(joules, "J").text,
               format_with_unit(joules / (double)(work->batch_size * work->parts), "J").text, meter->note);
    }
}

static void print_result(const job *work, const run_result *result)
{
    const run_position *position = &result->position;
    printf("result   loss %.4f at step %" PRId64, position->loss, position->steps);
    if (result->step_seconds > 0) {
        printf("; %s a step", format_seconds(result->step_seconds).text);
    }
    if (is_validated(position)) {
        printf("\n         validation %s", metrics_format_test(work, &position->test).text);
    }
    printf("\nstate    %s\n", result->state_hash);
    print_energy(work, &result->meter);
    if (result->exported_to) {
        printf("saved    %s\n", result->exported_to);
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
