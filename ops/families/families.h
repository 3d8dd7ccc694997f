/* Every op's record. Nodes that only their own family appends are private to its file. */
#ifndef OPS_FAMILIES_FAMILIES_H
#define OPS_FAMILIES_FAMILIES_H

#include "ops/autodiff.h"
#include "ops/contracts.h"
#include "ops/expand.h"

extern const op_def OP_FILL, OP_CONVERT, OP_ADD, OP_RELU, OP_RELU_BACKWARD, OP_GELU, OP_DROPOUT;
extern const op_def OP_CONCAT, OP_SPLIT, OP_JOIN;
extern const op_def OP_LINEAR, OP_CONV2D;
extern const op_def OP_MAX_POOL, OP_GLOBAL_AVERAGE_POOL;
extern const op_def OP_LAYER_NORM, OP_BATCH_NORM;
extern const op_def OP_EMBEDDING, OP_POSITIONS, OP_SELF_ATTENTION;
extern const op_def OP_CROSS_ENTROPY, OP_LINEAR_CROSS_ENTROPY;

/* Nodes that several families append. */
operand emit_fill(step_graph *g, tensor_type type, double value);
/* These two keep the shape of their first operand, and do nothing if there is nothing to do. */
operand emit_convert(step_graph *g, operand x, trainrt_dtype dtype);
operand emit_add(step_graph *g, operand a, operand b);
/* Side by side, as rows x columns. */
operand emit_concat(step_graph *g, operand_list parts);
/* Cut along the first axis, and put together again. The slicer turns both into copies, or into nothing. */
operand_list emit_split(step_graph *g, operand x, int64_t rows_per_part);
operand emit_join(step_graph *g, operand_list parts);

/* The type of the mask that goes with rows x columns. */
tensor_type mask_type(const tensor_type *rows);

#endif
