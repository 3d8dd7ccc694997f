/* Both kinds of waste are counted in bytes a micro-batch. What crosses a cut has to wait there while the rest
 * of the group catches up. What a stage uses of shared tensors beyond its limit has to be fetched again for
 * each micro-batch. Dynamic programming finds the cuts with the least sum of both. In a transformer those are
 * on the residual stream, or under a tight limit between single ops. */
#include "ops/group/stages.h"

#include "base/size.h"

#define NO_CUT INT64_MAX
enum { NO_NODE = -1, MOST_STAGE_NODES = 4096 }; /* the second bounds the search's time */

/* A micro-batch's use of a shared tensor. */
typedef struct {
    int64_t bytes;
    int32_t node;
    int32_t earlier_node; /* of the use before it */
} shared_use;

typedef struct {
    const group_source *source;
    int64_t *crossing_bytes; /* by the node before which the cut would lie; NO_CUT where none may */
    shared_use *uses;        /* in the order of their nodes */
    int32_t use_count;
} cutter;

static int32_t last_forward_node(const group_source *source)
{
    int32_t last = source->node_count - 1;
    while (last > 0 && source->nodes[last]->phase != PHASE_FORWARD) {
        last--;
    }
    return last;
}

static bool use_counts(const group_source *source, int32_t node, int32_t tensor)
{
    node_scope scope = source->scopes[node];
    return scope == SCOPE_MICRO_BATCH ? source->tensors[tensor]->kind != TRAINRT_INPUT
                                      : scope == SCOPE_OUTPUT && source->varies[tensor];
}

/* Notes each gap between two uses of a tensor, as a rise and a fall in one of two running sums. An activation
 * that is saved for the backward pass waits wherever the cuts are, so that gap does not count. State that
 * each micro-batch changes must see them one after another, so no cut may lie between its uses. */
static void measure(cutter *c)
{
    const group_source *source = c->source;
    int32_t turn = last_forward_node(source);
    int32_t *last_uses = GRAPH_ARRAY(source->scratch, int32_t, source->tensor_count); /* plus 1 */
    int32_t *bans = GRAPH_ARRAY(source->scratch, int32_t, source->node_count + 1);
    for (int32_t index = 0; index < source->node_count; index++) {
        const graph_node *node = source->nodes[index];
        for (int32_t i = 0; i < node_operand_count(node); i++) {
            int32_t id = node_operand(node, i);
            if (id == NO_TENSOR || !use_counts(source, index, id)) {
                continue;
            }
            const graph_tensor *tensor = source->tensors[id];
            int32_t earlier = last_uses[id] - 1;
            last_uses[id] = index + 1;
            if (source->is_shared[id]) {
                c->uses[c->use_count++] = (shared_use){tensor_bytes(tensor), index, earlier};
            }
            bool is_saved = tensor->kind == TRAINRT_ACTIVATION && earlier <= turn && turn < index;
            if (earlier != NO_NODE && source->varies[id]) {
                bans[earlier + 1]++;
                bans[index + 1]--;
            } else if (earlier != NO_NODE && !source->is_shared[id] && !is_saved) {
                c->crossing_bytes[earlier + 1] += tensor_bytes(tensor);
                c->crossing_bytes[index + 1] -= tensor_bytes(tensor);
            }
        }
    }
    int64_t bytes = 0;
    int32_t ban_count = 0;
    for (int32_t index = 0; index <= source->node_count; index++) {
        bytes += c->crossing_bytes[index];
        ban_count += bans[index];
        /* What runs once for the group stays with the node after it, for which it is made. */
        bool is_within = index > 0 && index < source->node_count && source->scopes[index - 1] == SCOPE_GROUP;
        c->crossing_bytes[index] = ban_count > 0 || is_within ? NO_CUT : bytes;
    }
}

/* For each place where a stage may end, where it begins in the best cutting of all the nodes before. */
static int32_t *find_beginnings(const cutter *c, int64_t stage_bytes)
{
    int32_t count = c->source->node_count;
    int32_t *beginnings = GRAPH_ARRAY(c->source->scratch, int32_t, count + 1);
    double *wastes = GRAPH_ARRAY(c->source->scratch, double, count + 1);
    for (int32_t end = 1; end <= count; end++) {
        beginnings[end] = NO_NODE;
    }
    const shared_use *uses_end = c->uses + c->use_count;
    const shared_use *first_use = c->uses;
    for (int32_t begin = 0; begin < count; begin++) {
        while (first_use < uses_end && first_use->node < begin) {
            first_use++;
        }
        const shared_use *use = first_use;
        int64_t used_bytes = 0;
        bool is_too_long = false;
        for (int32_t end = begin + 1; beginnings[begin] != NO_NODE && end <= count && !is_too_long; end++) {
            for (; use < uses_end && use->node < end; use++) {
                used_bytes += use->earlier_node < begin ? use->bytes : 0;
            }
            if (c->crossing_bytes[end] == NO_CUT) {
                continue;
            }
            double waste =
                wastes[begin] + (double)(c->crossing_bytes[end] + size_max(used_bytes - stage_bytes, 0));
            if (beginnings[end] == NO_NODE || waste < wastes[end]) {
                wastes[end] = waste;
                beginnings[end] = begin;
            }
            is_too_long = end - begin >= MOST_STAGE_NODES;
        }
    }
    return beginnings;
}

/* The search makes stages as long as the limit allows. Shorter ones leave more room for other tensors, so
 * this adds the cuts that no more bytes cross than cross either end of the stage. */
static void cut_further(const cutter *c, int32_t begin, int32_t end, bool *begins_stage)
{
    int64_t most_bytes = size_min(begin > 0 ? c->crossing_bytes[begin] : NO_CUT,
                                  end < c->source->node_count ? c->crossing_bytes[end] : NO_CUT);
    for (int32_t index = begin + 1; most_bytes != NO_CUT && index < end; index++) {
        begins_stage[index] = c->crossing_bytes[index] <= most_bytes;
    }
}

bool *stages_cut(const group_source *source, int64_t stage_bytes)
{
    int32_t count = source->node_count;
    int64_t most_uses = 0;
    for (int32_t index = 0; index < count; index++) {
        most_uses += node_operand_count(source->nodes[index]);
    }
    cutter c = {.source = source,
                .crossing_bytes = GRAPH_ARRAY(source->scratch, int64_t, count + 1),
                .uses = GRAPH_ARRAY(source->scratch, shared_use, most_uses)};
    measure(&c);
    const int32_t *beginnings = find_beginnings(&c, stage_bytes);
    bool *begins_stage = GRAPH_ARRAY(source->scratch, bool, count + 1);
    for (int32_t end = count; end > 0; end = beginnings[end]) {
        begins_stage[end] = true;
        cut_further(&c, beginnings[end], end, begins_stage);
    }
    begins_stage[0] = true;
    return begins_stage;
}
