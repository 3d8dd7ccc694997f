/* Images of one size in an array, with their labels in another, as in IDX, CIFAR and .npy files. */
#ifndef DATA_IMAGES_ARRAYS_H
#define DATA_IMAGES_ARRAYS_H

#include "data/files/array.h"
#include "data/samples/format.h"

#define LARGEST_CLASS_COUNT 1000000

typedef struct {
    data_array images; /* by sample, row, column and channel; it owns both sources */
    data_array labels;
    const dataset_report *report;
    double brightest; /* 255 for integers, and 1 for floats */
    bool resizes;
} image_arrays;

/* Makes the arrays the set's state. The format then describes the two, and finishes. */
trainrt_status image_arrays_create(sample_set *set, image_arrays **arrays, trainrt_error *error);
/* Goes through both arrays, to check them and to measure the pixels, and completes the set and the report. */
trainrt_status image_arrays_finish(image_arrays *arrays, data_context *context, sample_set *set,
                                   trainrt_error *error);

#endif
