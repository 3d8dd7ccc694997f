/* Finds the format of a data set, and makes batches of its samples. */
#include "data/dataset.h"

#include <sys/stat.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"
#include "base/text.h"
#include "data/format.h"
#include "data/shuffle.h"

/* The first that recognizes the data reads it. */
static const data_format *const formats[] = {&synthetic_format, &idx_format, &byte_text_format};

struct dataset {
    const data_format *format;
    void *reader;
    data_source *file;
    uint64_t shuffle_key;
    dataset_report report;
};

static trainrt_status examine(dataset *data, data_origin *origin, trainrt_error *error)
{
    const dataset_options *options = origin->options;
    if (text_equal(options->path, DATASET_SYNTHETIC)) {
        return TRAINRT_OK;
    }
    struct stat status;
    origin->is_folder = stat(options->path, &status) == 0 && S_ISDIR(status.st_mode);
    if (origin->is_folder) {
        return TRAINRT_OK;
    }
    TRY(data_source_create(options->path, options->scratch_folder, &data->file, error));
    origin->file = data->file;
    origin->head_bytes = size_min(data->file->bytes, (int64_t)sizeof origin->head);
    return data_source_read(data->file, origin->head, origin->head_bytes, 0, error);
}

static trainrt_status choose_format(dataset *data, const data_origin *origin, trainrt_error *error)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (formats[i]->recognizes(origin)) {
            data->format = formats[i];
            return TRAINRT_OK;
        }
    }
    if (origin->is_folder) {
        return FAIL(
            error, TRAINRT_INVALID,
            "the folder %s holds no IDX files such as train-images-idx3-ubyte; for text, name one file",
            origin->options->path);
    }
    return FAIL(
        error, TRAINRT_INVALID,
        "%s is not text, as it holds zero bytes; save text as UTF-8, and for IDX files name their folder",
        origin->options->path);
}

static const char *kind_name(data_kind kind)
{
    return kind == DATA_TOKENS ? "text" : "images";
}

static trainrt_status open_dataset(dataset *data, const dataset_options *options, trainrt_error *error)
{
    data_origin origin = {.options = options};
    TRY(examine(data, &origin, error));
    TRY(choose_format(data, &origin, error));
    data->reader = memory_allocate(1, data->format->reader_bytes);
    if (!data->reader) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    if (data->format != &synthetic_format && data->format->kind != options->layout.kind) {
        return FAIL(error, TRAINRT_INVALID, "%s holds %s, but the model reads %s", options->path,
                    kind_name(data->format->kind), kind_name(options->layout.kind));
    }
    data->shuffle_key = random_at(options->seed, 0);
    data->report.layout = options->layout;
    if (options->layout.sequence == 0) {
        data->report.layout.sequence = options->longest_sequence;
    }
    return data->format->open(data->reader, &origin, &data->report, error);
}

trainrt_status dataset_create(const dataset_options *options, dataset **data, trainrt_error *error)
{
    *data = NEW(dataset);
    trainrt_status status = *data ? open_dataset(*data, options, error) : FAIL_OUT_OF_MEMORY(error);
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
    if (data->reader && data->format->close) {
        data->format->close(data->reader);
    }
    memory_free(data->reader);
    data_source_destroy(data->file);
    memory_free(data);
}

const dataset_report *dataset_describe(const dataset *data)
{
    return &data->report;
}

int64_t dataset_batch_count(const dataset *data, data_split split, int64_t batch_size)
{
    int64_t samples = data->report.samples[split];
    return split == DATA_TRAINING ? size_max(samples / batch_size, 1) : size_divide_up(samples, batch_size);
}

int64_t dataset_element_count(const dataset *data, data_field field)
{
    const sample_layout *layout = &data->report.layout;
    if (layout->kind == DATA_TOKENS) {
        return layout->sequence;
    }
    if (field == DATA_INPUTS) {
        return layout->height * layout->width * layout->channels;
    }
    return layout->target == TARGET_PIXEL_LABELS ? layout->height * layout->width : 1;
}

/* Returns false for a row that only fills up a short batch. Such a row repeats another sample. */
static bool find_sample(const dataset *data, data_batch batch, int64_t row, int64_t *sample)
{
    int64_t samples = data->report.samples[batch.split];
    int64_t batches = dataset_batch_count(data, batch.split, batch.size);
    int64_t place = batch.index % batches * batch.size + row;
    *sample = place % samples;
    if (batch.split == DATA_TRAINING && samples != TRAINRT_UNLIMITED) {
        uint64_t epoch = (uint64_t)(batch.index / batches);
        *sample = shuffle_index(random_at(data->shuffle_key, epoch), samples, *sample);
    }
    return place < samples;
}

trainrt_status dataset_read(const dataset *data, data_batch batch, data_field field, int64_t first,
                            int64_t count, void *elements, trainrt_error *error)
{
    if (data->report.samples[batch.split] == 0) {
        return FAIL(error, TRAINRT_INVALID, "the data has no test split");
    }
    int64_t sample_elements = dataset_element_count(data, field);
    for (int64_t done = 0; done < count;) {
        sample_part part = {.split = batch.split, .field = field, .first = (first + done) % sample_elements};
        part.count = size_min(count - done, sample_elements - part.first);
        bool counts = find_sample(data, batch, (first + done) / sample_elements, &part.sample);
        void *place = (char *)elements + done * DATA_ELEMENT_BYTES;
        if (counts || field == DATA_INPUTS) {
            TRY(data->format->read(data->reader, part, place, error));
        } else {
            for (int64_t i = 0; i < part.count; i++) {
                ((int32_t *)place)[i] = DATA_NO_TARGET;
            }
        }
        done += part.count;
    }
    return TRAINRT_OK;
}

trainrt_status dataset_count_targets(const dataset *data, data_batch batch, int64_t first_row,
                                     int64_t row_count, int64_t *targets, trainrt_error *error)
{
    int32_t chunk[DATA_CHUNK_BYTES / DATA_ELEMENT_BYTES];
    int64_t row_elements = dataset_element_count(data, DATA_TARGETS);
    int64_t end = (first_row + row_count) * row_elements;
    *targets = 0;
    for (int64_t first = first_row * row_elements; first < end; first += (int64_t)COUNT_OF(chunk)) {
        int64_t count = size_min(end - first, COUNT_OF(chunk));
        TRY(dataset_read(data, batch, DATA_TARGETS, first, count, chunk, error));
        for (int64_t i = 0; i < count; i++) {
            *targets += chunk[i] != DATA_NO_TARGET;
        }
    }
    return TRAINRT_OK;
}
