/* The slicer appends all pieces of one node before those of the next, so each result exists whole for a
 * while. With a long sample, that is gigabytes for each node of a feed-forward block. This pass instead takes
 * the first rows through all nodes between two barriers, then the next rows, and so on. */
#include "ops/slice/order.h"

#include <math.h>
#include <stdlib.h>

/* A node's turn is a share of the rows, from 0 up to 1. */
typedef struct {
    graph_node *node;
    double turn;
    int32_t index; /* settles ties */
} ranked_node;

/* The latest turns of the nodes that used a tensor, since the barrier before them. */
typedef struct {
    int32_t barrier;
    double written;
    double read;
} tensor_turns;

/* For each tensor of the sliced graph, how far into the whole one it begins. */
static double *find_starts(const partition_table *table)
{
    double *starts = GRAPH_ARRAY(table->whole, double, table->sliced->tensor_count);
    for (int32_t id = 0; id < table->whole->tensor_count; id++) {
        for (const partition *known = table->newest[id]; known != NULL; known = known->older) {
            for (int32_t i = 0; i < known->slices.count; i++) {
                tensor_slice slice = known->slices.items[i];
                double start = (double)slice.first / (double)table->whole->tensors[id]->elements;
                starts[slice.tensor] = fmax(starts[slice.tensor], start);
            }
        }
    }
    return starts;
}

static double own_turn(const graph_node *node, const double *starts)
{
    const op_signature *signature = &node->signature;
    int32_t input = signature->input_count > 0 ? node->inputs[0] : NO_TENSOR;
    int32_t output = signature->output_count > 0 ? node->outputs[0] : NO_TENSOR;
    return fmax(input != NO_TENSOR ? starts[input] : 0, output != NO_TENSOR ? starts[output] : 0);
}

/* Inputs are numbered first, then outputs. NULL for one that is absent. */
static tensor_turns *operand_turns(tensor_turns *turns, int32_t barrier, const graph_node *node,
                                   int32_t operand)
{
    int32_t inputs = node->signature.input_count;
    int32_t id = operand < inputs ? node->inputs[operand] : node->outputs[operand - inputs];
    if (id == NO_TENSOR) {
        return NULL;
    }
    if (turns[id].barrier != barrier) {
        turns[id] = (tensor_turns){.barrier = barrier};
    }
    return &turns[id];
}

static bool is_written(const graph_node *node, int32_t operand)
{
    return operand >= node->signature.input_count || op_role(node->op->input_roles, operand) == ROLE_UPDATED;
}

/* A node also waits for those that write what it uses, and for those that read what it changes. */
static double take_turn(tensor_turns *turns, int32_t barrier, const graph_node *node, double turn)
{
    int32_t operands = node->signature.input_count + node->signature.output_count;
    for (int32_t i = 0; i < operands; i++) {
        const tensor_turns *earlier = operand_turns(turns, barrier, node, i);
        if (earlier != NULL) {
            turn = fmax(turn, fmax(earlier->written, is_written(node, i) ? earlier->read : 0));
        }
    }
    for (int32_t i = 0; i < operands; i++) {
        tensor_turns *used = operand_turns(turns, barrier, node, i);
        if (used != NULL) {
            used->read = fmax(used->read, turn);
            used->written = is_written(node, i) ? turn : used->written;
        }
    }
    return turn;
}

static int compare_turns(const void *left, const void *right)
{
    const ranked_node *a = left;
    const ranked_node *b = right;
    if (a->turn != b->turn) {
        return a->turn < b->turn ? -1 : 1;
    }
    return (a->index > b->index) - (a->index < b->index);
}

void order_by_rows(const partition_table *table, const int32_t *barriers, int32_t barrier_count)
{
    step_graph *g = table->sliced;
    const double *starts = find_starts(table);
    tensor_turns *turns = GRAPH_ARRAY(table->whole, tensor_turns, g->tensor_count);
    ranked_node *ranked = GRAPH_ARRAY(table->whole, ranked_node, g->node_count);
    int32_t begin = 0;
    for (int32_t barrier = 0; barrier <= barrier_count; barrier++) {
        int32_t end = barrier < barrier_count ? barriers[barrier] : g->node_count;
        for (int32_t i = begin; i < end; i++) {
            graph_node *node = g->nodes[i];
            ranked[i] = (ranked_node){node, take_turn(turns, barrier, node, own_turn(node, starts)), i};
        }
        qsort(ranked + begin, (size_t)(end - begin), sizeof *ranked, compare_turns);
        begin = end;
    }
    for (int32_t i = 0; i < g->node_count; i++) {
        g->nodes[i] = ranked[i].node;
    }
}
