/* Writes what the readers make of a file to standard output, for comparing with other implementations.
 *
 *   data_dump encode TOKENIZER.json TEXT   the ids of a text in one piece, as int32
 *   data_dump text FOLDER DATA SEQUENCE    each sample's inputs and targets; a FOLDER of "-" reads bytes
 *   data_dump images FOLDER DATA 0         likewise; FOLDER has the preprocessor_config.json
 *
 * Standard error gets the sequence, the fingerprint, the processor time and the peak memory as JSON. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#include "base/size.h"
#include "base/text.h"
#include "data/dataset.h"
#include "data/files/source.h"
#include "data/tokenizer/tokenizer.h"

#define LONGEST_ROW 4096

static void print_measures(int64_t sequence, uint64_t fingerprint, clock_t start)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    fprintf(stderr,
            "{\"sequence\": %" PRId64 ", \"fingerprint\": \"%016" PRIx64
            "\", \"seconds\": %f, \"peak_bytes\": %" PRId64 "}\n",
            sequence, fingerprint, (double)(clock() - start) / CLOCKS_PER_SEC, usage.ru_maxrss * KIB);
}

static trainrt_status encode(tokenizer *words, const data_source *file, trainrt_error *error)
{
    char *text = NEW_ARRAY(char, file->bytes);
    token_list tokens = {0};
    trainrt_status status =
        text ? data_source_read(file, text, file->bytes, 0, error) : FAIL_OUT_OF_MEMORY(error);
    clock_t start = clock();
    if (status == TRAINRT_OK) {
        status = tokenizer_encode(words, (text_span){text, file->bytes}, TEXT_BEGINS, &tokens, error);
    }
    if (status == TRAINRT_OK && tokens.count > 0) {
        print_measures(tokens.count, 0, start);
        fwrite(tokens.items, sizeof *tokens.items, (size_t)tokens.count, stdout);
    }
    memory_free(tokens.items);
    memory_free(text);
    return status;
}

static trainrt_status dump_tokens(const char *tokenizer_path, const char *text_path, trainrt_error *error)
{
    tokenizer *words;
    TRY(tokenizer_create(tokenizer_path, &words, error));
    data_source *file;
    trainrt_status status = data_source_create(text_path, NULL, &file, error);
    status = status == TRAINRT_OK ? encode(words, file, error) : status;
    data_source_destroy(file);
    tokenizer_destroy(words);
    return status;
}

static trainrt_status dump_field(const dataset *data, int64_t sample, data_field field, trainrt_error *error)
{
    int64_t count = dataset_element_count(data, field);
    void *elements = memory_allocate(count, DATA_ELEMENT_BYTES);
    trainrt_status status =
        elements ? dataset_read(data, (data_batch){DATA_TEST, sample, 1}, field, 0, count, elements, error)
                 : FAIL_OUT_OF_MEMORY(error);
    if (status == TRAINRT_OK) {
        fwrite(elements, DATA_ELEMENT_BYTES, (size_t)count, stdout);
    }
    memory_free(elements);
    return status;
}

static trainrt_status dump_samples(data_kind kind, const char *folder, const char *path, int64_t sequence,
                                   trainrt_error *error)
{
    folder = text_equal(folder, "-") ? NULL : folder;
    dataset_options options = {.path = path,
                               .is_all_test = true,
                               .layout = {.kind = kind,
                                          .sequence = sequence,
                                          .vocabulary = INT32_MAX,
                                          .height = 32,
                                          .width = 32,
                                          .channels = 3},
                               .longest_sequence = LONGEST_ROW,
                               .tokenizer_folder = folder,
                               .preprocessor_folder = folder};
    dataset *data;
    TRY(dataset_create(&options, &data, error));
    const dataset_report *report = dataset_describe(data);
    trainrt_status status = TRAINRT_OK;
    for (int64_t sample = 0; sample < report->samples[DATA_TEST] && status == TRAINRT_OK; sample++) {
        status = dump_field(data, sample, DATA_INPUTS, error);
        status = status == TRAINRT_OK ? dump_field(data, sample, DATA_TARGETS, error) : status;
    }
    print_measures(dataset_element_count(data, DATA_INPUTS), report->fingerprint, 0);
    dataset_destroy(data);
    return status;
}

int main(int count, char **arguments)
{
    trainrt_error error = {0};
    trainrt_status status;
    if (count == 4 && text_equal(arguments[1], "encode")) {
        status = dump_tokens(arguments[2], arguments[3], &error);
    } else if (count == 5) {
        status = dump_samples(text_equal(arguments[1], "text") ? DATA_TOKENS : DATA_IMAGES, arguments[2],
                              arguments[3], strtoll(arguments[4], NULL, 10), &error);
    } else {
        status = FAIL(&error, TRAINRT_INVALID,
                      "usage: data_dump encode TOKENIZER TEXT | text|images FOLDER DATA SEQUENCE");
    }
    if (status != TRAINRT_OK) {
        fprintf(stderr, "%s\n", error.message);
    }
    return status == TRAINRT_OK ? 0 : 2;
}
