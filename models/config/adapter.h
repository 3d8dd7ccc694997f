/* The configuration of a PEFT LoRA adapter. */
#ifndef MODELS_CONFIG_ADAPTER_H
#define MODELS_CONFIG_ADAPTER_H

#include "models/hub/file_names.h"
#include "models/opened.h"

/* Both last as long as the adapter's configuration, and are NULL where it has none. */
typedef struct {
    const char *name;
    const char *revision;
} adapter_base;

/* Sets the adapter's configuration, rank, scale and dropout. */
trainrt_status adapter_read_config(const char *folder, opened_model *opened, adapter_base *base,
                                   trainrt_error *error);
/* Once the base is open and the adapter's tensors are listed: checks the settings that depend on them, and
 * takes the vocabulary and the rows of tokens that the adapter brings. */
trainrt_status adapter_fit_base(model *self, trainrt_error *error);

#endif
