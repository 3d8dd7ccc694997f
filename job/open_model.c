/* Opens the model that the flags name, and applies those that change it. */
#include <string.h>

#include "base/text.h"
#include "cli/flags/suggest.h"
#include "cli/output/output.h"
#include "job/files.h"
#include "job/sources.h"

static trainrt_status open_by_name(const char *name, const char *base_name, model *network,
                                   trainrt_error *error)
{
    trainrt_status status = model_open_with_base(name, base_name, output_log, NULL, network, error);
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

static trainrt_status check_flags(const options *given, const model *network, trainrt_error *error)
{
    bool reads_tokens = model_reads_tokens(network);
    if (!reads_tokens && (given->sequence || given->tokenizer_folder)) {
        return FAIL(error, TRAINRT_INVALID, "%s has no meaning for %s, which reads images",
                    given->sequence ? "--seq" : "--tokenizer", network->name);
    }
    if (reads_tokens && given->skips_augmentation) {
        return FAIL(error, TRAINRT_INVALID, "--no-augment has no meaning for %s, which reads tokens",
                    network->name);
    }
    if (given->tokenizer_folder && !path_exists(path_join(given->tokenizer_folder, "tokenizer.json").text)) {
        return FAIL(error, TRAINRT_INVALID, "--tokenizer: %s is not a folder with a tokenizer.json",
                    given->tokenizer_folder);
    }
    if (given->merges_lora && model_describe(network).lora_rank == 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "--merge-lora needs --lora RANK, or a --model that is an adapter");
    }
    return TRAINRT_OK;
}

trainrt_status sources_open_model(const options *given, model *network, trainrt_error *error)
{
    if (!given->model) {
        return FAIL(error, TRAINRT_INVALID,
                    "--model is needed: a folder, or one that `trainrt models` lists");
    }
    TRY(open_by_name(given->model, given->base_model, network, error));
    for (int32_t i = 0; i < given->settings.count; i++) {
        TRY(model_set(network, given->settings.items[i], error));
    }
    for (int32_t i = 0; i < given->frozen.count; i++) {
        TRY(model_freeze(network, given->frozen.items[i], error));
    }
    if (given->lora_rank) {
        TRY(model_use_lora(network, given->lora_rank, error));
    }
    return check_flags(given, network, error);
}
