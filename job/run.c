/* The training loop, with its validations and checkpoints. */
#include "job/run.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/size.h"
#include "cli/commands/commands.h"
#include "cli/output/output.h"
#include "cli/output/progress.h"
#include "cli/output/resume_hint.h"
#include "cli/process.h"
#include "job/defaults.h"
#include "study/report/exports.h"

#define TIMED_STEPS 1000
#define DIVERGENCE_ADVICE "; try a lower --lr, a --warmup or --clip 1"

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
        return FAIL(error, COMMAND_FAILED, "the loss is not finite at step %" PRId64 DIVERGENCE_ADVICE,
                    step->step);
    }
    return print_news(work, step, error);
}

bool run_is_validated(const run_position *position)
{
    return position->test.targets > 0 && position->test.step == position->steps && !position->doubts_test;
}

static bool is_validation_due(const job *work, const run_position *position)
{
    int64_t interval = work->given->test_interval_steps;
    return work->test_batches > 0 && position->steps > 0 && !run_is_validated(position) &&
           (position->steps == work->steps || (interval > 0 && position->steps % interval == 0));
}

static trainrt_status report_test(const job *work, metrics_targets targets, const test_result *test,
                                  trainrt_error *error)
{
    output_erase_bar();
    fprintf(stderr, "validate %s step %" PRId64 ": %s\n", test->step > 0 ? "after" : "before",
            size_max(test->step, 1), metrics_format_test(work, test).text);
    return metrics_report_test(targets, work, test, error);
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
    metrics_targets targets = targets_of(wanted);
    if (batches_is_same_test(&test, &position->test)) {
        targets.file = NULL; /* it has that line */
    }
    position->test = test;
    position->doubts_test = false;
    TRY(report_test(work, targets, &test, error));
    return isfinite(test.loss)
               ? TRAINRT_OK
               : FAIL(error, COMMAND_FAILED,
                      "the validation loss is not finite after step %" PRId64 DIVERGENCE_ADVICE, test.step);
}

/* A step's loss is of the weights before its update, so only one more pass shows that the update diverged. */
static trainrt_status check_and_save(job *work, keeper *keeping, const run_position *position,
                                     trainrt_error *error)
{
    bool is_finite = true;
    if (work->checks_state && !run_is_validated(position)) {
        TRY(batches_has_finite_loss(work, position->steps - 1, &is_finite, error));
    }
    if (!is_finite) {
        return FAIL(error, COMMAND_FAILED, "the loss is not finite after step %" PRId64 DIVERGENCE_ADVICE,
                    position->steps);
    }
    return keeping ? keeper_save(keeping, work, position, error) : TRAINRT_OK;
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
        if (wanted.keeping && position->steps < work->steps &&
            keeper_is_due(wanted.keeping, work->given, position)) {
            meter_pause(&result->meter);
            TRY(check_and_save(work, wanted.keeping, position, error));
        }
        progress_resume(&bar);
    }
    meter_pause(&result->meter);
    if (times.count > 0) {
        result->step_seconds = median_seconds(&times);
    }
    result->is_cut_short = position->steps < work->steps || is_validation_due(work, position);
    return check_and_save(work, wanted.keeping, position, error);
}

/* A bad sample or a closed pipe leaves the trainer sound, and then its work is worth saving. */
static void save_what_is_sound(const job *work, keeper *keeping, const run_position *position,
                               trainrt_status failure)
{
    bool has_diverged =
        failure == COMMAND_FAILED || !isfinite(position->loss) || !isfinite(position->test.loss);
    if (!has_diverged && position->steps > 0) {
        keeper_save(keeping, work, position, NULL);
    }
    if (keeping->saved.steps > 0) {
        output_say(TRAINRT_NOTE, "the last good checkpoint, of step %" PRId64 ", is in %s",
                   keeping->saved.steps, keeping->folder.checkpoints.text);
    }
    if (keeping->saved.steps > 0 && !has_diverged) {
        resume_hint_print(work->given);
    }
}

static void print_training(const job *work, const keeper *keeping)
{
    default_rate usual = defaults_learning_rate(&work->network);
    if (work->purpose.evaluates && !work->given->learning_rate.is_given) {
        fprintf(stderr, "rate     %g, the default for %s\n", usual.value, usual.suits);
    }
    if (keeping) {
        output_print(stderr, "out      %s\n", keeping->folder.path);
    }
}

/* The first validation needs the model's own weights, so at a resume it comes before the checkpoint's. */
static trainrt_status start(job *work, run_options wanted, run_position *position, trainrt_error *error)
{
    keeper *keeping = wanted.keeping;
    bool resumes = keeping && keeper_resumes(keeping);
    bool validates =
        work->test_batches > 0 && (!resumes || resume_has_other_validation(&keeping->stored, work));
    TRY(validates || !resumes ? job_start(work, error) : trainrt_trainer_start(work->trainer, error));
    TRY(keeping ? keeper_check_room(keeping, work, error) : TRAINRT_OK);
    test_result initial = {.step = 0};
    TRY(validates ? batches_test(work, &initial, error) : TRAINRT_OK);
    TRY(keeping ? keeper_begin(keeping, work, position, error) : TRAINRT_OK);
    if (!validates) {
        return TRAINRT_OK;
    }
    /* It need not be finite: batch norm has no statistics before training. */
    position->initial_test = initial;
    return report_test(work, targets_of(wanted), &initial, error);
}

trainrt_status run_job(job *work, run_options wanted, run_result *result, trainrt_error *error)
{
    *result = (run_result){0};
    TRY(overview_of_job(work, &result->facts, error));
    if (!work->given->is_quiet) {
        overview_print(stderr, work, &result->facts);
        print_training(work, wanted.keeping);
    }
    TRY(start(work, wanted, &result->position, error));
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
                wanted.keeping ? ", and saved" : "");
    }
    if (wanted.keeping) {
        result->checkpoint = keeper_saved_path(wanted.keeping);
    }
    if (wanted.keeping && result->is_cut_short) {
        resume_hint_print(work->given);
    }
    TRY(overview_of_job(work, &result->facts, error));
    return trainrt_trainer_state_hash(work->trainer, result->state_hash, error);
}
