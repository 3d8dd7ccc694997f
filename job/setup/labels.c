/* Reads `id2label` from a model's configuration, and compares it with the classes of the data. */
#include "job/setup/labels.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"
#include "job/files/out_folder.h"
#include "models/classes.h"
#include "models/hub/document.h"

trainrt_status labels_read(const model *network, label_list *labels, trainrt_error *error)
{
    const char *folder = model_describe(network).folder;
    path_text path = path_join(folder, ADAPTER_BASE_FILE);
    if (!path_exists(path.text)) {
        path = path_join(folder, "config.json");
    }
    int64_t count = network->settings.classes;
    *labels = (label_list){.names = NEW_ARRAY(const char *, count), .count = count};
    if (!labels->names) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    TRY(path_exists(path.text) ? document_load(path.text, &labels->config, error) : TRAINRT_OK);
    const json_t *by_id = json_object_get(labels->config, "id2label");
    for (int64_t id = 0; id < count; id++) {
        char key[24];
        snprintf(key, sizeof key, "%" PRId64, id);
        const char *name = json_string_value(json_object_get(by_id, key));
        labels->names[id] = name ? name : "";
    }
    return TRAINRT_OK;
}

bool labels_are_renumbered(const label_list *labels)
{
    for (int64_t id = 0; id < labels->count; id++) {
        if (class_name_is_other_number(labels->names[id], id)) {
            return true;
        }
    }
    return false;
}

void labels_release(label_list *labels)
{
    memory_free(labels->names);
    json_decref(labels->config);
}

/* The first of the data's classes that the model has under another name, or -1. */
static int64_t find_mismatch(const label_list *labels, const dataset_report *data)
{
    if (classes_are_imagenet(data->class_names, labels->count, labels->names[0])) {
        return -1;
    }
    for (int64_t id = 0; id < labels->count; id++) {
        const char *label = labels->names[id];
        bool is_unnamed = label[0] == '\0' || class_name_is_placeholder(label, id);
        if (!text_equal(label, data->class_names[id]) && (!is_unnamed || data->has_guessed_labels)) {
            return id;
        }
    }
    return -1;
}

/* A head that is only evaluated must stay as it is: the data may lack some of its classes, but add none. */
static trainrt_status check_classes(const model *network, const dataset_report *data,
                                    const label_list *labels, trainrt_error *error)
{
    int64_t classes = network->settings.classes;
    bool has_other_count =
        data->class_names ? data->layout.classes != classes : data->layout.classes > classes;
    if (has_other_count) {
        return FAIL(error, TRAINRT_INVALID,
                    "%s has %" PRId64 " classes, and the data's %" PRId64
                    " are not among them; train it on them first",
                    network->name, classes, data->layout.classes);
    }
    int64_t id = data->class_names ? find_mismatch(labels, data) : -1;
    if (id >= 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "the data's classes are not those of %s: its class %" PRId64
                    " is '%s', where the data has '%s'; name the classes as its id2label does or by their "
                    "numbers there, or train it on them first",
                    network->name, id, labels->names[id][0] ? labels->names[id] : "unnamed",
                    data->class_names[id]);
    }
    return TRAINRT_OK;
}

trainrt_status labels_fit_model(model *network, const dataset_report *data, const label_list *kept_labels,
                                trainrt_error *error)
{
    const sample_layout *layout = &data->layout;
    if (layout->kind == DATA_TOKENS) {
        return TRAINRT_OK;
    }
    if (kept_labels) {
        TRY(check_classes(network, data, kept_labels, error));
    }
    int64_t classes = kept_labels ? network->settings.classes : layout->classes;
    TRY(model_fit_images(network, layout->height, layout->width, layout->channels, classes, error));
    return data->class_names && !kept_labels ? model_fit_classes(network, data->class_names, classes, error)
                                             : TRAINRT_OK;
}
