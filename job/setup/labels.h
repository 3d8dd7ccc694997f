/* The names of a stored classifier's classes, by which the folders of a test set find their labels. */
#ifndef JOB_SETUP_LABELS_H
#define JOB_SETUP_LABELS_H

#include <jansson.h>

#include "data/dataset.h"
#include "models/models.h"

typedef struct {
    const char **names; /* "" for a class without one */
    int64_t count;
    json_t *config; /* holds the names */
} label_list;

/* The model has a folder. Release the list after a failure too. */
trainrt_status labels_read(const model *network, label_list *labels, trainrt_error *error);
/* Whether a class is named by a number other than its index. Numbered folders are then names to this model,
 * and not indices. */
bool labels_are_renumbered(const label_list *labels);
void labels_release(label_list *labels);

/* Gives a model of images the data's size and, if `kept_labels` is NULL, its classes. */
trainrt_status labels_fit_model(model *network, const dataset_report *data, const label_list *kept_labels,
                                trainrt_error *error);

#endif
