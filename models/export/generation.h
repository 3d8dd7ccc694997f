/* The tokens at which transformers stops an exported model's answer. */
#ifndef MODELS_EXPORT_GENERATION_H
#define MODELS_EXPORT_GENERATION_H

#include "models/config/config.h"

/* Adds the stop tokens that the data taught to a configuration's "eos_token_id", after those that it has.
 * Gives the first that was missing, or -1. */
int32_t generation_add_stop_tokens(const model *self, config file);
/* Carries the model's generation_config.json into `folder` with those tokens, or makes one for them. */
trainrt_status generation_export(const model *self, const char *folder, bool is_adapter,
                                 trainrt_error *error);

#endif
