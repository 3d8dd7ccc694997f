/* Opens the paths of one split: as one corpus of text, or as sets of images. */
#include "data/origin.h"

#include "base/text.h"
#include "data/text/corpus.h"
#include "data/text/shards.h"

static bool reads_text(const data_context *context)
{
    return context->options->layout.kind == DATA_TOKENS;
}

/* Release 0.1 read one file of a folder for each split, the first of these that it found. */
static path_text file_of_first_release(const char *folder, data_split split)
{
    static const char *const stems[][5] = {{"train", "training"}, {"validation", "val", "valid", "test"}};
    static const char *const endings[] = {"jsonl",  "jsonl.gz", "json", "json.gz", "bin",
                                          "bin.gz", "npy",      "txt",  "txt.gz"};
    for (const char *const *stem = stems[split]; *stem; stem++) {
        for (size_t i = 0; i < COUNT_OF(endings); i++) {
            path_text path = path_join(folder, *stem);
            text_append(path.text, sizeof path.text, ".%s", endings[i]);
            if (path_is_file(path.text)) {
                return path;
            }
        }
    }
    return (path_text){""};
}

/* A file counts as a folder with one training file. */
static trainrt_status survey_text(data_context *context, const char *path, shard_survey *survey,
                                  trainrt_error *error)
{
    *survey = (shard_survey){.counts[DATA_TRAINING] = 1};
    if (!path_is_folder(path)) {
        return TRAINRT_OK;
    }
    if (context->options->is_of_first_release) {
        for (data_split split = DATA_TRAINING; split < DATA_SPLIT_COUNT; split++) {
            survey->counts[split] = path_is_file(file_of_first_release(path, split).text);
        }
        return TRAINRT_OK;
    }
    return image_origin_has_arrays(context, path)
               ? FAIL(error, TRAINRT_INVALID, "%s holds images, but the model reads text", path)
               : shards_survey(path, survey, error);
}

static bool is_synthetic(origin_request request)
{
    for (int32_t i = 0; i < request.count; i++) {
        if (text_equal(request.paths[i], DATASET_SYNTHETIC)) {
            return true;
        }
    }
    return false;
}

trainrt_status origin_has_split(data_context *context, origin_request request, bool *has_split,
                                trainrt_error *error)
{
    *has_split = false;
    for (int32_t i = 0; i < request.count && !is_synthetic(request); i++) {
        shard_survey survey;
        TRY(reads_text(context) ? survey_text(context, request.paths[i], &survey, error) : TRAINRT_OK);
        *has_split |= reads_text(context) ? survey.counts[request.split] > 0
                                          : image_origin_has_split(context, request.paths[i], request.split);
    }
    return TRAINRT_OK;
}

static trainrt_status add_file(const char *path, void *corpus, trainrt_error *error)
{
    return corpus_add_file(corpus, path, error);
}

static trainrt_status add_text(text_corpus *corpus, origin_request request, const char *path,
                               trainrt_error *error)
{
    shard_survey survey;
    TRY(survey_text(corpus->context, path, &survey, error));
    if (survey.counts[request.split] == 0 && request.needs_split) {
        return TRAINRT_OK;
    }
    data_split split = survey.counts[request.split] > 0 ? request.split : DATA_TRAINING;
    if (survey.counts[split] == 0) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the folder %s has only files that are named for validation or tests; to train on one, name it",
            path);
    }
    corpus->has_several_files |= survey.counts[split] > 1;
    /* The training split has told of the files that neither reads. */
    dataset_report *report = request.needs_split ? NULL : corpus->context->report;
    if (survey.folder) {
        return shards_visit(&survey, split, report, add_file, corpus, error);
    }
    return corpus_add_file(corpus, path_is_folder(path) ? file_of_first_release(path, split).text : path,
                           error);
}

static trainrt_status open_text(data_context *context, origin_request request, sample_set *set,
                                trainrt_error *error)
{
    text_corpus corpus = {context, request.count == 1 ? request.paths[0] : "the data", request.is_for_testing,
                          .has_several_files = request.count > 1};
    trainrt_status status = TRAINRT_OK;
    for (int32_t i = 0; i < request.count && status == TRAINRT_OK; i++) {
        status = add_text(&corpus, request, request.paths[i], error);
    }
    status = status == TRAINRT_OK ? corpus_finish(&corpus, set, error) : status;
    corpus_release(&corpus);
    return status;
}

static trainrt_status add_images(data_context *context, origin_request request, set_list *sets,
                                 trainrt_error *error)
{
    for (int32_t i = 0; i < request.count; i++) {
        const char *path = request.paths[i];
        if (!request.needs_split || image_origin_has_split(context, path, request.split)) {
            sample_set *set;
            TRY(set_list_add(sets, &set, error));
            TRY(image_origin_open(context, path, request.split, request.is_for_testing, set, error));
        }
    }
    return TRAINRT_OK;
}

trainrt_status origin_open(data_context *context, origin_request request, sample_set *set,
                           trainrt_error *error)
{
    if (is_synthetic(request)) {
        data_origin origin = {
            .context = context, .path = DATASET_SYNTHETIC, .is_for_testing = request.is_for_testing};
        return request.count == 1
                   ? synthetic_format.open(&origin, set, error)
                   : FAIL(error, TRAINRT_INVALID, "synthetic data has no end, so no other can join it");
    }
    if (reads_text(context)) {
        return open_text(context, request, set, error);
    }
    set_list sets = {0};
    trainrt_status status = add_images(context, request, &sets, error);
    status = status == TRAINRT_OK ? set_list_join(&sets, set, error) : status;
    set_list_release(&sets);
    return status;
}
