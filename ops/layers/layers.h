/* Every op's record. Nodes that only their own family appends are private to its file. */
#ifndef OPS_LAYERS_LAYERS_H
#define OPS_LAYERS_LAYERS_H

#include "ops/compile/autodiff.h"
#include "ops/compile/expand.h"
#include "ops/kernels/contracts.h"

extern const op_def OP_ADD, OP_MULTIPLY, OP_DROPOUT;
extern const op_def OP_RELU, OP_RELU_BACKWARD, OP_GELU, OP_SCALE, OP_SILU, OP_SIGMOID, OP_TANH;
extern const op_def OP_CONCAT, OP_SLICE, OP_COLUMNS, OP_SPLIT, OP_JOIN;
extern const op_def OP_LINEAR, OP_CONV2D, OP_CONV_TRANSPOSE2D, OP_SUM_ROWS;
extern const op_def OP_MAX_POOL, OP_AVERAGE_POOL, OP_GLOBAL_AVERAGE_POOL;
extern const op_def OP_LAYER_NORM, OP_RMS_NORM, OP_BATCH_NORM;
extern const op_def OP_EMBEDDING, OP_BROADCAST, OP_POSITIONS, OP_ROTARY, OP_SELF_ATTENTION;
extern const op_def OP_RNN, OP_LSTM, OP_GRU;
extern const op_def OP_CROSS_ENTROPY, OP_LINEAR_CROSS_ENTROPY;

/* Nodes that several families append. */
operand emit_fill(step_graph *g, tensor_type type, double value);
/* These two keep the shape of their first operand, and do nothing if there is nothing to do. */
operand emit_convert(step_graph *g, operand x, trainrt_dtype dtype);
operand emit_add(step_graph *g, operand a, operand b);
/* These three take rows x columns, all of one type. */
operand emit_multiply(step_graph *g, operand a, operand b);
operand emit_activation(step_graph *g, operand x, int64_t function);
operand emit_scale(step_graph *g, operand x, double factor);
/* Adds all of `x` to each row of `base`, or to zeros if that is absent. The rows have the given type. */
operand emit_broadcast(step_graph *g, operand x, operand base, tensor_type rows);
/* The inverse of emit_concat: `count` parts of these widths. */
operand_list emit_columns(step_graph *g, operand x, const int64_t *widths, int32_t count);

/* A weight's slices along its outputs, and the bias for each, which may be absent. */
typedef struct {
    operand_list weights;
    operand *biases;
} product_weights;

product_weights layer_product_weights(expansion *e, int32_t weight_index, int32_t bias_index);
/* x weight' + bias + base, as rows x columns. */
operand emit_linear(step_graph *g, operand x, product_weights weights, operand base);

/* For a layer whose table may have replaced rows. They are the input at `rows_index`, and the redirects
 * follow them. Without them, the ids stay as they are. */
trainrt_status shape_expect_replaced_rows(const shape_query *query, int32_t table_index, int32_t rows_index,
                                          trainrt_error *error);
operand layer_redirect_ids(expansion *e, operand ids, int32_t rows_index);

/* Side by side, as rows x columns. */
operand emit_concat(step_graph *g, operand_list parts);
/* Cut along the first axis, and put together again. The slicer turns both into copies, or into nothing. */
operand_list emit_split(step_graph *g, operand x, int64_t rows_per_part);
operand emit_join(step_graph *g, operand_list parts);

/* The type of the mask that goes with rows x columns. */
tensor_type mask_type(const tensor_type *rows);

#endif
