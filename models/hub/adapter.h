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

/* Sets the adapter's configuration, rank, scale and dropout. `*base_name` lasts as long as they do. */
trainrt_status adapter_read_config(const char *folder, model_extras *extras, const char **base_name,
                                   trainrt_error *error);
trainrt_status adapter_write_config(const model *self, const inventory *tensors, const char *folder,
                                    trainrt_error *error);

#endif
