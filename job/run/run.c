/* The training loop, with its validations and checkpoints. */
#include "job/run/run.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/size.h"
#include "job/files/output_files.h"
#include "job/run/disk_writes.h"

#define DIVERGENCE_ADVICE "; try a lower --lr, a --warmup or --clip 1"

int64_t run_stored_steps(const training_run *run)
{
    return run->manager ? run->manager->stored.newest.position.steps : 0;
}

/* ---- Telling ---- */

static trainrt_status send_plan(const job_state *job, const overview *facts, trainrt_error *error)
{
    trainrt_fields fields = {.count = 0};
    overview_add_fields(facts, &fields);
    return events_send(job->events, "plan", NULL, &fields, error);
}

static trainrt_status tell_overview(training_run *run, trainrt_error *error)
{
    const job_state *job = run->job;
    TRY(overview_of_job(job, &run->facts, error));
    if (job->purpose.is_quiet) {
        return TRAINRT_OK;
    }
    overview_tell(job, &run->facts, job->events);
    TRY(job->purpose.validates ? disk_writes_tell(job, run_stored_steps(run), NULL, error) : TRAINRT_OK);
    if (job->purpose.validates && !options_is_set(job->options, "--lr")) {
        default_rate usual = job_default_rate(job);
        events_info(job->events, "rate     %g, the default for %s", usual.value, usual.suits);
    }
    if (run->manager) {
        events_info(job->events, "out      %s", run->manager->folder.path);
    }
    return send_plan(job, &run->facts, error);
}

/* Once profiling has ended, and after every later change of plan. */
static trainrt_status tell_new_plan(const job_state *job, const trainrt_step_report *step,
                                    trainrt_error *error)
{
    if (job->purpose.is_quiet || step->step == job->steps || (!step->profiling && !step->replanned)) {
        return TRAINRT_OK;
    }
    overview facts;
    TRY(overview_of_job(job, &facts, error));
    if (!facts.trainer.profiled) {
        return TRAINRT_OK;
    }
    events_info(job->events, "measured after step %" PRId64 ", and %s", step->step,
                step->replanned ? "planned again" : "the plan stays");
    overview_tell_plan(&facts, job->events);
    return send_plan(job, &facts, error);
}

trainrt_status run_tell_resumable(const training_run *run, trainrt_error *error)
{
    trainrt_fields fields = {.count = 0};
    fields_add_text(&fields, "out", run->manager->folder.path);
    return events_send(run->job->events, "resumable", NULL, &fields, error);
}

/* ---- Validating ---- */

bool run_is_validated(const run_position *position)
{
    return position->validation.targets > 0 && position->validation.step == position->steps &&
           !position->repeats_validation;
}

static bool is_validation_due(const training_run *run)
{
    const job_state *job = run->job;
    int64_t steps = run->position.steps;
    int64_t interval = job->options->validation_interval_steps;
    return job->validation_batches > 0 && steps > 0 && !run_is_validated(&run->position) &&
           (steps == job->steps || (interval > 0 && steps % interval == 0));
}

trainrt_fields run_validation_fields(const job_state *job, const evaluation *validation)
{
    trainrt_fields fields = {.count = 0};
    fields_add_integer(&fields, "step", validation->step);
    evaluation_add_fields(job, validation, &fields);
    return fields;
}

static trainrt_status report_validation(training_run *run, const evaluation *validation, bool is_in_metrics,
                                        trainrt_error *error)
{
    const job_state *job = run->job;
    events_info(job->events, "validate %s step %" PRId64 ": %s", validation->step > 0 ? "after" : "before",
                size_max(validation->step, 1), evaluation_format(job, validation).text);
    trainrt_fields fields = run_validation_fields(job, validation);
    if (run->manager && !is_in_metrics) {
        TRY(metrics_append(&run->manager->metrics, "validation", &fields, error));
    }
    return events_send(job->events, "validation", NULL, &fields, error);
}

static trainrt_status validate(training_run *run, trainrt_error *error)
{
    run_position *position = &run->position;
    evaluation validation = {.step = position->steps};
    meter_pause(&run->meter);
    TRY(batches_evaluate(run->job, &validation, error));
    if (validation.targets == 0) {
        return TRAINRT_OK; /* the job was stopped */
    }
    bool is_in_metrics = evaluations_are_equal(&validation, &position->validation);
    position->validation = validation;
    position->repeats_validation = false;
    TRY(report_validation(run, &validation, is_in_metrics, error));
    return isfinite(validation.loss)
               ? TRAINRT_OK
               : FAIL(error, TRAINRT_DIVERGED,
                      "the validation loss is not finite after step %" PRId64 DIVERGENCE_ADVICE,
                      validation.step);
}

/* ---- Saving ---- */

/* A step's loss is of the weights before its update, so only one more pass shows that the update diverged. */
static trainrt_status check_and_save(training_run *run, trainrt_error *error)
{
    const run_position *position = &run->position;
    bool is_finite = true;
    meter_pause(&run->meter);
    if (run->job->checks_state && !run_is_validated(position)) {
        TRY(batches_has_finite_loss(run->job, position->steps - 1, &is_finite, error));
    }
    if (!is_finite) {
        return FAIL(error, TRAINRT_DIVERGED, "the loss is not finite after step %" PRId64 DIVERGENCE_ADVICE,
                    position->steps);
    }
    return run->manager ? checkpoints_save(run->manager, run->job, position, error) : TRAINRT_OK;
}

/* Returns `status`. A bad sample or a failing handler leaves the trainer sound, so its work is saved. */
static trainrt_status rescue_on_failure(training_run *run, trainrt_status status)
{
    checkpoint_manager *manager = run->manager;
    const run_position *position = &run->position;
    if (status == TRAINRT_OK || !manager) {
        return status;
    }
    bool has_diverged = status == TRAINRT_DIVERGED || status == TRAINRT_INTERNAL_ERROR ||
                        !isfinite(position->loss) || !isfinite(position->validation.loss);
    if (!has_diverged && position->steps > 0) {
        checkpoints_save(manager, run->job, position, NULL);
    }
    if (manager->saved.steps > 0) {
        events_note(run->job->events, "the last good checkpoint, of step %" PRId64 ", is in %s",
                    manager->saved.steps, manager->folder.checkpoints.text);
    }
    if (manager->saved.steps > 0 && !has_diverged) {
        run_tell_resumable(run, NULL);
    }
    return status;
}

/* ---- Stepping ---- */

static trainrt_status report_step(training_run *run, const trainrt_step_report *step, trainrt_error *error)
{
    trainrt_fields fields = {.count = 0};
    fields_add_integer(&fields, "step", step->step);
    fields_add_number(&fields, "loss", step->loss);
    fields_add_number(&fields, "seconds", step->seconds);
    fields_add_number(&fields, "lr", step->learning_rate);
    TRY(run->manager ? metrics_append(&run->manager->metrics, "step", &fields, error) : TRAINRT_OK);
    return run->sends_steps ? events_send(run->job->events, "step", NULL, &fields, error) : TRAINRT_OK;
}

static void record_step(training_run *run, const trainrt_step_report *step, double predicted_seconds)
{
    if (run->losses) {
        run->losses[run->position.steps] = step->loss;
    }
    run->position.steps++;
    run->position.loss = step->loss;
    run->times_next_step = step->replanned;
    run->step_seconds = step->seconds;
    if (!step->profiling) {
        run->recent_seconds[run->recent_count++ % RECENT_STEPS] = step->seconds;
    }
    meter_count_step(&run->meter);
    history_add(&run->steps, step, predicted_seconds);
}

static trainrt_status take_step(training_run *run, trainrt_step_report *step, trainrt_error *error)
{
    job_state *job = run->job;
    double start_seconds = clock_seconds();
    /* The exports show the last step. The first after each new plan is timed too, in case of a stop. */
    bool is_timed = run->times_next_step || run->position.steps + 1 == job->steps;
    if (is_timed && output_files_show_timeline(job->options)) {
        TRY(trainrt_trainer_time_next_step(job->trainer, error));
    }
    trainrt_trainer_report trainer = {.size = sizeof trainer};
    TRY(trainrt_trainer_describe(job->trainer, &trainer, error));
    if (trainer.profiled) {
        meter_run(&run->meter);
    }
    TRY(batches_update(job, run->position.steps, step, error));
    record_step(run, step, trainer.update_seconds);
    TRY(report_step(run, step, error));
    if (!isfinite(step->loss)) {
        return FAIL(error, TRAINRT_DIVERGED, "the loss is not finite at step %" PRId64 DIVERGENCE_ADVICE,
                    step->step);
    }
    TRY(tell_new_plan(job, step, error));
    batch_progress progress = {"step",
                               run->position.steps,
                               job->steps,
                               step->loss,
                               job->batch_size * job->micro_batches,
                               clock_seconds() - start_seconds};
    return batches_send_progress(job, progress, error);
}

static trainrt_status step_and_follow_up(training_run *run, trainrt_step_report *step, trainrt_error *error)
{
    TRY(take_step(run, step, error));
    TRY(is_validation_due(run) ? validate(run, error) : TRAINRT_OK);
    bool is_save_due = run->manager && run->position.steps < run->job->steps &&
                       checkpoints_is_due(run->manager, run->job->options, &run->position);
    return is_save_due ? check_and_save(run, error) : TRAINRT_OK;
}

/* ---- The whole run ---- */

/* The first validation needs the model's own weights, so at a resume it comes before the checkpoint's. */
trainrt_status run_begin(training_run *run, trainrt_error *error)
{
    job_state *job = run->job;
    checkpoint_manager *manager = run->manager;
    if (events_is_stopped(job->events)) {
        return TRAINRT_OK;
    }
    TRY(tell_overview(run, error));
    bool resumes = manager && checkpoints_resumes(manager);
    bool validates =
        job->validation_batches > 0 && (!resumes || resume_has_other_validation(&manager->stored, job));
    TRY(validates || !resumes ? job_start(job, error) : job_start_for_checkpoint(job, error));
    TRY(manager ? checkpoints_check_room(manager, job, error) : TRAINRT_OK);
    evaluation initial = {.step = 0};
    TRY(validates ? batches_evaluate(job, &initial, error) : TRAINRT_OK);
    if (events_is_stopped(job->events)) {
        return TRAINRT_OK;
    }
    TRY(manager ? checkpoints_begin(manager, job, &run->position, error) : TRAINRT_OK);
    if (validates) {
        /* Its loss need not be finite: batch norm has no statistics before training. */
        run->position.initial_validation = initial;
        TRY(report_validation(run, &initial, false, error));
    }
    run->has_begun = true;
    TRY(job->purpose.is_quiet ? TRAINRT_OK : events_send(job->events, "begin", NULL, NULL, error));
    meter_open(&run->meter, run->facts.device, POWERCAP_FOLDER);
    /* The run that is resumed may have been stopped between a step and its validation. */
    return rescue_on_failure(run, is_validation_due(run) ? validate(run, error) : TRAINRT_OK);
}

trainrt_status run_step(training_run *run, trainrt_step_report *step, trainrt_error *error)
{
    trainrt_status status = step_and_follow_up(run, step, error);
    meter_pause(&run->meter); /* what the caller does next is no part of a step */
    return rescue_on_failure(run, status);
}

trainrt_status run_validate(training_run *run, trainrt_error *error)
{
    return run_is_validated(&run->position) ? TRAINRT_OK : rescue_on_failure(run, validate(run, error));
}

trainrt_status run_save(training_run *run, trainrt_error *error)
{
    return rescue_on_failure(run, check_and_save(run, error));
}

static int compare_seconds(const void *a, const void *b)
{
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

static double median_seconds(double *seconds, int64_t count)
{
    qsort(seconds, (size_t)count, sizeof *seconds, compare_seconds);
    return (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
}

/* A run that has begun takes its first step even after a stop, since only then has it something to save. */
static trainrt_status take_remaining_steps(training_run *run, trainrt_error *error)
{
    const job_state *job = run->job;
    const run_position *position = &run->position;
    while (position->steps < job->steps && !(events_is_stopped(job->events) && position->steps > 0)) {
        trainrt_step_report step = {.size = sizeof step};
        TRY(step_and_follow_up(run, &step, error));
    }
    if (run->recent_count > 0) {
        run->step_seconds = median_seconds(run->recent_seconds, size_min(run->recent_count, RECENT_STEPS));
    }
    run->is_cut_short = position->steps < job->steps || is_validation_due(run);
    return check_and_save(run, error);
}

trainrt_status run_to_end(training_run *run, trainrt_error *error)
{
    trainrt_status status = run->has_begun ? TRAINRT_OK : run_begin(run, error);
    if (status == TRAINRT_OK && run->has_begun) {
        status = rescue_on_failure(run, take_remaining_steps(run, error));
    }
    run_release(run);
    if (status != TRAINRT_OK || !run->has_begun) {
        return status;
    }
    if (run->is_cut_short) {
        events_info(run->job->events, "interrupted after step %" PRId64 "%s", run->position.steps,
                    run->manager ? ", and saved" : "");
        TRY(run->manager ? run_tell_resumable(run, error) : TRAINRT_OK);
    }
    TRY(overview_of_job(run->job, &run->facts, error));
    return trainrt_trainer_state_hash(run->job->trainer, run->state_hash, error);
}

void run_release(training_run *run)
{
    meter_close(&run->meter);
}
