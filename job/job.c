/* Turns flags into a job: sizes its batches, counts its steps and makes its trainer. */
#include "job/job.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/size.h"
#include "cli/output/output.h"
#include "job/batches.h"
#include "job/defaults.h"
#include "job/save.h"
#include "job/sources.h"
#include "job/store/out_guard.h"
#include "study/machines.h"

#define DEFAULT_IMAGE_BATCH 32
#define DEFAULT_SEQUENCE_BATCH 4
#define DEFAULT_ENDLESS_STEPS 10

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
        .cuda_graph = given->uses_cuda_graph,
        .swap_folder = given->swap_folder,
        .link_bytes_per_s = given->link_bytes_per_s,
        .log = given->is_quiet ? output_log_warnings : output_log,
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

static trainrt_status choose_batch_size(job *work, data_split split, trainrt_error *error)
{
    int64_t samples = dataset_describe(work->data)->samples[split];
    int64_t usual = model_reads_tokens(&work->network) ? DEFAULT_SEQUENCE_BATCH : DEFAULT_IMAGE_BATCH;
    work->batch_size = work->given->batch ? work->given->batch : usual;
    work->parts = size_max(work->given->parts, 1);
    /* Filling the batch up would waste time and bend the statistics of batch norm. */
    int64_t wanted = work->batch_size * work->parts;
    if (samples < wanted) {
        work->parts = size_divide_up(samples, work->batch_size);
        work->batch_size = size_divide_up(samples, work->parts);
    }
    if (samples < wanted && !work->purpose.evaluates_only) {
        output_say(TRAINRT_NOTE, "the data is less than one batch of %" PRId64 ", so the batch is %" PRId64,
                   wanted, samples);
    }
    int64_t elements;
    if (!size_multiply(work->batch_size * work->parts, dataset_element_count(work->data, DATA_INPUTS),
                       &elements) ||
        elements > LARGEST_TENSOR_BYTES / DATA_ELEMENT_BYTES) {
        return FAIL(error, TRAINRT_INVALID, "a batch of %" PRId64 " such samples is too large", wanted);
    }
    return TRAINRT_OK;
}

static trainrt_status count_steps(job *work, data_split split, trainrt_error *error)
{
    const options *given = work->given;
    bool is_endless = dataset_describe(work->data)->samples[split] == TRAINRT_UNLIMITED;
    int64_t epoch_steps = dataset_batch_count(work->data, split, work->batch_size * work->parts);
    if (given->epochs && is_endless) {
        return FAIL(error, TRAINRT_INVALID,
                    "--epochs needs --data with an end; synthetic data takes --steps");
    }
    if (given->epochs) {
        bool fits = size_multiply(given->epochs, epoch_steps, &work->steps);
        return fits ? TRAINRT_OK : FAIL(error, TRAINRT_INVALID, "--epochs: that is too many steps to count");
    }
    if (given->steps || work->purpose.default_steps) {
        work->steps = given->steps ? given->steps : work->purpose.default_steps;
    } else {
        work->steps = is_endless ? DEFAULT_ENDLESS_STEPS : epoch_steps;
    }
    if (work->purpose.evaluates_only) {
        work->steps = size_min(work->steps, epoch_steps);
    }
    return TRAINRT_OK;
}

static trainrt_status divide_work(job *work, trainrt_error *error)
{
    const options *given = work->given;
    const int64_t *samples = dataset_describe(work->data)->samples;
    /* Synthetic data has nothing but a training split. */
    work->test_split = samples[DATA_TEST] > 0 ? DATA_TEST : DATA_TRAINING;
    data_split split = work->purpose.evaluates_only ? work->test_split : DATA_TRAINING;
    TRY(choose_batch_size(work, split, error));
    TRY(count_steps(work, split, error));
    if (work->purpose.evaluates_only) {
        work->test_batches = work->steps;
    } else if (work->purpose.evaluates && samples[DATA_TEST] == TRAINRT_UNLIMITED) {
        work->test_batches = DEFAULT_ENDLESS_STEPS;
    } else if (work->purpose.evaluates && samples[DATA_TEST] > 0) {
        work->test_batches = dataset_batch_count(work->data, DATA_TEST, work->batch_size);
    }
    work->checks_state =
        work->purpose.evaluates && (defaults_saves_run(given) || defaults_has_real_data(given));
    if (given->test_interval_steps && samples[DATA_TEST] == 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "--eval-every needs data to validate on: --validation PATH or 5%%");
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
    } numbers[] = {{"lr", {work->learning_rate, .is_given = true}},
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
        .evaluates = work->test_batches > 0 || work->checks_state,
        .evaluates_only = work->purpose.evaluates_only,
        .accumulates = work->parts > 1,
        .slice_limit_bytes = given->slice_limit_bytes,
        /* A saved trace and a report are for planning other budgets. */
        .measures_link =
            work->purpose.measures_link || given->saved_trace_path || (given->report_path && !given->runs),
        .machine = work->machine,
    };
    work->is_unlimited = planning->budget_bytes == TRAINRT_UNLIMITED;
    return trainrt_trainer_create(work->graph, &wanted, &work->trainer, error);
}

static trainrt_status open_model(job *work, trainrt_error *error)
{
    const options *given = work->given;
    TRY(sources_open_model(given, &work->network, error));
    TRY(work->purpose.saves_run ? out_guard_model(given, &work->network, error) : TRAINRT_OK);
    TRY(save_check_model(given, &work->network, error));
    work->learning_rate = given->learning_rate.is_given ? given->learning_rate.value
                                                        : defaults_learning_rate(&work->network).value;
    return work->purpose.needs_data ? defaults_require_data(given, &work->network, error) : TRAINRT_OK;
}

static trainrt_status prepare(job *work, trainrt_error *error)
{
    const options *given = work->given;
    TRY(open_model(work, error));
    TRY(save_check_paths(given, error));
    TRY(machines_open(given, &work->machine, error));
    if (given->swap_folder) {
        TRY(check_swap_folder(given->swap_folder, error));
    }
    TRY(sources_open_data(given, work->purpose.evaluates_only, &work->network, &work->data, error));
    TRY(divide_work(work, error));
    TRY(data_loader_create(work->data, given->swap_folder, &work->loader, error));
    work->piece = memory_allocate(BATCH_PIECE_ELEMENTS, DATA_ELEMENT_BYTES);
    if (!work->piece) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    int64_t sequence = dataset_describe(work->data)->layout.sequence;
    return model_build(&work->network, work->batch_size, sequence, &work->graph, error);
}

static trainrt_status discard_on_failure(job **work, trainrt_status status)
{
    if (status != TRAINRT_OK) {
        job_destroy(*work);
        *work = NULL;
    }
    return status;
}

trainrt_status job_open(const options *given, job_purpose purpose, job **work, trainrt_error *error)
{
    *work = NEW(job);
    if (!*work) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    (*work)->given = given;
    (*work)->purpose = purpose;
    return discard_on_failure(work, prepare(*work, error));
}

trainrt_status job_plan(job *work, trainrt_error *error)
{
    trainrt_plan_options planning = planning_of(work->given);
    return create_trainer(work, &planning, work->given->plan_path, error);
}

trainrt_status job_create(const options *given, job_purpose purpose, job **work, trainrt_error *error)
{
    TRY(job_open(given, purpose, work, error));
    return discard_on_failure(work, job_plan(*work, error));
}

void job_destroy(job *work)
{
    if (!work) {
        return;
    }
    trainrt_trainer_destroy(work->trainer);
    trainrt_machine_destroy(work->machine);
    trainrt_graph_destroy(work->graph);
    data_loader_destroy(work->loader);
    dataset_destroy(work->data);
    model_close(&work->network);
    memory_free(work->piece);
    memory_free(work);
}

trainrt_status job_restart(job *work, const trainrt_plan_options *planning, trainrt_error *error)
{
    trainrt_trainer_destroy(work->trainer);
    work->trainer = NULL;
    return create_trainer(work, planning, NULL, error);
}

trainrt_status job_start(job *work, trainrt_error *error)
{
    TRY(trainrt_trainer_start(work->trainer, error));
    return model_load(&work->network, work->trainer, error);
}
