/* Ops that the caller defines. Their shape and gradient rules are asked while the model is built, so a
 * failure is the model's, and nothing of the caller's runs while a step graph is. */
#ifndef OPS_GRAPH_CUSTOM_H
#define OPS_GRAPH_CUSTOM_H

#include "ops/graph/model.h"

/* A checked definition that owns its strings. */
struct custom_op {
    trainrt_op_definition definition;
    setting_def settings[TRAINRT_MAX_OP_SETTINGS + 1]; /* names and defaults, up to one without a name */
    custom_op *older;
};

/* One application of a custom op. A model's layer owns one, and its nodes share a copy. That copy outlasts
 * the model, so its `backward` and the definition's name must not be used once the step graph is built. */
struct custom_use {
    op_def op;
    trainrt_op_definition definition;
    double settings[TRAINRT_MAX_OP_SETTINGS];
    char input_roles[TRAINRT_MAX_OP_INPUTS + 2]; /* the controls come last */
    bool training;

    /* What the gradient rule built, or NULL. Its first values are the op's inputs, then its results, and then
     * the gradients of those. */
    trainrt_graph *backward;
    int32_t input_gradients[TRAINRT_MAX_OP_INPUTS]; /* values of that graph, or NO_VALUE */
};

/* ---- For the model ---- */

/* NULL if the model knows no custom op of that name. */
const custom_op *custom_op_find(const trainrt_graph *model, const char *name);
void custom_ops_destroy(custom_op *newest);

void custom_use_destroy(custom_use *use);
/* Asks the shape rule for the results, and has the gradient rule build its graph. */
trainrt_status custom_ask_rules(trainrt_graph *model, const model_layer *layer, tensor_type *results);

/* Whether some op that the model applies has no kernel for a GPU. */
bool custom_needs_host(const trainrt_graph *model);

/* ---- For step graphs and kernels ---- */

/* The argument of a callback, with the fields that follow from the use and the operands. */
trainrt_op_call custom_call(const custom_use *use, const trainrt_operand *inputs,
                            const trainrt_operand *results);

#endif
