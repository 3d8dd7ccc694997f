/* Writes a model's config.json. */
#ifndef MODELS_EXPORT_CONFIG_H
#define MODELS_EXPORT_CONFIG_H

#include "models/models.h"

/* Keeps the keys of the configuration that was opened, and updates those that describe the model. */
trainrt_status export_config(const model *self, trainrt_dtype dtype, const char *path, trainrt_error *error);

#endif
