/* What a family of models provides. Each family has a file in families/, and rows in the table in models.c.
 */
#ifndef MODELS_FAMILY_H
#define MODELS_FAMILY_H

#include "models/layers.h"
#include "models/models.h"

enum {
    KEY_LAYERS = 1 << 0,
    KEY_BLOCKS = 1 << 1,
    KEY_WIDTH = 1 << 2,
    KEY_HEADS = 1 << 3,
    KEY_KEY_HEADS = 1 << 4,
    KEY_INNER_WIDTH = 1 << 5,
    KEY_VOCABULARY = 1 << 6,
    KEY_CONTEXT = 1 << 7,
    KEY_IMAGE = 1 << 8,
    KEY_PATCH = 1 << 9,
    KEY_CHANNELS = 1 << 10,
    KEY_CLASSES = 1 << 11,
    KEY_DROPOUT = 1 << 12,
    IMAGE_KEYS = KEY_WIDTH | KEY_IMAGE | KEY_CHANNELS | KEY_CLASSES,
    CLASSIFIER_KEYS = IMAGE_KEYS | KEY_DROPOUT,
    TRANSFORMER_KEYS = KEY_LAYERS | KEY_WIDTH | KEY_HEADS | KEY_INNER_WIDTH | KEY_DROPOUT,
    TOKEN_KEYS = KEY_VOCABULARY | KEY_CONTEXT,
};

/* The limits of settings lie far above real models, and keep products of settings within 64 bits. */
#define MOST_LAYERS 4096
#define MOST_BLOCKS 1024
#define MOST_FEATURES (1 << 20)
#define MOST_LABELS (1 << 30)
#define MOST_POSITIONS (1 << 24)
#define MOST_PARAMETERS (INT64_C(1) << 42)
#define MOST_PIXELS (1 << 16)

struct model_family {
    model_task task;
    uint32_t keys;              /* those that a user may set */
    const char *head;           /* the module that makes the predictions */
    const char *auxiliary_head; /* may be NULL */
    bool fixes_image_size;      /* the shapes of weights depend on it */
    /* Refuses settings that do not go together. May be NULL. */
    trainrt_status (*check)(const model_settings *settings, trainrt_error *error);
    /* Gives the first result of a loss op. */
    value (*loss)(module root, value inputs, value targets, const model_settings *settings);
};

extern const model_family alexnet_family;
extern const model_family bert_family;
extern const model_family densenet_family;
extern const model_family gpt2_family;
extern const model_family gru_family;
extern const model_family inception_family;
extern const model_family llama_family;
extern const model_family lstm_family;
extern const model_family mlp_family;
extern const model_family resnet_family;
extern const model_family rnn_family;
extern const model_family small_image_resnet_family;
extern const model_family unet_family;
extern const model_family vgg16_family;
extern const model_family vit_family;

/* The channels that a stage of a residual network gives. */
int64_t resnet_stage_channels(const model_settings *settings, int stage);
/* 0 past the last stage. */
int64_t stage_block_count(const model_settings *settings, int stage);

#endif
