/* A weight's gradient is a chain of nodes, each of which adds its rows to the result of the one before. If
 * nothing else reads the chain's tensors, the sum can stand for all of them.
 *
 * A chain through several layers, such as that of a tied weight, keeps its own tensors. Other micro-batches
 * may run between those layers, and the order of the additions would then depend on the group. */
#include "ops/group/sums.h"

#include "base/text.h"
#include "ops/compile/optimizer.h"

typedef struct {
    step_graph *graph;
    int32_t *reader_counts; /* by tensor */
} fusion;

/* The node that writes a tensor, and the index of that output. */
typedef struct {
    graph_node *node;
    int32_t output;
} chain_link;

static chain_link link_of(const fusion *f, int32_t tensor)
{
    chain_link link = {(graph_node *)f->graph->tensors[tensor]->producer, 0};
    while (link.node != NULL && link.node->outputs[link.output] != tensor) {
        link.output++;
    }
    return link;
}

static bool can_fuse(const fusion *f, int32_t gradient, int32_t sum)
{
    const step_graph *g = f->graph;
    const graph_node *last = g->tensors[gradient]->producer;
    for (int32_t tensor = gradient; tensor != NO_TENSOR;) {
        chain_link link = link_of(f, tensor);
        if (link.node == NULL || op_role(link.node->op->output_roles, link.output) != ROLE_SUM ||
            f->reader_counts[tensor] != 1 || g->tensors[tensor]->dtype != TRAINRT_F32 ||
            !text_equal(link.node->layer, last->layer)) {
            return false;
        }
        tensor = link.node->inputs[op_base_of(link.node->op, link.output)];
    }
    return g->tensors[sum]->dtype == TRAINRT_F32;
}

static void fuse(const fusion *f, int32_t gradient, int32_t sum, bool has_one_micro_batch)
{
    for (int32_t tensor = gradient; tensor != NO_TENSOR;) {
        chain_link link = link_of(f, tensor);
        graph_node *node = link.node;
        int32_t base = op_base_of(node->op, link.output);
        tensor = node->inputs[base];
        node->outputs[link.output] = sum;
        if (tensor != NO_TENSOR || !has_one_micro_batch) {
            node->inputs[base] = sum;
            ((tensor_type *)node->signature.inputs)[base] = node->signature.outputs[link.output];
        }
    }
}

bool *sums_fuse(step_graph *g, bool has_one_micro_batch, step_graph *scratch)
{
    fusion f = {g, GRAPH_ARRAY(scratch, int32_t, g->tensor_count)};
    for (int32_t index = 0; index < g->node_count; index++) {
        const graph_node *node = g->nodes[index];
        for (int32_t i = 0; i < node->signature.input_count; i++) {
            if (node->inputs[i] != NO_TENSOR) {
                f.reader_counts[node->inputs[i]]++;
            }
        }
    }
    bool *is_fused = GRAPH_ARRAY(scratch, bool, g->tensor_count);
    int32_t kept = 0;
    for (int32_t index = 0; index < g->node_count; index++) {
        graph_node *node = g->nodes[index];
        if (node->op == &OP_ACCUMULATE &&
            can_fuse(&f, node->inputs[ACCUMULATE_GRADIENT], node->inputs[ACCUMULATE_SUM])) {
            fuse(&f, node->inputs[ACCUMULATE_GRADIENT], node->inputs[ACCUMULATE_SUM], has_one_micro_batch);
            is_fused[node->inputs[ACCUMULATE_SUM]] = true;
        } else {
            g->nodes[kept++] = node;
        }
    }
    g->node_count = kept;
    return is_fused;
}
