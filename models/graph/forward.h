/* A model's forward pass as a graph, and the list of the state that it declares. No file is read here. */
#ifndef MODELS_GRAPH_FORWARD_H
#define MODELS_GRAPH_FORWARD_H

#include "models/inventory.h"

/* The caller destroys the graph and frees the list, which is in the order of the forward pass. After a
 * failure there is neither. */
trainrt_status forward_build(const model *self, int64_t batch, int64_t sequence, trainrt_graph **graph,
                             inventory *tensors, trainrt_error *error);
/* The list alone. */
trainrt_status model_take_inventory(const model *self, inventory *tensors, trainrt_error *error);

#endif
