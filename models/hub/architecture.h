/* How transformers describes and names the models of a family. */
#ifndef MODELS_HUB_ARCHITECTURE_H
#define MODELS_HUB_ARCHITECTURE_H

#include "models/hub/config.h"

/* Lists of these apply in order, and end with one that is all zero. */
typedef struct {
    const char *from; /* a part of a name */
    const char *to;
} renaming;

typedef struct {
    const char *model_type;
    const char *class_name;
    /* A pattern of the classes whose weights it can train: that one, and those with no head of another task.
     */
    const char *trained_classes;
    const model_family *family; /* NULL: the configuration names a built-in model */
    void (*fields)(config file, model_settings *settings);
    const char *prefix;           /* of all names but the head's; files may leave it out */
    const renaming *stored_names; /* from the graph's; may be NULL, as may the rest */
    const renaming *older_names;  /* from the stored ones */
    const char *embedding;        /* the graph's name of the table that may serve as the head */
    const char *tied_head; /* its other name in a file, and the graph's name of a head that is not tied */
    const char *head_bias; /* the graph's name of a bias that files may hold twice */
    const char *tied_bias; /* its other name in a file */
    bool stores_linear_transposed;
} hub_architecture;

/* What a built-in model is exported as. */
const hub_architecture *architecture_for_family(const model_family *family);
bool architecture_has_class(const hub_architecture *architecture, const char *class_name);
/* Sets the model's family, settings and architecture from its configuration. */
trainrt_status architecture_read(model *self, trainrt_error *error);

void bert_fields(config file, model_settings *settings);
void gpt2_fields(config file, model_settings *settings);
void llama_fields(config file, model_settings *settings);
void mistral_fields(config file, model_settings *settings);
void qwen2_fields(config file, model_settings *settings);
void qwen3_fields(config file, model_settings *settings);
void resnet_fields(config file, model_settings *settings);
void vit_fields(config file, model_settings *settings);
/* For the models that transformers lacks. It starts from the settings of the built-in one. */
void native_fields(config file, model_settings *settings);

#endif
