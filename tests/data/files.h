/* Writes tokenizers, arrays and images for tests, into the scratch folder. */
#ifndef TESTS_DATA_FILES_H
#define TESTS_DATA_FILES_H

#include "base/token_list.h"
#include "tests/data/samples.h"

#define BYTES_OF(literal) literal, sizeof(literal) - 1

/* Makes the scratch folders that `name` lies in. */
test_path make_folders(const char *name);
/* Does so too, and writes the text with each ` as a double quote. */
test_path scratch_json(const char *name, const char *text);
byte_list read_whole_file(const char *path);

/* The tokens of write_tokenizer. The letters a to z are 0 to 25, and the merges make "ab", " ab" and " c". */
enum {
    SPACE = 26,
    NEW_LINE,
    AB,
    SPACE_AB,
    SPACE_C,
    ABC,
    E_ACUTE_FIRST,
    E_ACUTE_SECOND,
    BOS,
    EOS,
    TURN_START,
    TURN_END,
    HEADER_START,
    HEADER_END,
    TOKEN_COUNT,
};

/* JSON for scratch_json; NULL gives a tokenizer in the style of GPT-2. */
typedef struct {
    const char *fields;       /* each followed by a comma; they replace those of the same name */
    const char *model_fields; /* likewise */
    const char *merges;
    const char *config;
} tokenizer_sample;

test_path write_tokenizer(const char *folder, tokenizer_sample sample);
dataset_options options_for_tokenizer(const char *path, const char *folder, int64_t sequence);

/* `fields` is the inside of the header's dictionary. */
test_path write_npy(const char *name, int version, const char *fields, const void *data, size_t bytes);

typedef struct {
    int height;
    int width;
    int channels; /* grey, grey and alpha, RGB, or RGB and alpha; 4 is CMYK in a JPEG */
    bool is_jpeg;
    bool has_16_bits;
    bool is_interlaced; /* or progressive */
    int orientation;    /* 0 for none; only in a JPEG */
    const unsigned char *levels;
} image_sample;

test_path write_image(const char *name, image_sample sample);

/* Compares the fingerprints, and the first samples. */
void assert_same_data(dataset_options clean, dataset_options other);

#endif
