/* Small data sets for tests, written into the scratch folder. */
#ifndef TESTS_DATA_SAMPLES_H
#define TESTS_DATA_SAMPLES_H

#include "data/dataset.h"
#include "tests/support/testing.h"

#define SAMPLE_HEIGHT 6
#define SAMPLE_WIDTH 8
#define SAMPLE_PIXELS (SAMPLE_HEIGHT * SAMPLE_WIDTH)
#define SAMPLE_CLASSES 3

/* Image `index` is of class index % 3, and has that row lit. Its last pixel is `index`, and the rest is 0. */
unsigned char sample_pixel(int index, int pixel);

/* `dims` has `rank` entries. The file is gzipped if its name ends in ".gz". */
void write_idx_file(const char *folder, const char *name, int rank, const uint32_t *dims, const void *data,
                    size_t bytes);

typedef struct {
    int training_images;
    int test_images;       /* with 0 there are no test files */
    const char *separator; /* before "idx": "-" if NULL */
    const char *ending;    /* "" if NULL */
} idx_sample;

test_path write_idx_folder(const char *folder, idx_sample sample);

dataset_options options_for_text(const char *path, int64_t sequence);
dataset_options options_for_images(const char *path);
/* Fails the test if the data cannot be opened. */
dataset *open_data(dataset_options options);
/* Asserts that the data is refused as invalid, with these words in the message. */
void assert_refused(dataset_options options, const char *words);
/* All of one field. */
void read_batch(const dataset *data, data_batch batch, data_field field, void *elements);

#endif
