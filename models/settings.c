/* The keys by which a model's settings are read and changed. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "models/family.h"

#define FIELD(name) offsetof(model_settings, name)

/* A key with a largest value is a count from 1 up to that, and one without is a probability. The limits lie
 * far above real models, and keep products of settings within 64 bits. */
typedef struct {
    const char *name;
    uint32_t bit;
    size_t offset;
    int64_t largest;
    const char *summary;
} setting_key;

static const setting_key keys[] = {
    {"layers", KEY_LAYERS, FIELD(layers), 4096, "transformer blocks, or hidden layers"},
    {"blocks", KEY_BLOCKS, FIELD(blocks), 1024,
     "residual blocks in every stage, in place of the model's own"},
    {"width", KEY_WIDTH, FIELD(width), 1 << 20, "features of a layer, or channels of the first stage"},
    {"heads", KEY_HEADS, FIELD(heads), 1 << 20, "attention heads, which must divide the width"},
    {"vocab", KEY_VOCABULARY, FIELD(vocabulary), 1 << 30, "different tokens; text read as bytes needs 256"},
    {"context", KEY_CONTEXT, FIELD(context), 1 << 24, "positions, and so the longest sequence"},
    {"image", KEY_IMAGE, FIELD(image_height), 1 << 16, "pixels along each side of an image"},
    {"channels", KEY_CHANNELS, FIELD(channels), 1 << 16, "channels of an image"},
    {"classes", KEY_CLASSES, FIELD(classes), 1 << 30, "different labels"},
    {"dropout", KEY_DROPOUT, FIELD(dropout), 0, "the probability of dropping an activation"},
};

/* Of those that apply to the model, if there is one; NULL past the last. */
static const setting_key *key_at(const model *self, int32_t index)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if ((!self || (self->family->keys & keys[i].bit)) && index-- == 0) {
            return &keys[i];
        }
    }
    return NULL;
}

bool model_setting_at(const model *self, int32_t index, model_setting_report *report)
{
    const setting_key *key = key_at(self, index);
    if (!key) {
        return false;
    }
    *report = (model_setting_report){.key = key->name, .summary = key->summary};
    if (self) {
        const void *field = (const char *)&self->settings + key->offset;
        bool is_count = key->largest > 0;
        report->value = is_count ? (double)*(const int64_t *)field : *(const double *)field;
        report->has_value = !is_count || report->value > 0;
    }
    return true;
}

static trainrt_status set_key(model *self, const setting_key *key, const char *text, trainrt_error *error)
{
    char *end;
    double number = strtod(text, &end);
    bool is_number = end != text && *end == '\0';
    void *field = (char *)&self->settings + key->offset;
    if (key->largest == 0) {
        if (!is_number || !(number >= 0 && number < 1)) {
            return FAIL(error, TRAINRT_INVALID, "%s must be at least 0 and below 1, not '%s'", key->name,
                        text);
        }
        *(double *)field = number;
    } else {
        if (!is_number || number != floor(number) || number < 1 || number > (double)key->largest) {
            return FAIL(error, TRAINRT_INVALID, "%s must be a whole number from 1 to %" PRId64 ", not '%s'",
                        key->name, key->largest, text);
        }
        *(int64_t *)field = (int64_t)number;
    }
    if (key->bit == KEY_IMAGE) {
        self->settings.image_width = self->settings.image_height;
    }
    self->chosen_keys |= key->bit;
    return TRAINRT_OK;
}

trainrt_status model_set(model *self, const char *assignment, trainrt_error *error)
{
    size_t length = strcspn(assignment, "=");
    if (assignment[length] != '=') {
        return FAIL(error, TRAINRT_INVALID, "'%s' is not of the form KEY=VALUE, such as width=256",
                    assignment);
    }
    char known[256] = "";
    const setting_key *key;
    for (int32_t index = 0; (key = key_at(self, index)); index++) {
        if (strlen(key->name) == length && strncmp(key->name, assignment, length) == 0) {
            return set_key(self, key, assignment + length + 1, error);
        }
        text_append_item(known, sizeof known, key->name);
    }
    return FAIL(error, TRAINRT_INVALID, "%s has no setting '%.*s'; it has %s", self->name, (int)length,
                assignment, known);
}

trainrt_status model_fit_images(model *self, int64_t height, int64_t width, int64_t channels, int64_t classes,
                                trainrt_error *error)
{
    model_settings *settings = &self->settings;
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
