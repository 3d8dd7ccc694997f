/* A custom op is one node. Its gradient is the nodes of the layers that its rule applied. */
#include "ops/compile/custom_nodes.h"

#include "ops/compile/autodiff.h"
#include "ops/compile/emit.h"
#include "ops/graph/custom.h"

/* Nodes with equal signatures share what is prepared, which for a custom op holds its use. So each node has
 * a number that no other has. */
typedef struct {
    int64_t number;
} custom_settings;

/* Custom ops and their gradients work in f32. */
static tensor_view widened(step_graph *g, tensor_view x)
{
    return dtype_of(x.type.dtype)->to_f32 != NULL ? emit_convert(g, x, TRAINRT_F32) : x;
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
                   .values = GRAPH_ARRAY(g, view_list, value_count),
                   .named = GRAPH_ARRAY(g, named_tensor *, value_count)};
    int32_t input_count = use->definition.input_count;
    int32_t result_count = use->definition.result_count;
    for (int32_t i = 0; i < input_count; i++) {
        e.values[i] = graph_list_of(g, node_input(node, i));
    }
    for (int32_t i = 0; i < result_count; i++) {
        tensor_view result = node_output(node, i);
        tensor_view gradient = gradient_of(g, result);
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
        expansion_run_layer(&e, &e.model->layers[i]);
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
    step_graph *sliced = e->graph->successor;
    custom_use *use = GRAPH_ARRAY(sliced, custom_use, 1);
    *use = *e->layer->custom;
    const trainrt_op_definition *definition = &use->definition;
    for (int32_t i = 0; i <= definition->input_count; i++) {
        use->input_roles[i] = (definition->row_inputs & INPUT_BIT(i)) != 0 ? ROLE_ROWS : ROLE_SHARED;
    }
    use->training = program_trains(e->options) || e->graph->phase == PHASE_BACKWARD;
    use->op = (op_def){.name = graph_text(sliced, "%s", definition->name),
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
    view_list inputs = {GRAPH_ARRAY(g, tensor_view, e->layer->input_count + 1), e->layer->input_count};
    for (int32_t i = 0; i < inputs.count; i++) {
        inputs.items[i] = widened(g, layer_input(e, i));
    }
    if (use->definition.draws_random != 0 && use->training) {
        inputs.items[inputs.count++] = graph_controls(g);
    }
    type_list outputs = {GRAPH_ARRAY(g, tensor_type, e->layer->result_count), e->layer->result_count};
    for (int32_t i = 0; i < outputs.count; i++) {
        outputs.items[i] = e->model->values[e->layer->first_result + i].type;
    }
    op_settings settings = OP_SETTINGS(custom_settings, .number = -1 - g->node_count);
    const graph_node *node = graph_emit(g, &use->op, settings, inputs, outputs);
    for (int32_t i = 0; i < outputs.count; i++) {
        layer_set_result(e, i, node_output(node, i));
    }
}
