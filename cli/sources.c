/* Opens the data in the form that the model reads. */
#include "cli/sources.h"

#include "base/text.h"
#include "cli/files.h"
#include "cli/labels.h"
#include "cli/output.h"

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

/* `kept_labels` is NULL if the model is to take its classes from the data. */
static trainrt_status open_data(const options *given, bool is_all_test, const label_list *kept_labels,
                                model *network, dataset **data, trainrt_error *error)
{
    model_report report = model_describe(network);
    dataset_options wanted = {.path = given->data.count > 0 ? given->data.items[given->data.count - 1]
                                                            : DATASET_SYNTHETIC,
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
    return labels_fit_model(network, dataset_describe(*data), kept_labels, error);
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
