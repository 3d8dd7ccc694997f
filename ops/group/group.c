/* Copies the nodes of one micro-batch back into the graph, stage by stage, as often as their scope says. */
#include "ops/group/group.h"

#include "ops/compile/emit.h"
#include "ops/group/stages.h"
#include "ops/group/sums.h"

typedef struct {
    step_graph *graph;
    const program_options *options;
    group_source source;
    group_tensors *group;
    int32_t first; /* of the micro-batches that the program runs; an evaluation runs only the last */
    int32_t last;
    int32_t **copies; /* by micro-batch and by the source's tensor; the last has the shared ones */

    /* By the source's tensor: */
    bool *is_fused;            /* it is a sum that nodes add to through their base */
    bool *is_sum;              /* it is a sum of gradients of any sort */
    bool *is_opened;           /* it is a sum, and is ready for this program's gradients */
    graph_node **late_updates; /* the node that is still to update this weight, or to apply this sum */
} grouper;

/* ---- What a program does ---- */

/* A sum that is made and applied in one program need not be state. */
static bool has_passing_sums(const program_options *options)
{
    return options->micro_batches == options->form.group_size && !options->form.is_late;
}

/* Whether the program may hold an update's first micro-batch. */
static bool may_begin_update(const program_options *options)
{
    bool is_whole = options->micro_batches == 0 || options->micro_batches == options->form.group_size;
    return options->kind == PROGRAM_STEP ? options->form.is_late || is_whole : !options->form.is_late;
}

/* Likewise its last. */
static bool may_end_update(const program_options *options)
{
    bool is_whole = options->micro_batches == options->form.group_size;
    return options->kind == PROGRAM_STEP ? !options->form.is_late || is_whole : options->form.is_late;
}

/* ---- Tensors ---- */

static int32_t *copy_of(const grouper *self, int32_t member, int32_t tensor)
{
    return &self->copies[self->source.is_shared[tensor] ? self->last : member][tensor];
}

static int32_t copy_tensor(grouper *self, int32_t member, int32_t tensor, const graph_node *producer)
{
    const graph_tensor *original = self->source.tensors[tensor];
    step_graph *g = self->graph;
    int32_t id = graph_add_tensor(g, original->name, original->kind, TYPE(original->dtype, 1)).tensor;
    *g->tensors[id] = *original;
    g->tensors[id]->producer = producer;
    g->tensors[id]->first_reader = NULL;
    g->tensors[id]->master = id;
    *copy_of(self, member, tensor) = id;
    return id;
}

static void find_sums(grouper *self)
{
    const step_graph *g = self->graph;
    self->is_sum = GRAPH_ARRAY(self->source.scratch, bool, self->source.tensor_count);
    for (int32_t i = 0; i < g->named_count; i++) {
        for (int32_t j = 0; g->named[i]->kind == TRAINRT_GRADIENT && j < g->named[i]->slices.count; j++) {
            self->is_sum[g->named[i]->slices.items[j].tensor] = true;
        }
    }
}

/* The inputs of the other micro-batches and of a late update follow those of the source and its state. */
static void declare_persistent_tensors(grouper *self)
{
    const group_source *source = &self->source;
    step_graph *g = self->graph;
    group_tensors *group = self->group;
    int32_t count = 0;
    for (; count < source->tensor_count && tensor_persists(source->tensors[count]); count++) {
        group->input_count += source->tensors[count]->kind == TRAINRT_INPUT;
        if (!self->is_sum[count] || !has_passing_sums(self->options)) {
            copy_tensor(self, self->last, count, NULL);
        }
    }
    group->inputs = GRAPH_ARRAY(g, int32_t, (int64_t)group->size * group->input_count);
    int32_t *next = group->inputs;
    for (int32_t member = 0; member <= self->last; member++) {
        for (int32_t id = 0; id < count; id++) {
            if (source->tensors[id]->kind == TRAINRT_INPUT) {
                *next++ =
                    member < self->last ? copy_tensor(self, member, id, NULL) : self->copies[member][id];
            }
        }
    }
    g->controls = self->copies[self->last][g->controls];
    g->loss_share = self->copies[self->last][g->loss_share];
    if (self->options->form.is_late) {
        group->late_controls =
            graph_add_tensor(g, "late_controls", TRAINRT_INPUT, graph_controls(g).type).tensor;
        group->late_norm = graph_add_tensor(g, "late_norm", TRAINRT_INPUT, TYPE(TRAINRT_F64, 1)).tensor;
    }
}

/* Points the named tensors at the last micro-batch's copies, and drops those that the program lacks. */
static void rename_tensors(grouper *self)
{
    step_graph *g = self->graph;
    int32_t kept = 0;
    for (int32_t i = 0; i < g->named_count; i++) {
        named_tensor *named = g->named[i];
        if ((named->kind == TRAINRT_GRADIENT && has_passing_sums(self->options)) ||
            (named->kind == TRAINRT_OUTPUT && self->options->kind == PROGRAM_FINISH)) {
            continue;
        }
        for (int32_t j = 0; j < named->slices.count; j++) {
            named->slices.items[j].tensor = self->copies[self->last][named->slices.items[j].tensor];
        }
        g->named[kept++] = named;
    }
    g->named_count = kept;
}

/* ---- Nodes ---- */

/* The copy shares its names, types and settings with the original. */
static graph_node *copy_node(grouper *self, int32_t member, const graph_node *original)
{
    step_graph *g = self->graph;
    graph_node *node = graph_add_node(g, original);
    int32_t input_count = node->signature.input_count;
    node->inputs = GRAPH_ARRAY(g, int32_t, node_operand_count(node));
    node->outputs = node->inputs + input_count;
    for (int32_t i = 0; i < node_operand_count(node); i++) {
        int32_t tensor = node_operand(original, i);
        if (tensor == NO_TENSOR) {
            node->inputs[i] = NO_TENSOR;
        } else if (i >= input_count && !tensor_persists(self->source.tensors[tensor])) {
            node->inputs[i] = copy_tensor(self, member, tensor, node);
        } else {
            node->inputs[i] = *copy_of(self, member, tensor);
        }
    }
    return node;
}

static void emit_late_update(grouper *self, const graph_node *original)
{
    self->late_updates[original->inputs[UPDATE_WEIGHT]] = NULL;
    self->late_updates[original->inputs[UPDATE_GRADIENT]] = NULL;
    graph_node *node = copy_node(self, self->last, original);
    node->inputs[UPDATE_CONTROLS] = self->group->late_controls;
    node->inputs[UPDATE_NORM] = self->group->late_norm;
}

/* An `accumulate` node overwrites a sum by itself, if its controls say that an update begins. */
static void open_sum(grouper *self, int32_t sum)
{
    step_graph *g = self->graph;
    const graph_tensor *original = self->source.tensors[sum];
    tensor_type type = TYPE(original->dtype, original->elements);
    self->is_opened[sum] = true;
    g->layer = original->name;
    g->phase = PHASE_UPDATE;
    if (has_passing_sums(self->options)) {
        int32_t zeros = emit_fill(g, type, 0).tensor;
        g->tensors[zeros]->name = original->name;
        *copy_of(self, 0, sum) = zeros;
    } else if (self->is_fused[sum] && self->options->micro_batches != 1 && may_begin_update(self->options)) {
        tensor_view controls = {self->group->inputs[0], graph_controls(g).type};
        graph_emit(g, &OP_CLEAR_SUM, NO_OP_SETTINGS, INPUTS(controls, {*copy_of(self, 0, sum), type}),
                   (type_list){0});
    }
}

/* Appends what has to come before the first use of any of a node's operands. */
static void prepare_operands(grouper *self, const graph_node *node)
{
    for (int32_t i = 0; i < node_operand_count(node); i++) {
        int32_t tensor = node_operand(node, i);
        if (tensor != NO_TENSOR && self->late_updates[tensor] != NULL) {
            emit_late_update(self, self->late_updates[tensor]);
        }
        if (tensor != NO_TENSOR && self->is_sum[tensor] && !self->is_opened[tensor]) {
            open_sum(self, tensor);
        }
    }
}

static bool runs_for(const grouper *self, node_scope scope, int32_t member)
{
    const program_options *options = self->options;
    switch (scope) {
    case SCOPE_GROUP:
        return member == self->first;
    case SCOPE_OUTPUT:
        return member == self->last;
    case SCOPE_NORM:
        return member == self->last && may_end_update(options);
    case SCOPE_UPDATE:
        return member == self->last && options->kind == PROGRAM_STEP && !options->form.is_late;
    default:
        return true;
    }
}

static void emit_stage(grouper *self, int32_t begin, int32_t end, int32_t member)
{
    for (int32_t index = begin; index < end; index++) {
        node_scope scope = self->source.scopes[index];
        if (runs_for(self, scope, member)) {
            prepare_operands(self, self->source.nodes[index]);
            const graph_node *node = copy_node(self, member, self->source.nodes[index]);
            if (scope == SCOPE_NORM && self->options->form.is_late) {
                self->group->squared_norm = node->outputs[0];
            }
        }
    }
}

static void emit_group(grouper *self)
{
    const group_source *source = &self->source;
    const bool *begins_stage =
        self->first < self->last ? stages_cut(source, self->options->form.stage_bytes) : NULL;
    for (int32_t begin = 0, end = 1; end <= source->node_count; end++) {
        if (begins_stage != NULL ? begins_stage[end] : end == source->node_count) {
            for (int32_t member = self->first; member <= self->last; member++) {
                emit_stage(self, begin, end, member);
            }
            begin = end;
        }
    }
    for (int32_t member = self->first; member <= self->last; member++) {
        self->group->losses[member] = self->copies[member][source->loss];
    }
    if (self->group->squared_norm != NO_TENSOR) {
        self->graph->tensors[self->group->squared_norm]->kind = TRAINRT_OUTPUT;
    }
}

static void take_late_updates(grouper *self)
{
    const group_source *source = &self->source;
    for (int32_t index = 0; index < source->node_count; index++) {
        graph_node *node = source->nodes[index];
        if (source->scopes[index] == SCOPE_UPDATE && self->options->kind == PROGRAM_FINISH) {
            emit_late_update(self, node);
        } else if (source->scopes[index] == SCOPE_UPDATE) {
            self->late_updates[node->inputs[UPDATE_WEIGHT]] = node;
            self->late_updates[node->inputs[UPDATE_GRADIENT]] = node;
        }
    }
}

void group_graph(step_graph *g, const program_options *options, step_graph *scratch)
{
    int32_t size = (int32_t)options->form.group_size;
    grouper self = {
        .graph = g, .options = options, .first = program_trains(options) ? 0 : size - 1, .last = size - 1};
    self.is_fused = sums_fuse(g, options->micro_batches == 1, scratch);
    self.source = source_take(g, scratch);
    int32_t tensor_count = self.source.tensor_count;
    self.is_opened = GRAPH_ARRAY(scratch, bool, tensor_count);
    self.late_updates = GRAPH_ARRAY(scratch, graph_node *, tensor_count);
    self.copies = GRAPH_ARRAY(scratch, int32_t *, size);
    for (int32_t member = 0; member < size; member++) {
        self.copies[member] = GRAPH_ARRAY(scratch, int32_t, tensor_count);
    }
    g->group = self.group = GRAPH_ARRAY(g, group_tensors, 1);
    *self.group = (group_tensors){.size = size,
                                  .losses = GRAPH_ARRAY(g, int32_t, size),
                                  .late_controls = NO_TENSOR,
                                  .late_norm = NO_TENSOR,
                                  .squared_norm = NO_TENSOR};
    find_sums(&self);
    declare_persistent_tensors(&self);
    if (options->form.is_late && options->kind != PROGRAM_ACCUMULATE) {
        take_late_updates(&self);
    }
    if (options->kind != PROGRAM_FINISH) {
        emit_group(&self);
    }
    rename_tensors(&self);
}
