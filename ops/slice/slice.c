/* Copies a graph node by node, each in as many pieces as its largest row operand needs. An op's roles say all
 * that this needs to know of it. Only attention over a long sample has a way of its own. */
#include "ops/slice/slice.h"

#include "ops/compile/emit.h"
#include "ops/slice/order.h"
#include "ops/slice/tiles.h"

typedef struct {
    partition_table table;
    cut_rule rule;
    bool *tensor_needed;
    bool *node_needed;
    int32_t *barriers; /* for order_by_rows; there are none unless attention is in tiles */
    int32_t barrier_count;
} slicer;

/* ---- What is needed ---- */

static bool is_needed(const slicer *s, const graph_node *node)
{
    bool needed = node->signature.output_count == 0; /* it updates state */
    for (int32_t i = 0; i < node->signature.output_count; i++) {
        needed = needed || (node->outputs[i] != NO_TENSOR && s->tensor_needed[node->outputs[i]]);
    }
    return needed;
}

static void mark_needed(slicer *s)
{
    step_graph *whole = s->table.whole;
    s->tensor_needed = GRAPH_ARRAY(whole, bool, whole->tensor_count);
    s->node_needed = GRAPH_ARRAY(whole, bool, whole->node_count);
    for (int32_t id = 0; id < whole->tensor_count; id++) {
        s->tensor_needed[id] = whole->tensors[id]->kind == TRAINRT_OUTPUT;
    }
    for (int32_t index = whole->node_count - 1; index >= 0; index--) {
        const graph_node *node = whole->nodes[index];
        s->node_needed[index] = is_needed(s, node);
        for (int32_t i = 0; s->node_needed[index] && i < node->signature.input_count; i++) {
            if (node->inputs[i] != NO_TENSOR) {
                s->tensor_needed[node->inputs[i]] = true;
            }
        }
    }
}

/* ---- Cutting ---- */

static const char *piece_name(step_graph *g, const char *name, int32_t piece, int32_t count)
{
    return count == 1 ? graph_text(g, "%s", name) : graph_text(g, "%s#%d", name, piece);
}

/* A node on its way into the sliced graph. */
typedef struct {
    const graph_node *node;
    row_cuts cuts;
    view_list inputs; /* of the next piece */
    type_list outputs;
    slice_list *input_slices; /* for row operands */
    slice_list *output_slices;
} cutting;

static cutting begin_cutting(slicer *s, const graph_node *node)
{
    step_graph *scratch = s->table.whole;
    int32_t input_count = node->signature.input_count;
    int32_t output_count = node->signature.output_count;
    cutting c = {.node = node,
                 .cuts = cuts_for_node(&s->table, s->rule, node),
                 .inputs = {GRAPH_ARRAY(scratch, tensor_view, input_count), input_count},
                 .outputs = {GRAPH_ARRAY(scratch, tensor_type, output_count), output_count},
                 .input_slices = GRAPH_ARRAY(scratch, slice_list, input_count),
                 .output_slices = GRAPH_ARRAY(scratch, slice_list, output_count)};
    for (int32_t i = 0; i < input_count; i++) {
        tensor_view *input = &c.inputs.items[i];
        *input = node_input(node, i);
        if (is_present(*input) && role_has_rows(op_role(node->op->input_roles, i))) {
            c.input_slices[i] = partition_get(&s->table, input->tensor, c.cuts);
        } else if (is_present(*input)) {
            input->tensor = partition_get_whole(&s->table, input->tensor);
        }
    }
    for (int32_t i = 0; i < output_count; i++) {
        char role = op_role(node->op->output_roles, i);
        if (node->outputs[i] != NO_TENSOR &&
            (role != ROLE_OPTIONAL_ROWS || s->tensor_needed[node->outputs[i]])) {
            int32_t count = role == ROLE_SUM ? 1 : c.cuts.count;
            c.outputs.items[i] = node->signature.outputs[i];
            c.output_slices[i] = (slice_list){GRAPH_ARRAY(scratch, tensor_slice, count), count};
            partition_add(&s->table, node->outputs[i], c.output_slices[i]);
        }
    }
    return c;
}

/* A sum is passed from piece to piece as the base, so the last piece's is the whole. */
static void record_output(slicer *s, cutting *c, const graph_node *made, int32_t piece, int32_t index)
{
    const graph_tensor *logical = s->table.whole->tensors[c->node->outputs[index]];
    graph_tensor *tensor = s->table.sliced->tensors[made->outputs[index]];
    tensor->name = piece_name(s->table.sliced, logical->name, piece, c->cuts.count);
    tensor->kind = logical->kind;
    tensor_slice slice = {made->outputs[index], 0, tensor->elements};
    if (op_role(made->op->output_roles, index) == ROLE_SUM) {
        c->inputs.items[op_base_of(made->op, index)] = node_output(made, index);
        c->output_slices[index].items[0] = slice;
    } else {
        slice.first = c->cuts.bounds[piece] * (logical->elements / c->cuts.bounds[c->cuts.count]);
        c->output_slices[index].items[piece] = slice;
    }
}

static void emit_piece(slicer *s, cutting *c, int32_t piece)
{
    const op_def *op = c->node->op;
    int64_t rows = c->cuts.bounds[piece + 1] - c->cuts.bounds[piece];
    for (int32_t i = 0; i < c->inputs.count; i++) {
        if (c->input_slices[i].count > 0) {
            c->inputs.items[i].tensor = c->input_slices[i].items[piece].tensor;
            c->inputs.items[i].type.dims[0] = rows;
        }
    }
    for (int32_t i = 0; i < c->outputs.count; i++) {
        if (type_is_present(&c->outputs.items[i]) && role_has_rows(op_role(op->output_roles, i))) {
            c->outputs.items[i].dims[0] = rows;
        }
    }
    graph_node *made = graph_emit(s->table.sliced, op, c->node->signature.settings, c->inputs, c->outputs);
    made->signature.position = c->node->signature.position;
    made->signature.position.first_row += c->cuts.bounds[piece];
    if (c->cuts.count > 1) {
        made->name = piece_name(s->table.sliced, made->name, piece, c->cuts.count);
    }
    for (int32_t i = 0; i < c->outputs.count; i++) {
        if (made->outputs[i] != NO_TENSOR) {
            record_output(s, c, made, piece, i);
        }
    }
}

static void cut_node(slicer *s, const graph_node *node)
{
    cutting c = begin_cutting(s, node);
    for (int32_t piece = 0; piece < c.cuts.count; piece++) {
        emit_piece(s, &c, piece);
    }
}

static void lower_columns(slicer *s, const graph_node *node)
{
    concat_settings settings = {.start = 0};
    graph_node window = *node;
    window.signature.settings = (op_settings){&settings, sizeof settings};
    window.op = &OP_CONCAT;
    window.signature.output_count = 1;
    for (int32_t i = 0; i < node->signature.output_count; i++) {
        window.outputs = &node->outputs[i];
        window.signature.outputs = &node->signature.outputs[i];
        if (s->tensor_needed[node->outputs[i]]) {
            cut_node(s, &window);
        }
        settings.start += node->signature.outputs[i].dims[1];
    }
}

static void lower_split(slicer *s, const graph_node *node)
{
    int64_t first = 0;
    for (int32_t i = 0; i < node->signature.output_count; i++) {
        int64_t elements = type_elements(&node->signature.outputs[i]);
        if (s->tensor_needed[node->outputs[i]]) {
            partition_add(&s->table, node->outputs[i],
                          partition_window(&s->table, node->inputs[0], first, elements));
        }
        first += elements;
    }
}

static void lower_join(slicer *s, const graph_node *node)
{
    int64_t count = 0;
    for (int32_t i = 0; i < node->signature.input_count; i++) {
        count += partition_as_produced(&s->table, node->inputs[i]).count;
    }
    slice_list joined = {GRAPH_ARRAY(s->table.whole, tensor_slice, count), 0};
    int64_t first = 0;
    for (int32_t i = 0; i < node->signature.input_count; i++) {
        slice_list part = partition_as_produced(&s->table, node->inputs[i]);
        for (int32_t j = 0; j < part.count; j++) {
            joined.items[joined.count++] =
                (tensor_slice){part.items[j].tensor, first, part.items[j].elements};
            first += part.items[j].elements;
        }
    }
    partition_add(&s->table, node->outputs[0], joined);
    /* A small result is made one tensor, so that later nodes do not inherit needless cuts from it. */
    if (type_bytes(&node->signature.outputs[0]) <= s->rule.limit_bytes) {
        partition_get_whole(&s->table, node->outputs[0]);
    }
}

/* All rows meet at the keys: before forward's tiles can start, and after backward's have ended. */
static void cut_into_tiles(slicer *s, const graph_node *node)
{
    int32_t first_node = s->table.sliced->node_count;
    tiles_emit(&s->table, s->rule, node, s->tensor_needed);
    s->barriers[s->barrier_count++] = node->phase == PHASE_FORWARD ? first_node : s->table.sliced->node_count;
}

static void slice_node(slicer *s, const graph_node *node)
{
    step_graph *g = s->table.sliced;
    g->layer = graph_text(g, "%s", node->layer);
    g->phase = node->phase;
    if (node->op == &OP_SPLIT) {
        lower_split(s, node);
    } else if (node->op == &OP_JOIN) {
        lower_join(s, node);
    } else if (node->op == &OP_COLUMNS) {
        lower_columns(s, node);
    } else if (tiles_are_needed(s->rule, node)) {
        cut_into_tiles(s, node);
    } else {
        cut_node(s, node);
    }
}

/* ---- Named tensors ---- */

static void copy_given_tensor(slicer *s, int32_t id, int64_t rows)
{
    step_graph *g = s->table.sliced;
    const graph_tensor *source = s->table.whole->tensors[id];
    row_cuts cuts = cuts_for_rows(s->table.whole, s->rule, rows, tensor_bytes(source) / rows);
    int64_t row_elements = source->elements / rows;
    slice_list slices = {GRAPH_ARRAY(s->table.whole, tensor_slice, cuts.count), cuts.count};
    for (int32_t i = 0; i < cuts.count; i++) {
        int64_t elements = (cuts.bounds[i + 1] - cuts.bounds[i]) * row_elements;
        const char *name = piece_name(g, source->name, i, cuts.count);
        int32_t copy = graph_add_tensor(g, name, source->kind, TYPE(source->dtype, elements)).tensor;
        g->tensors[copy]->constant = source->constant;
        slices.items[i] = (tensor_slice){copy, cuts.bounds[i] * row_elements, elements};
    }
    partition_add(&s->table, id, slices);
}

/* Inputs are cut by samples. State already has its slices. */
static void copy_given_tensors(slicer *s)
{
    const step_graph *whole = s->table.whole;
    const int64_t uncut = 1; /* a single row */
    copy_given_tensor(s, whole->controls, uncut);
    s->table.sliced->controls = partition_get_whole(&s->table, whole->controls);
    s->table.sliced->loss_share = NO_TENSOR;
    if (whole->loss_share != NO_TENSOR) {
        copy_given_tensor(s, whole->loss_share, uncut);
        s->table.sliced->loss_share = partition_get_whole(&s->table, whole->loss_share);
    }
    for (int32_t i = 0; i < whole->named_count; i++) {
        const named_tensor *named = whole->named[i];
        int64_t samples = named->type.dims[0];
        for (int32_t j = 0; named->kind != TRAINRT_OUTPUT && j < named->slices.count; j++) {
            copy_given_tensor(s, named->slices.items[j].tensor,
                              named->kind == TRAINRT_INPUT ? samples : uncut);
        }
    }
}

static void copy_named(slicer *s, const named_tensor *source)
{
    step_graph *g = s->table.sliced;
    named_tensor *named = graph_add_named(g, source);
    named->name = graph_text(g, "%s", source->name);
    int64_t count = 0;
    for (int32_t i = 0; i < source->slices.count; i++) {
        count += partition_as_produced(&s->table, source->slices.items[i].tensor).count;
    }
    named->slices = (slice_list){GRAPH_ARRAY(g, tensor_slice, count), 0};
    for (int32_t i = 0; i < source->slices.count; i++) {
        slice_list parts = partition_as_produced(&s->table, source->slices.items[i].tensor);
        for (int32_t j = 0; j < parts.count; j++) {
            tensor_slice slice = parts.items[j];
            slice.first += source->slices.items[i].first;
            named->slices.items[named->slices.count++] = slice;
        }
    }
}

static int64_t batch_of(const step_graph *whole)
{
    for (int32_t i = 0; i < whole->named_count; i++) {
        if (whole->named[i]->kind == TRAINRT_INPUT) {
            return whole->named[i]->type.dims[0];
        }
    }
    return 1;
}

static int32_t last_forward_node(const step_graph *g)
{
    int32_t last = g->node_count - 1;
    while (last > 0 && g->nodes[last]->phase != PHASE_FORWARD) {
        last--;
    }
    return last;
}

void slice_graph(step_graph *whole, int64_t limit_bytes, step_graph *sliced)
{
    slicer s = {
        .table = {whole, sliced, GRAPH_ARRAY(whole, partition *, whole->tensor_count)},
        .rule = tiles_align_tokens((cut_rule){.limit_bytes = limit_bytes, .batch = batch_of(whole)}, whole),
        .barriers = GRAPH_ARRAY(whole, int32_t, whole->node_count + 1)};
    mark_needed(&s);
    copy_given_tensors(&s);
    int32_t last_forward = last_forward_node(whole);
    for (int32_t i = 0; i < whole->node_count; i++) {
        if (s.node_needed[i]) {
            slice_node(&s, whole->nodes[i]);
        }
        if (i == last_forward && s.barrier_count > 0) {
            s.barriers[s.barrier_count++] = sliced->node_count;
        }
    }
    if (s.barrier_count > 0) {
        order_by_rows(&s.table, s.barriers, s.barrier_count);
    }
    for (int32_t i = 0; i < whole->named_count; i++) {
        copy_named(&s, whole->named[i]);
    }
}
