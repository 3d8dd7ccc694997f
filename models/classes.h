/* What the names of classes tell about the rows of a stored head. */
#ifndef MODELS_CLASSES_H
#define MODELS_CLASSES_H

#include <stdbool.h>
#include <stdint.h>

bool class_name_is_number(const char *name);
/* Whether the name is a number, and one other than `index`. */
bool class_name_is_other_number(const char *name, int64_t index);
/* Whether the name is transformers' "LABEL_7" for that index, which it gives a class without a name. */
bool class_name_is_placeholder(const char *name, int64_t index);
/* Whether the names are the sorted WordNet ids of ImageNet, and the model's first label is ImageNet's too. */
bool classes_are_imagenet(const char *const *names, int64_t count, const char *first_label);

#endif
