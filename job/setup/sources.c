/* Opens the data in the form that the model reads. */
#include "job/setup/sources.h"

#include <inttypes.h>

#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "job/setup/labels.h"

static sample_layout layout_for(const job_options *options, const model *network)
{
    static const data_target targets[] = {[MODEL_NEXT_TOKEN] = TARGET_USUAL,
                                          [MODEL_MASKED_TOKEN] = TARGET_MASKED_TOKENS,
                                          [MODEL_LABEL] = TARGET_USUAL,
                                          [MODEL_PIXEL_LABELS] = TARGET_PIXEL_LABELS};
    const model_settings *settings = &network->settings;
    model_report report = model_describe(network);
    return (sample_layout){.kind = model_reads_tokens(network) ? DATA_TOKENS : DATA_IMAGES,
                           .target = targets[report.task],
                           .sequence = options->sequence,
                           .vocabulary = settings->vocabulary,
                           .mask_token = report.mask_id,
                           .height = settings->image_height,
                           .width = settings->image_width,
                           .channels = settings->channels,
                           .classes = settings->classes};
}

/* Without a tokenizer each byte is a token. That would quietly ruin weights that know a larger vocabulary, so
 * their folder is named all the same, and text is then refused. */
const char *sources_tokenizer_folder(const job_options *options, const model *network)
{
    model_report report = model_describe(network);
    if (options->tokenizer_folder || !report.folder) {
        return options->tokenizer_folder;
    }
    bool needs_tokenizer = report.has_weights && network->settings.vocabulary > UINT8_MAX + 1;
    return needs_tokenizer || path_exists(path_join(report.folder, "tokenizer.json").text) ? report.folder
                                                                                           : NULL;
}

static trainrt_status fit_model(const job_options *options, const dataset *data,
                                const label_list *kept_labels, model *network, trainrt_error *error)
{
    const dataset_report *found = dataset_describe(data);
    if (model_reads_tokens(network)) {
        model_taught_tokens taught = {found->stop_tokens, found->stop_token_count, found->added_tokens,
                                      found->added_token_count, options->began_in_first_release};
        return model_fit_tokens(network, &taught, error);
    }
    return labels_fit_model(network, found, kept_labels, error);
}

trainrt_status sources_fit_model(const job_options *options, const dataset *data, model *network,
                                 trainrt_error *error)
{
    return fit_model(options, data, NULL, network, error);
}

/* `labels` are those of a stored classifier, or NULL. It keeps them if it is only evaluated, and otherwise
 * takes its classes from the data. */
static trainrt_status open_data(const job_options *options, bool is_all_test, const label_list *labels,
                                model *network, dataset **data, trainrt_error *error)
{
    const label_list *kept_labels = is_all_test ? labels : NULL;
    model_report report = model_describe(network);
    dataset_options wanted = {.path = options->data.count > 0 ? options->data.items[0] : DATASET_SYNTHETIC,
                              .further_paths = options->data.items + 1,
                              .further_path_count = size_max(options->data.count - 1, 0),
                              .columns = {options->instruction_columns.items,
                                          options->instruction_columns.count, options->output_column,
                                          options->prompt_column, options->completion_column,
                                          options->messages_column, options->text_column},
                              .template_time = options->template_time,
                              .is_of_first_release = options->began_in_first_release,
                              .token_bits = options->token_bits,
                              .validation_path = options->validation.path,
                              .validation_share = options->validation.share,
                              .is_all_test = is_all_test && options->validation.share == 0,
                              .scratch_folder = options->swap_folder,
                              .seed = (uint64_t)options->seed,
                              .layout = layout_for(options, network),
                              .longest_sequence = report.default_sequence,
                              .tokenizer_folder = sources_tokenizer_folder(options, network),
                              .preprocessor_folder = report.folder,
                              .known_class_names = kept_labels ? kept_labels->names : NULL,
                              .orders_classes_as_text = labels && labels_are_renumbered(labels),
                              .skips_augmentation = options->skips_augmentation};
    if (report.fixes_image_size) {
        wanted.preprocessing.height = wanted.layout.height;
        wanted.preprocessing.width = wanted.layout.width;
    }
    TRY(dataset_create(&wanted, data, error));
    return fit_model(options, *data, kept_labels, network, error);
}

trainrt_status sources_open_data(const job_options *options, bool evaluates_only, model *network,
                                 dataset **data, trainrt_error *error)
{
    if (evaluates_only) {
        model_evaluate_only(network);
    }
    if (model_reads_tokens(network) || !model_describe(network).has_weights) {
        return open_data(options, evaluates_only, NULL, network, data, error);
    }
    label_list labels;
    trainrt_status status = labels_read(network, &labels, error);
    if (status == TRAINRT_OK) {
        status = open_data(options, evaluates_only, &labels, network, data, error);
    }
    labels_release(&labels);
    return status;
}

void sources_tell_data(const job_options *options, const dataset *data, event_sink *events)
{
    const dataset_report *report = dataset_describe(data);
    event_line paths = {""};
    for (int32_t i = 0; i < options->data.count; i++) {
        text_append_item(paths.text, sizeof paths.text, options->data.items[i]);
    }
    events_info(events, "data     %s: %s", options->data.count > 0 ? paths.text : DATASET_SYNTHETIC,
                report->description);
    for (int32_t i = 0; i < report->notice_count; i++) {
        const data_notice *notice = &report->notices[i];
        bool is_one = notice->count == 1;
        events_info(events, "         %" PRId64 " %s%s %s: %s (%s%s)", notice->count, notice->noun,
                    is_one ? " was" : "s were", notice->fate, notice->reason, is_one ? "" : "first at ",
                    notice->first_place);
    }
}
