/* What the rest of models/ needs from the import of weights. model_load is in models.h. */
#ifndef MODELS_IMPORT_IMPORT_H
#define MODELS_IMPORT_IMPORT_H

#include "models/inventory.h"
#include "models/safetensors/weight_files.h"

/* The form in which `stored` holds a tensor. bitsandbytes turns GPT-2's weights to the graph's order. */
stored_form import_form(const model_tensor *tensor, const stored_tensor *stored);
/* Fails unless the model's files have every tensor that will be loaded, in its shape and as floats or NF4. */
trainrt_status import_check(const model *self, const inventory *tensors, trainrt_error *error);
/* Says which stored tensors are left out, and what becomes of a classifier's head. */
trainrt_status import_explain(const model *self, const inventory *tensors, trainrt_error *error);
/* The value of a scalar of I64, such as a batch norm's count of batches; 0 for NULL or any other tensor. */
trainrt_status import_counter(const stored_tensor *stored, int64_t *count, trainrt_error *error);

#endif
