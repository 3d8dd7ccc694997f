/* What a data format provides. A format of images has a file of its own and a row in the table in
 * images/origin.c; text/corpus.h describes those of text. */
#ifndef DATA_SAMPLES_FORMAT_H
#define DATA_SAMPLES_FORMAT_H

#include "base/string_list.h"
#include "base/token_list.h"
#include "data/dataset.h"
#include "data/files/source.h"
#include "data/samples/taught.h"

#define DATA_HEAD_BYTES 4096

typedef struct text_encoder text_encoder;
typedef struct chat_writer chat_writer;
typedef struct python_program python_program;

/* What the splits of a data set share while they are opened. */
typedef struct {
    const dataset_options *options;
    /* Outlives the samples. Its layout starts as the one asked for, with the longest sequence allowed. */
    dataset_report *report;
    string_list *class_names;
    taught_tokens *taught;
    text_encoder *encoder; /* this and the next two are made when they are first needed */
    chat_writer *chats;
    python_program *arrow_reader;
    bool has_images; /* so their size and normalisation are settled */
    bool keeps_image_size;
} data_context;

/* What a path names. With neither a folder nor a file, the data is synthetic. */
typedef struct {
    data_context *context;
    const char *path;
    data_split split; /* which one to take, of data that has two */
    bool is_for_testing;
    bool is_folder;
    data_source *file; /* text is UTF-8 without a mark; a format that keeps the file sets this to NULL */
    text_span head;    /* its first bytes */
    bool is_text;
} data_origin;

/* Some of the elements of one sample. */
typedef struct {
    int64_t sample;
    data_field field;
    int64_t first;
    int64_t count;
    bool is_training;
    bool is_whole; /* the inputs of a row go on to its last token, which the model only predicts */
    uint64_t key;  /* for random choices, which differ from sample to sample and from epoch to epoch */
} sample_part;

/* The samples of one file or folder. */
typedef struct {
    int64_t count;
    int64_t sequence;   /* that they need, if they are tokens */
    bool is_continuous; /* they are consecutive stretches of one stream */
    uint64_t fingerprint;
    char description[112]; /* completes "500 " */
    void *state;
    /* Tokens past the end of a sample are DATA_NO_TARGET in both fields. Several threads may call it. */
    trainrt_status (*read)(const void *state, sample_part part, void *elements, trainrt_error *error);
    void (*release)(void *state); /* what the state holds; also after an `open` that failed; may be NULL */
} sample_set;

/* It starts as zeros. A set stays where it is as the list grows. */
typedef struct {
    sample_set **items;
    int32_t count;
    int32_t capacity;
} set_list;

void sample_set_release(sample_set *set);
/* Gives a new set, of zeros. */
trainrt_status set_list_add(set_list *list, sample_set **set, trainrt_error *error);
/* Moves the samples of all its sets, in order, into one. The list still needs its release. */
trainrt_status set_list_join(set_list *list, sample_set *joined, trainrt_error *error);
void set_list_release(set_list *list);

typedef struct {
    data_kind kind;
    /* Whether the origin is in this format, and has its split. */
    bool (*recognizes)(const data_origin *origin);
    /* Checks the data and fills the set, which starts as zeros. */
    trainrt_status (*open)(data_origin *origin, sample_set *set, trainrt_error *error);
} data_format;

extern const data_format synthetic_format; /* is chosen by its name, and is of whichever kind is asked for */
extern const data_format idx_format;
extern const data_format cifar_format;
extern const data_format npy_image_format;
extern const data_format class_folder_format;

/* `reason` must last as long as the program. A `line` of 0 is none. */
void notice_cut(dataset_report *report, const char *reason, const char *path, int64_t line);
void notice_skipped(dataset_report *report, const char *reason, const char *path, int64_t line);
/* The sample is used, but the model does not see all that its record holds. */
void notice_incomplete(dataset_report *report, const char *reason, const char *path, int64_t line);
/* Only those of the first file that has some are kept. */
void notice_unread_keys(dataset_report *report, const char *keys, int32_t count, const char *path);
void notice_missing_shards(dataset_report *report, int64_t count, const char *folder);
void notice_unread(dataset_report *report, const char *reason, const char *path);

#endif
