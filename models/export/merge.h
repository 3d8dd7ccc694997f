/* Merges an adapter into a weight, a piece at a time. */
#ifndef MODELS_EXPORT_MERGE_H
#define MODELS_EXPORT_MERGE_H

#include "models/safetensors/pieces.h"

/* `values` holds the piece of the weight, in the graph's order. `spare` is two pieces long. */
trainrt_status merge_adapter(const model *self, trainrt_trainer *trainer, const model_tensor *weight,
                             piece part, float *values, float *spare, trainrt_error *error);
/* The same for the rows that replace some of a table's. */
trainrt_status merge_token_rows(const model *self, trainrt_trainer *trainer, const model_tensor *table,
                                piece part, float *values, trainrt_error *error);

#endif
