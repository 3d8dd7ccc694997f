/* The keys by which a model's settings are read and changed. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "models/family.h"
#include "models/opened.h"

#define FIELD(name) offsetof(model_settings, name)

/* A key with a largest value is a count from 1 up to that, and one without is a probability. */
typedef struct {
    const char *name;
    uint32_t bit;
    size_t offset;
    int64_t largest;
    const char *summary;
} setting_key;

static const setting_key keys[] = {
    {"layers", KEY_LAYERS, FIELD(layers), MOST_LAYERS,
     "transformer blocks, hidden layers, or a U-Net's halvings"},
    {"blocks", KEY_BLOCKS, FIELD(blocks), MOST_BLOCKS, "blocks in every stage, in place of the model's own"},
    {"width", KEY_WIDTH, FIELD(width), MOST_FEATURES, "features of a layer, or channels of the first stage"},
    {"heads", KEY_HEADS, FIELD(heads), MOST_FEATURES, "attention heads, which must divide the width"},
    {"vocab", KEY_VOCABULARY, FIELD(vocabulary), MOST_LABELS,
     "different tokens; text read as bytes needs 256"},
    {"context", KEY_CONTEXT, FIELD(context), MOST_POSITIONS, "positions, and so the longest sequence"},
    {"kv_heads", KEY_KEY_HEADS, FIELD(key_heads), MOST_FEATURES,
     "heads of keys and values; unless set, it follows the heads"},
    {"inner", KEY_INNER_WIDTH, FIELD(inner_width), MOST_FEATURES,
     "features of the feed-forward layers; unless set, it follows the width"},
    {"image", KEY_IMAGE, FIELD(image_height), MOST_PIXELS, "pixels along each side of an image"},
    {"patch", KEY_PATCH, FIELD(patch), MOST_PIXELS, "pixels along each side of a patch"},
    {"channels", KEY_CHANNELS, FIELD(channels), MOST_PIXELS, "channels of an image"},
    {"classes", KEY_CLASSES, FIELD(classes), MOST_LABELS, "different labels"},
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

static trainrt_status parse_into(model_settings *settings, const setting_key *key, const char *text,
                                 trainrt_error *error)
{
    char *end;
    double number = strtod(text, &end);
    bool is_number = end != text && *end == '\0';
    void *field = (char *)settings + key->offset;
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
    return TRAINRT_OK;
}

/* Keeps the proportions of the model that the user has not chosen. */
static void follow_change(model *self, uint32_t changed_key, const model_settings *before)
{
    model_settings *now = &self->settings;
    if (changed_key & (KEY_WIDTH | KEY_HEADS)) {
        now->head_features = 0;
        memset(now->stage_channels, 0, sizeof now->stage_channels);
    }
    if (changed_key == KEY_WIDTH && !(self->chosen_keys & KEY_INNER_WIDTH)) {
        now->inner_width = size_divide_up(before->inner_width * now->width, before->width);
        now->inner_width = size_min(now->inner_width, MOST_FEATURES);
    }
    if (changed_key == KEY_HEADS && before->key_heads > 0 && !(self->chosen_keys & KEY_KEY_HEADS)) {
        int64_t group = size_max(before->heads / before->key_heads, 1);
        now->key_heads = now->heads % group == 0 ? now->heads / group : 1;
    }
    if (changed_key == KEY_VOCABULARY) {
        now->mask_id = now->vocabulary - 1;
        now->has_padding = false;
    }
    if (changed_key == KEY_IMAGE) {
        now->image_width = now->image_height;
    }
    if (changed_key == KEY_DROPOUT) {
        now->attention_dropout = now->embedding_dropout = now->dropout;
        if (self->opened && now->dropout == 0) {
            self->opened->lora_dropout = 0;
        }
    }
}

static bool is_fixed_by_weights(const model *self, const setting_key *key)
{
    uint32_t free_keys = KEY_DROPOUT | KEY_CLASSES | (self->family->fixes_image_size ? 0 : KEY_IMAGE);
    return model_describe(self).has_weights && !(key->bit & free_keys);
}

static trainrt_status set_key(model *self, const setting_key *key, const char *text, trainrt_error *error)
{
    if (is_fixed_by_weights(self, key)) {
        return FAIL(error, TRAINRT_INVALID,
                    "the weights of %s fix its %s; name its config.json alone to change that and start "
                    "without weights",
                    self->name, key->name);
    }
    model_settings before = self->settings;
    TRY(parse_into(&self->settings, key, text, error));
    follow_change(self, key->bit, &before);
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
