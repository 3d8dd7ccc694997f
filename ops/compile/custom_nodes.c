/* A custom op is one node. Its gradient is the nodes of the layers that its rule applied. */
#include "ops/graph/custom.h"
#include "ops/layers/layers.h"

/* Custom ops and their gradients work in f32. */
static operand unrounded(step_graph *g, operand x)
{
    return x.type.dtype == TRAINRT_BF16 ? emit_convert(g, x, TRAINRT_F32) : x;
}

/* An expansion of the gradient rule's graph, whose first values are the node's operands. */
static expansion begin_backward(step_graph *g, const graph_node *node)
{
    static const program_options OPTIONS = {
        .kind = PROGRAM_EVALUATE, .dtype = TRAINRT_F32, .slice_limit_bytes = TRAINRT_UNLIMITED};
    const custom_use *use = node->op->custom;
    int32_t value_count = use->backward->value_count;
    expansion e = {.graph = g,
                   .model = use->backward,
                   .options = &OPTIONS,
                   .values = GRAPH_ARRAY(g, operand_list, value_count),
                   .named = GRAPH_ARRAY(g, named_tensor *, value_count)};
    int32_t input_count = use->definition.input_count;
    int32_t result_count = use->definition.result_count;
    for (int32_t i = 0; i < input_count; i++) {
        e.values[i] = graph_list_of(g, node_input(node, i));
    }
    for (int32_t i = 0; i < result_count; i++) {
        operand result = node_output(node, i);
        operand gradient = gradient_of(g, result);
        if (!is_present(gradient) && result.type.dtype == TRAINRT_F32) {
            gradient = emit_fill(g, result.type, 0);
        }
        e.values[input_count + i] = graph_list_of(g, result);
        e.values[input_count + result_count + i] = graph_list_of(g, gradient);
    }
    return e;
}

/* All the rule's layers are expanded. The slicer drops those that no wanted gradient needs. */
static void custom_gradient(step_graph *g, const graph_node *node)
{
    const custom_use *use = node->op->custom;
    bool wanted = false;
    for (int32_t i = 0; i < use->definition.input_count; i++) {
        wanted = wanted ||
                 (node->signature.inputs[i].dtype == TRAINRT_F32 && gradient_wanted(g, node_input(node, i)));
    }
    if (!wanted) {
        return;
    }
    if (use->backward == NULL) {
        graph_fail(g, TRAINRT_INVALID,
                   "%s: the loss depends on a parameter through the op %s, which has no gradient rule",
                   node->layer, node->op->name);
    }
    expansion e = begin_backward(g, node);
    for (int32_t i = 0; i < e.model->layer_count; i++) {
        e.layer = &e.model->layers[i];
        e.attributes = e.layer->attributes;
        e.attributes.stream = node->signature.attributes.stream;
        e.layer->op->expand(&e);
    }
    for (int32_t i = 0; i < use->definition.input_count; i++) {
        if (use->input_gradients[i] != NO_VALUE) {
            int32_t storage = e.model->values[use->input_gradients[i]].storage;
            gradient_add(g, node_input(node, i), e.values[storage].items[0]);
        }
    }
}

/* The layer's use as a node's op, in memory that lasts as long as the program. */
static const custom_use *make_lasting_use(const expansion *e)
{
    step_graph *keeper = e->graph->successor;
    custom_use *use = GRAPH_ARRAY(keeper, custom_use, 1);
    *use = *e->layer->custom;
    const trainrt_op_definition *definition = &use->definition;
    for (int32_t i = 0; i <= definition->input_count; i++) {
        use->input_roles[i] = (definition->row_inputs & INPUT_BIT(i)) != 0 ? ROLE_ROWS : ROLE_SHARED;
    }
    use->training = program_trains(e->options) || e->graph->phase == PHASE_BACKWARD;
    use->op = (op_def){.name = graph_text(keeper, "%s", definition->name),
                       .input_roles = use->input_roles,
                       .output_roles = definition->row_inputs != 0 ? "r" : "s",
                       .replaceable = definition->replaceable_inputs,
                       .gradient = custom_gradient,
                       .custom = use};
    return use;
}

void custom_expand(expansion *e)
{
    step_graph *g = e->graph;
    const custom_use *use = make_lasting_use(e);
    operand_list inputs = {GRAPH_ARRAY(g, operand, e->layer->input_count + 1), e->layer->input_count};
    for (int32_t i = 0; i < inputs.count; i++) {
        inputs.items[i] = unrounded(g, layer_input(e, i));
    }
    if (use->definition.draws_random != 0 && use->training) {
        inputs.items[inputs.count++] = graph_controls(g);
    }
    type_list outputs = {GRAPH_ARRAY(g, tensor_type, e->layer->result_count), e->layer->result_count};
    for (int32_t i = 0; i < outputs.count; i++) {
        outputs.items[i] = e->model->values[e->layer->first_result + i].type;
    }
    /* Nodes with equal signatures share what is prepared. The settings are not in the signature, so a number
     * that no other node has stands for them. */
    e->attributes.function = -1 - g->node_count;
    const graph_node *node = graph_emit(g, &use->op, &e->attributes, inputs, outputs);
    for (int32_t i = 0; i < outputs.count; i++) {
        layer_set_result(e, i, node_output(node, i));
    }
}
