/* Turns options into a job: sizes its batches, counts its steps and makes its trainer. */
#include "job/setup/job.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/size.h"
#include "job/files/out_guard.h"
#include "job/files/output_files.h"
#include "job/options/defaults.h"
#include "job/options/rules.h"
#include "job/setup/advice.h"
#include "job/setup/batches.h"
#include "job/setup/sources.h"
#include "runtime/trainer/start.h"
#include "runtime/trainer/state/base.h"
#include "runtime/trainer/trainer.h"
#include "trainrt_files.h"

trainrt_plan_options job_plan_options(const job_options *options)
{
    return (trainrt_plan_options){
        .size = sizeof(trainrt_plan_options),
        .budget_bytes = options->budget.bytes,
        .budget_share = options->budget.share,
        .host_budget_bytes = options->host_budget_bytes,
        .disk_budget_bytes = options->disk_budget_bytes,
        .policy = options->policy,
        .effort = options->effort,
        .overrides = options->overrides.items,
        .override_count = options->overrides.count,
    };
}

trainrt_device_options job_device_options(const job_options *options, event_sink *events)
{
    return (trainrt_device_options){
        .size = sizeof(trainrt_device_options),
        .name = options->device,
        .threads = (int32_t)options->threads,
        .allow_tf32 = options->allows_tf32,
        .cuda_graph = options->uses_cuda_graph,
        .swap_folder = options->swap_folder,
        .link_bytes_per_s = options->link_bytes_per_s,
        .log = events_log,
        .log_context = events,
    };
}

static trainrt_status check_swap_folder(const char *folder, trainrt_error *error)
{
    int descriptor = file_open_scratch(folder);
    if (descriptor < 0) {
        return FAIL(error, file_status_of(errno), "--swap-dir: cannot make a file in %s: %s", folder,
                    strerror(errno));
    }
    close(descriptor);
    return TRAINRT_OK;
}

static trainrt_status choose_batch_size(job_state *job, data_split split, trainrt_error *error)
{
    int64_t samples = dataset_describe(job->data)->samples[split];
    int64_t usual = model_reads_tokens(&job->network) ? DEFAULT_SEQUENCE_BATCH : DEFAULT_IMAGE_BATCH;
    job->batch_size = job->options->batch ? job->options->batch : usual;
    job->micro_batches = job->options->micro_batches;
    /* A batch that is larger than the data shrinks, since padding it would waste time and bend the statistics
     * of batch norm. */
    int64_t wanted = job->batch_size * job->micro_batches;
    if (samples < wanted) {
        job->micro_batches = size_divide_up(samples, job->batch_size);
        job->batch_size = size_divide_up(samples, job->micro_batches);
    }
    if (samples < wanted && !job->purpose.evaluates_only) {
        events_note(job->events, "the data is less than one batch of %" PRId64 ", so the batch is %" PRId64,
                    wanted, samples);
    }
    int64_t elements;
    if (!size_multiply(job->batch_size * job->micro_batches, dataset_element_count(job->data, DATA_INPUTS),
                       &elements) ||
        elements > LARGEST_TENSOR_BYTES / DATA_ELEMENT_BYTES) {
        return FAIL(error, TRAINRT_INVALID, "a batch of %" PRId64 " such samples is too large", wanted);
    }
    return TRAINRT_OK;
}

static trainrt_status count_steps(job_state *job, data_split split, trainrt_error *error)
{
    const job_options *options = job->options;
    bool is_endless = dataset_describe(job->data)->samples[split] == TRAINRT_UNLIMITED;
    int64_t epoch_steps = dataset_batch_count(job->data, split, job->batch_size * job->micro_batches);
    if (options->epochs && is_endless) {
        return FAIL(error, TRAINRT_INVALID,
                    "--epochs needs --data with an end; synthetic data takes --steps");
    }
    if (options->epochs) {
        bool fits = size_multiply(options->epochs, epoch_steps, &job->steps);
        return fits ? TRAINRT_OK : FAIL(error, TRAINRT_INVALID, "--epochs: that is too many steps to count");
    }
    if (options->steps || job->purpose.default_steps) {
        job->steps = options->steps ? options->steps : job->purpose.default_steps;
    } else {
        job->steps = is_endless ? DEFAULT_ENDLESS_STEPS : epoch_steps;
    }
    if (job->purpose.evaluates_only) {
        job->steps = size_min(job->steps, epoch_steps);
    }
    return TRAINRT_OK;
}

static trainrt_status divide_data(job_state *job, trainrt_error *error)
{
    const job_options *options = job->options;
    const int64_t *samples = dataset_describe(job->data)->samples;
    /* Synthetic data has nothing but a training split. */
    job->validation_split = samples[DATA_TEST] > 0 ? DATA_TEST : DATA_TRAINING;
    data_split split = job->purpose.evaluates_only ? job->validation_split : DATA_TRAINING;
    TRY(choose_batch_size(job, split, error));
    TRY(count_steps(job, split, error));
    if (job->purpose.evaluates_only) {
        job->validation_batches = job->steps;
    } else if (job->purpose.validates && samples[DATA_TEST] == TRAINRT_UNLIMITED) {
        job->validation_batches = DEFAULT_ENDLESS_STEPS;
    } else if (job->purpose.validates && samples[DATA_TEST] > 0) {
        job->validation_batches = dataset_batch_count(job->data, DATA_TEST, job->batch_size);
    }
    job->checks_state =
        job->purpose.validates && (options_save_run(options) || options_have_real_data(options));
    if (options->validation_interval_steps && samples[DATA_TEST] == 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "--eval-every needs data to validate on: --validation PATH or 5%%");
    }
    return TRAINRT_OK;
}

default_rate job_default_rate(const job_state *job)
{
    model_report report = model_describe(&job->network);
    if (!report.has_weights) {
        return (default_rate){DEFAULT_RANDOM_WEIGHTS_RATE, "random weights"};
    }
    return report.lora_rank > 0 ? (default_rate){DEFAULT_LORA_RATE, "LoRA on trained weights"}
                                : (default_rate){DEFAULT_TUNING_RATE, "trained weights"};
}

static bool uses_sgd(const job_options *options)
{
    return text_equal(options->optimizer, "sgd");
}

job_options job_resolved_options(const job_state *job)
{
    job_options resolved = *job->options;
    resolved.batch = job->batch_size;
    resolved.micro_batches = job->micro_batches;
    resolved.sequence = dataset_describe(job->data)->layout.sequence;
    resolved.lora_rank = model_describe(&job->network).lora_rank;
    if (!options_is_set(&resolved, "--lr")) {
        resolved.learning_rate = job_default_rate(job).value;
    }
    if (!options_is_set(&resolved, "--weight-decay")) {
        resolved.weight_decay = uses_sgd(&resolved) ? 0 : DEFAULT_ADAMW_WEIGHT_DECAY;
    }
    return resolved;
}

enum { MOST_OPTIMIZER_SETTINGS = 4 };

/* A trainer's options, with room for what they point to. */
typedef struct {
    trainrt_trainer_options trainer;
    trainrt_device_options device;
    trainrt_setting settings[MOST_OPTIMIZER_SETTINGS];
} trainer_request;

static void request_trainer(const job_state *job, const trainrt_plan_options *planning, const char *plan_path,
                            trainer_request *request)
{
    const job_options resolved = job_resolved_options(job);
    const job_options *options = &resolved;
    /* An optimizer refuses another's settings, so it gets those only from a user who asks for them. */
    const struct {
        trainrt_setting setting;
        bool applies;
    } candidates[MOST_OPTIMIZER_SETTINGS] = {
        {{"lr", options->learning_rate}, true},
        {{"weight_decay", options->weight_decay}, true},
        {{"clip", options->clip}, true},
        {{"momentum", options->momentum}, uses_sgd(options) || options_is_set(options, "--momentum")},
    };
    int32_t setting_count = 0;
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        if (candidates[i].applies) {
            request->settings[setting_count++] = candidates[i].setting;
        }
    }
    request->device = job_device_options(options, job->events);
    request->device.log = job->purpose.is_quiet ? events_log_warnings : events_log;
    request->trainer = (trainrt_trainer_options){
        .size = sizeof request->trainer,
        .device = &request->device,
        .planning = planning,
        .plan_path = plan_path,
        .optimizer = options->optimizer,
        .optimizer_settings = request->settings,
        .optimizer_setting_count = setting_count,
        .schedule = options->schedule,
        .warmup_steps = options->warmup_steps,
        .total_steps = job->steps,
        .seed = (uint64_t)options->seed,
        .dtype = options->dtype,
        .state_dtype = options->state_dtype,
        .evaluates = job->validation_batches > 0 || job->checks_state,
        .evaluates_only = job->purpose.evaluates_only,
        .accumulates = job->micro_batches > 1,
        .micro_batches = job->purpose.evaluates_only ? 0 : job->micro_batches,
        .slice_limit_bytes = options->slice_limit_bytes,
        /* A saved trace and a report are for planning other budgets. */
        .measures_link = job->purpose.measures_link || options->saved_trace_path ||
                         (options->report_path && !options->trains_points),
        .machine = job->machine,
    };
}

static trainrt_status create_trainer(job_state *job, const trainrt_plan_options *planning,
                                     const char *plan_path, trainrt_error *error)
{
    trainer_request request;
    request_trainer(job, planning, plan_path, &request);
    job->is_unlimited = planning->budget_bytes == TRAINRT_UNLIMITED;
    TRY(trainrt_trainer_create(job->graph, &request.trainer, &job->trainer, error));
    return model_bind(&job->network, job->trainer, error);
}

trainrt_status job_open_model(const job_options *options, job_purpose purpose, event_sink *events,
                              job_state **job, trainrt_error *error)
{
    *job = NEW(job_state);
    if (!*job) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    **job = (job_state){.options = options, .events = events, .purpose = purpose};
    model *network = &(*job)->network;
    TRY(sources_open_model(options, events, network, error));
    TRY(purpose.saves_run ? out_guard_model(options, network, error) : TRAINRT_OK);
    TRY(output_files_check_model(options, network, error));
    /* Synthetic data is the default only for random weights, since it would ruin or misjudge trained ones. */
    if (purpose.needs_data && options->data.count == 0 && model_describe(network).has_weights) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has trained weights, so it needs --data PATH; to measure only memory and speed on "
                    "random samples, write --data " DATASET_SYNTHETIC,
                    network->name);
    }
    return output_files_check(options, error);
}

trainrt_status job_open_data(job_state *job, trainrt_error *error)
{
    const job_options *options = job->options;
    if (options->swap_folder) {
        TRY(check_swap_folder(options->swap_folder, error));
    }
    TRY(sources_open_data(options, job->purpose.evaluates_only, &job->network, &job->data, error));
    TRY(divide_data(job, error));
    TRY(data_loader_create(job->data, options->swap_folder, &job->loader, error));
    job->piece = memory_allocate(BATCH_PIECE_ELEMENTS, DATA_ELEMENT_BYTES);
    if (!job->piece) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    int64_t sequence = dataset_describe(job->data)->layout.sequence;
    return model_build(&job->network, job->batch_size, sequence, &job->graph, error);
}

trainrt_status job_plan(job_state *job, trainrt_error *error)
{
    trainrt_plan_options planning = job_plan_options(job->options);
    trainrt_status status = create_trainer(job, &planning, job->options->plan_path, error);
    if (status == TRAINRT_DOES_NOT_FIT) {
        advice_append(job, error);
    }
    return status;
}

trainrt_status job_check_fit(const job_state *job, trainrt_error *error)
{
    trainrt_plan_options planning = job_plan_options(job->options);
    trainer_request request;
    request_trainer(job, &planning, NULL, &request);
    return trainer_check_fit(job->graph, &request.trainer, error);
}

trainrt_status job_create(const job_options *options, job_purpose purpose, event_sink *events,
                          job_state **job, trainrt_error *error)
{
    TRY(job_open_model(options, purpose, events, job, error));
    TRY(job_open_data(*job, error));
    return job_plan(*job, error);
}

void job_destroy(job_state *job)
{
    if (!job) {
        return;
    }
    trainrt_trainer_destroy(job->trainer);
    trainrt_machine_destroy(job->machine);
    trainrt_graph_destroy(job->graph);
    data_loader_destroy(job->loader);
    dataset_destroy(job->data);
    model_close(&job->network);
    memory_free(job->piece);
    memory_free(job);
}

trainrt_status job_restart(job_state *job, const trainrt_plan_options *planning, trainrt_error *error)
{
    trainrt_trainer_destroy(job->trainer);
    job->trainer = NULL;
    return create_trainer(job, planning, NULL, error);
}

/* Every frozen weight comes from the model's files or from the seed, so no checkpoint needs to hold it. */
static trainrt_status load_model(job_state *job, trainrt_error *error)
{
    TRY(trainer_open(job->trainer, error));
    TRY(model_load(&job->network, job->trainer, error));
    return trainrt_trainer_add_to_base(job->trainer, NULL, error);
}

trainrt_status job_start(job_state *job, trainrt_error *error)
{
    TRY(load_model(job, error));
    return trainrt_trainer_start(job->trainer, error);
}

trainrt_status job_start_for_checkpoint(job_state *job, trainrt_error *error)
{
    return trainer_has_frozen_weights(job->trainer) ? load_model(job, error)
                                                    : trainer_open(job->trainer, error);
}
