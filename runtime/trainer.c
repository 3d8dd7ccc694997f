/* A trainer's life: creating it, starting it, and its steps. */
#include "runtime/trainer.h"

#include <math.h>

#include "base/clock.h"
#include "base/growable.h"
#include "base/memory.h"
#include "base/size.h"
#include "ops/numerics.h"
#include "runtime/state.h"

#define DEFAULT_SLICE_LIMIT_BYTES (64 * MIB)

static trainrt_status read_program_options(const trainrt_trainer_options *options, program_options *program,
                                           trainrt_error *error)
{
    if (options->dtype != TRAINRT_F32 && options->dtype != TRAINRT_BF16) {
        return FAIL(error, TRAINRT_INVALID, "a trainer computes in f32 or bf16");
    }
    if (options->slice_limit_bytes < 0) {
        return FAIL(error, TRAINRT_INVALID, "the slice limit cannot be negative");
    }
    *program =
        (program_options){.training = true,
                          .dtype = options->dtype,
                          .slice_limit_bytes = options->slice_limit_bytes > 0 ? options->slice_limit_bytes
                                                                              : DEFAULT_SLICE_LIMIT_BYTES};
    return optimizer_choose(options->optimizer, options->optimizer_settings, options->optimizer_setting_count,
                            &program->optimizer, error);
}

static trainrt_status set_up(trainrt_trainer *trainer, const trainrt_graph *graph,
                             const trainrt_trainer_options *given, trainrt_error *error)
{
    trainrt_trainer_options options;
    trainrt_device_options device_options;
    program_options program;
    TRY(trainrt_graph_status(graph, error));
    TRY(growable_read(given, &options, sizeof options, "trainrt_trainer_options", error));
    TRY(growable_read(options.device, &device_options, sizeof device_options, "trainrt_device_options",
                      error));
    TRY(read_program_options(&options, &program, error));
    TRY(rate_schedule_read(&options, &trainer->schedule, error));
    TRY(request_read(options.planning, &trainer->planning, error));
    trainer->logging =
        (trainrt_device_options){.log = device_options.log, .log_context = device_options.log_context};
    trainer->optimizer = program.optimizer;
    trainer->seed = options.seed;
    trainer->measures_link = options.measures_link != 0;

    TRY(device_open(&device_options, &trainer->device, error));
    TRY(program_compile(graph, &program, trainer->device, &trainer->training.compiled, error));
    TRY(trainer_index_names(trainer, error));
    if (options.evaluates != 0) {
        program.training = false;
        TRY(program_compile(graph, &program, trainer->device, &trainer->evaluation.compiled, error));
    }
    return trainer_make_plans(trainer, options.plan_path, error);
}

trainrt_status trainrt_trainer_create(const trainrt_graph *graph, const trainrt_trainer_options *options,
                                      trainrt_trainer **trainer, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    trainrt_trainer *made = NEW(trainrt_trainer);
    if (made == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainrt_status status = set_up(made, graph, options, error);
    if (status != TRAINRT_OK) {
        trainrt_trainer_destroy(made);
        return status;
    }
    *trainer = made;
    return TRAINRT_OK;
}

static void release_program(trainer_program *program)
{
    executor_destroy(program->executor);
    plan_destroy(program->plan);
    program_release(&program->compiled);
}

void trainrt_trainer_destroy(trainrt_trainer *trainer)
{
    if (trainer == NULL) {
        return;
    }
    executor_destroy(trainer->retired);
    release_program(&trainer->training);
    release_program(&trainer->evaluation);
    device_destroy(trainer->device);
    request_release(&trainer->planning);
    memory_free(trainer->by_name);
    memory_free(trainer->was_written);
    memory_free(trainer->task_seconds);
    memory_free(trainer);
}

trainrt_status trainrt_trainer_describe(const trainrt_trainer *trainer, trainrt_trainer_report *report,
                                        trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    const device_facts *facts = &trainer->device->facts;
    int64_t budget_bytes = trainer->planning.request.budget_bytes;
    trainrt_trainer_report full = {.device = facts->name,
                                   .device_description = facts->description,
                                   .host_description = facts->host_description,
                                   .swaps_to_disk = facts->host_is_disk,
                                   .profiled = trainer->profiled,
                                   .budget_bytes = budget_bytes == TRAINRT_UNLIMITED ? trainer->arena_bytes
                                                                                     : budget_bytes,
                                   .arena_bytes = trainer->arena_bytes,
                                   .host_bytes = trainer->host_bytes,
                                   .headroom_bytes = facts->headroom_bytes,
                                   .steps = trainer->steps};
    const step_graph *g = trainer->training.compiled.graph;
    for (int32_t i = 0; i < g->named_count; i++) {
        full.parameter_count +=
            g->named[i]->kind == TRAINRT_PARAMETER ? type_elements(&g->named[i]->type) : 0;
    }
    return growable_write(report, &full, sizeof full, "trainrt_trainer_report", error);
}

const trainrt_trace *trainrt_trainer_trace(const trainrt_trainer *trainer)
{
    return trainer != NULL ? trainer->training.compiled.trace : NULL;
}

const trainrt_plan *trainrt_trainer_plan(const trainrt_trainer *trainer)
{
    return trainer != NULL ? trainer->training.plan : NULL;
}

trainrt_status trainer_break_on(trainrt_trainer *trainer, trainrt_status status, const trainrt_error *cause,
                                trainrt_error *error)
{
    if (status != TRAINRT_OK) {
        error_set(&trainer->failure, status, "the trainer failed earlier: %s", cause->message);
        if (error != NULL) {
            *error = *cause;
        }
    }
    return status;
}

static trainrt_status start(trainrt_trainer *trainer, trainrt_error *error)
{
    TRY(trainer_allocate(trainer, error));
    tensor_store store = {trainer->device, trainer->current->homes};
    return state_initialize(store, trainer->training.compiled.graph, trainer->seed, error);
}

trainrt_status trainrt_trainer_start(trainrt_trainer *trainer, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    if (trainer->failure.status != TRAINRT_OK) {
        return FAIL(error, trainer->failure.status, "%s", trainer->failure.message);
    }
    if (trainer->current != NULL) {
        return TRAINRT_OK;
    }
    trainrt_error cause;
    return trainer_break_on(trainer, start(trainer, &cause), &cause, error);
}

static trainrt_status write_controls(trainrt_trainer *trainer, int64_t step, double learning_rate,
                                     trainrt_error *error)
{
    const op_attributes *settings = &trainer->optimizer.settings;
    step_controls controls = {.random_key = random_at(random_at(trainer->seed, 0), (uint64_t)step),
                              .learning_rate = (float)learning_rate,
                              .first_correction = (float)(1 - pow(settings->beta1, (double)step)),
                              .second_correction = (float)(1 - pow(settings->beta2, (double)step))};
    tensor_home home = trainer->current->homes[trainer->training.compiled.graph->controls];
    return home_write(trainer->device, home, 0, &controls, sizeof controls, error);
}

/* Where this step's times go, or NULL if it is not profiled. */
static double *timing_buffer(const trainrt_trainer *trainer)
{
    bool timed = trainer->timed_steps < PROFILED_STEPS;
    return timed ? trainer->task_seconds + (int64_t)trainer->timed_steps * trainer->training.plan->step_count
                 : NULL;
}

static trainrt_status run_step(trainrt_trainer *trainer, trainrt_step_report *report, trainrt_error *error)
{
    trainer_program *program = &trainer->training;
    TRY(trainer_switch_to(trainer, program, error));
    double start_seconds = clock_seconds();
    report->step = trainer->steps + 1;
    report->learning_rate =
        trainer->optimizer.settings.value * rate_schedule_share(&trainer->schedule, report->step);
    report->profiling = !trainer->profiled;
    TRY(write_controls(trainer, report->step, report->learning_rate, error));
    TRY(executor_run(program->executor, timing_buffer(trainer), error));
    trainer->steps++;
    trainer->last_run = program;
    float loss;
    TRY(trainrt_trainer_read(trainer, "loss", 0, &loss, sizeof loss, error));
    report->loss = loss;
    report->seconds = clock_seconds() - start_seconds;

    if (trainer->timed_steps == PROFILED_STEPS) {
        if (drift_observe(&trainer->drift, report->seconds, program->plan->cost.seconds,
                          trainer->planning_seconds)) {
            trainer->timed_steps = 0;
        }
    } else if (++trainer->timed_steps == PROFILED_STEPS) {
        bool replanned = false;
        TRY(trainer_replan(trainer, &replanned, error));
        report->replanned = replanned;
    }
    return TRAINRT_OK;
}

trainrt_status trainrt_trainer_step(trainrt_trainer *trainer, trainrt_step_report *report,
                                    trainrt_error *error)
{
    TRY(trainrt_trainer_start(trainer, error));
    TRY(trainer_check_inputs(trainer, error));
    trainrt_step_report full = {0};
    /* Finds a report that cannot be written before the step is taken. */
    TRY(report != NULL ? growable_write(report, &full, sizeof full, "trainrt_step_report", error)
                       : TRAINRT_OK);
    trainrt_error cause;
    TRY(trainer_break_on(trainer, run_step(trainer, &full, &cause), &cause, error));
    return report != NULL ? growable_write(report, &full, sizeof full, "trainrt_step_report", error)
                          : TRAINRT_OK;
}

static trainrt_status run_evaluation(trainrt_trainer *trainer, trainrt_error *error)
{
    TRY(trainer_switch_to(trainer, &trainer->evaluation, error));
    TRY(executor_run(trainer->evaluation.executor, NULL, error));
    trainer->last_run = &trainer->evaluation;
    return TRAINRT_OK;
}

trainrt_status trainrt_trainer_evaluate(trainrt_trainer *trainer, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    if (trainer->evaluation.plan == NULL) {
        return FAIL(error, TRAINRT_INVALID, "the trainer was created without the option `evaluates`");
    }
    TRY(trainrt_trainer_start(trainer, error));
    TRY(trainer_check_inputs(trainer, error));
    trainrt_error cause;
    return trainer_break_on(trainer, run_evaluation(trainer, &cause), &cause, error);
}
