/* Stores a graph, in a pool that is freed with it. */
#include "ops/graph/graph.h"

#include <stdalign.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "ops/graph/controls.h"

#define POOL_BLOCK_BYTES (64 * KIB)

struct pool_block {
    pool_block *previous;
    int64_t used_bytes;
    int64_t capacity_bytes;
    alignas(int64_t) char bytes[];
};

void graph_destroy(step_graph *g)
{
    if (g == NULL) {
        return;
    }
    while (g->pool != NULL) {
        pool_block *previous = g->pool->previous;
        memory_free(g->pool);
        g->pool = previous;
    }
    memory_free(g->tensors);
    memory_free(g->nodes);
    memory_free(g->named);
    memory_free(g);
}

void graph_fail(step_graph *g, trainrt_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_set_list(g->error, status, format, arguments);
    va_end(arguments);
    longjmp(*g->escape, 1);
}

static void require_memory(step_graph *g, bool granted)
{
    if (!granted) {
        graph_fail(g, TRAINRT_OUT_OF_MEMORY, "out of host memory");
    }
}

/* No list in a graph can be longer than the graph, so this catches a slice limit that is far too small before
 * its lists take any memory. */
static void require_size(step_graph *g, int64_t count)
{
    if (count > MOST_NODES) {
        graph_fail(g, TRAINRT_INVALID,
                   "the step has more than %d ops; raise the slice limit or shrink the model", MOST_NODES);
    }
}

static void *allocate_bytes(step_graph *g, int64_t bytes)
{
    bytes = size_round_up(bytes, alignof(int64_t));
    if (g->pool == NULL || g->pool->used_bytes + bytes > g->pool->capacity_bytes) {
        int64_t capacity_bytes = size_max(bytes, POOL_BLOCK_BYTES - (int64_t)sizeof(pool_block));
        pool_block *block = memory_allocate(1, sizeof(pool_block) + (size_t)capacity_bytes);
        require_memory(g, block != NULL);
        block->previous = g->pool;
        block->capacity_bytes = capacity_bytes;
        g->pool = block;
    }
    g->pool->used_bytes += bytes;
    return g->pool->bytes + g->pool->used_bytes - bytes;
}

void *graph_allocate(step_graph *g, int64_t count, size_t item_bytes)
{
    require_size(g, count);
    return allocate_bytes(g, count * (int64_t)item_bytes);
}

const char *graph_text(step_graph *g, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    require_memory(g, length >= 0);
    char *text = allocate_bytes(g, (int64_t)length + 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

op_settings graph_copy_settings(step_graph *g, op_settings settings)
{
    if (settings.bytes > 0) {
        settings.data = memcpy(allocate_bytes(g, (int64_t)settings.bytes), settings.data, settings.bytes);
    }
    return settings;
}

tensor_view graph_add_tensor(step_graph *g, const char *name, trainrt_kind kind, tensor_type type)
{
    require_size(g, g->tensor_count + 1);
    require_memory(g, RESERVE(g->tensors, g->tensor_capacity, g->tensor_count + 1));
    graph_tensor *tensor = GRAPH_ARRAY(g, graph_tensor, 1);
    *tensor = (graph_tensor){.name = name,
                             .dtype = type.dtype,
                             .kind = kind,
                             .elements = type_elements(&type),
                             .gradient = NO_TENSOR,
                             .master = g->tensor_count,
                             .cast = NO_TENSOR};
    g->tensors[g->tensor_count] = tensor;
    return (tensor_view){g->tensor_count++, type};
}

named_tensor *graph_add_named(step_graph *g, const named_tensor *named)
{
    require_memory(g, RESERVE(g->named, g->named_capacity, g->named_count + 1));
    named_tensor *copy = GRAPH_ARRAY(g, named_tensor, 1);
    *copy = *named;
    g->named[g->named_count++] = copy;
    return copy;
}

/* Returns whether a gradient will flow back through the node. */
static bool connect_inputs(step_graph *g, graph_node *node, view_list inputs)
{
    tensor_type *types = GRAPH_ARRAY(g, tensor_type, inputs.count);
    node->inputs = GRAPH_ARRAY(g, int32_t, inputs.count);
    node->signature.inputs = types;
    node->signature.input_count = inputs.count;
    bool needs_gradient = false;
    for (int32_t i = 0; i < inputs.count; i++) {
        node->inputs[i] = NO_TENSOR;
        if (is_present(inputs.items[i])) {
            node->inputs[i] = inputs.items[i].tensor;
            types[i] = inputs.items[i].type;
            graph_tensor *tensor = g->tensors[node->inputs[i]];
            tensor->first_reader = tensor->first_reader != NULL ? tensor->first_reader : node;
            needs_gradient = needs_gradient || tensor->needs_gradient;
        }
    }
    return needs_gradient && g->phase == PHASE_FORWARD && !node->op->stops_gradient;
}

static void create_outputs(step_graph *g, graph_node *node, type_list outputs, bool needs_gradient)
{
    tensor_type *types = GRAPH_ARRAY(g, tensor_type, outputs.count);
    node->outputs = GRAPH_ARRAY(g, int32_t, outputs.count);
    node->signature.outputs = types;
    node->signature.output_count = outputs.count;
    trainrt_kind kind = g->phase == PHASE_FORWARD ? TRAINRT_ACTIVATION : TRAINRT_GRADIENT;
    for (int32_t i = 0; i < outputs.count; i++) {
        node->outputs[i] = NO_TENSOR;
        if (type_is_present(&outputs.items[i])) {
            const char *name = i == 0 ? node->name : graph_text(g, "%s:%d", node->name, i);
            types[i] = outputs.items[i];
            node->outputs[i] = graph_add_tensor(g, name, kind, types[i]).tensor;
            g->tensors[node->outputs[i]]->producer = node;
            g->tensors[node->outputs[i]]->needs_gradient = needs_gradient;
        }
    }
}

graph_node *graph_add_node(step_graph *g, const graph_node *node)
{
    require_size(g, g->node_count + 1);
    require_memory(g, RESERVE(g->nodes, g->node_capacity, g->node_count + 1));
    graph_node *copy = GRAPH_ARRAY(g, graph_node, 1);
    *copy = *node;
    g->nodes[g->node_count++] = copy;
    return copy;
}

graph_node *graph_emit(step_graph *g, const op_def *op, op_settings settings, view_list inputs,
                       type_list outputs)
{
    graph_node *node = graph_add_node(
        g, &(graph_node){.op = op, .layer = g->layer, .phase = g->phase, .signature = {.op = op->name}});
    node->name = graph_text(g, "%s.%s", g->layer, op->name);
    node->signature.settings = graph_copy_settings(g, settings);
    node->signature.position.stream = g->stream;
    create_outputs(g, node, outputs, connect_inputs(g, node, inputs));
    return node;
}

tensor_view graph_apply(step_graph *g, const op_def *op, op_settings settings, view_list inputs,
                        tensor_type output)
{
    return node_output(graph_emit(g, op, settings, inputs, OUTPUTS(output)), 0);
}

view_list graph_list_of(step_graph *g, tensor_view x)
{
    tensor_view *item = GRAPH_ARRAY(g, tensor_view, 1);
    *item = x;
    return (view_list){item, 1};
}

tensor_view graph_controls(const step_graph *g)
{
    return (tensor_view){g->controls, TYPE(TRAINRT_U8, sizeof(step_controls))};
}

tensor_view node_input(const graph_node *node, int32_t index)
{
    bool present = index < node->signature.input_count && node->inputs[index] != NO_TENSOR;
    return present ? (tensor_view){node->inputs[index], node->signature.inputs[index]} : NO_VIEW;
}

tensor_view node_output(const graph_node *node, int32_t index)
{
    bool present = node->outputs[index] != NO_TENSOR;
    return present ? (tensor_view){node->outputs[index], node->signature.outputs[index]} : NO_VIEW;
}

tensor_view viewed_as(tensor_view x, tensor_type shape)
{
    shape.dtype = x.type.dtype;
    return is_present(x) ? (tensor_view){x.tensor, shape} : x;
}

tensor_view as_rows(tensor_view x)
{
    if (!is_present(x)) {
        return x;
    }
    int64_t columns = type_last_dim(&x.type);
    return viewed_as(x, TYPE(x.type.dtype, type_elements(&x.type) / columns, columns));
}

tensor_view as_vector(tensor_view x)
{
    return viewed_as(x, TYPE(x.type.dtype, type_elements(&x.type)));
}
