/* Adds a LoRA update into its weight, a piece at a time. */
#ifndef MODELS_HUB_MERGE_H
#define MODELS_HUB_MERGE_H

#include "models/hub/pieces.h"

/* `values` holds the piece of the weight, in the graph's order. `spare` is two pieces long. */
trainrt_status merge_adapter(const model *self, trainrt_trainer *trainer, const model_tensor *weight,
                             piece part, float *values, float *spare, trainrt_error *error);

#endif
