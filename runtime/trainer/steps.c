/* Runs a trainer's programs: accumulating, stepping and evaluating. */
#include <math.h>

#include "base/clock.h"
#include "base/growable.h"
#include "ops/kernels/numerics.h"
#include "runtime/trainer/trainer.h"

static double next_learning_rate(const trainrt_trainer *trainer)
{
    return trainer->optimizer.settings.learning_rate *
           learning_rate_share(&trainer->learning_rates, trainer->steps + 1);
}

static trainrt_status write_controls(trainrt_trainer *trainer, float share, trainrt_error *error)
{
    const update_settings *settings = &trainer->optimizer.settings;
    const step_graph *g = trainer->training.compiled.graph;
    const tensor_location *locations = trainer->current->resolved.locations;
    int64_t step = trainer->steps + 1;
    step_controls controls = {
        .random_key =
            random_at(random_at(trainer->seed, (uint64_t)trainer->micro_batches.count), (uint64_t)step),
        .learning_rate = (float)next_learning_rate(trainer),
        .first_correction = (float)(1 - pow(settings->beta1, (double)step)),
        .second_correction = (float)(1 - pow(settings->beta2, (double)step)),
        .keeps_sums = trainer->micro_batches.count > 0};
    if (g->loss_share != NO_TENSOR) {
        TRY(location_write(trainer->device, locations[g->loss_share], 0, &share, sizeof share, error));
    }
    return location_write(trainer->device, locations[g->controls], 0, &controls, sizeof controls, error);
}

static trainrt_status run_program(trainrt_trainer *trainer, trainer_program *program, double *task_seconds,
                                  trainrt_error *error)
{
    trainer->is_in_callback = true;
    trainrt_status status = executor_run(program->executor, task_seconds, error);
    trainer->is_in_callback = false;
    trainer->last_run = program;
    return status;
}

/* Runs one micro-batch, which may be the whole batch, and adds it to the totals. */
static trainrt_status run_micro_batch(trainrt_trainer *trainer, trainer_program *program, double share,
                                      double *task_seconds, trainrt_error *error)
{
    TRY(trainer_switch_to(trainer, program, error));
    double start_seconds = clock_seconds();
    TRY(write_controls(trainer, (float)share, error));
    TRY(run_program(trainer, program, task_seconds, error));
    float loss;
    TRY(trainrt_trainer_read(trainer, "loss", 0, &loss, sizeof loss, error));
    micro_batch_totals *totals = &trainer->micro_batches;
    totals->count++;
    totals->share += share;
    totals->loss += share * loss;
    totals->seconds += clock_seconds() - start_seconds;
    return TRAINRT_OK;
}

/* Starts the trainer if need be, and refuses to run a program that it lacks. */
static trainrt_status get_ready(trainrt_trainer *trainer, bool has_program, const char *refusal,
                                trainrt_error *error)
{
    if (!has_program) {
        return FAIL(error, TRAINRT_INVALID, "the trainer was created %s", refusal);
    }
    TRY(trainrt_trainer_start(trainer, error));
    return trainer_check_inputs(trainer, error);
}

trainrt_status trainrt_trainer_accumulate(trainrt_trainer *trainer, double share, trainrt_error *error)
{
    const double rounding = 1e-9;
    REQUIRE_ARGUMENT(trainer, error);
    TRY(get_ready(trainer, trainer->accumulation.plan != NULL, "without the option `accumulates`", error));
    if (!(share >= 0 && trainer->micro_batches.share + share <= 1 + rounding)) {
        return FAIL(error, TRAINRT_INVALID, "a share of %g is not within the %g that is left of the batch",
                    share, 1 - trainer->micro_batches.share);
    }
    trainrt_error cause;
    return trainer_break_on(trainer, run_micro_batch(trainer, &trainer->accumulation, share, NULL, &cause),
                            &cause, error);
}

static trainrt_status run_step(trainrt_trainer *trainer, trainrt_step_report *report, trainrt_error *error)
{
    trainer_program *program = &trainer->training;
    bool timed = trainer->timed_steps < PROFILED_STEPS;
    double *task_seconds = trainer->times_next_step ? trainer->task_seconds : NULL;
    if (timed) {
        task_seconds = trainer->task_seconds + (int64_t)trainer->timed_steps * program->plan->task_count;
    }
    trainer->times_next_step = false;
    double earlier_seconds = trainer->micro_batches.seconds;
    TRY(run_micro_batch(trainer, program, fmax(1 - trainer->micro_batches.share, 0), task_seconds, error));
    *report = (trainrt_step_report){.step = trainer->steps + 1,
                                    .loss = trainer->micro_batches.loss,
                                    .learning_rate = next_learning_rate(trainer),
                                    .seconds = trainer->micro_batches.seconds,
                                    .profiling = !trainer->profiled};
    trainer->steps++;
    trainer->micro_batches = (micro_batch_totals){0};
    trainer_tell_progress(trainer, "step", trainer->steps, trainer->learning_rates.total_steps);

    if (timed && ++trainer->timed_steps == PROFILED_STEPS) {
        bool replanned = false;
        trainer_tell_progress(trainer, "plan", 0, 1);
        TRY(trainer_replan(trainer, &replanned, error));
        trainer_tell_progress(trainer, "plan", 1, 1);
        report->replanned = replanned;
    } else if (!timed && drift_observe(&trainer->drift, report->seconds - earlier_seconds,
                                       program->plan->cost.seconds, trainer->planning_seconds)) {
        trainer->timed_steps = 0;
    }
    return TRAINRT_OK;
}

static trainrt_status write_report(trainrt_step_report *theirs, const trainrt_step_report *ours,
                                   trainrt_error *error)
{
    return theirs != NULL ? growable_write(theirs, ours, sizeof *ours, "trainrt_step_report", error)
                          : TRAINRT_OK;
}

trainrt_status trainrt_trainer_step(trainrt_trainer *trainer, trainrt_step_report *report,
                                    trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    TRY(get_ready(trainer, !trainer->evaluates_only, "with the option `evaluates_only`", error));
    trainrt_step_report full = {0};
    TRY(write_report(report, &full, error)); /* finds one that cannot be written before the step is taken */
    trainrt_error cause;
    TRY(trainer_break_on(trainer, run_step(trainer, &full, &cause), &cause, error));
    return write_report(report, &full, error);
}

trainrt_status trainer_finish_update(trainrt_trainer *trainer, trainrt_error *error)
{
    if (trainer->update_size > 0 && trainer->micro_batches.count > 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "with the option `micro_batches`, the state cannot be used between "
                    "trainrt_trainer_accumulate and the step");
    }
    return TRAINRT_OK;
}

static trainrt_status run_evaluation(trainrt_trainer *trainer, trainer_program *program, trainrt_error *error)
{
    TRY(trainer_switch_to(trainer, program, error));
    return run_program(trainer, program, NULL, error);
}

trainrt_status trainrt_trainer_evaluate(trainrt_trainer *trainer, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    trainer_program *program = trainer->evaluates_only ? &trainer->training : &trainer->evaluation;
    TRY(get_ready(trainer, program->plan != NULL, "without the option `evaluates`", error));
    trainrt_error cause;
    return trainer_break_on(trainer, run_evaluation(trainer, program, &cause), &cause, error);
}
