/* How transformers describes the models of a family. */
#ifndef MODELS_CONFIG_ARCHITECTURE_H
#define MODELS_CONFIG_ARCHITECTURE_H

#include "models/config/config.h"

typedef struct hub_architecture {
    const char *model_type;
    const char *class_name;
    /* A pattern of the classes whose weights it can train: its own, and those without another task's head. */
    const char *trained_classes;
    const model_family *family; /* NULL: the configuration names a built-in model */
    void (*fields)(config file, model_settings *settings);
} hub_architecture;

/* That of its configuration, or else what a built-in model is exported as. */
const hub_architecture *architecture_of(const model *self);
bool architecture_has_class(const hub_architecture *architecture, const char *class_name);
/* Sets the model's family, settings and architecture from its configuration. */
trainrt_status architecture_read(model *self, trainrt_error *error);

/* Refuses every quantisation but bitsandbytes' NF4. */
void quantization_check(config file);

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
