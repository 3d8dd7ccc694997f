/* Places in a model that is being built, and the declaration of its state. Freezing, LoRA and the weights
 * that will be loaded take effect here, so that a family's equations need not mention them. */
#ifndef MODELS_GRAPH_BUILDER_H
#define MODELS_GRAPH_BUILDER_H

#include "base/dtype.h" /* before `value` names a type, since it has parameters of that name */
#include "base/size.h"
#include "models/inventory.h"

typedef trainrt_value value;

typedef struct {
    const model *network;
    inventory tensors;
    bool is_out_of_memory;
    value auxiliary_loss; /* a family may set it; training lowers its sum with the family's loss */
} builder;

/* A place in a model, such as "h.0.attn". The root's path is empty. */
typedef struct module {
    trainrt_graph *graph;
    builder *build;
    char path[96];
} module;

module child(module parent, const char *name);
module numbered(module parent, int64_t index);
/* With the number joined to the name, as in "layer3". */
module nth_child(module parent, const char *name, int64_t number);

/* How a parameter starts. All zero gives zeros. */
typedef struct {
    trainrt_distribution distribution;
    double scale;
} initializer;

initializer normal(double deviation);
initializer uniform(double bound);
/* PyTorch's default for a layer with this many inputs to each result. */
initializer by_fan_in(int64_t inputs);

trainrt_shape vector(int64_t length);
trainrt_shape matrix(int64_t rows, int64_t columns);

typedef struct {
    trainrt_shape shape;
    initializer first;
    tensor_role role;
    stored_form form; /* what is zero in it means as in the graph */
    bool is_linear;   /* the weight of a linear layer, which may be quantised */
} state_description;

value declare(module at, const char *name, state_description description);
/* A weight that files hold as the graph does. */
value parameter(module at, const char *name, trainrt_shape shape, initializer first);

typedef struct {
    int64_t rank; /* 0: the layer has no adapter */
    double scale;
    double dropout;
} adapter_settings;

/* For a linear layer in a transformer's block. */
adapter_settings adapter_at(module at);

/* Whether a pattern of model_freeze applies to a tensor of the graph. */
bool pattern_matches(const model *network, const char *pattern, const char *name);
bool is_frozen_by_pattern(const model *network, const char *name);
bool is_buffer(tensor_role role);
/* By a run that trains, whether or not this one only evaluates. */
bool is_trained(const model *network, const char *name, tensor_role role);

#endif
