/* What the files of layers include: the passes, and the nodes that one family appends for another. */
#ifndef OPS_LAYERS_SHARED_H
#define OPS_LAYERS_SHARED_H

#include "ops/compile/autodiff.h"
#include "ops/compile/emit.h"
#include "ops/compile/expand.h"

/* These three take rows x columns, all of one type. */
tensor_view emit_multiply(step_graph *g, tensor_view a, tensor_view b);
tensor_view emit_activation(step_graph *g, tensor_view x, int64_t function);
tensor_view emit_scale(step_graph *g, tensor_view x, double factor);
/* `activated` times x, in one node with the function of one element that made `activated`. That saves writing
 * and keeping the function's result. Absent if no such function made it, or if it is read already. */
tensor_view emit_gated(step_graph *g, tensor_view activated, tensor_view x);
/* Adds all of `x` to each row of `base`, or to zeros if that is absent. The rows have the given type. */
tensor_view emit_broadcast(step_graph *g, tensor_view x, tensor_view base, tensor_type rows);

/* The type of the mask that goes with rows x columns. */
tensor_type mask_type(const tensor_type *rows);
/* dy where the mask is set, and 0 elsewhere. */
tensor_view emit_masked(step_graph *g, tensor_view dy, tensor_view mask);

/* A weight's slices along its outputs, and the bias for each, which may be absent. */
typedef struct {
    view_list weights;
    tensor_view *biases;
} product_weights;

product_weights layer_product_weights(expansion *e, int32_t weight_index, int32_t bias_index);
/* x weight' + bias + base, as rows x columns. */
tensor_view emit_linear(step_graph *g, tensor_view x, product_weights weights, tensor_view base);

/* For a layer whose table may have replaced rows. They are the input at `rows_index`, and the redirects
 * follow them. Without them, the ids stay as they are. */
trainrt_status shape_expect_replaced_rows(const shape_query *query, int32_t table_index, int32_t rows_index,
                                          trainrt_error *error);
tensor_view layer_redirect_ids(expansion *e, tensor_view ids, int32_t rows_index);

#endif
