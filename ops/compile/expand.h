/* Expansion turns a model's layers into nodes. Large state is sliced here, along its first axis, and a layer
 * either works on the slices one by one or has them joined. Large activations are left to the slicer. */
#ifndef OPS_COMPILE_EXPAND_H
#define OPS_COMPILE_EXPAND_H

#include "ops/compile/options.h"
#include "ops/graph/model.h"

struct expansion {
    step_graph *graph;
    const trainrt_graph *model;
    const program_options *options;
    const model_layer *layer; /* the one being expanded */
    op_settings settings;     /* that layer's */
    view_list *values;        /* by the model's values: the slices of state, or else one view */
    bool *is_multiplied;      /* likewise: whether it is the weight of a linear layer or a convolution */
    named_tensor **named;     /* likewise, for inputs and state */
};

/* Declares the controls, the inputs and the model's state. */
expansion *expansion_begin(step_graph *g, const trainrt_graph *model, const program_options *options);
/* Appends the nodes of one layer. */
void expansion_run_layer(expansion *e, const model_layer *layer);
/* Appends the forward pass and the outputs, and returns the loss. */
tensor_view expansion_run(expansion *e);

/* ---- For a layer's `expand` ---- */

/* An input in one piece, under its logical shape. A parameter is f32, whatever stores it. */
tensor_view layer_input(expansion *e, int32_t index);
/* The same in the program's dtype. */
tensor_view layer_activation(expansion *e, int32_t index);
/* An input as its slices along the first axis. All but the last have the same length. */
view_list layer_slices(expansion *e, int32_t index, trainrt_dtype dtype);
/* The same in whichever dtype they have, for an op whose contract takes W. */
view_list layer_stored_slices(expansion *e, int32_t index);
/* The same as this device's products read their weight: as it is stored, or in the program's dtype. */
view_list layer_product_slices(expansion *e, int32_t index);
/* Says that an input of ids or targets must stay below `limit`. */
void layer_limit_ids(expansion *e, int32_t index, int64_t limit, bool is_looked_up);
/* Whether training lowers the layer's first result itself. */
bool layer_is_trained_loss(const expansion *e);

/* The result's logical shape, in the program's dtype. */
tensor_type layer_result_type(const expansion *e);
void layer_set_result(expansion *e, int32_t index, tensor_view result);

#endif
