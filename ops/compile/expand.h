/* Expansion turns a model's layers into nodes. Large state is sliced here, along its first axis, and layers
 * that know how work on the slices one by one. Large activations are left to the slicer. */
#ifndef OPS_COMPILE_EXPAND_H
#define OPS_COMPILE_EXPAND_H

#include "ops/compile/program.h"

struct expansion {
    step_graph *graph;
    const trainrt_graph *model;
    const program_options *options;
    const model_layer *layer; /* the one being expanded */
    op_attributes attributes; /* its settings, and its stream of random numbers */
    operand_list *values;     /* by the model's values: the slices of state, or one operand */
    named_tensor **named;     /* likewise, for inputs and state */
};

/* Declares the controls, the inputs and the model's state. */
expansion *expansion_begin(step_graph *g, const trainrt_graph *model, const program_options *options);
/* Appends the forward pass and the outputs, and returns the loss. */
operand expansion_run(expansion *e);

/* ---- For a layer's `expand` ---- */

/* An input in one piece, under its logical shape. */
operand layer_input(expansion *e, int32_t index);
/* The same in the program's dtype. */
operand layer_activation(expansion *e, int32_t index);
/* An input in its slices along the first axis, which all but the last have the same length. */
operand_list layer_slices(expansion *e, int32_t index, trainrt_dtype dtype);
/* Says that an input of ids or targets must stay below `limit`. */
void layer_limit_ids(expansion *e, int32_t index, int64_t limit, bool is_looked_up);
/* Whether training lowers the layer's first result itself. */
bool layer_is_trained_loss(const expansion *e);

/* The result's logical shape, in the program's dtype. */
tensor_type layer_result_type(const expansion *e);
void layer_set_result(expansion *e, int32_t index, operand result);

#endif
