/* Fuzz targets for data sets and tokenizers. */
#include <math.h>
#include <unistd.h>

#include "base/size.h"
#include "base/unicode.h"
#include "data/dataset.h"
#include "data/tokenizer/tokenizer.h"
#include "tests/fuzz/targets.h"

enum { BATCH_SIZE = 2, MOST_ELEMENTS = 4096, VOCABULARY = 300, IMAGE_SIDE = 6 };

/* A kernel may index a table with whatever a batch holds. */
static trainrt_status read_field(const dataset *data, data_batch batch, data_field field,
                                 trainrt_error *error)
{
    const sample_layout *layout = &dataset_describe(data)->layout;
    int64_t count = size_min(batch.size * dataset_element_count(data, field), MOST_ELEMENTS);
    if (layout->kind == DATA_IMAGES && field == DATA_INPUTS) {
        float pixels[MOST_ELEMENTS];
        TRY(dataset_read(data, batch, field, 0, count, pixels, error));
        for (int64_t i = 0; i < count; i++) {
            PROMISE(isfinite(pixels[i]));
        }
        return TRAINRT_OK;
    }
    int32_t ids[MOST_ELEMENTS];
    TRY(dataset_read(data, batch, field, 0, count, ids, error));
    for (int64_t i = 0; i < count; i++) {
        PROMISE(ids[i] >= (field == DATA_TARGETS ? DATA_NO_TARGET : 0));
        PROMISE(ids[i] < (layout->kind == DATA_TOKENS ? layout->vocabulary : layout->classes));
    }
    return TRAINRT_OK;
}

static trainrt_status read_last_batches(const dataset *data, trainrt_error *error)
{
    const dataset_report *report = dataset_describe(data);
    PROMISE(report->samples[DATA_TRAINING] > 0 || report->samples[DATA_TEST] > 0);
    PROMISE(dataset_element_count(data, DATA_INPUTS) > 0);
    for (data_split split = DATA_TRAINING; split < DATA_SPLIT_COUNT; split++) {
        if (report->samples[split] > 0) {
            data_batch batch = {split, dataset_batch_count(data, split, BATCH_SIZE) - 1, BATCH_SIZE};
            TRY(read_field(data, batch, DATA_INPUTS, error));
            TRY(read_field(data, batch, DATA_TARGETS, error));
        }
    }
    return TRAINRT_OK;
}

/* The data is the first file, or with the option "folder" all of them. */
static trainrt_status open_and_read(const bundle *files, dataset_options options, trainrt_error *error)
{
    options.path = bundle_has_option(files, "folder") ? "." : files->names[0];
    options.scratch_folder = ".";
    options.is_all_test = bundle_has_option(files, "eval");
    options.token_bits = bundle_has_option(files, "bits") ? 16 : 0;
    options.validation_share = bundle_has_option(files, "share") ? 0.4 : 0;
    dataset *data;
    TRY(dataset_create(&options, &data, error));
    trainrt_status status = read_last_batches(data, error);
    dataset_destroy(data);
    return status;
}

trainrt_status fuzz_text(const bundle *files, trainrt_error *error)
{
    sample_layout layout = {.kind = DATA_TOKENS,
                            .target =
                                bundle_has_option(files, "masked") ? TARGET_MASKED_TOKENS : TARGET_USUAL,
                            .sequence = bundle_has_option(files, "short") ? 4 : 0,
                            .vocabulary = VOCABULARY};
    const char *folder = access("tokenizer.json", F_OK) == 0 ? "." : NULL;
    return open_and_read(
        files, (dataset_options){.layout = layout, .longest_sequence = 200, .tokenizer_folder = folder},
        error);
}

trainrt_status fuzz_images(const bundle *files, trainrt_error *error)
{
    sample_layout layout = {.kind = DATA_IMAGES,
                            .target = bundle_has_option(files, "pixels") ? TARGET_PIXEL_LABELS : TARGET_USUAL,
                            .height = IMAGE_SIDE,
                            .width = IMAGE_SIDE,
                            .classes = 2,
                            .channels = bundle_has_option(files, "grey") ? 1 : DATA_COLOUR_CHANNELS};
    return open_and_read(files, (dataset_options){.layout = layout, .preprocessor_folder = "."}, error);
}

/* The first file is the tokenizer, and the second the text. */
trainrt_status fuzz_tokenizer(const bundle *files, trainrt_error *error)
{
    tokenizer *words;
    TRY(tokenizer_create(files->names[0], &words, error));
    text_span text = files->count > 1 ? files->contents[1] : span_of_text("");
    text.bytes = utf8_valid_bytes(text);
    token_list tokens = {0};
    int64_t cut = 0;
    text_mark marks[] = {{.offset = text.bytes / 3}, {text.bytes - 1, .is_last = true}};
    trainrt_status status =
        tokenizer_encode_marked(words, text, TEXT_BEGINS, marks, text.bytes > 0 ? 2 : 0, &tokens, error);
    for (size_t i = 0; i < COUNT_OF(marks) && status == TRAINRT_OK; i++) {
        PROMISE(marks[i].bound >= 0 && marks[i].bound <= tokens.count);
    }
    status = status == TRAINRT_OK ? tokenizer_find_cut(words, text, &cut, error) : status;
    byte_list spelling = {0};
    for (int32_t i = 0; i < tokens.count; i++) {
        PROMISE(tokens.items[i] >= 0 &&
                tokenizer_decode(words, tokens.items[i], &spelling, NULL) == TRAINRT_OK);
    }
    memory_free(spelling.items);
    PROMISE(status != TRAINRT_OK || cut == text.bytes || (cut > 0 && !utf8_is_continuation(text.start[cut])));
    memory_free(tokens.items);
    tokenizer_destroy(words);
    return status;
}
