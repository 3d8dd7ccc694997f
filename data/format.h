/* What a data format provides. Each format has a file of its own, and a row in the table in dataset.c. */
#ifndef DATA_FORMAT_H
#define DATA_FORMAT_H

#include <stdbool.h>

#include "data/dataset.h"
#include "data/source.h"

/* What the user's path names. With neither a folder nor a file, the data is synthetic. */
typedef struct {
    const dataset_options *options;
    bool is_folder;
    data_source *file;        /* outlives the reader */
    unsigned char head[4096]; /* the first bytes of the file */
    int64_t head_bytes;
} data_origin;

/* Some of the elements of one sample. */
typedef struct {
    data_split split;
    int64_t sample;
    data_field field;
    int64_t first;
    int64_t count;
} sample_part;

typedef struct {
    data_kind kind;      /* synthetic data is of whichever kind is asked for */
    size_t reader_bytes; /* of the format's own state, which starts as zeros */
    bool (*recognizes)(const data_origin *origin);
    /* Checks the data and fills the report, whose layout starts as the one asked for. */
    trainrt_status (*open)(void *reader, const data_origin *origin, dataset_report *report,
                           trainrt_error *error);
    trainrt_status (*read)(const void *reader, sample_part part, void *elements, trainrt_error *error);
    /* Also follows an `open` that failed. May be NULL. */
    void (*close)(void *reader);
} data_format;

extern const data_format synthetic_format;
extern const data_format idx_format;
extern const data_format byte_text_format;

#endif
