/* The public functions of options and jobs: they check their arguments and the job's state. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/growable.h"
#include "base/memory.h"
#include "job/handle.h"
#include "job/options/rules.h"
#include "job/store/export.h"

/* ---- Options ---- */

int32_t trainrt_option_count(void)
{
    int32_t count = 0;
    while (option_at(count)) {
        count++;
    }
    return count;
}

trainrt_status trainrt_option_at(int32_t index, trainrt_option_report *report, trainrt_error *error)
{
    REQUIRE_ARGUMENT(report, error);
    const option_row *row = option_at(index);
    if (!row) {
        return FAIL(error, TRAINRT_INVALID, "there is no option %d, but only %d options", index,
                    trainrt_option_count());
    }
    trainrt_option_report ours = {.name = row->name + strlen("--"),
                                  .kind = row->type->kind,
                                  .value_name = row->value_name,
                                  .section = row->section->title,
                                  .help = row->help,
                                  .default_text = row->default_value ? row->default_value : row->default_note,
                                  .repeats = row->type->repeats,
                                  .varies = (row->commands & VARIES) != 0,
                                  .is_compared = row->resume != RESUME_FREE};
    return growable_write(report, &ours, sizeof ours, "trainrt_option_report", error);
}

int32_t trainrt_command_takes(const char *command, const char *option)
{
    job_command found;
    if (!command || !option || command_find(command, &found, NULL) != TRAINRT_OK) {
        return 0;
    }
    char flag[128] = "";
    text_append(flag, sizeof flag, "--%s", option);
    const option_row *row = option_find(flag);
    return row && (row->commands & COMMAND_BIT(found));
}

const char *trainrt_model_name(int32_t index)
{
    return model_at(index) ? model_at(index)->name : NULL;
}

/* ---- A job's life ---- */

static trainrt_status set_defaults(trainrt_job *job, void *unused, trainrt_error *error)
{
    (void)unused;
    (void)error;
    job->options = options_defaults();
    job->options.command_line = job->command_line;
    return TRAINRT_OK;
}

trainrt_status trainrt_job_create(const char *command, trainrt_event_handler *handler, void *context,
                                  trainrt_job **job, trainrt_error *error)
{
    REQUIRE_ARGUMENT(job, error);
    *job = NULL;
    REQUIRE_ARGUMENT(command, error);
    job_command found;
    TRY(command_find(command, &found, error));
    trainrt_job *handle = NEW(trainrt_job);
    if (!handle) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    handle->process = getpid();
    handle->command = found;
    handle->events.handler = handler;
    handle->events.context = context;

    text_append(handle->command_line, sizeof handle->command_line, "trainrt %s", command);
    /* The defaults are parsed, which needs the C locale. */
    trainrt_status status = handle_call(handle, set_defaults, NULL, error);
    if (status != TRAINRT_OK) {
        trainrt_job_destroy(handle);
        return status;
    }
    *job = handle;
    return TRAINRT_OK;
}

void trainrt_job_destroy(trainrt_job *job)
{
    /* A forked child must neither wait for its parent's threads nor tidy up its parent's folder. */
    if (!job || job->process != getpid()) {
        return;
    }
    run_release(&job->run);
    job_destroy(job->state);
    if (job->has_manager) {
        checkpoints_release(&job->manager);
    }
    events_release(&job->events);
    for (int32_t i = 0; i < job->value_count; i++) {
        memory_free(job->values[i]);
    }
    memory_free((void *)job->values);
    memory_free(job->batch_elements);
    memory_free(job);
}

typedef struct {
    const char *name;
    const char *value;
} assignment;

/* The value is quoted as a shell would take it, and the line is cut off where it does not fit. */
static void add_to_command_line(trainrt_job *job, const assignment *set)
{
    text_append(job->command_line, sizeof job->command_line, " --%s", set->name);
    if (set->value) {
        const char *quote = strpbrk(set->value, " *?[]()<>|&;$\\\"") ? "'" : "";
        text_append(job->command_line, sizeof job->command_line, " %s%s%s", quote, set->value, quote);
    }
}

static trainrt_status set_option(trainrt_job *job, void *argument, trainrt_error *error)
{
    const assignment *set = argument;
    if (job->has_fixed_options) {
        return FAIL(error, TRAINRT_INVALID, "--%s: options cannot be set once the job has been opened or run",
                    set->name);
    }
    char *value = set->value ? text_duplicate(set->value) : NULL;
    bool has_room = (value || !set->value) && RESERVE(job->values, job->value_capacity, job->value_count + 1);
    trainrt_status status = has_room ? options_set(&job->options, job->command, set->name, value, error)
                                     : FAIL_OUT_OF_MEMORY(error);
    if (status != TRAINRT_OK) {
        memory_free(value);
        return status;
    }
    job->values[job->value_count++] = value;
    add_to_command_line(job, set);
    return TRAINRT_OK;
}

trainrt_status trainrt_job_set(trainrt_job *job, const char *name, const char *value, trainrt_error *error)
{
    REQUIRE_ARGUMENT(name, error);
    return handle_call(job, set_option, &(assignment){name, value}, error);
}

void trainrt_job_stop(trainrt_job *job)
{
    if (job) {
        job->events.is_stopped = true;
    }
}

const trainrt_fields *trainrt_job_result(const trainrt_job *job)
{
    return job && job->events.has_summary ? &job->events.summary : NULL;
}

/* ---- The model and the data ---- */

static trainrt_status open_job(trainrt_job *job, void *unused, trainrt_error *error)
{
    (void)unused;
    return handle_open(job, error);
}

trainrt_status trainrt_job_open(trainrt_job *job, trainrt_error *error)
{
    return handle_call(job, open_job, NULL, error);
}

static trainrt_status describe(trainrt_job *job, void *result, trainrt_error *error)
{
    /* The graph is the last thing that opening makes. */
    TRY(job->state && job->state->graph ? TRAINRT_OK : handle_open(job, error));
    const job_state *state = job->state;
    const int64_t *samples = dataset_describe(state->data)->samples;
    trainrt_fields *fields = &job->fields;
    fields->count = 0;
    fields_add_text(fields, "model", state->network.name);
    fields_add_integer(fields, "steps", state->steps);
    fields_add_integer(fields, "steps_taken", job->run.position.steps);
    fields_add_integer(fields, "batch", state->batch_size);
    fields_add_integer(fields, "accumulate", state->micro_batches);
    fields_add_integer(fields, "validation_batches", state->validation_batches);
    if (samples[DATA_TRAINING] != TRAINRT_UNLIMITED) {
        fields_add_integer(fields, "samples", samples[DATA_TRAINING]);
    }
    if (samples[DATA_TEST] != TRAINRT_UNLIMITED) {
        fields_add_integer(fields, "test_samples", samples[DATA_TEST]);
    }
    fields_add_number(fields, "lr", job_resolved_options(state).learning_rate);
    if (job->has_manager) {
        fields_add_text(fields, "out", job->manager.folder.path);
    }
    if (state->trainer) {
        TRY(overview_of_job(state, &job->facts, error));
        overview_add_fields(&job->facts, fields);
    }
    *(const trainrt_fields **)result = fields;
    return TRAINRT_OK;
}

trainrt_status trainrt_job_describe(trainrt_job *job, const trainrt_fields **fields, trainrt_error *error)
{
    REQUIRE_ARGUMENT(fields, error);
    *fields = NULL;
    return handle_call(job, describe, (void *)fields, error);
}

typedef struct {
    const char *split;
    int64_t index;
    trainrt_batch *batch;
} batch_request;

static trainrt_status find_batch(const job_state *state, const batch_request *request, data_batch *batch,
                                 trainrt_error *error)
{
    int64_t count = state->validation_batches;
    *batch = (data_batch){state->validation_split, request->index, state->batch_size};
    if (text_equal(request->split, "train")) {
        *batch = (data_batch){DATA_TRAINING, request->index, state->batch_size * state->micro_batches};
        /* The place of a sample in the endless stream of epochs must not overflow. */
        count = state->purpose.evaluates_only ? 0 : LARGEST_TOTAL_BYTES / batch->size;
    } else if (!text_equal(request->split, "validation")) {
        return FAIL(error, TRAINRT_INVALID, "the split '%s' is neither train nor validation", request->split);
    }
    if (request->index < 0 || request->index >= count) {
        return FAIL(error, TRAINRT_INVALID, "the split %s has no batch %" PRId64, request->split,
                    request->index);
    }
    return TRAINRT_OK;
}

static trainrt_batch shapes_of(const sample_layout *layout, int64_t samples)
{
    if (layout->kind == DATA_TOKENS) {
        trainrt_shape shape = {2, {samples, layout->sequence}};
        return (trainrt_batch){.input_dtype = TRAINRT_I32, .input_shape = shape, .target_shape = shape};
    }
    trainrt_shape pixels = {3, {samples, layout->height, layout->width}};
    return (trainrt_batch){
        .input_dtype = TRAINRT_F32,
        .input_shape = {4, {samples, layout->height, layout->width, layout->channels}},
        .target_shape = layout->target == TARGET_PIXEL_LABELS ? pixels : (trainrt_shape){1, {samples}}};
}

static trainrt_status read_batch(trainrt_job *job, void *argument, trainrt_error *error)
{
    const batch_request *request = argument;
    TRY(handle_open(job, error));
    const dataset *data = job->state->data;
    data_batch batch;
    TRY(find_batch(job->state, request, &batch, error));
    int64_t input_count = batch.size * dataset_element_count(data, DATA_INPUTS);
    int64_t target_count = batch.size * dataset_element_count(data, DATA_TARGETS);
    memory_free(job->batch_elements);
    job->batch_elements = memory_allocate(input_count + target_count, DATA_ELEMENT_BYTES);
    if (!job->batch_elements) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    int32_t *targets = (int32_t *)job->batch_elements + input_count;
    TRY(dataset_read(data, batch, DATA_INPUTS, 0, input_count, job->batch_elements, error));
    TRY(dataset_read(data, batch, DATA_TARGETS, 0, target_count, targets, error));
    trainrt_batch ours = shapes_of(&dataset_describe(data)->layout, batch.size);
    ours.inputs = job->batch_elements;
    ours.targets = targets;
    return growable_write(request->batch, &ours, sizeof ours, "trainrt_batch", error);
}

trainrt_status trainrt_job_read_batch(trainrt_job *job, const char *split, int64_t index,
                                      trainrt_batch *batch, trainrt_error *error)
{
    REQUIRE_ARGUMENT(split, error);
    REQUIRE_ARGUMENT(batch, error);
    return handle_call(job, read_batch, &(batch_request){split, index, batch}, error);
}

/* ---- Training ---- */

static trainrt_status plan(trainrt_job *job, void *unused, trainrt_error *error)
{
    (void)unused;
    return handle_plan(job, error);
}

trainrt_status trainrt_job_plan(trainrt_job *job, trainrt_error *error)
{
    return handle_call(job, plan, NULL, error);
}

trainrt_trainer *trainrt_job_trainer(trainrt_job *job)
{
    return job && job->state ? job->state->trainer : NULL;
}

static trainrt_status begin_run(trainrt_job *job, void *unused, trainrt_error *error)
{
    (void)unused;
    if (job->command != COMMAND_TRAIN) {
        return FAIL(error, TRAINRT_INVALID, "that needs a \"train\" job, and this is a \"%s\" job",
                    command_name(job->command));
    }
    TRY(handle_plan(job, error));
    TRY(job->run.has_begun ? TRAINRT_OK : handle_fail_on(job, run_begin(&job->run, error)));
    return job->run.has_begun ? TRAINRT_OK
                              : FAIL(error, TRAINRT_INVALID, "the job was stopped before it began");
}

trainrt_status trainrt_job_begin(trainrt_job *job, trainrt_error *error)
{
    return handle_call(job, begin_run, NULL, error);
}

static trainrt_status step(trainrt_job *job, void *report, trainrt_error *error)
{
    trainrt_step_report ours = {.size = sizeof ours};
    /* A report that cannot be filled is refused before the step, and not after it. */
    TRY(report ? growable_write(report, &ours, sizeof ours, "trainrt_step_report", error) : TRAINRT_OK);
    TRY(begin_run(job, NULL, error));
    if (job->has_run || job->run.position.steps == job->state->steps) {
        return FAIL(error, TRAINRT_INVALID, "the run has ended, after step %" PRId64,
                    job->run.position.steps);
    }
    TRY(handle_fail_on(job, run_step(&job->run, &ours, error)));
    return report ? growable_write(report, &ours, sizeof ours, "trainrt_step_report", error) : TRAINRT_OK;
}

trainrt_status trainrt_job_step(trainrt_job *job, trainrt_step_report *report, trainrt_error *error)
{
    return handle_call(job, step, report, error);
}

static trainrt_status validate(trainrt_job *job, void *result, trainrt_error *error)
{
    TRY(begin_run(job, NULL, error));
    if (job->state->validation_batches == 0) {
        return FAIL(error, TRAINRT_INVALID, "there is no data to validate on: set --validation PATH or 5%%");
    }
    const run_position *position = &job->run.position;
    bool is_initial = position->steps == 0;
    TRY(is_initial ? TRAINRT_OK : handle_fail_on(job, run_validate(&job->run, error)));
    if (is_initial || run_is_validated(position)) {
        job->fields = run_validation_fields(job->state, is_initial ? &position->initial_validation
                                                                   : &position->validation);
        *(const trainrt_fields **)result = &job->fields;
    }
    return TRAINRT_OK;
}

trainrt_status trainrt_job_validate(trainrt_job *job, const trainrt_fields **fields, trainrt_error *error)
{
    REQUIRE_ARGUMENT(fields, error);
    *fields = NULL;
    return handle_call(job, validate, (void *)fields, error);
}

static trainrt_status save(trainrt_job *job, void *unused, trainrt_error *error)
{
    (void)unused;
    TRY(begin_run(job, NULL, error));
    if (!job->has_manager || job->run.position.steps == 0) {
        return FAIL(error, TRAINRT_INVALID, "%s",
                    job->has_manager ? "there is nothing to save before the first step"
                                     : "the run has no folder; set --out FOLDER");
    }
    return handle_fail_on(job, run_save(&job->run, error));
}

trainrt_status trainrt_job_save(trainrt_job *job, trainrt_error *error)
{
    return handle_call(job, save, NULL, error);
}

static trainrt_status export_weights(trainrt_job *job, void *folder, trainrt_error *error)
{
    TRY(begin_run(job, NULL, error));
    return export_to_new_folder(job->state, folder, error);
}

trainrt_status trainrt_job_export(trainrt_job *job, const char *folder, trainrt_error *error)
{
    REQUIRE_ARGUMENT(folder, error);
    return handle_call(job, export_weights, (void *)folder, error);
}
