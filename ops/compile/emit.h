/* Appends primitives: the nodes that expansion, autodiff, the slicer and many layers all need. */
#ifndef OPS_COMPILE_EMIT_H
#define OPS_COMPILE_EMIT_H

#include "ops/compile/primitives.h"
#include "ops/graph/graph.h"

/* The slicer replaces the last three, which have no kernels, by concat or by nothing. */
extern const op_def OP_CONCAT, OP_COLUMNS, OP_SPLIT, OP_JOIN;

tensor_view emit_fill(step_graph *g, tensor_type type, double value);
/* Appends nothing if `x` is absent or already has the dtype. */
tensor_view emit_convert(step_graph *g, tensor_view x, trainrt_dtype dtype);
/* The same for a slice of a parameter. It has no gradient rule. */
tensor_view emit_cast(step_graph *g, tensor_view weight, trainrt_dtype dtype);
/* The sum has the type of `a`, and is `a` itself if `b` is absent. */
tensor_view emit_add(step_graph *g, tensor_view a, tensor_view b);
/* Sums over all but the last axis, in f32, onto `base` if that is present. */
tensor_view emit_sum_rows(step_graph *g, tensor_view x, tensor_view base);

/* Puts the parts side by side, as rows x columns. */
tensor_view emit_concat(step_graph *g, view_list parts);
/* A copy of only some of those columns, from `start` on. The parts must already be rows x columns. */
tensor_view emit_window(step_graph *g, view_list parts, int64_t start, tensor_type window);
/* The inverse of emit_concat: `count` parts of these widths. */
view_list emit_columns(step_graph *g, tensor_view x, const int64_t *widths, int32_t count);

/* These two cut along the first axis, and put together again. */
view_list emit_split(step_graph *g, tensor_view x, int64_t rows_per_part);
tensor_view emit_join(step_graph *g, view_list parts);

#endif
