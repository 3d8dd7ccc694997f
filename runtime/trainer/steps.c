/* Runs a trainer's programs: accumulating, stepping and evaluating. */
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/growable.h"
#include "base/memory.h"
#include "base/size.h"
#include "ops/group/group.h"
#include "ops/kernels/numerics.h"
#include "runtime/trainer/trainer.h"

#define INPUT_BUFFER_BYTES MIB

/* ---- Inputs ---- */

static double next_learning_rate(const trainrt_trainer *trainer)
{
    return trainer->optimizer.settings.learning_rate *
           learning_rate_share(&trainer->learning_rates, trainer->steps + 1);
}

static step_controls next_controls(const trainrt_trainer *trainer)
{
    const update_settings *settings = &trainer->optimizer.settings;
    int64_t step = trainer->steps + 1;
    return (step_controls){
        .random_key =
            random_at(random_at(trainer->seed, (uint64_t)trainer->micro_batches.count), (uint64_t)step),
        .learning_rate = (float)next_learning_rate(trainer),
        .first_correction = (float)(1 - pow(settings->beta1, (double)step)),
        .second_correction = (float)(1 - pow(settings->beta2, (double)step)),
        .keeps_sums = (int16_t)(trainer->micro_batches.count > 0)};
}

static trainrt_status write_tensor(const trainrt_trainer *trainer, int32_t tensor, const void *data,
                                   int64_t bytes, trainrt_error *error)
{
    return location_write(trainer->device, trainer->current->resolved.locations[tensor], 0, data, bytes,
                          error);
}

static trainrt_status read_tensor(const trainrt_trainer *trainer, int32_t tensor, void *data, int64_t bytes,
                                  trainrt_error *error)
{
    return location_read(trainer->device, trainer->current->resolved.locations[tensor], 0, data, bytes,
                         error);
}

trainrt_status trainer_prepare_groups(trainrt_trainer *trainer, trainrt_error *error)
{
    int64_t size = trainer->program.form.group_size;
    trainer->group_shares = NEW_ARRAY(double, size);
    trainer->input_buffer = size > 1 ? memory_allocate(INPUT_BUFFER_BYTES, 1) : NULL;
    bool has_room = trainer->group_shares != NULL && (size == 1 || trainer->input_buffer != NULL);
    return has_room ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

/* Inputs are always written to the tensors of a group's last micro-batch, where they keep their values. */
static trainrt_status set_inputs_aside(trainrt_trainer *trainer, int64_t member, trainrt_error *error)
{
    const step_graph *g = trainer->training.compiled.graph;
    const tensor_location *locations = trainer->current->resolved.locations;
    const int32_t *from = g->group->inputs + (int64_t)(g->group->size - 1) * g->group->input_count;
    const int32_t *to = g->group->inputs + member * g->group->input_count;
    for (int32_t i = 0; i < g->group->input_count; i++) {
        int64_t total_bytes = tensor_bytes(g->tensors[from[i]]);
        for (int64_t at = 0; at < total_bytes; at += INPUT_BUFFER_BYTES) {
            int64_t bytes = size_min(total_bytes - at, INPUT_BUFFER_BYTES);
            TRY(location_read(trainer->device, locations[from[i]], at, trainer->input_buffer, bytes, error));
            TRY(location_write(trainer->device, locations[to[i]], at, trainer->input_buffer, bytes, error));
        }
    }
    return TRAINRT_OK;
}

/* ---- Programs ---- */

static trainrt_status run_program(trainrt_trainer *trainer, trainer_program *program, double *task_seconds,
                                  trainrt_error *error)
{
    trainer->is_in_callback = true;
    trainrt_status status = executor_run(program->executor, task_seconds, error);
    trainer->is_in_callback = false;
    trainer->last_run = program;
    return status;
}

/* The program holds the nodes of a late update, which do nothing if none is pending. */
static trainrt_status run_with_late_update(trainrt_trainer *trainer, trainer_program *program,
                                           double *task_seconds, trainrt_error *error)
{
    const group_tensors *group = program->compiled.graph->group;
    late_update late = trainer->late;
    late.controls.skips_update = (int16_t)!late.is_pending;
    trainer->late.is_pending = false;
    TRY(write_tensor(trainer, group->late_controls, &late.controls, sizeof late.controls, error));
    TRY(write_tensor(trainer, group->late_norm, &late.squared_norm, sizeof late.squared_norm, error));
    return run_program(trainer, program, task_seconds, error);
}

/* The time of a late update that was skipped says nothing. So all profiled steps get the times of the latest
 * update that ran, or else those that the trace has. */
static void mend_update_times(const trainrt_trainer *trainer, bool was_skipped)
{
    const trainer_program *program = &trainer->training;
    const step_graph *g = program->compiled.graph;
    int64_t task_count = program->plan->task_count;
    for (int32_t i = 0; i < task_count; i++) {
        const plan_task *task = &program->plan->tasks[i];
        if (task_kind_copies(task->kind) ||
            !tensor_list_has(program->compiled.trace->ops[task->index].reads, g->group->late_controls)) {
            continue;
        }
        double *times = trainer->task_seconds + i;
        double seconds = !was_skipped               ? times[trainer->timed_steps * task_count]
                         : trainer->timed_steps > 0 ? times[0]
                                                    : program->compiled.trace->ops[task->index].seconds;
        for (int32_t step = 0; step <= trainer->timed_steps; step++) {
            times[step * task_count] = seconds;
        }
    }
}

static trainrt_status run_training(trainrt_trainer *trainer, trainrt_error *error)
{
    trainer_program *program = &trainer->training;
    bool is_profiled = trainer->timed_steps < PROFILED_STEPS;
    double *task_seconds = trainer->times_next_step ? trainer->task_seconds : NULL;
    if (is_profiled) {
        task_seconds = trainer->task_seconds + (int64_t)trainer->timed_steps * program->plan->task_count;
    }
    trainer->times_next_step = false;
    if (!trainer->program.form.is_late) {
        return run_program(trainer, program, task_seconds, error);
    }
    bool was_skipped = !trainer->late.is_pending;
    TRY(run_with_late_update(trainer, program, task_seconds, error));
    if (is_profiled) {
        mend_update_times(trainer, was_skipped);
    }
    return TRAINRT_OK;
}

/* Runs a full group, and adds it to the totals. */
static trainrt_status run_group(trainrt_trainer *trainer, trainer_program *program, trainrt_error *error)
{
    TRY(program == &trainer->training ? run_training(trainer, error)
                                      : run_program(trainer, program, NULL, error));
    const group_tensors *group = program->compiled.graph->group;
    micro_batch_totals *totals = &trainer->micro_batches;
    for (int64_t member = 0; member < trainer->program.form.group_size; member++) {
        float loss;
        TRY(group != NULL ? read_tensor(trainer, group->losses[member], &loss, sizeof loss, error)
                          : trainrt_trainer_read(trainer, "loss", 0, &loss, sizeof loss, error));
        totals->loss += trainer->group_shares[member] * loss;
    }
    totals->predicted_seconds += program->plan->cost.seconds;
    return TRAINRT_OK;
}

/* Takes one micro-batch, which may be the whole batch, and runs its group if that is now full. The training
 * program is an update's first group if the update is late, and else its last. */
static trainrt_status take_micro_batch(trainrt_trainer *trainer, double share, bool ends_update,
                                       trainrt_error *error)
{
    const update_form *form = &trainer->program.form;
    const step_graph *g = trainer->training.compiled.graph;
    micro_batch_totals *totals = &trainer->micro_batches;
    int64_t member = totals->count % form->group_size;
    bool fills_group = member == form->group_size - 1;
    bool trains = form->is_late ? totals->count < form->group_size : ends_update;
    trainer_program *program = trains ? &trainer->training : &trainer->accumulation;
    TRY(fills_group ? trainer_switch_to(trainer, program, error) : TRAINRT_OK);

    double start_seconds = clock_seconds();
    step_controls controls = next_controls(trainer);
    float narrow_share = (float)share;
    TRY(write_tensor(trainer, g->controls, &controls, sizeof controls, error));
    if (g->loss_share != NO_TENSOR) {
        TRY(write_tensor(trainer, g->loss_share, &narrow_share, sizeof narrow_share, error));
    }
    trainer->group_shares[member] = share;
    TRY(fills_group ? run_group(trainer, program, error) : set_inputs_aside(trainer, member, error));
    if (ends_update && form->is_late) {
        trainer->late = (late_update){.is_pending = true, .controls = controls};
        TRY(read_tensor(trainer, program->compiled.graph->group->squared_norm, &trainer->late.squared_norm,
                        sizeof trainer->late.squared_norm, error));
    }
    if (!ends_update && trainer->update_size > 0) {
        trainer->last_run = NULL; /* or else the form would decide which outputs can be read */
    }
    totals->count++;
    totals->share += share;
    totals->seconds += clock_seconds() - start_seconds;
    return TRAINRT_OK;
}

/* ---- The public calls ---- */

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
    TRY(get_ready(trainer, trainer->program.micro_batches != 1,
                  "without the option `accumulates`, or for one micro-batch", error));
    if (trainer->micro_batches.count + 1 == trainer->update_size) {
        return FAIL(error, TRAINRT_INVALID,
                    "this is the last of an update's %" PRId64
                    " micro-batches, which trainrt_trainer_step takes",
                    trainer->update_size);
    }
    if (!(share >= 0 && trainer->micro_batches.share + share <= 1 + rounding)) {
        return FAIL(error, TRAINRT_INVALID, "a share of %g is not within the %g that is left of the batch",
                    share, 1 - trainer->micro_batches.share);
    }
    trainrt_error cause;
    return trainer_break_on(trainer, take_micro_batch(trainer, share, false, &cause), &cause, error);
}

static trainrt_status run_step(trainrt_trainer *trainer, trainrt_step_report *report, trainrt_error *error)
{
    bool timed = trainer->timed_steps < PROFILED_STEPS;
    TRY(take_micro_batch(trainer, fmax(1 - trainer->micro_batches.share, 0), true, error));
    double predicted_seconds = trainer->micro_batches.predicted_seconds;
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
    } else if (!timed && drift_observe(&trainer->drift, report->seconds, predicted_seconds,
                                       trainer->planning_seconds)) {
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
    if (trainer->micro_batches.count + 1 < trainer->update_size) {
        return FAIL(error, TRAINRT_INVALID,
                    "an update has %" PRId64 " micro-batches, but only %" PRId64 " came before this step",
                    trainer->update_size, trainer->micro_batches.count);
    }
    trainrt_step_report full = {0};
    TRY(write_report(report, &full, error)); /* finds one that cannot be written before the step is taken */
    trainrt_error cause;
    TRY(trainer_break_on(trainer, run_step(trainer, &full, &cause), &cause, error));
    return write_report(report, &full, error);
}

static trainrt_status run_finishing(trainrt_trainer *trainer, trainrt_error *error)
{
    TRY(trainer_switch_to(trainer, &trainer->finishing, error));
    return run_with_late_update(trainer, &trainer->finishing, NULL, error);
}

trainrt_status trainer_finish_update(trainrt_trainer *trainer, trainrt_error *error)
{
    if (trainer->update_size > 0 && trainer->micro_batches.count > 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "with the option `micro_batches`, the state cannot be used between "
                    "trainrt_trainer_accumulate and the step");
    }
    trainrt_error cause;
    trainrt_status status = trainer->late.is_pending ? run_finishing(trainer, &cause) : TRAINRT_OK;
    if (trainer->update_size > 0 && trainer->last_run != &trainer->evaluation) {
        trainer->last_run = NULL; /* whether or not the update was late */
    }
    return trainer_break_on(trainer, status, &cause, error);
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
    TRY(trainer_finish_update(trainer, error));
    trainrt_error cause;
    return trainer_break_on(trainer, run_evaluation(trainer, program, &cause), &cause, error);
}
