/* Finds the scope of each node from what it reads and changes. */
#include "ops/group/source.h"

#include "base/text.h"
#include "ops/compile/optimizer.h"

/* The state that a node changes through an operand, or NO_TENSOR. */
static int32_t changed_state(const group_source *source, const graph_node *node, int32_t operand)
{
    int32_t tensor = node_operand(node, operand);
    bool is_written =
        operand >= node->signature.input_count || op_role(node->op->input_roles, operand) == ROLE_UPDATED;
    return tensor != NO_TENSOR && is_written && tensor_persists(source->tensors[tensor]) ? tensor : NO_TENSOR;
}

static bool changes_weight(const group_source *source, const graph_node *node)
{
    for (int32_t i = 0; i < node->signature.input_count; i++) {
        int32_t tensor = changed_state(source, node, i);
        if (tensor != NO_TENSOR && source->tensors[tensor]->kind == TRAINRT_PARAMETER) {
            return true;
        }
    }
    return false;
}

/* Goes backwards, from the loss and from each change of state to all that they need. */
static void find_micro_batch_nodes(group_source *source)
{
    bool *is_needed = GRAPH_ARRAY(source->scratch, bool, source->tensor_count);
    is_needed[source->loss] = true;
    for (int32_t index = source->node_count - 1; index >= 0; index--) {
        const graph_node *node = source->nodes[index];
        node_scope *scope = &source->scopes[index];
        *scope = node->op == &OP_SQUARED_NORM   ? SCOPE_NORM
                 : changes_weight(source, node) ? SCOPE_UPDATE
                                                : SCOPE_OUTPUT;
        for (int32_t i = 0; *scope != SCOPE_NORM && *scope != SCOPE_UPDATE && i < node_operand_count(node);
             i++) {
            int32_t tensor = node_operand(node, i);
            if (changed_state(source, node, i) != NO_TENSOR) {
                source->varies[tensor] = true;
                *scope = SCOPE_MICRO_BATCH;
            } else if (i >= node->signature.input_count && tensor != NO_TENSOR && is_needed[tensor]) {
                *scope = SCOPE_MICRO_BATCH;
            }
        }
        for (int32_t i = 0; *scope == SCOPE_MICRO_BATCH && i < node->signature.input_count; i++) {
            if (node->inputs[i] != NO_TENSOR) {
                is_needed[node->inputs[i]] = true;
            }
        }
    }
}

static bool is_same_for_all(const group_source *source, const graph_node *node)
{
    for (int32_t i = 0; i < node_operand_count(node); i++) {
        int32_t tensor = node_operand(node, i);
        if (tensor != NO_TENSOR && (source->varies[tensor] || tensor == source->loss ||
                                    (i < node->signature.input_count && !source->is_shared[tensor]))) {
            return false;
        }
    }
    return true;
}

static void find_group_nodes(group_source *source)
{
    for (int32_t id = 0; id < source->tensor_count; id++) {
        const graph_tensor *tensor = source->tensors[id];
        source->is_shared[id] = tensor_persists(tensor) && tensor->kind != TRAINRT_INPUT;
    }
    for (int32_t index = 0; index < source->node_count; index++) {
        const graph_node *node = source->nodes[index];
        if (source->scopes[index] != SCOPE_MICRO_BATCH || !is_same_for_all(source, node)) {
            continue;
        }
        source->scopes[index] = SCOPE_GROUP;
        for (int32_t i = 0; i < node->signature.output_count; i++) {
            if (node->outputs[i] != NO_TENSOR) {
                source->is_shared[node->outputs[i]] = true;
            }
        }
    }
}

static int32_t find_loss(const step_graph *g)
{
    int32_t index = 0;
    while (!text_equal(g->named[index]->name, "loss") || g->named[index]->kind != TRAINRT_OUTPUT) {
        index++;
    }
    return g->named[index]->slices.items[0].tensor;
}

group_source source_take(step_graph *g, step_graph *scratch)
{
    group_source source = {.scratch = scratch,
                           .nodes = GRAPH_ARRAY(scratch, graph_node *, g->node_count),
                           .tensors = GRAPH_ARRAY(scratch, graph_tensor *, g->tensor_count),
                           .node_count = g->node_count,
                           .tensor_count = g->tensor_count,
                           .loss = find_loss(g),
                           .scopes = GRAPH_ARRAY(scratch, node_scope, g->node_count),
                           .is_shared = GRAPH_ARRAY(scratch, bool, g->tensor_count),
                           .varies = GRAPH_ARRAY(scratch, bool, g->tensor_count)};
    for (int32_t index = 0; index < g->node_count; index++) {
        source.nodes[index] = g->nodes[index];
    }
    for (int32_t id = 0; id < g->tensor_count; id++) {
        source.tensors[id] = g->tensors[id];
    }
    g->node_count = g->tensor_count = 0;
    find_micro_batch_nodes(&source);
    find_group_nodes(&source);
    return source;
}
