/* Opens a data set: decides where its two splits come from, and completes the report. */
#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

#include "base/size.h"
#include "base/text.h"
#include "data/origin.h"
#include "data/python/program.h"
#include "data/splits.h"
#include "data/text/chat.h"
#include "data/text/encoder.h"

#define LONGEST_SEQUENCE (INT64_C(1) << 30)

static trainrt_status check_token_options(const dataset_options *options, trainrt_error *error)
{
    const sample_layout *layout = &options->layout;
    int64_t sequence = layout->sequence ? layout->sequence : options->longest_sequence;
    if (sequence < 1 || sequence > LONGEST_SEQUENCE || layout->vocabulary < 1) {
        return FAIL(error, TRAINRT_INVALID, "text needs a vocab, and a sequence from 1 to %" PRId64,
                    LONGEST_SEQUENCE);
    }
    if (layout->target == TARGET_MASKED_TOKENS &&
        (layout->mask_token < 0 || layout->mask_token >= layout->vocabulary)) {
        return FAIL(error, TRAINRT_INVALID,
                    "the mask token %" PRId64 " is beyond the model's vocab of %" PRId64, layout->mask_token,
                    layout->vocabulary);
    }
    if (options->token_bits != 0 && options->token_bits != 16 && options->token_bits != 32) {
        return FAIL(error, TRAINRT_INVALID, "--token-bits is 16 or 32");
    }
    return form_check_columns(&options->columns, error);
}

static trainrt_status check_options(const dataset_options *options, trainrt_error *error)
{
    if (!(options->validation_share >= 0 && options->validation_share < 1)) {
        return FAIL(error, TRAINRT_INVALID, "the share of the data for validation must be between 0 and 1");
    }
    if (options->validation_share > 0 && options->validation_path) {
        return FAIL(error, TRAINRT_INVALID, "validation takes a path or a share of the data, not both");
    }
    bool has_tokens = options->layout.kind == DATA_TOKENS;
    if (options->layout.target == (has_tokens ? TARGET_PIXEL_LABELS : TARGET_MASKED_TOKENS)) {
        return FAIL(error, TRAINRT_INVALID, "that kind of target does not go with that kind of input");
    }
    if (!has_tokens && form_names_columns(&options->columns)) {
        return FAIL(error, TRAINRT_INVALID, "columns are named, but the model reads images");
    }
    return has_tokens ? check_token_options(options, error) : TRAINRT_OK;
}

static trainrt_status open_split(dataset *data, data_context *context, origin_request request,
                                 data_split split, trainrt_error *error)
{
    sample_set *set = &data->sets[split];
    request.split = split;
    request.is_for_testing = split == DATA_TEST;
    TRY(origin_open(context, request, set, error));
    data->splits[split].set = set;
    data->report.samples[split] = set->count;
    return TRAINRT_OK;
}

static trainrt_status hold_out(dataset *data, const dataset_options *options, trainrt_error *error)
{
    const sample_set *set = &data->sets[DATA_TRAINING];
    if (set->count < 2) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s makes only one sample, so none can be held out for validation", options->path);
    }
    int64_t held =
        size_min(size_max(llround(options->validation_share * (double)set->count), 1), set->count - 1);
    data->report.samples[DATA_TRAINING] = set->count - held;
    data->report.samples[DATA_TEST] = held;
    data->splits[DATA_TRAINING].is_scattered = !set->is_continuous;
    data->splits[DATA_TEST] = (split_view){set, set->count - held, !set->is_continuous};
    return TRAINRT_OK;
}

/* Images that have two splits take their classes and their normalisation from the training split. */
static trainrt_status open_for_evaluation(dataset *data, data_context *context, origin_request request,
                                          trainrt_error *error)
{
    const char *path = request.paths[0];
    if (data->report.layout.kind == DATA_IMAGES && image_origin_has_split(context, path, DATA_TEST) &&
        image_origin_has_split(context, path, DATA_TRAINING)) {
        TRY(image_origin_open(context, path, DATA_TRAINING, false, &data->sets[DATA_TRAINING], error));
        data->report.notice_count = 0;
    }
    return open_split(data, context, request, DATA_TEST, error);
}

static trainrt_status open_splits(dataset *data, data_context *context, origin_request request,
                                  trainrt_error *error)
{
    const dataset_options *options = context->options;
    if (options->is_all_test) {
        return open_for_evaluation(data, context, request, error);
    }
    TRY(open_split(data, context, request, DATA_TRAINING, error));
    if (options->validation_path) {
        return open_split(data, context, (origin_request){&options->validation_path, .count = 1}, DATA_TEST,
                          error);
    }
    if (options->validation_share > 0) {
        bool is_endless = data->report.samples[DATA_TRAINING] == TRAINRT_UNLIMITED;
        return is_endless ? open_split(data, context, request, DATA_TEST, error)
                          : hold_out(data, options, error);
    }
    request.split = DATA_TEST;
    request.needs_split = true;
    bool has_split;
    TRY(origin_has_split(context, request, &has_split, error));
    return has_split ? open_split(data, context, request, DATA_TEST, error) : TRAINRT_OK;
}

static trainrt_status open_paths(dataset *data, data_context *context, trainrt_error *error)
{
    const dataset_options *options = context->options;
    int32_t count = 1 + (int32_t)options->further_path_count;
    const char **paths = NEW_ARRAY(const char *, count);
    if (!paths) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t i = 0; i < count; i++) {
        paths[i] = i == 0 ? options->path : options->further_paths[i - 1];
    }
    /* Release 0.1 read only the last. */
    int32_t first = options->is_of_first_release ? count - 1 : 0;
    trainrt_status status =
        open_splits(data, context, (origin_request){paths + first, .count = count - first}, error);
    memory_free(paths);
    return status;
}

/* Such a model attends to all of a sample, so it must never see padding. */
static trainrt_status check_samples_are_full(const dataset *data, trainrt_error *error)
{
    const sample_layout *layout = &data->report.layout;
    for (int split = 0; split < DATA_SPLIT_COUNT && layout->target == TARGET_MASKED_TOKENS; split++) {
        const sample_set *set = &data->sets[split];
        if (set->count > 0 && set->sequence < layout->sequence) {
            return FAIL(error, TRAINRT_INVALID,
                        "the %s data has only %" PRId64
                        " tokens, and a model that predicts masked tokens needs whole "
                        "sequences of %" PRId64 "; give more, or --seq %" PRId64,
                        split == DATA_TEST ? "test" : "training", set->sequence, layout->sequence,
                        set->sequence);
        }
    }
    return TRAINRT_OK;
}

static void describe(dataset_report *report, const sample_set *set)
{
    const int64_t *samples = report->samples;
    char *text = report->description;
    size_t capacity = sizeof report->description;
    if (samples[DATA_TRAINING] != TRAINRT_UNLIMITED) {
        if (samples[DATA_TRAINING] > 0 && samples[DATA_TEST] > 0) {
            text_append(text, capacity, "%" PRId64 " training and %" PRId64 " test ", samples[DATA_TRAINING],
                        samples[DATA_TEST]);
        } else {
            text_append(text, capacity, "%" PRId64 " ", samples[DATA_TRAINING] + samples[DATA_TEST]);
        }
    }
    text_append(text, capacity, "%s", set->description);
    if (report->layout.kind == DATA_IMAGES) {
        text_append(text, capacity, " in %" PRId64 " classes", report->layout.classes);
    }
}

static uint64_t fingerprint(const dataset *data, const sample_set *set, data_split split)
{
    const dataset_report *report = &data->report;
    const int64_t numbers[] = {report->samples[split], dataset_element_count(data, DATA_INPUTS),
                               report->layout.target};
    return XXH3_64bits_withSeed(numbers, sizeof numbers, set->fingerprint);
}

static trainrt_status report_taught_tokens(dataset *data, trainrt_error *error)
{
    TRY(taught_tokens_finish(&data->taught, error));
    data->report.stop_tokens = data->taught.stops.items;
    data->report.stop_token_count = data->taught.stops.count;
    data->report.added_tokens = data->taught.occurring.items;
    data->report.added_token_count = data->taught.occurring.count;
    return TRAINRT_OK;
}

static trainrt_status open_dataset(dataset *data, data_context *context, trainrt_error *error)
{
    const dataset_options *options = context->options;
    dataset_report *report = &data->report;
    TRY(check_options(options, error));
    data->seed = options->seed;
    report->layout = options->layout;
    bool chooses_sequence = options->layout.kind == DATA_TOKENS && options->layout.sequence == 0;
    if (chooses_sequence) {
        report->layout.sequence = options->longest_sequence;
    }
    TRY(taught_tokens_load(&data->taught, options->tokenizer_folder, error));
    TRY(open_paths(data, context, error));
    if (chooses_sequence) {
        report->layout.sequence =
            size_max(data->sets[DATA_TRAINING].sequence, data->sets[DATA_TEST].sequence);
    }
    TRY(check_samples_are_full(data, error));
    if (data->class_names.count > 0 && data->class_names.count == report->layout.classes) {
        report->class_names = (const char *const *)data->class_names.items;
    }
    const sample_set *set = &data->sets[options->is_all_test ? DATA_TEST : DATA_TRAINING];
    describe(report, set);
    report->fingerprint = fingerprint(data, set, DATA_TRAINING);
    if (report->samples[DATA_TEST] > 0) {
        report->test_fingerprint = fingerprint(data, data->splits[DATA_TEST].set, DATA_TEST);
    }
    return report_taught_tokens(data, error);
}

trainrt_status dataset_create(const dataset_options *options, dataset **data, trainrt_error *error)
{
    *data = NEW(dataset);
    if (!*data) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    data_context context = {.options = options,
                            .report = &(*data)->report,
                            .class_names = &(*data)->class_names,
                            .taught = &(*data)->taught};
    trainrt_status status = open_dataset(*data, &context, error);
    python_program_destroy(context.arrow_reader);
    chat_writer_destroy(context.chats);
    text_encoder_destroy(context.encoder);
    if (status != TRAINRT_OK) {
        dataset_destroy(*data);
        *data = NULL;
    }
    return status;
}

void dataset_destroy(dataset *data)
{
    if (!data) {
        return;
    }
    for (int split = 0; split < DATA_SPLIT_COUNT; split++) {
        sample_set_release(&data->sets[split]);
    }
    taught_tokens_release(&data->taught);
    string_list_clear(&data->class_names);
    memory_free(data);
}
