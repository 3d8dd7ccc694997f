/* Goes from a user's path to its samples. */
#ifndef DATA_ORIGIN_H
#define DATA_ORIGIN_H

#include "data/format.h"

/* Whether the path is a folder with this split, such as val.bin beside train.bin, or MNIST's t10k files. */
bool origin_has_split(data_context *context, const char *path, data_split split);
/* Finds the format from the content. A path without `split` gives what it has. */
trainrt_status origin_open(data_context *context, const char *path, data_split split, bool is_for_testing,
                           sample_set *set, trainrt_error *error);

#endif
