/* How a trainer holds a model's frozen weights: in which dtype, and whether in the model's own files. */
#ifndef MODELS_GRAPH_STORAGE_H
#define MODELS_GRAPH_STORAGE_H

#include "models/inventory.h"

/* Sets the `dtype` and `is_in_file` of a frozen parameter, whose other fields are filled. `is_linear` is for
 * the weight of a linear layer. */
void storage_choose(const model *network, bool is_linear, model_tensor *tensor);

#endif
