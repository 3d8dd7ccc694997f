/* Opens the model, and then the data in the form that the model reads. */
#include "cli/sources.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cli/files.h"
#include "cli/labels.h"
#include "cli/output.h"
#include "cli/suggest.h"

static trainrt_status open_by_name(const char *name, model *network, trainrt_error *error)
{
    trainrt_status status = model_open(name, output_log, NULL, network, error);
    if (status != TRAINRT_INVALID || strchr(name, '/') || path_exists(name)) {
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
    TRY(open_by_name(given->model, network, error));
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

static sample_layout layout_for(const options *given, const model *network)
{
    static const data_target targets[] = {[MODEL_NEXT_TOKEN] = TARGET_USUAL,
                                          [MODEL_MASKED_TOKEN] = TARGET_MASKED_TOKENS,
                                          [MODEL_LABEL] = TARGET_USUAL,
                                          [MODEL_PIXEL_LABELS] = TARGET_PIXEL_LABELS};
    const model_settings *settings = &network->settings;
    model_report report = model_describe(network);
    return (sample_layout){.kind = model_reads_tokens(network) ? DATA_TOKENS : DATA_IMAGES,
                           .target = targets[report.task],
                           .sequence = given->sequence,
                           .vocabulary = settings->vocabulary,
                           .mask_token = report.mask_id,
                           .height = settings->image_height,
                           .width = settings->image_width,
                           .channels = settings->channels,
                           .classes = settings->classes};
}

/* Without a tokenizer each byte is a token. That would quietly ruin weights that know a larger vocabulary, so
 * their folder is named all the same, and text is then refused. */
static const char *tokenizer_folder_for(const options *given, const model *network)
{
    model_report report = model_describe(network);
    if (given->tokenizer_folder || !report.folder) {
        return given->tokenizer_folder;
    }
    bool needs_tokenizer = report.has_weights && network->settings.vocabulary > UINT8_MAX + 1;
    return needs_tokenizer || path_exists(path_join(report.folder, "tokenizer.json").text) ? report.folder
                                                                                           : NULL;
}

/* A head that is only evaluated must stay as it is: the data may lack some of its classes, but add none. */
static trainrt_status check_classes(const model *network, const dataset_report *data,
                                    const label_list *labels, trainrt_error *error)
{
    int64_t classes = network->settings.classes;
    bool has_other_count =
        data->class_names ? data->layout.classes != classes : data->layout.classes > classes;
    if (has_other_count) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has %" PRId64 " classes, and the data's %" PRId64
                    " are not among them; train it on them first",
                    network->name, classes, data->layout.classes);
    }
    const char *stranger = data->class_names ? labels_find_stranger(labels, data->class_names) : NULL;
    if (stranger) {
        output_say(TRAINRT_WARNING,
                   "%s has no class named '%s', so the folders are matched to its classes by order",
                   network->name, stranger);
    }
    return TRAINRT_OK;
}

static trainrt_status fit_model(model *network, const dataset_report *data, const label_list *kept_labels,
                                trainrt_error *error)
{
    const sample_layout *layout = &data->layout;
    if (layout->kind == DATA_TOKENS) {
        return TRAINRT_OK;
    }
    if (kept_labels) {
        TRY(check_classes(network, data, kept_labels, error));
    }
    int64_t classes = kept_labels ? network->settings.classes : layout->classes;
    TRY(model_fit_images(network, layout->height, layout->width, layout->channels, classes, error));
    return data->class_names && !kept_labels ? model_fit_classes(network, data->class_names, classes, error)
                                             : TRAINRT_OK;
}

/* `kept_labels` is NULL if the model is to take its classes from the data. */
static trainrt_status open_data(const options *given, bool is_all_test, const label_list *kept_labels,
                                model *network, dataset **data, trainrt_error *error)
{
    model_report report = model_describe(network);
    dataset_options wanted = {.path = given->data ? given->data : DATASET_SYNTHETIC,
                              .validation_path = given->validation.path,
                              .validation_share = given->validation.share,
                              .is_all_test = is_all_test && given->validation.share == 0,
                              .scratch_folder = given->swap_folder,
                              .seed = (uint64_t)given->seed,
                              .layout = layout_for(given, network),
                              .longest_sequence = report.default_sequence,
                              .tokenizer_folder = tokenizer_folder_for(given, network),
                              .preprocessor_folder = report.folder,
                              .known_class_names = kept_labels ? kept_labels->names : NULL,
                              .skips_augmentation = given->skips_augmentation};
    if (report.fixes_image_size) {
        wanted.preprocessing.height = wanted.layout.height;
        wanted.preprocessing.width = wanted.layout.width;
    }
    TRY(dataset_create(&wanted, data, error));
    if (files_match("*.[cCtT][sS][vV]?(.gz)", wanted.path)) {
        output_say(TRAINRT_WARNING,
                   "%s is read as one plain text, not as a table; for a sample a row, write JSON Lines with "
                   "prompt and completion",
                   wanted.path);
    }
    return fit_model(network, dataset_describe(*data), kept_labels, error);
}

trainrt_status sources_open_data(const options *given, bool is_all_test, model *network, dataset **data,
                                 trainrt_error *error)
{
    if (!is_all_test || model_reads_tokens(network) || !model_describe(network).has_weights) {
        return open_data(given, is_all_test, NULL, network, data, error);
    }
    label_list labels;
    trainrt_status status = labels_read(network, &labels, error);
    if (status == TRAINRT_OK) {
        status = open_data(given, is_all_test, &labels, network, data, error);
    }
    labels_release(&labels);
    return status;
}
