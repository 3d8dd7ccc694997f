/* Turns flags into a model, a data set and a trainer, and carries batches from the one to the other. */
#include "cli/job.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/save.h"
#include "cli/suggest.h"

#define DEFAULT_IMAGE_BATCH 32
#define DEFAULT_SEQUENCE_BATCH 4
#define DEFAULT_ENDLESS_STEPS 10
/* A whole batch could be larger than all that the process may use beyond the budget. */
#define PIECE_ELEMENTS (MIB / DATA_ELEMENT_BYTES)

trainrt_plan_options planning_of(const options *given)
{
    return (trainrt_plan_options){
        .size = sizeof(trainrt_plan_options),
        .budget_bytes = given->budget.bytes,
        .budget_share = given->budget.share,
        .host_budget_bytes = given->host_budget_bytes,
        .policy = given->policy,
        .effort = given->effort,
        .overrides = given->overrides.items,
        .override_count = given->overrides.count,
    };
}

trainrt_device_options device_of(const options *given)
{
    return (trainrt_device_options){
        .size = sizeof(trainrt_device_options),
        .name = given->device,
        .threads = (int32_t)given->threads,
        .allow_tf32 = given->allows_tf32,
        .swap_folder = given->swap_folder,
        .link_bytes_per_s = given->link_bytes_per_s,
        .log = output_log,
    };
}

static trainrt_status check_swap_folder(const char *folder, trainrt_error *error)
{
    int descriptor = file_open_scratch(folder);
    if (descriptor < 0) {
        return FAIL(error, TRAINRT_INVALID, "--swap-dir: cannot make a file in %s: %s", folder,
                    strerror(errno));
    }
    close(descriptor);
    return TRAINRT_OK;
}

static trainrt_status choose_model(job *work, trainrt_error *error)
{
    const options *given = work->given;
    if (!given->model) {
        return FAIL(error, TRAINRT_INVALID, "--model is needed; `trainrt models` lists them");
    }
    const model *found = model_find(given->model);
    if (!found) {
        suggestion nearest = {.typed = given->model};
        for (int32_t index = 0; model_at(index); index++) {
            suggestion_consider(&nearest, model_at(index)->name);
        }
        suggestion_explain(&nearest, "model", "trainrt models", error);
        return TRAINRT_INVALID;
    }
    work->network = *found;
    for (int32_t i = 0; i < given->settings.count; i++) {
        TRY(model_set(&work->network, given->settings.items[i], error));
    }
    if (given->sequence && !model_reads_tokens(found)) {
        return FAIL(error, TRAINRT_INVALID, "--seq has no meaning for %s, which reads images", found->name);
    }
    return TRAINRT_OK;
}

static trainrt_status open_data(job *work, trainrt_error *error)
{
    const options *given = work->given;
    const model_settings *settings = &work->network.settings;
    dataset_options wanted = {
        .path = given->data ? given->data : DATASET_SYNTHETIC,
        .scratch_folder = given->swap_folder,
        .seed = (uint64_t)given->seed,
        .layout = {.kind = model_reads_tokens(&work->network) ? DATA_TOKENS : DATA_IMAGES,
                   .sequence = given->sequence ? given->sequence : settings->context,
                   .vocabulary = settings->vocabulary,
                   .height = settings->image_height,
                   .width = settings->image_width,
                   .channels = settings->channels,
                   .classes = settings->classes},
    };
    TRY(dataset_create(&wanted, &work->data, error));
    const sample_layout *layout = &dataset_describe(work->data)->layout;
    if (layout->kind == DATA_TOKENS) {
        return TRAINRT_OK;
    }
    return model_fit_images(&work->network, layout->height, layout->width, layout->channels, layout->classes,
                            error);
}

static void choose_batch_size(job *work)
{
    int64_t samples = dataset_describe(work->data)->samples[DATA_TRAINING];
    int64_t usual = model_reads_tokens(&work->network) ? DEFAULT_SEQUENCE_BATCH : DEFAULT_IMAGE_BATCH;
    work->batch_size = work->given->batch ? work->given->batch : usual;
    /* Filling the batch up would waste time and bend the statistics of batch norm. */
    if (samples < work->batch_size) {
        char note[128];
        snprintf(note, sizeof note,
                 "the data is less than one batch of %" PRId64 ", so the batch is %" PRId64, work->batch_size,
                 samples);
        output_log(NULL, TRAINRT_NOTE, note);
        work->batch_size = samples;
    }
}

static trainrt_status count_steps(job *work, int64_t default_steps, trainrt_error *error)
{
    const options *given = work->given;
    bool is_endless = dataset_describe(work->data)->samples[DATA_TRAINING] == TRAINRT_UNLIMITED;
    int64_t epoch_steps = dataset_batch_count(work->data, DATA_TRAINING, work->batch_size);
    if (given->epochs && is_endless) {
        return FAIL(error, TRAINRT_INVALID,
                    "--epochs needs --data with an end; synthetic data takes --steps");
    }
    if (given->epochs) {
        bool fits = size_multiply(given->epochs, epoch_steps, &work->steps);
        return fits ? TRAINRT_OK : FAIL(error, TRAINRT_INVALID, "--epochs: that is too many steps to count");
    }
    if (given->steps || default_steps) {
        work->steps = given->steps ? given->steps : default_steps;
    } else {
        work->steps = is_endless ? DEFAULT_ENDLESS_STEPS : epoch_steps;
    }
    return TRAINRT_OK;
}

static trainrt_status create_trainer(job *work, const trainrt_plan_options *planning, const char *plan_path,
                                     trainrt_error *error)
{
    const options *given = work->given;
    const struct {
        const char *name;
        optional_number number;
    } numbers[] = {{"lr", given->learning_rate},
                   {"weight_decay", given->weight_decay},
                   {"momentum", given->momentum},
                   {"clip", given->clip}};
    trainrt_setting settings[COUNT_OF(numbers)];
    int32_t setting_count = 0;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (numbers[i].number.is_given) {
            settings[setting_count++] = (trainrt_setting){numbers[i].name, numbers[i].number.value};
        }
    }
    trainrt_device_options device = device_of(given);
    trainrt_trainer_options wanted = {
        .size = sizeof wanted,
        .device = &device,
        .planning = planning,
        .plan_path = plan_path,
        .optimizer = given->optimizer,
        .optimizer_settings = settings,
        .optimizer_setting_count = setting_count,
        .schedule = given->schedule,
        .warmup_steps = given->warmup_steps,
        .total_steps = work->steps,
        .seed = (uint64_t)given->seed,
        .dtype = given->dtype,
        .evaluates = work->evaluates,
        .slice_limit_bytes = given->slice_limit_bytes,
        .measures_link = given->saved_trace_path != NULL, /* a saved trace is for planning other budgets */
    };
    work->is_unlimited = planning->budget_bytes == TRAINRT_UNLIMITED;
    return trainrt_trainer_create(work->graph, &wanted, &work->trainer, error);
}

static trainrt_status prepare(job *work, job_purpose purpose, trainrt_error *error)
{
    const options *given = work->given;
    TRY(choose_model(work, error));
    TRY(save_check_paths(given, error));
    if (given->swap_folder) {
        TRY(check_swap_folder(given->swap_folder, error));
    }
    TRY(open_data(work, error));
    choose_batch_size(work);
    TRY(count_steps(work, purpose.default_steps, error));
    const dataset_report *data = dataset_describe(work->data);
    work->evaluates = purpose.evaluates && data->samples[DATA_TEST] > 0;
    work->piece = memory_allocate(PIECE_ELEMENTS, DATA_ELEMENT_BYTES);
    if (!work->piece) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    TRY(model_build(&work->network, work->batch_size, data->layout.sequence, &work->graph, error));
    trainrt_plan_options planning = planning_of(given);
    return create_trainer(work, &planning, given->plan_path, error);
}

trainrt_status job_create(const options *given, job_purpose purpose, job **work, trainrt_error *error)
{
    *work = NEW(job);
    if (!*work) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    (*work)->given = given;
    trainrt_status status = prepare(*work, purpose, error);
    if (status != TRAINRT_OK) {
        job_destroy(*work);
        *work = NULL;
    }
    return status;
}

void job_destroy(job *work)
{
    if (!work) {
        return;
    }
    trainrt_trainer_destroy(work->trainer);
    trainrt_graph_destroy(work->graph);
    dataset_destroy(work->data);
    memory_free(work->piece);
    memory_free(work);
}

trainrt_status job_restart(job *work, const trainrt_plan_options *planning, trainrt_error *error)
{
    trainrt_trainer_destroy(work->trainer);
    work->trainer = NULL;
    return create_trainer(work, planning, NULL, error);
}

static trainrt_status feed_field(job *work, data_batch batch, data_field field, const char *input,
                                 trainrt_error *error)
{
    int64_t elements = batch.size * dataset_element_count(work->data, field);
    for (int64_t first = 0; first < elements; first += PIECE_ELEMENTS) {
        int64_t count = size_min(elements - first, PIECE_ELEMENTS);
        TRY(dataset_read(work->data, batch, field, first, count, work->piece, error));
        TRY(trainrt_trainer_write(work->trainer, input, first * DATA_ELEMENT_BYTES, work->piece,
                                  count * DATA_ELEMENT_BYTES, error));
    }
    return TRAINRT_OK;
}

trainrt_status job_feed(job *work, data_split split, int64_t index, trainrt_error *error)
{
    data_batch batch = {split, index, work->batch_size};
    TRY(feed_field(work, batch, DATA_INPUTS, MODEL_INPUTS, error));
    return feed_field(work, batch, DATA_TARGETS, MODEL_TARGETS, error);
}
