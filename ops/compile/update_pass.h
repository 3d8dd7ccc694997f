/* The pass that decides when gradients are summed, measured and applied. */
#ifndef OPS_COMPILE_UPDATE_PASS_H
#define OPS_COMPILE_UPDATE_PASS_H

#include "ops/compile/optimizer.h"

typedef struct optimizer_pass optimizer_pass;

/* Declares state for each parameter of the graph that is not frozen, sliced as it is. If it `accumulates`,
 * gradients are added to sums, which are state too, and those are applied. */
optimizer_pass *optimizer_begin(step_graph *g, const optimizer *chosen, bool accumulates);
/* Says that `x` gets no more gradient and is read no more. If it is a trained weight it is updated now, so
 * that its gradient can be freed early. With clipping it has to wait for optimizer_finish. */
void optimizer_take_gradient(optimizer_pass *pass, tensor_view x);
void optimizer_finish(optimizer_pass *pass);

#endif
