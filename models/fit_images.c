/* Fits a model that reads images to the size and the classes of a data set. */
#include <inttypes.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "models/classes.h"
#include "models/config/config.h"
#include "models/family.h"
#include "models/opened.h"

static trainrt_status check_weights(const model *self, int64_t height, int64_t width, int64_t channels,
                                    trainrt_error *error)
{
    const model_settings *settings = &self->settings;
    model_report report = model_describe(self);
    if (report.has_weights && settings->channels != channels) {
        return FAIL(error, TRAINRT_INVALID,
                    "the weights of %s are for images of %" PRId64 " channels, and the data has %" PRId64,
                    self->name, settings->channels, channels);
    }
    if (report.fixes_image_size && (settings->image_height != height || settings->image_width != width)) {
        return FAIL(error, TRAINRT_INVALID,
                    "the weights of %s are for images of %" PRId64 " x %" PRId64
                    ", and the data's are %" PRId64 " x %" PRId64 "; resize them",
                    self->name, settings->image_height, settings->image_width, height, width);
    }
    return TRAINRT_OK;
}

trainrt_status model_fit_images(model *self, int64_t height, int64_t width, int64_t channels, int64_t classes,
                                trainrt_error *error)
{
    model_settings *settings = &self->settings;
    TRY(check_weights(self, height, width, channels, error));
    if ((self->chosen_keys & KEY_IMAGE) &&
        (settings->image_height != height || settings->image_width != width)) {
        return FAIL(error, TRAINRT_INVALID,
                    "image=%" PRId64 " does not suit the data, whose images are %" PRId64 " x %" PRId64,
                    settings->image_height, height, width);
    }
    if ((self->chosen_keys & KEY_CHANNELS) && settings->channels != channels) {
        return FAIL(error, TRAINRT_INVALID, "channels=%" PRId64 " does not suit the data, which has %" PRId64,
                    settings->channels, channels);
    }
    if (!(self->chosen_keys & KEY_CLASSES)) {
        settings->classes = classes;
    } else if (settings->classes < classes) {
        return FAIL(error, TRAINRT_INVALID, "classes=%" PRId64 " is too few for the data, which has %" PRId64,
                    settings->classes, classes);
    }
    settings->image_height = height;
    settings->image_width = width;
    settings->channels = channels;
    return TRAINRT_OK;
}

/* Sets `head_rows` if the stored head has a row for each of the data's classes. `rows` is an empty object. */
static trainrt_status find_head_rows(opened_model *opened, json_t *rows, trainrt_error *error)
{
    int64_t named = (int64_t)json_object_size(json_object_get(opened->config, "id2label"));
    for (int64_t row = 0; row < size_min(opened->stored_classes, named); row++) {
        const char *label = config_label(opened->config, row);
        if (label && json_object_set_new(rows, label, json_integer(row)) != 0) {
            return FAIL_OUT_OF_MEMORY(error);
        }
    }
    const string_list *names = &opened->class_names;
    for (int32_t i = 0; i < names->count; i++) {
        if (!json_object_get(rows, names->items[i])) {
            return TRAINRT_OK;
        }
    }
    opened->head_rows = NEW_ARRAY(int64_t, names->count);
    if (!opened->head_rows) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t i = 0; i < names->count; i++) {
        opened->head_rows[i] = json_integer_value(json_object_get(rows, names->items[i]));
    }
    return TRAINRT_OK;
}

/* Classes that are not the model's by name may be by number. A head whose classes have no names stays too. */
static trainrt_status compare_classes(model *self, trainrt_error *error)
{
    opened_model *opened = self->opened;
    if (opened->class_names.count == self->settings.classes) {
        json_t *rows = json_object();
        trainrt_status status = rows ? find_head_rows(opened, rows, error) : FAIL_OUT_OF_MEMORY(error);
        json_decref(rows);
        if (status != TRAINRT_OK || opened->head_rows) {
            return status;
        }
    }
    bool has_names = false;
    bool is_numbered = true;
    for (int32_t i = 0; i < opened->class_names.count; i++) {
        const char *name = opened->class_names.items[i];
        const char *label = config_label(opened->config, i);
        has_names |= label && !class_name_is_placeholder(label, i) &&
                     (!class_name_is_number(label) || class_name_is_other_number(label, i));
        is_numbered &= class_name_is_number(name) && !class_name_is_other_number(name, i) &&
                       !(label && class_name_is_other_number(label, i));
    }
    const char *first_label = config_label(opened->config, 0);
    bool is_imagenet = first_label && classes_are_imagenet((const char *const *)opened->class_names.items,
                                                           opened->class_names.count, first_label);
    if (opened->stored_classes == self->settings.classes && (is_numbered || is_imagenet)) {
        string_list_clear(&opened->class_names);
    } else {
        opened->has_other_classes = has_names;
    }
    return TRAINRT_OK;
}

trainrt_status model_fit_classes(model *self, const char *const *names, int64_t count, trainrt_error *error)
{
    REQUIRE_ARGUMENT(self->opened, error);
    opened_model *opened = self->opened;
    if (count > self->settings.classes) {
        return FAIL(error, TRAINRT_INVALID, "the data names %" PRId64 " classes, and the model has %" PRId64,
                    count, self->settings.classes);
    }
    string_list_clear(&opened->class_names);
    memory_free(opened->head_rows);
    opened->head_rows = NULL;
    opened->has_other_classes = false;
    for (int64_t i = 0; i < count; i++) {
        TRY(string_list_add(&opened->class_names, names[i], error));
    }
    return count > 0 && opened->stored_classes > 0 ? compare_classes(self, error) : TRAINRT_OK;
}
