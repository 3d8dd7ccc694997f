/* Tells numbers, placeholders and ImageNet's ids from the real names of classes. */
#include "models/classes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define IMAGENET_CLASSES 1000

bool class_name_is_number(const char *name)
{
    return name[0] != '\0' && name[strspn(name, "0123456789")] == '\0';
}

bool class_name_is_other_number(const char *name, int64_t index)
{
    return class_name_is_number(name) && strtoll(name, NULL, 10) != index;
}

bool class_name_is_placeholder(const char *name, int64_t index)
{
    char placeholder[32];
    snprintf(placeholder, sizeof placeholder, "LABEL_%" PRId64, index);
    return text_equal(name, placeholder);
}

bool classes_are_imagenet(const char *const *names, int64_t count, const char *first_label)
{
    return count == IMAGENET_CLASSES && text_equal(names[0], "n01440764") &&
           text_equal(names[count - 1], "n15075141") && strncmp(first_label, "tench", strlen("tench")) == 0;
}
