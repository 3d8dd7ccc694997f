/* Data sets. The format is found from the content, and samples stay on disk until they are read.
 *
 * A batch depends only on the seed and its index, so reading has no position to save, and several threads may
 * read at once. */
#ifndef DATA_DATASET_H
#define DATA_DATASET_H

#include "trainrt.h"

/* In place of a path: random samples without end. */
#define DATASET_SYNTHETIC "synthetic"
/* Pixels are f32. Tokens and labels are i32. */
#define DATA_ELEMENT_BYTES 4
/* A target that counts for nothing. */
#define DATA_NO_TARGET (-1)

typedef enum { DATA_TOKENS, DATA_IMAGES } data_kind;
typedef enum { DATA_TRAINING, DATA_TEST, DATA_SPLIT_COUNT } data_split;
typedef enum { DATA_INPUTS, DATA_TARGETS } data_field;

/* What one sample is: a sequence of tokens with the next token of each, or an image with its label. */
typedef struct {
    data_kind kind;
    int64_t sequence;
    int64_t vocabulary;
    int64_t height;
    int64_t width;
    int64_t channels;
    int64_t classes;
} sample_layout;

typedef struct {
    const char *path;
    const char *scratch_folder; /* for unpacked copies; NULL for the default */
    uint64_t seed;
    sample_layout layout; /* what the model reads; images from files bring their own size and classes */
} dataset_options;

typedef struct {
    char description[160]; /* for people */
    sample_layout layout;
    int64_t
        samples[DATA_SPLIT_COUNT]; /* TRAINRT_UNLIMITED without an end, and 0 for a split that is absent */
} dataset_report;

typedef struct {
    data_split split;
    int64_t index; /* from 0; in training it counts on through the epochs */
    int64_t size;
} data_batch;

typedef struct dataset dataset;

trainrt_status dataset_create(const dataset_options *options, dataset **data, trainrt_error *error);
void dataset_destroy(dataset *data);
const dataset_report *dataset_describe(const dataset *data);

/* How many batches go once through a split. Training is shuffled anew in each epoch and drops a last, short
 * batch, unless it is the only one. The test split keeps its order and all its samples. A short batch is
 * filled up with inputs that have no target. */
int64_t dataset_batch_count(const dataset *data, data_split split, int64_t batch_size);
/* Of one sample. */
int64_t dataset_element_count(const dataset *data, data_field field);

/* Reads `count` elements from `first` on, of a batch whose samples lie one after another. */
trainrt_status dataset_read(const dataset *data, data_batch batch, data_field field, int64_t first,
                            int64_t count, void *elements, trainrt_error *error);

#endif
