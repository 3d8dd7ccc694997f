/* Writes a LoRA adapter's adapter_config.json. */
#ifndef MODELS_EXPORT_ADAPTER_CONFIG_H
#define MODELS_EXPORT_ADAPTER_CONFIG_H

#include "models/inventory.h"

trainrt_status adapter_write_config(const model *self, const inventory *tensors, const char *folder,
                                    trainrt_error *error);

#endif
