/* The configuration of a PEFT LoRA adapter. */
#ifndef MODELS_HUB_ADAPTER_H
#define MODELS_HUB_ADAPTER_H

#include "models/extras.h"
#include "models/inventory.h"

#define ADAPTER_CONFIG_FILE "adapter_config.json"
#define ADAPTER_WEIGHT_FILE "adapter_model.safetensors"
/* The model's configuration, with the labels of the head that the adapter brings. As config.json it would
 * make transformers look for the base model's weights in the adapter's folder. */
#define ADAPTER_BASE_CONFIG_FILE "base_config.json"

/* Both last as long as the adapter's configuration, and are NULL where it has none. */
typedef struct {
    const char *name;
    const char *revision;
} adapter_base;

/* Sets the adapter's configuration, rank, scale and dropout. */
trainrt_status adapter_read_config(const char *folder, model_extras *extras, adapter_base *base,
                                   trainrt_error *error);
/* Once the base is open and the adapter's tensors are listed: checks the settings that depend on them, and
 * takes the vocabulary and the rows of tokens that the adapter brings. */
trainrt_status adapter_fit_base(model *self, trainrt_error *error);

/* Whether a tensor of the graph lies in one of the "modules_to_save", which PEFT trains whole. Both are false
 * for a model that is no adapter. */
bool adapter_saves_module(const model *self, const char *name);
/* Whether PEFT keeps the head tied to an embedding that is among them. */
bool adapter_ensures_tying(const model *self);

trainrt_status adapter_write_config(const model *self, const inventory *tensors, const char *folder,
                                    trainrt_error *error);

#endif
