/* Opens the model that the options name, and applies those that change it. */
#include <string.h>

#include "base/text.h"
#include "base/words/suggest.h"
#include "job/files/files.h"
#include "job/setup/sources.h"

static trainrt_status open_by_name(const char *name, const char *base_name, event_sink *events,
                                   model *network, trainrt_error *error)
{
    trainrt_status status = model_open_with_base(name, base_name, events_log, events, network, error);
    if (status != TRAINRT_INVALID || strchr(name, '/') || path_exists(name) || model_find(name)) {
        return status;
    }
    suggestion nearest = {.typed = name};
    for (int32_t index = 0; model_at(index); index++) {
        suggestion_consider(&nearest, model_at(index)->name);
    }
    suggestion_explain(&nearest, "model", "trainrt models", error);
    return TRAINRT_INVALID;
}

static trainrt_status check_options(const job_options *options, const model *network, trainrt_error *error)
{
    bool reads_tokens = model_reads_tokens(network);
    if (!reads_tokens && (options->sequence || options->tokenizer_folder)) {
        return FAIL(error, TRAINRT_INVALID, "%s has no meaning for %s, which reads images",
                    options->sequence ? "--seq" : "--tokenizer", network->name);
    }
    if (reads_tokens && options->skips_augmentation) {
        return FAIL(error, TRAINRT_INVALID, "--no-augment has no meaning for %s, which reads tokens",
                    network->name);
    }
    if (options->tokenizer_folder &&
        !path_exists(path_join(options->tokenizer_folder, "tokenizer.json").text)) {
        return FAIL(error, TRAINRT_INVALID, "--tokenizer: %s is not a folder with a tokenizer.json",
                    options->tokenizer_folder);
    }
    if (options->merges_lora && model_describe(network).lora_rank == 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "--merge-lora needs --lora RANK, or a --model that is an adapter");
    }
    return TRAINRT_OK;
}

trainrt_status sources_open_model(const job_options *options, event_sink *events, model *network,
                                  trainrt_error *error)
{
    if (!options->model) {
        return FAIL(error, TRAINRT_INVALID,
                    "--model is needed: a folder, or one that `trainrt models` lists");
    }
    TRY(open_by_name(options->model, options->base_model, events, network, error));
    for (int32_t i = 0; i < options->settings.count; i++) {
        TRY(model_set(network, options->settings.items[i], error));
    }
    for (int32_t i = 0; i < options->frozen.count; i++) {
        TRY(model_freeze(network, options->frozen.items[i], error));
    }
    if (options->lora_rank) {
        TRY(model_use_lora(network, options->lora_rank, error));
    }
    if (options->quantization) {
        TRY(model_quantize(network, options->quantization, error));
    }
    if (options->began_in_first_release) {
        model_keep_random_weights_wide(network);
    }
    return check_options(options, network, error);
}
