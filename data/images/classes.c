/* A folder finds its class by its name. If all the folders of a path are named by numbers, and no class has
 * such a name but the one of that number, folder N is class N. */
#include "data/images/classes.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "base/text.h"

#define NO_NUMBER (-1)

static int64_t number_of(const char *name)
{
    size_t digits = strspn(name, "0123456789");
    return digits > 0 && name[digits] == '\0' ? size_min(strtoll(name, NULL, 10), INT32_MAX) : NO_NUMBER;
}

/* How many classes the folders need by their numbers; 0 if one has another name. */
static int64_t count_by_numbers(const string_list *folders)
{
    int64_t count = 0;
    for (int32_t i = 0; i < folders->count; i++) {
        if (number_of(folders->items[i]) == NO_NUMBER) {
            return 0;
        }
        count = size_max(count, number_of(folders->items[i]) + 1);
    }
    return count;
}

/* Whether each class is named by its own number, or with `allows_words` by no number at all. */
static bool agrees_with_numbers(const string_list *classes, bool allows_words)
{
    for (int32_t i = 0; i < classes->count; i++) {
        int64_t number = number_of(classes->items[i]);
        if (number != i && !(allows_words && number == NO_NUMBER)) {
            return false;
        }
    }
    return true;
}

static trainrt_status extend_by_numbers(string_list *classes, int64_t count, trainrt_error *error)
{
    while (classes->count < count) {
        char name[16];
        snprintf(name, sizeof name, "%" PRId32, classes->count);
        TRY(string_list_add(classes, name, error));
    }
    return TRAINRT_OK;
}

/* Finds the folders' labels by name, and gives the first folder without one, or NULL. Of names that occur
 * twice, the first counts. Names of folders need not be UTF-8. */
static trainrt_status match_names(const string_list *classes, const string_list *folders, int32_t *labels,
                                  const char **stranger, trainrt_error *error)
{
    json_t *index = json_object();
    int failure = !index;
    for (int32_t i = classes->count - 1; i >= 0 && !failure; i--) {
        failure = json_object_set_new_nocheck(index, classes->items[i], json_integer(i));
    }
    *stranger = NULL;
    for (int32_t i = folders->count - 1; i >= 0; i--) {
        const json_t *label = json_object_get(index, folders->items[i]);
        labels[i] = label ? (int32_t)json_integer_value(label) : DATA_NO_TARGET;
        *stranger = label ? *stranger : folders->items[i];
    }
    json_decref(index);
    return failure ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
}

static void match_numbers(const string_list *folders, int32_t *labels)
{
    for (int32_t i = 0; i < folders->count; i++) {
        labels[i] = (int32_t)number_of(folders->items[i]);
    }
}

/* Makes the model's classes the list, if the folders are among them. */
static trainrt_status try_known_classes(data_context *context, const string_list *folders, int32_t *labels,
                                        trainrt_error *error)
{
    const dataset_options *options = context->options;
    string_list *classes = context->class_names;
    for (int64_t i = 0; i < options->layout.classes; i++) {
        const char *name = options->known_class_names[i];
        TRY(string_list_add(classes, name ? name : "", error));
    }
    const char *stranger;
    TRY(match_names(classes, folders, labels, &stranger, error));
    int64_t needed = count_by_numbers(folders);
    if (stranger && !(needed > 0 && needed <= classes->count && agrees_with_numbers(classes, true))) {
        string_list_clear(classes);
    }
    return TRAINRT_OK;
}

static trainrt_status add_by_names(string_list *classes, const string_list *folders, int32_t *labels,
                                   trainrt_error *error)
{
    for (int32_t i = 0; i < folders->count; i++) {
        if (labels[i] == DATA_NO_TARGET) {
            labels[i] = classes->count;
            TRY(string_list_add(classes, folders->items[i], error));
        }
    }
    return TRAINRT_OK;
}

static trainrt_status label_folders(const data_origin *origin, const string_list *folders, int32_t *labels,
                                    trainrt_error *error)
{
    const dataset_options *options = origin->context->options;
    string_list *classes = origin->context->class_names;
    int64_t count = size_max(origin->context->report->layout.classes, classes->count);
    const char *stranger;
    TRY(match_names(classes, folders, labels, &stranger, error));
    if (!stranger) {
        return TRAINRT_OK;
    }
    bool orders_as_text = options->orders_classes_as_text || options->is_of_first_release;
    /* Numbers that would leave most classes empty, such as years, are only names. */
    bool may_add = count == 0 || !origin->is_for_testing;
    int64_t largest_count = may_add ? size_max(options->layout.classes, 2 * (count + folders->count)) : count;
    int64_t needed = orders_as_text && may_add ? 0 : count_by_numbers(folders);
    if (needed > 0 && needed <= largest_count &&
        agrees_with_numbers(classes, options->known_class_names != NULL)) {
        match_numbers(folders, labels);
        return extend_by_numbers(classes, size_max(needed, count), error);
    }
    if (count > 0 && needed == 0 && agrees_with_numbers(classes, false) && !orders_as_text) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s/%s is a class with a name, but the data before it only numbers its classes",
                    origin->path, stranger);
    }
    if (!may_add || classes->count < count) {
        return FAIL(error, TRAINRT_INVALID, "%s/%s is a class that the %s does not have", origin->path,
                    stranger, options->is_all_test ? "model or the data before it" : "training data");
    }
    origin->context->report->has_guessed_labels = true;
    return add_by_names(classes, folders, labels, error);
}

trainrt_status classes_label_folders(const data_origin *origin, const string_list *folders, int32_t *labels,
                                     trainrt_error *error)
{
    data_context *context = origin->context;
    sample_layout *layout = &context->report->layout;
    if (context->class_names->count == 0 && context->options->known_class_names) {
        TRY(try_known_classes(context, folders, labels, error));
    }
    TRY(label_folders(origin, folders, labels, error));
    layout->classes = size_max(layout->classes, context->class_names->count);
    return TRAINRT_OK;
}

trainrt_status classes_take_names(const data_origin *origin, const string_list *names, trainrt_error *error)
{
    string_list *classes = origin->context->class_names;
    if (names->count > 0 && names->count >= classes->count && agrees_with_numbers(classes, false)) {
        string_list_clear(classes);
    }
    bool is_first = classes->count == 0;
    for (int32_t i = 0; i < names->count; i++) {
        if (is_first) {
            TRY(string_list_add(classes, names->items[i], error));
        } else if (i >= classes->count || !text_equal(names->items[i], classes->items[i])) {
            return FAIL(error, TRAINRT_INVALID,
                        "class %d of %s is '%s', and in the data before it that is '%s'", i, origin->path,
                        names->items[i], i < classes->count ? classes->items[i] : "absent");
        }
    }
    return TRAINRT_OK;
}

trainrt_status classes_take_count(data_context *context, const char *path, int64_t count,
                                  trainrt_error *error)
{
    string_list *classes = context->class_names;
    int64_t *total = &context->report->layout.classes;
    if (*total > 0 && classes->count > 0 && count > size_max(*total, classes->count)) {
        if (!agrees_with_numbers(classes, false)) {
            return FAIL(error, TRAINRT_INVALID,
                        "%s has the label %" PRId64 ", but the data before it names only %d classes", path,
                        count - 1, classes->count);
        }
        TRY(extend_by_numbers(classes, count, error));
    }
    *total = size_max(*total, count);
    return TRAINRT_OK;
}
