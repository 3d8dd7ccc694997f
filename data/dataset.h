/* Data sets. The format is found from the content, and samples stay on disk until they are read.
 *
 * A batch depends only on the seed and its index, so reading has no position to save, and several threads may
 * read at once. In the options, zero is always the default. docs/data.md describes the formats. */
#ifndef DATA_DATASET_H
#define DATA_DATASET_H

#include <stdbool.h>

#include "trainrt.h"

/* In place of a path: random samples without end. */
#define DATASET_SYNTHETIC "synthetic"
/* Pixels are f32, by row, column and channel. Tokens and labels are i32. */
#define DATA_ELEMENT_BYTES 4
/* A target that counts for nothing. */
#define DATA_NO_TARGET (-1)
/* How PyTorch spells that, and so how files do. */
#define DATA_IGNORED_LABEL (-100)
#define DATA_COLOUR_CHANNELS 3

typedef enum { DATA_TOKENS, DATA_IMAGES } data_kind;
typedef enum { DATA_TRAINING, DATA_TEST, DATA_SPLIT_COUNT } data_split;
typedef enum { DATA_INPUTS, DATA_TARGETS } data_field;

typedef enum {
    TARGET_USUAL,         /* the next token of each token, or the label of an image */
    TARGET_MASKED_TOKENS, /* as in BERT: 15% of the tokens, most of which are masked */
    TARGET_PIXEL_LABELS,  /* a label for each pixel */
} data_target;

/* What one sample is: a sequence of tokens or an image, with its targets. */
typedef struct {
    data_kind kind;
    data_target target;
    int64_t sequence;
    int64_t vocabulary;
    int64_t mask_token; /* for TARGET_MASKED_TOKENS */
    int64_t height;
    int64_t width;
    int64_t channels;
    int64_t classes;
} sample_layout;

typedef enum { RESAMPLE_BILINEAR, RESAMPLE_BICUBIC } image_resampling;
typedef enum {
    SIZING_RESIZE,
    SIZING_CROP, /* without resizing, so no image may be smaller than the input */
    SIZING_NONE, /* all images have one size, which is the input's */
} image_sizing;

/* How a stored image becomes the model's input: it is resized, cropped at the centre, and normalised. */
typedef struct {
    int64_t height; /* of the input; with 0, arrays keep their size and image files take the layout's */
    int64_t width;
    image_sizing sizing;
    /* Before the crop, an image is resized to this shorter side, or else to this height and width. With
     * neither, it is squashed to the input's size. */
    int64_t shorter_side;
    int64_t resized_height;
    int64_t resized_width;
    image_resampling resampling;
    /* Of levels from 0 to 1. If the deviations are 0, arrays are measured and image files take ImageNet's. */
    double mean[DATA_COLOUR_CHANNELS];
    double deviation[DATA_COLOUR_CHANNELS];
    double largest_level; /* by magnitude, in the first images; above 1 only if they are floats */
} image_preprocessing;

#define DATA_LARGEST_COLUMN_COUNT 16

/* The columns of records, where their names do not tell. At most one of the four kinds is given. */
typedef struct {
    const char *const *instructions; /* what the user asks, joined by empty lines */
    int32_t instruction_count;
    const char *output; /* and the assistant's answer */
    const char *prompt;
    const char *completion;
    const char *messages;
    const char *text;
} data_columns;

typedef struct {
    const char *path;
    const char *const *further_paths; /* whose samples follow those of `path` */
    int64_t further_path_count;
    const char *validation_path; /* all of which becomes the test split */
    double validation_share; /* below 1: held out of `path` as the test split, in place of any of its own */
    const char *scratch_folder; /* for unpacked copies, tokens and indices; NULL for the default */
    uint64_t seed;

    /* What the model reads. The report has what the data made of it: images bring their classes, and arrays
     * their size. A sequence of 0 is chosen: the longest row, but at most `longest_sequence`. */
    sample_layout layout;
    int64_t longest_sequence;

    /* Holds tokenizer.json, and maybe tokenizer_config.json, special_tokens_map.json and chat_template.jinja.
     * It is read only if there is text to encode. With NULL, each byte of text is a token. */
    const char *tokenizer_folder;
    data_columns columns;
    const char *template_time; /* "now" in a chat template, as 2025-01-31T09:30:00; NULL for the clock's */
    int64_t token_bits;        /* of a file of tokens without a header: 16 or 32 */

    /* The model's own folder, or NULL. If it has an image processor, that takes the place of `preprocessing`.
     * Images then have the layout's channels. */
    const char *preprocessor_folder;
    image_preprocessing preprocessing;
    /* The model's classes, `layout.classes` of them, or NULL. If every class folder has the name or the
     * number of one of these, the labels are the model's and not the folders' own order. */
    const char *const *known_class_names;
    /* Class folders that are named by numbers count as any others, as they do with `is_of_first_release`. */
    bool orders_classes_as_text;
    bool skips_augmentation; /* which gives training images from files a random resized crop and a flip */

    /* For evaluation: `path` is the test split, unless it has one of its own. There is no training split. */
    bool is_all_test;
    /* For the data of a run that release 0.1 stored. That read a table as plain text, passed over the keys
     * beside `text` or a pair, put an EOS after every text that did not end with it, and took tokens
     * without a header under any name. */
    bool is_of_first_release;
} dataset_options;

/* Samples or files that met one fate for one reason, as in "3 samples were cut: REASON". */
typedef struct {
    const char *noun;
    const char *fate;
    bool is_skipped;
    int64_t count;
    const char *reason;
    char first_place[256]; /* "notes.jsonl:17", or the path of an image */
} data_notice;

#define DATA_LARGEST_NOTICE_COUNT 40

typedef struct {
    char description[256]; /* for people */
    sample_layout layout;
    int64_t samples[DATA_SPLIT_COUNT]; /* TRAINRT_UNLIMITED without an end, and 0 for an absent split */
    const char *const *class_names;    /* `layout.classes` of them, or NULL if the classes are only numbers */
    bool has_guessed_labels;           /* they come only from the order of the folders' names */
    image_preprocessing preprocessing; /* as it is applied, to be saved with the model */
    bool is_costly;                    /* samples are decoded or resized whenever they are read */
    data_notice notices[DATA_LARGEST_NOTICE_COUNT];
    int32_t notice_count;
    char unread_keys[200]; /* the reason of a notice */
    /* Of the training samples' content and order, and of the layout. Neither paths nor the seed count. */
    uint64_t fingerprint;
    uint64_t test_fingerprint; /* likewise; 0 without a test split */

    /* Of the training data: the tokens that end its answers and texts, and all added tokens in it. */
    const int32_t *stop_tokens;
    int32_t stop_token_count;
    const int32_t *added_tokens;
    int32_t added_token_count;
} dataset_report;

typedef struct {
    data_split split;
    int64_t index; /* from 0; in training it counts on through the epochs */
    int64_t size;
} data_batch;

typedef struct dataset dataset;

/* Goes through all the data once, to check, tokenize and index it. The options need not outlive the call. */
trainrt_status dataset_create(const dataset_options *options, dataset **data, trainrt_error *error);
void dataset_destroy(dataset *data);
const dataset_report *dataset_describe(const dataset *data);

/* How many batches go once through a split. Training is shuffled anew in each epoch and drops a last, short
 * batch, unless it is the only one. The test split keeps its order and all its samples. A short batch is
 * filled up with inputs that have no target. */
int64_t dataset_batch_count(const dataset *data, data_split split, int64_t batch_size);
/* Of one sample. */
int64_t dataset_element_count(const dataset *data, data_field field);

/* Reads `count` elements from `first` on, of a batch whose samples lie one after another.
 *
 * To accumulate gradients, make the batch that of the whole update, and read a range of its rows for each
 * micro-batch: row r begins at r * dataset_element_count(). */
trainrt_status dataset_read(const dataset *data, data_batch batch, data_field field, int64_t first,
                            int64_t count, void *elements, trainrt_error *error);

/* A sample of tokens, whole and without padding, by its place in the split. Both arrays have room for the
 * sequence and one more. A label is the token that is to be predicted at its own place, or DATA_NO_TARGET. */
trainrt_status dataset_read_tokens(const dataset *data, data_split split, int64_t index, int32_t *tokens,
                                   int32_t *labels, int64_t *count, trainrt_error *error);

/* How many targets of those rows of a batch are not DATA_NO_TARGET. */
trainrt_status dataset_count_targets(const dataset *data, data_batch batch, int64_t first_row,
                                     int64_t row_count, int64_t *targets, trainrt_error *error);

#endif
