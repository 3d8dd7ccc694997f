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
#define SLICES_IN_SAMPLE 64

/* Each slice of a weight meets each slice of an activation, so in a huge model small slices make more ops
 * than can be planned. So they do for a very long sample. */
static int64_t default_slice_limit(const trainrt_graph *graph)
{
    double weight_bytes = 0;
    int64_t sample_bytes = 0; /* of the largest activation */
    for (int32_t i = 0; i < graph->value_count; i++) {
        const model_value *value = &graph->values[i];
        weight_bytes +=
            value->kind == TRAINRT_PARAMETER && value->storage == i ? (double)type_bytes(&value->type) : 0;
        if (value->kind == TRAINRT_ACTIVATION && value->storage == i) {
            sample_bytes = size_max(sample_bytes, type_bytes(&value->type) / value->type.dims[0]);
        }
    }
    int64_t limit = LEAST_DEFAULT_SLICE_BYTES;
    while (limit < MOST_DEFAULT_SLICE_BYTES &&
           ((double)limit * SLICES_IN_WEIGHTS < weight_bytes || limit * SLICES_IN_SAMPLE < sample_bytes)) {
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
    if (options->slice_limit_bytes < 0) {
        return FAIL(error, TRAINRT_INVALID, "the slice limit cannot be negative");
    }
    int64_t micro_batches = options->micro_batches > 0 ? options->micro_batches : options->accumulates == 0;
    if (options->evaluates_only != 0 && micro_batches != 1) {
        return FAIL(error, TRAINRT_INVALID, "a trainer that only evaluates cannot accumulate");
    }
    *program =
        (program_options){.kind = options->evaluates_only != 0 ? PROGRAM_EVALUATE : PROGRAM_STEP,
                          .micro_batches = micro_batches,
                          .form = {.group_size = 1},
                          .frozen = options->evaluates_only != 0,
                          .dtype = options->dtype,
                          .state_dtype = options->state_dtype,
                          .slice_limit_bytes = options->slice_limit_bytes > 0 ? options->slice_limit_bytes
                                                                              : default_slice_limit(graph)};
    TRY(optimizer_choose(options->optimizer, options->optimizer_settings, options->optimizer_setting_count,
                         &program->optimizer, error));
    /* A gradient that waits for the norm in a narrow sum is rounded. It has to wait there if the update is
     * late, and so for the same bits it always does. */
    bool rounds = program->optimizer.settings.clip > 0 && program->state_dtype != TRAINRT_F32;
    program->accumulates = micro_batches != 1 || (rounds && !program->frozen);
    return TRAINRT_OK;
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

trainrt_status trainer_compile_programs(trainrt_trainer *trainer, const trainrt_graph *graph, bool evaluates,
                                        trainrt_error *error)
{
    const struct {
        trainer_program *program;
        program_kind kind;
        bool is_needed;
    } rows[] = {
        {&trainer->training, trainer->program.kind, true},
        {&trainer->accumulation, PROGRAM_ACCUMULATE, program_accumulation_count(&trainer->program) > 0},
        {&trainer->finishing, PROGRAM_FINISH, trainer->program.form.is_late},
        {&trainer->evaluation, PROGRAM_EVALUATE, evaluates},
    };
    bool tells_progress = trainer->training.compiled.graph == NULL; /* later calls are a part of planning */
    int64_t total = 0;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        total += rows[i].is_needed;
    }
    int64_t done = 0;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (!rows[i].is_needed || rows[i].program->compiled.graph != NULL) {
            continue;
        }
        if (tells_progress) {
            trainer_tell_progress(trainer, "compile", done++, total);
        }
        program_options options = trainer->program;
        options.kind = rows[i].kind;
        TRY(program_compile(graph, &options, trainer->device, &rows[i].program->compiled, error));
    }
    if (tells_progress) {
        trainer_tell_progress(trainer, "compile", total, total);
    }
    return TRAINRT_OK;
}

/* Goes as far as compiling the programs of the plain form. */
static trainrt_status set_up(trainrt_trainer *trainer, const trainrt_graph *graph,
                             const trainrt_trainer_options *theirs, const char **plan_path,
                             trainrt_error *error)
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
    *plan_path = options.plan_path;
    trainer->program = program;
    trainer->optimizer = program.optimizer;
    trainer->seed = options.seed;
    trainer->update_size = program.frozen ? 0 : options.micro_batches;
    trainer->measures_link = options.measures_link != 0;
    trainer->evaluates_only = program.frozen;
    trainer->progress = options.progress;
    trainer->progress_context = options.progress_context;

    TRY(options.machine != NULL
            ? machine_open_device(options.machine, &device_options, &trainer->device, error)
            : open_device(graph, device_options, &trainer->device, error));
    return trainer_compile_programs(trainer, graph, options.evaluates != 0 && !program.frozen, error);
}

static trainrt_status plan(trainrt_trainer *trainer, const trainrt_graph *graph, const char *plan_path,
                           trainrt_error *error)
{
    trainer_tell_progress(trainer, "plan", 0, 1);
    TRY(trainer_make_plans(trainer, graph, plan_path, error));
    trainer_tell_progress(trainer, "plan", 1, 1);
    TRY(trainer_prepare_groups(trainer, error));
    return trainer_index_names(trainer, error);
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
    const char *plan_path = NULL;
    trainrt_status status = set_up(made, graph, options, &plan_path, error);
    status = status == TRAINRT_OK ? plan(made, graph, plan_path, error) : status;
    if (status != TRAINRT_OK) {
        trainrt_trainer_destroy(made);
        return status;
    }
    *trainer = made;
    return TRAINRT_OK;
}

trainrt_status trainer_check_fit(const trainrt_graph *graph, const trainrt_trainer_options *options,
                                 trainrt_error *error)
{
    trainrt_trainer *trainer = NEW(trainrt_trainer);
    if (trainer == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    trainer->process = getpid();
    const char *plan_path = NULL;
    trainrt_status status = set_up(trainer, graph, options, &plan_path, error);
    status = status == TRAINRT_OK ? trainer_find_any_plans(trainer, error) : status;
    trainrt_trainer_destroy(trainer);
    return status;
}

void trainer_release_program(trainer_program *program)
{
    executor_destroy(program->executor);
    plan_destroy(program->plan);
    program_release(&program->compiled);
    *program = (trainer_program){0};
}

void trainrt_trainer_destroy(trainrt_trainer *trainer)
{
    /* In a forked child there is nothing to give back. The threads, the GPU and the arena stayed with the
     * parent, and the pages of the rest are shared with it until they are written. */
    if (trainer == NULL || trainer->process != getpid()) {
        return;
    }
    executor_destroy(trainer->retired);
    trainer_release_program(&trainer->training);
    trainer_release_program(&trainer->accumulation);
    trainer_release_program(&trainer->finishing);
    trainer_release_program(&trainer->evaluation);
    device_destroy(trainer->device);
    request_release(&trainer->planning);
    memory_free(trainer->by_name);
    memory_free(trainer->records);
    memory_free(trainer->task_seconds);
    memory_free(trainer->group_shares);
    memory_free(trainer->input_buffer);
    memory_free(trainer);
}

static int32_t count_programs(const trainrt_trainer *trainer)
{
    return trainer->accumulation.plan != NULL ? 2 : 1;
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
        .update_seconds = trainer_update_seconds(trainer, trainer->training.plan, trainer->accumulation.plan),
        .group_size = trainer->program.form.group_size,
        .updates_late = trainer->program.form.is_late,
        .program_count = count_programs(trainer),
        .unconstrained_bytes = trainer->needs.unconstrained_bytes};
    full.accumulation_seconds = (full.update_seconds - trainer->training.plan->cost.seconds) /
                                (double)size_max(trainer->program.micro_batches - 1, 1);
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
                                   .runs = index == 0 ? 1 : program_accumulation_count(&trainer->program)};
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
