/* Optimizers: their settings, their state, and the nodes that apply a gradient. */
#ifndef OPS_COMPILE_OPTIMIZER_H
#define OPS_COMPILE_OPTIMIZER_H

#include "ops/compile/updates.h"
#include "ops/graph/graph.h"

extern const op_def OP_ACCUMULATE, OP_CLEAR_SUM, OP_SQUARED_NORM;

typedef struct optimizer_def optimizer_def;

typedef struct {
    const optimizer_def *def;
    update_settings settings;
} optimizer;

/* A NULL name is the default. */
trainrt_status optimizer_choose(const char *name, const trainrt_setting *settings, int32_t setting_count,
                                optimizer *chosen, trainrt_error *error);

/* Each slice of a trained weight of this type must begin at a multiple of so many elements. */
int64_t optimizer_block_elements(const optimizer *chosen, const tensor_type *weight);

enum { MOST_MOMENTS = 2 };

/* One slice of a trained parameter, and its state. All are seen as vectors. */
typedef struct {
    tensor_view weight;
    tensor_view moments[MOST_MOMENTS];
    tensor_view sum; /* of its gradients */
    const op_def *update;
    node_position position; /* names the random numbers that round it */
} trained_slice;

/* Declares state for each parameter of the graph that is not frozen, sliced as it is and in its dtype. The
 * result has an item for each tensor that the graph had before, whose weight is absent if it is not trained.
 */
trained_slice *optimizer_declare_state(step_graph *g, const optimizer *chosen, bool has_sums);

/* Each of these appends one node, and leaves the graph in PHASE_UPDATE. A gradient is f32 or bf16. Narrow
 * state is rounded by the `random_key` of the controls, which must differ between the nodes that change one
 * tensor: from one micro-batch to the next for a sum, and from one step to the next for the rest. */
void optimizer_emit_accumulate(step_graph *g, const trained_slice *slice, tensor_view gradient,
                               tensor_view controls);
/* Adds to `base`, if that is present. */
tensor_view optimizer_emit_squared_norm(step_graph *g, const trained_slice *slice, tensor_view gradient,
                                        tensor_view base);
/* The norm is absent if there is no clipping. */
void optimizer_emit_update(step_graph *g, const optimizer *chosen, const trained_slice *slice,
                           tensor_view gradient, tensor_view controls, tensor_view squared_norm);

#endif
