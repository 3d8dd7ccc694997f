/* Makes batches of the samples of a data set: their order, their padding and their masking. */
#include "base/random.h"
#include "base/size.h"
#include "data/shuffle.h"
#include "data/splits.h"

#define CHUNK_ELEMENTS (DATA_CHUNK_BYTES / DATA_ELEMENT_BYTES)
#define PADDING_TOKEN 0
#define MASKED_SHARE 0.15
#define MASK_TOKEN_SHARE 0.8
#define RANDOM_TOKEN_SHARE 0.1

/* What is drawn from the seed. Synthetic samples take the number 1. */
enum { ORDER_KEY = 0, SAMPLE_KEY = 2 };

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

static int64_t place_in_set(const split_view *split, int64_t sample)
{
    sample += split->first;
    return split->is_scattered ? shuffle_index(0, split->set->count, sample) : sample;
}

/* Returns false for a row that only fills up a short batch. Such a row repeats another sample. The test split
 * does not depend on the seed, so that its losses can be compared. */
static bool find_sample(const dataset *data, data_batch batch, int64_t row, sample_part *part)
{
    const split_view *split = &data->splits[batch.split];
    int64_t samples = data->report.samples[batch.split];
    int64_t batches = dataset_batch_count(data, batch.split, batch.size);
    int64_t place = batch.index % batches * batch.size + row;
    uint64_t epoch = (uint64_t)(batch.index / batches);
    int64_t sample = place % samples;
    part->is_training = batch.split == DATA_TRAINING;
    if (part->is_training && samples != TRAINRT_UNLIMITED) {
        sample = shuffle_index(random_at(random_at(data->seed, ORDER_KEY), epoch), samples, sample);
    }
    part->sample = place_in_set(split, sample);
    uint64_t epoch_key = part->is_training ? random_at(random_at(data->seed, SAMPLE_KEY), epoch) : 0;
    part->key = random_at(epoch_key, (uint64_t)part->sample);
    return place < samples;
}

/* Turns a sample's own tokens into the field that is asked for. Special tokens are never chosen. */
static void mask_tokens(const dataset *data, sample_part part, int32_t *tokens)
{
    const sample_layout *layout = &data->report.layout;
    for (int64_t i = 0; i < part.count; i++) {
        random_stream stream = {random_at(part.key, (uint64_t)(part.first + i)), 0};
        bool is_chosen = tokens[i] != DATA_NO_TARGET && random_unit(&stream) < MASKED_SHARE &&
                         tokens[i] != layout->mask_token &&
                         !taught_tokens_is_special(&data->taught, tokens[i]);
        double treatment = random_unit(&stream);
        if (part.field == DATA_TARGETS) {
            tokens[i] = is_chosen ? tokens[i] : DATA_NO_TARGET;
        } else if (is_chosen && treatment < MASK_TOKEN_SHARE) {
            tokens[i] = (int32_t)layout->mask_token;
        } else if (is_chosen && treatment < MASK_TOKEN_SHARE + RANDOM_TOKEN_SHARE) {
            tokens[i] = (int32_t)random_below(&stream, layout->vocabulary);
        }
    }
}

static trainrt_status read_part(const dataset *data, const sample_set *set, sample_part part, void *elements,
                                trainrt_error *error)
{
    const sample_layout *layout = &data->report.layout;
    sample_part stored = part;
    stored.field = layout->target == TARGET_MASKED_TOKENS ? DATA_INPUTS : part.field;
    TRY(set->read(set->state, stored, elements, error));
    int32_t *tokens = elements;
    if (layout->target == TARGET_MASKED_TOKENS) {
        mask_tokens(data, part, tokens);
    }
    if (layout->kind == DATA_TOKENS && part.field == DATA_INPUTS && !part.is_whole) {
        for (int64_t i = 0; i < part.count; i++) {
            tokens[i] = tokens[i] == DATA_NO_TARGET ? PADDING_TOKEN : tokens[i];
        }
    }
    return TRAINRT_OK;
}

trainrt_status dataset_read(const dataset *data, data_batch batch, data_field field, int64_t first,
                            int64_t count, void *elements, trainrt_error *error)
{
    if (data->report.samples[batch.split] == 0) {
        return FAIL(error, TRAINRT_INVALID, "the data has no %s split",
                    batch.split == DATA_TEST ? "test" : "training");
    }
    int64_t sample_elements = dataset_element_count(data, field);
    for (int64_t done = 0; done < count;) {
        sample_part part = {.field = field, .first = (first + done) % sample_elements};
        part.count = size_min(count - done, sample_elements - part.first);
        bool counts = find_sample(data, batch, (first + done) / sample_elements, &part);
        void *place = (char *)elements + done * DATA_ELEMENT_BYTES;
        if (counts || field == DATA_INPUTS) {
            TRY(read_part(data, data->splits[batch.split].set, part, place, error));
        } else {
            for (int64_t i = 0; i < part.count; i++) {
                ((int32_t *)place)[i] = DATA_NO_TARGET;
            }
        }
        done += part.count;
    }
    return TRAINRT_OK;
}

trainrt_status dataset_read_tokens(const dataset *data, data_split split, int64_t index, int32_t *tokens,
                                   int32_t *labels, int64_t *count, trainrt_error *error)
{
    const split_view *view = &data->splits[split];
    const sample_layout *layout = &data->report.layout;
    int64_t shift = layout->target != TARGET_MASKED_TOKENS;
    sample_part part = {place_in_set(view, index), DATA_INPUTS, .count = layout->sequence + shift,
                        .is_whole = true};
    part.key = random_at(0, (uint64_t)part.sample);
    TRY(read_part(data, view->set, part, tokens, error));
    for (*count = 0; *count < part.count && tokens[*count] != DATA_NO_TARGET;) {
        ++*count;
    }
    labels[0] = DATA_NO_TARGET;
    part.field = DATA_TARGETS;
    part.count = layout->sequence;
    return read_part(data, view->set, part, labels + shift, error);
}

trainrt_status dataset_count_targets(const dataset *data, data_batch batch, int64_t first_row,
                                     int64_t row_count, int64_t *targets, trainrt_error *error)
{
    int32_t chunk[CHUNK_ELEMENTS] = {0};
    int64_t row_elements = dataset_element_count(data, DATA_TARGETS);
    int64_t end = (first_row + row_count) * row_elements;
    *targets = 0;
    for (int64_t first = first_row * row_elements; first < end; first += CHUNK_ELEMENTS) {
        int64_t count = size_min(end - first, CHUNK_ELEMENTS);
        TRY(dataset_read(data, batch, DATA_TARGETS, first, count, chunk, error));
        for (int64_t i = 0; i < count; i++) {
            *targets += chunk[i] != DATA_NO_TARGET;
        }
    }
    return TRAINRT_OK;
}
