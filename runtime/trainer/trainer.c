/* Creating, describing, starting and destroying a trainer. */
#include "runtime/trainer/trainer.h"

#include <unistd.h>

#include "base/dtype.h"
#include "base/growable.h"
#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "ops/graph/custom.h"
#include "runtime/estimate/machine.h"

#define LEAST_DEFAULT_SLICE_BYTES (64 * MIB)
#define MOST_DEFAULT_SLICE_BYTES (512 * MIB)
#define SLICES_IN_WEIGHTS 256

/* Each slice of a weight meets each slice of an activation, so in a huge model small slices make more ops
 * than can be planned. */
static int64_t default_slice_limit(const trainrt_graph *graph)
{
    double weight_bytes = 0;
    for (int32_t i = 0; i < graph->value_count; i++) {
        const model_value *value = &graph->values[i];
        weight_bytes +=
            value->kind == TRAINRT_PARAMETER && value->storage == i ? (double)type_bytes(&value->type) : 0;
    }
    int64_t limit = LEAST_DEFAULT_SLICE_BYTES;
    while (limit < MOST_DEFAULT_SLICE_BYTES && (double)limit * SLICES_IN_WEIGHTS < weight_bytes) {
        limit *= 2;
    }
    return limit;
}

static trainrt_status read_program_options(const trainrt_graph *graph, const trainrt_trainer_options *options,
                                           program_options *program, trainrt_error *error)
{
    if (!dtype_exists(options->dtype) || !dtype_of(options->dtype)->is_computed_in) {
        return FAIL(error, TRAINRT_INVALID, "a trainer computes in f32 or bf16");
    }
    if (options->state_dtype != TRAINRT_F32 && options->state_dtype != TRAINRT_BF16) {
        return FAIL(error, TRAINRT_INVALID, "a trainer keeps its trained state in f32 or bf16");
    }
    if (options->micro_batches < 0) {
        return FAIL(error, TRAINRT_INVALID, "the number of micro-batches cannot be negative");
    }
    bool accumulates = options->accumulates != 0 || options->micro_batches > 1;
    if (options->slice_limit_bytes < 0) {
        return FAIL(error, TRAINRT_INVALID, "the slice limit cannot be negative");
    }
    if (options->evaluates_only != 0 && accumulates) {
        return FAIL(error, TRAINRT_INVALID, "a trainer that only evaluates cannot accumulate");
    }
    *program =
        (program_options){.kind = options->evaluates_only != 0 ? PROGRAM_EVALUATE : PROGRAM_STEP,
                          .accumulates = accumulates,
                          .frozen = options->evaluates_only != 0,
                          .dtype = options->dtype,
                          .state_dtype = options->state_dtype,
                          .slice_limit_bytes = options->slice_limit_bytes > 0 ? options->slice_limit_bytes
                                                                              : default_slice_limit(graph)};
    return optimizer_choose(options->optimizer, options->optimizer_settings, options->optimizer_setting_count,
                            &program->optimizer, error);
}

void trainer_tell_progress(trainrt_trainer *trainer, const char *stage, int64_t done, int64_t total)
{
    if (trainer->progress != NULL) {
        trainer->is_in_callback = true;
        trainer->progress(trainer->progress_context,
                          &(trainrt_progress){sizeof(trainrt_progress), stage, done, total});
        trainer->is_in_callback = false;
    }
}

static trainrt_status open_device(const trainrt_graph *graph, trainrt_device_options options, device **opened,
                                  trainrt_error *error)
{
    if ((options.name == NULL || text_equal(options.name, "auto")) && custom_needs_host(graph)) {
        options.name = "cpu";
        device_log(&options, TRAINRT_NOTE, "chose the cpu, since a custom op has no kernel for a GPU");
    }
    return device_open(&options, opened, error);
}

static trainrt_status compile_programs(trainrt_trainer *trainer, const trainrt_graph *graph,
                                       program_options program, bool evaluates, trainrt_error *error)
{
    int64_t total = 1 + program.accumulates + evaluates;
    trainer_tell_progress(trainer, "compile", 0, total);
    TRY(program_compile(graph, &program, trainer->device, &trainer->training.compiled, error));
    TRY(trainer_index_names(trainer, error));
    if (program.accumulates) {
        trainer_tell_progress(trainer, "compile", 1, total);
        program.kind = PROGRAM_ACCUMULATE;
        TRY(program_compile(graph, &program, trainer->device, &trainer->accumulation.compiled, error));
    }
    if (evaluates) {
        trainer_tell_progress(trainer, "compile", total - 1, total);
        program.kind = PROGRAM_EVALUATE;
        TRY(program_compile(graph, &program, trainer->device, &trainer->evaluation.compiled, error));
    }
    trainer_tell_progress(trainer, "compile", total, total);
    return TRAINRT_OK;
}

static trainrt_status set_up(trainrt_trainer *trainer, const trainrt_graph *graph,
                             const trainrt_trainer_options *theirs, trainrt_error *error)
{
    trainrt_trainer_options options;
    trainrt_device_options device_options;
    program_options program;
    TRY(trainrt_graph_status(graph, error));
    TRY(growable_read(theirs, &options, sizeof options, "trainrt_trainer_options", error));
    TRY(growable_read(options.device, &device_options, sizeof device_options, "trainrt_device_options",
                      error));
    TRY(read_program_options(graph, &options, &program, error));
    TRY(learning_rate_read(&options, &trainer->learning_rates, error));
    TRY(request_read(options.planning, &trainer->planning, error));
    trainer->logging =
        (trainrt_device_options){.log = device_options.log, .log_context = device_options.log_context};
    trainer->optimizer = program.optimizer;
    trainer->seed = options.seed;
    trainer->update_size = options.micro_batches;
    trainer->measures_link = options.measures_link != 0;
    trainer->evaluates_only = program.frozen;
    trainer->progress = options.progress;
    trainer->progress_context = options.progress_context;

    TRY(options.machine != NULL
            ? machine_open_device(options.machine, &device_options, &trainer->device, error)
            : open_device(graph, device_options, &trainer->device, error));
    TRY(compile_programs(trainer, graph, program, options.evaluates != 0 && !program.frozen, error));
    trainer_tell_progress(trainer, "plan", 0, 1);
    TRY(trainer_make_plans(trainer, options.plan_path, error));
    trainer_tell_progress(trainer, "plan", 1, 1);
    return TRAINRT_OK;
}

trainrt_status trainrt_trainer_create(const trainrt_graph *graph, const trainrt_trainer_options *options,
                                      trainrt_trainer **trainer, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    trainrt_trainer *made = NEW(trainrt_trainer);
    if (made == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    made->process = getpid();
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
    /* In a forked child there is nothing to give back. The threads, the GPU and the arena stayed with the
     * parent, and the pages of the rest are shared with it until they are written. */
    if (trainer == NULL || trainer->process != getpid()) {
        return;
    }
    executor_destroy(trainer->retired);
    release_program(&trainer->training);
    release_program(&trainer->accumulation);
    release_program(&trainer->evaluation);
    device_destroy(trainer->device);
    request_release(&trainer->planning);
    memory_free(trainer->by_name);
    memory_free(trainer->records);
    memory_free(trainer->task_seconds);
    memory_free(trainer);
}

static int32_t count_programs(const trainrt_trainer *trainer)
{
    return trainer->accumulation.plan != NULL ? 2 : 1;
}

static int64_t count_accumulations(const trainrt_trainer *trainer)
{
    return trainer->update_size > 0 ? trainer->update_size - 1 : 1;
}

trainrt_status trainrt_trainer_describe(const trainrt_trainer *trainer, trainrt_trainer_report *report,
                                        trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    const device_facts *facts = &trainer->device->facts;
    int64_t budget_bytes = trainer->planning.request.budget_bytes[TIER_DEVICE];
    trainrt_trainer_report full = {
        .device = facts->name,
        .device_description = facts->description,
        .host_description = facts->tiers[TIER_HOST].description,
        .swaps_to_disk = facts->tiers[TIER_HOST].is_disk,
        .profiled = trainer->profiled,
        .budget_bytes = budget_bytes == TRAINRT_UNLIMITED ? trainer->tier_bytes[TIER_DEVICE] : budget_bytes,
        .arena_bytes = trainer->tier_bytes[TIER_DEVICE],
        .host_bytes = trainer->tier_bytes[TIER_HOST],
        .headroom_bytes = facts->headroom_bytes,
        .steps = trainer->steps,
        .update_seconds = trainer->training.plan->cost.seconds,
        .group_size = 1,
        .program_count = count_programs(trainer)};
    if (trainer->accumulation.plan != NULL) {
        full.accumulation_seconds = trainer->accumulation.plan->cost.seconds;
        full.update_seconds += (double)count_accumulations(trainer) * full.accumulation_seconds;
    }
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

trainrt_status trainrt_trainer_program(const trainrt_trainer *trainer, int32_t index,
                                       trainrt_program_report *report, trainrt_error *error)
{
    REQUIRE_ARGUMENT(trainer, error);
    if (index < 0 || index >= count_programs(trainer)) {
        return FAIL(error, TRAINRT_INVALID, "an update has no program %d", index);
    }
    const trainer_program *program = index == 0 ? &trainer->training : &trainer->accumulation;
    trainrt_program_report full = {.trace = program->compiled.trace,
                                   .plan = program->plan,
                                   .runs = index == 0 ? 1 : count_accumulations(trainer)};
    return growable_write(report, &full, sizeof full, "trainrt_program_report", error);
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
