/* Goes from one path of images to its samples. */
#ifndef DATA_IMAGES_ORIGIN_H
#define DATA_IMAGES_ORIGIN_H

#include "data/samples/format.h"

/* Whether the path is a folder with the split, such as val/ beside train/, or MNIST's t10k files. */
bool image_origin_has_split(data_context *context, const char *path, data_split split);
trainrt_status image_origin_open(data_context *context, const char *path, data_split split,
                                 bool is_for_testing, sample_set *set, trainrt_error *error);
/* Whether a folder holds IDX files or arrays of images. */
bool image_origin_has_arrays(data_context *context, const char *folder);

#endif
