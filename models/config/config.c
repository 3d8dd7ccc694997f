/* Reads and writes the fields of a config.json. */
#include "models/config/config.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "base/unicode.h"
#include "models/family.h"
#include "models/hub/document.h"

#define USUAL_CLASSES 2

/* The first name of each is the one that is written. */
static const struct {
    const char *name;
    model_activation activation;
} activations[] = {
    {"gelu", ACTIVATION_GELU},           {"gelu_python", ACTIVATION_GELU},
    {"gelu_new", ACTIVATION_GELU_TANH},  {"gelu_pytorch_tanh", ACTIVATION_GELU_TANH},
    {"gelu_fast", ACTIVATION_GELU_TANH}, {"relu", ACTIVATION_RELU},
    {"silu", ACTIVATION_SILU},           {"swish", ACTIVATION_SILU},
};

void config_fail(config file, const char *format, ...)
{
    if (file.error->status == TRAINRT_OK) {
        va_list arguments;
        va_start(arguments, format);
        error_set_list(file.error, TRAINRT_INVALID, format, arguments);
        va_end(arguments);
    }
}

json_t *config_get(config file, const char *key)
{
    json_t *found = json_object_get(file.object, key);
    return json_is_null(found) ? NULL : found;
}

void config_put(config file, const char *key, json_t *content)
{
    if (json_object_set_new(file.object, key, content) != 0 && file.error->status == TRAINRT_OK) {
        (void)FAIL_OUT_OF_MEMORY(file.error);
    }
}

typedef struct {
    char text[128];
} shown_value;

static shown_value show(const json_t *found)
{
    shown_value shown = {0};
    const char *special = json_string_value(json_object_get(found, JSON_SPECIAL_FLOAT_KEY));
    if (special) {
        text_append(shown.text, sizeof shown.text, "%s", special);
        return shown;
    }
    byte_list text = {0};
    bool fits = json_write_tree(&text, found, JSON_REAL_PRECISION(15), NULL) == TRAINRT_OK &&
                (size_t)text.count < sizeof shown.text;
    text_append(shown.text, sizeof shown.text, "%s", fits ? text.items : "set");
    memory_free(text.items);
    return shown;
}

static int64_t read_whole(config file, const char *key, const json_t *found, int64_t smallest,
                          int64_t largest)
{
    double number = json_number_value(found);
    if (!json_is_number(found) || number != floor(number) || number < (double)smallest ||
        number > (double)largest) {
        config_fail(file, "\"%s\" is %s, but must be a whole number from %" PRId64 " to %" PRId64, key,
                    show(found).text, smallest, largest);
        return smallest;
    }
    return (int64_t)number;
}

void config_count(config file, const char *key, int64_t *field, int64_t usual, int64_t largest)
{
    const json_t *found = config_get(file, key);
    if (!file.is_writing) {
        *field = found ? read_whole(file, key, found, 1, largest) : usual;
    } else if (*field > 0) {
        config_put(file, key, json_integer(*field));
    } else {
        json_object_del(file.object, key);
    }
}

void config_index(config file, const char *key, int64_t *field, int64_t usual, int64_t largest)
{
    const json_t *found = config_get(file, key);
    if (file.is_writing) {
        config_put(file, key, json_integer(*field));
    } else {
        *field = found ? read_whole(file, key, found, 0, largest) : usual;
    }
}

static json_t *list_of_counts(const int64_t *fields, int32_t most)
{
    json_t *list = json_array();
    for (int32_t i = 0; i < most && fields[i] > 0; i++) {
        if (json_array_append_new(list, json_integer(fields[i])) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

void config_counts(config file, const char *key, int64_t *fields, int32_t most, int64_t largest)
{
    const json_t *found = config_get(file, key);
    size_t count = json_array_size(found);
    if (file.is_writing) {
        config_put(file, key, list_of_counts(fields, most));
    } else if (found && (count == 0 || count > (size_t)most)) {
        config_fail(file, "\"%s\" is %s, but must be a list of 1 to %d numbers", key, show(found).text, most);
    } else if (found) {
        for (size_t i = 0; i < (size_t)most; i++) {
            fields[i] = i < count ? read_whole(file, key, json_array_get(found, i), 1, largest) : 0;
        }
    }
}

/* NaN for what is no number. */
static void config_real(config file, const char *key, double *field, double usual)
{
    const json_t *found = config_get(file, key);
    if (file.is_writing) {
        config_put(file, key, json_real(*field));
    } else if (found) {
        *field = json_is_number(found) ? json_number_value(found) : NAN;
    } else {
        *field = usual;
    }
}

void config_positive(config file, const char *key, double *field, double usual)
{
    config_real(file, key, field, usual);
    if (!(*field > 0)) {
        const json_t *found = config_get(file, key);
        config_fail(file, "\"%s\" is %s, but must be a finite number above 0", key,
                    found ? show(found).text : "missing");
    }
}

void config_probability(config file, const char *key, double *field, double usual)
{
    config_real(file, key, field, usual);
    if (!(*field >= 0 && *field < 1)) {
        config_fail(file, "\"%s\" is %s, but must be at least 0 and below 1", key,
                    show(config_get(file, key)).text);
    }
}

void config_flag(config file, const char *key, bool *field, bool usual)
{
    const json_t *found = config_get(file, key);
    if (file.is_writing) {
        config_put(file, key, json_boolean(*field));
    } else if (found && !json_is_boolean(found)) {
        config_fail(file, "\"%s\" is %s, but must be true or false", key, show(found).text);
    } else {
        *field = found ? json_is_true(found) : usual;
    }
}

const char *config_text(config file, const char *key, const char *usual)
{
    const json_t *found = config_get(file, key);
    if (found && !json_is_string(found)) {
        config_fail(file, "\"%s\" is %s, but must be a string", key, show(found).text);
    }
    return json_is_string(found) ? json_string_value(found) : usual;
}

void config_activation(config file, const char *key, model_activation *field, model_activation usual)
{
    const char *name = config_text(file, key, NULL);
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        if (name && text_equal(activations[i].name, name)) {
            *field = activations[i].activation;
            return;
        }
        if (!name && file.is_writing && activations[i].activation == *field) {
            config_put(file, key, json_string(activations[i].name));
            return;
        }
    }
    *field = usual;
    config_refuse(file, key);
}

void config_refuse(config file, const char *key)
{
    const json_t *found = config_get(file, key);
    if (found) {
        config_fail(file, "\"%s\" is %s, which trainrt does not implement", key, show(found).text);
    }
}

void config_require_flag(config file, const char *key, bool implemented)
{
    const json_t *found = config_get(file, key);
    if (!json_is_boolean(found) || json_is_true(found) != implemented) {
        config_refuse(file, key);
    }
}

void config_require_text(config file, const char *key, const char *implemented)
{
    if (!text_equal(config_text(file, key, implemented), implemented)) {
        config_refuse(file, key);
    }
}

void config_require_empty(config file, const char *key)
{
    const json_t *found = config_get(file, key);
    if (json_is_true(found) || json_number_value(found) != 0 ||
        json_string_length(found) + json_object_size(found) + json_array_size(found) > 0) {
        config_refuse(file, key);
    }
}

/* PyTorch counts a negative id from the end. An id beyond the vocabulary is never looked up. */
void config_padding(config file, model_settings *settings, int64_t usual)
{
    static const char key[] = "pad_token_id";
    const json_t *found = config_get(file, key);
    if (file.is_writing) {
        return;
    }
    int64_t id = found ? read_whole(file, key, found, -MOST_LABELS, MOST_LABELS) : usual;
    settings->padding_id = id < 0 ? settings->vocabulary + id : id;
    settings->has_padding = (found || (usual >= 0 && !json_object_get(file.object, key))) &&
                            settings->padding_id >= 0 && settings->padding_id < settings->vocabulary;
}

void config_classes(config file, int64_t *classes)
{
    if (!file.is_writing) {
        int64_t named = (int64_t)json_object_size(config_get(file, "id2label"));
        config_count(file, "num_labels", classes, named > 0 ? named : USUAL_CLASSES, MOST_LABELS);
        config_require_text(file, "problem_type", "single_label_classification");
    }
}

const char *config_label(const json_t *object, int64_t index)
{
    char key[24];
    snprintf(key, sizeof key, "%" PRId64, index);
    return json_string_value(json_object_get(json_object_get(object, "id2label"), key));
}

bool config_is_text(const char *text)
{
    return utf8_valid_bytes(span_of_text(text)) == (int64_t)strlen(text);
}
