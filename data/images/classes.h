/* Keeps one list of classes for all the paths and splits of a data set. */
#ifndef DATA_IMAGES_CLASSES_H
#define DATA_IMAGES_CLASSES_H

#include "data/samples/format.h"

/* Gives each class folder of the origin its label. Training data adds the classes that the list lacks. */
trainrt_status classes_label_folders(const data_origin *origin, const string_list *folders, int32_t *labels,
                                     trainrt_error *error);
/* For labels that are numbers, with these names. They must agree with the list, if there is one. */
trainrt_status classes_take_names(const data_origin *origin, const string_list *names, trainrt_error *error);
/* For labels that are numbers below `count`, in the file at `path`. */
trainrt_status classes_take_count(data_context *context, const char *path, int64_t count,
                                  trainrt_error *error);

#endif
