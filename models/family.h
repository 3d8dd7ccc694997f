/* What a family of models provides. Each family has a file of its own, and rows in the table in models.c. */
#ifndef MODELS_FAMILY_H
#define MODELS_FAMILY_H

#include "models/layers.h"
#include "models/models.h"

enum {
    KEY_LAYERS = 1 << 0,
    KEY_BLOCKS = 1 << 1,
    KEY_WIDTH = 1 << 2,
    KEY_HEADS = 1 << 3,
    KEY_VOCABULARY = 1 << 4,
    KEY_CONTEXT = 1 << 5,
    KEY_IMAGE = 1 << 6,
    KEY_CHANNELS = 1 << 7,
    KEY_CLASSES = 1 << 8,
    KEY_DROPOUT = 1 << 9,
    CLASSIFIER_KEYS = KEY_WIDTH | KEY_IMAGE | KEY_CHANNELS | KEY_CLASSES | KEY_DROPOUT,
};

struct model_family {
    bool reads_tokens;
    uint32_t keys; /* those that a user may set */
    /* Refuses settings that do not go together. May be NULL. */
    trainrt_status (*check)(const model_settings *settings, int64_t sequence, trainrt_error *error);
    /* Gives the first result of a loss op. */
    value (*loss)(module root, value inputs, value targets, const model_settings *settings);
};

extern const model_family mlp_family;
extern const model_family vgg16_family;
extern const model_family small_image_resnet_family;
extern const model_family basic_resnet_family;
extern const model_family bottleneck_resnet_family;
extern const model_family gpt2_family;

#endif
