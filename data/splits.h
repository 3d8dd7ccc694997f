/* The inside of a data set: open.c makes its splits, and batches.c reads them. */
#ifndef DATA_SPLITS_H
#define DATA_SPLITS_H

#include "data/samples/format.h"

/* A split is the report's count of samples from `first` on. */
typedef struct {
    const sample_set *set;
    int64_t first;
    bool is_scattered; /* through a fixed shuffle, since a file is often sorted and its end no fair sample */
} split_view;

struct dataset {
    sample_set sets[DATA_SPLIT_COUNT];
    split_view splits[DATA_SPLIT_COUNT];
    uint64_t seed;
    string_list class_names;
    taught_tokens taught;
    dataset_report report;
};

#endif
