/* What a family of models provides. Each has a file in families/, and rows in families/built_in.c. */
#ifndef MODELS_FAMILY_H
#define MODELS_FAMILY_H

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

/* Lists of these apply in order, and end with one that is all zero. */
typedef struct {
    const char *from; /* a part of a name */
    const char *to;
} renaming;

/* How transformers names a family's tensors. Any field may be NULL. */
typedef struct {
    const char *prefix;           /* of all names but the head's; files may leave it out */
    const renaming *stored_names; /* from the graph's */
    const renaming *older_names;  /* from the stored ones */
    const char *embedding;        /* the graph's name of the table that may serve as the head */
    const char *tied_head; /* its other name in a file, and the graph's name of a head that is not tied */
    const char *head_bias; /* the graph's name of a bias that files may hold twice */
    const char *tied_bias; /* its other name in a file */
    bool stores_linear_transposed;
} tensor_naming;

struct module;

struct model_family {
    model_task task;
    uint32_t keys;              /* those that a user may set */
    const char *head;           /* the module that makes the predictions */
    const char *auxiliary_head; /* may be NULL */
    bool fixes_image_size;      /* the shapes of weights depend on it */
    /* Refuses settings that do not go together. May be NULL. */
    trainrt_status (*check)(const model_settings *settings, trainrt_error *error);
    /* Gives the first result of a loss op. */
    trainrt_value (*loss)(struct module root, trainrt_value inputs, trainrt_value targets,
                          const model_settings *settings);
    tensor_naming naming;
};

/* 0 past the last stage. */
static inline int64_t stage_block_count(const model_settings *settings, int stage)
{
    if (stage >= RESNET_STAGES || settings->stage_blocks[stage] == 0) {
        return 0;
    }
    return settings->blocks > 0 ? settings->blocks : settings->stage_blocks[stage];
}

#endif
