/* The names of the files in a Hugging Face folder that several parts read or write. */
#ifndef MODELS_HUB_FILE_NAMES_H
#define MODELS_HUB_FILE_NAMES_H

#define GENERATION_FILE "generation_config.json"
#define ADAPTER_CONFIG_FILE "adapter_config.json"
#define ADAPTER_WEIGHT_FILE "adapter_model.safetensors"
/* The model's configuration, with the labels of the head that the adapter brings. As config.json it would
 * make transformers look for the base model's weights in the adapter's folder. */
#define ADAPTER_BASE_CONFIG_FILE "base_config.json"

#endif
