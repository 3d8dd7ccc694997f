/* Ops that the caller defines. Their shape and gradient rules are asked while the model is built, so a
 * failure is the model's, and nothing of the caller's runs while a step graph is. */
#ifndef OPS_GRAPH_CUSTOM_H
#define OPS_GRAPH_CUSTOM_H

#include "ops/graph/model.h"

/* A checked definition that owns its strings. */
struct custom_op {
    trainrt_op_definition definition;
    trainrt_setting settings[TRAINRT_MAX_OP_SETTINGS + 1]; /* up to one without a name */
    custom_op *older;
};

/* One application of a custom op. A model's layer owns one, and its nodes share a copy that outlasts the
 * model, of which only `op`, `settings`, `training` and the definition's callbacks and numbers then count. */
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

/* Sets the layer's `op` and `custom`. The second needs destroying even after a failure. */
trainrt_status custom_use_create(const custom_op *op, const trainrt_setting *settings, int32_t setting_count,
                                 model_layer *layer, trainrt_error *error);
void custom_use_destroy(custom_use *use);
/* Asks the shape rule for the results, and has the gradient rule build its graph. */
trainrt_status custom_ask_rules(trainrt_graph *model, const model_layer *layer, tensor_type *results);

/* Whether some op that the model applies has no kernel for a GPU. */
bool custom_needs_host(const trainrt_graph *model);

/* ---- For step graphs and kernels ---- */

void custom_expand(expansion *e);
/* A call with all that the use itself says. */
trainrt_op_call custom_call(const custom_use *use, const trainrt_operand *inputs,
                            const trainrt_operand *results);

#endif
