/* Reads `id2label` from a model's configuration. */
#include "cli/labels.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/out_folder.h"

trainrt_status labels_read(const model *network, label_list *labels, trainrt_error *error)
{
    const char *folder = model_describe(network).folder;
    path_text path = path_join(folder, ADAPTER_BASE_FILE);
    if (!path_exists(path.text)) {
        path = path_join(folder, "config.json");
    }
    int64_t count = network->settings.classes;
    /* A configuration that cannot be read here names no classes, which the caller reports. */
    *labels = (label_list){NEW_ARRAY(const char *, count), count, json_load_file(path.text, 0, NULL)};
    if (!labels->names) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    const json_t *by_id = json_object_get(labels->config, "id2label");
    for (int64_t id = 0; id < count; id++) {
        char key[24];
        snprintf(key, sizeof key, "%" PRId64, id);
        const char *name = json_string_value(json_object_get(by_id, key));
        labels->names[id] = name ? name : "";
    }
    return TRAINRT_OK;
}

static bool is_label(const label_list *labels, const char *name, int64_t likely_id)
{
    for (int64_t i = 0; i < labels->count; i++) {
        if (text_equal(labels->names[(likely_id + i) % labels->count], name)) {
            return true;
        }
    }
    return false;
}

const char *labels_find_stranger(const label_list *labels, const char *const *names)
{
    for (int64_t id = 0; id < labels->count; id++) {
        if (!is_label(labels, names[id], id)) {
            return names[id];
        }
    }
    return NULL;
}

void labels_release(label_list *labels)
{
    memory_free(labels->names);
    json_decref(labels->config);
}
