/* The graph of one micro-batch, from which a group is made, and how often each of its nodes runs there. */
#ifndef OPS_GROUP_SOURCE_H
#define OPS_GROUP_SOURCE_H

#include "ops/graph/graph.h"

typedef enum {
    SCOPE_MICRO_BATCH, /* it runs for each one */
    SCOPE_OUTPUT,      /* it only serves outputs other than the loss, which are the last micro-batch's */
    SCOPE_GROUP,       /* it depends on weights alone, as a cast does, and so runs once for the group */
    SCOPE_NORM,        /* it measures a sum of gradients, once that is whole */
    SCOPE_UPDATE,      /* it changes a weight */
} node_scope;

typedef struct {
    step_graph *scratch; /* owns the lists */
    graph_node **nodes;
    graph_tensor **tensors;
    int32_t node_count;
    int32_t tensor_count;
    int32_t loss;
    node_scope *scopes; /* by node */
    bool *is_shared;    /* by tensor: it is state, or a result of SCOPE_GROUP */
    bool *varies;       /* by tensor: it is state that each micro-batch changes */
} group_source;

/* Takes the nodes and tensors out of `g`, which keeps their memory. */
group_source source_take(step_graph *g, step_graph *scratch);

/* A node's operands are its inputs and then its outputs. NO_TENSOR where one is absent. */
static inline int32_t node_operand_count(const graph_node *node)
{
    return node->signature.input_count + node->signature.output_count;
}

static inline int32_t node_operand(const graph_node *node, int32_t index)
{
    int32_t input_count = node->signature.input_count;
    return index < input_count ? node->inputs[index] : node->outputs[index - input_count];
}

/* Whether a tensor exists between programs: an input or state. */
static inline bool tensor_persists(const graph_tensor *tensor)
{
    return tensor->producer == NULL;
}

#endif
