/* Settles how the images of a data set are preprocessed. */
#ifndef DATA_IMAGES_PREPROCESSING_H
#define DATA_IMAGES_PREPROCESSING_H

#include "data/samples/format.h"

/* Of a resized image. */
#define LARGEST_INPUT_PIXELS (2048 * 2048)

/* Starts the report's preprocessing from the options or the model's image processor, and the classes
 * from none. The first split's format then fills in what is still 0. */
trainrt_status preprocessing_begin(data_context *context, trainrt_error *error);
/* Gives the layout the size of the input, and checks that images can be resized to it. */
trainrt_status preprocessing_apply_size(dataset_report *report, trainrt_error *error);
/* Where images are not resized, checks that one of this size can become the input. */
trainrt_status preprocessing_check_source(const image_preprocessing *wanted, const char *path, int64_t height,
                                          int64_t width, trainrt_error *error);
void preprocessing_use_imagenet_statistics(image_preprocessing *preprocessing);

#endif
