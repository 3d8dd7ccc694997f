/* Prepares a graph's kernels, and writes down what the planner needs to know of it. */
#include "runtime/execute/compile.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/size.h"
#include "runtime/estimate/machine.h"
#include "runtime/execute/custom_kernel.h"

static int compare_nodes(const void *left, const void *right, void *context)
{
    const step_graph *g = context;
    const op_signature *a = &g->nodes[*(const int32_t *)left]->signature;
    const op_signature *b = &g->nodes[*(const int32_t *)right]->signature;
    return signature_compare(a, b);
}

static trainrt_status prepare_kernel(device *target, const graph_node *node, prepared_kernel *entry,
                                     trainrt_error *error)
{
    if (node->op->custom != NULL) {
        return custom_kernel_prepare(target, node, entry, error);
    }
    entry->kernel = target->methods->find_kernel(node->signature.op);
    if (entry->kernel == NULL) {
        return FAIL(error, TRAINRT_DEVICE_ERROR, "the device %s lacks the op %s", target->facts.name,
                    node->signature.op);
    }
    if (entry->kernel->prepare == NULL) {
        return TRAINRT_OK;
    }
    trainrt_status status = entry->kernel->prepare(target->kernel_context, &node->signature, &entry->prepared,
                                                   &entry->workspace_bytes, error);
    if (status != TRAINRT_OK) {
        error_add_context(error, "%s", node->name);
    }
    return status;
}

/* Sorting brings equal nodes together. */
static trainrt_status prepare_kernels(compiled_program *program, device *target, trainrt_error *error)
{
    step_graph *g = program->graph;
    int32_t *order = NEW_ARRAY(int32_t, g->node_count);
    program->kernels = NEW_ARRAY(prepared_kernel, g->node_count);
    program->kernel_of = NEW_ARRAY(int32_t, g->node_count);
    if (order == NULL || program->kernels == NULL || program->kernel_of == NULL) {
        memory_free(order);
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t i = 0; i < g->node_count; i++) {
        order[i] = i;
    }
    qsort_r(order, (size_t)g->node_count, sizeof *order, compare_nodes, g);
    trainrt_status status = TRAINRT_OK;
    for (int32_t i = 0; i < g->node_count && status == TRAINRT_OK; i++) {
        if (i == 0 || compare_nodes(&order[i - 1], &order[i], g) != 0) {
            prepared_kernel *entry = &program->kernels[program->kernel_count++];
            op_work work = work_of_node(g->nodes[order[i]]);
            status = prepare_kernel(target, g->nodes[order[i]], entry, error);
            entry->estimated_seconds = estimate_seconds(&work, &target->facts);
        }
        program->kernel_of[order[i]] = program->kernel_count - 1;
    }
    memory_free(order);
    return status;
}

/* An op without products is taken to do one operation for each element of its largest operand. */
static double count_flops(const graph_node *node)
{
    const op_signature *signature = &node->signature;
    if (node->op->flops != NULL) {
        return node->op->flops(signature);
    }
    if (node->op->only_copies) {
        return 0;
    }
    int64_t elements = signature->output_count > 0 ? type_elements(&signature->outputs[0]) : 0;
    for (int32_t i = 0; i < signature->input_count; i++) {
        elements = size_max(elements, type_elements(&signature->inputs[i]));
    }
    return (double)elements;
}

/* Such as a sum of gradients, to which a product adds. */
static bool is_changed_in_place(const step_graph *g, const graph_node *node, int32_t output)
{
    return node->outputs[output] != NO_TENSOR && g->tensors[node->outputs[output]]->producer != node;
}

/* A kernel may write over an input only in the one role that allows it, and state is never given up. */
static bool may_replace(const step_graph *g, const graph_node *node, int32_t output, int32_t input)
{
    int32_t read = node->inputs[input];
    int32_t written = node->outputs[output];
    if (read == NO_TENSOR || written == NO_TENSOR || !op_may_replace(node->op, output, input)) {
        return false;
    }
    for (int32_t other = 0; other < node->signature.input_count; other++) {
        if (other != input && node->inputs[other] == read) {
            return false;
        }
    }
    return !kind_is_state(g->tensors[read]->kind) &&
           tensor_bytes(g->tensors[read]) == tensor_bytes(g->tensors[written]);
}

/* `op` comes with empty lists that have room enough. */
static void list_operands(const step_graph *g, const graph_node *node, trace_op *op)
{
    for (int32_t output = 0; output < node->signature.output_count; output++) {
        if (is_changed_in_place(g, node, output)) {
            op->updates.ids[op->updates.count++] = node->outputs[output];
        }
    }
    for (int32_t i = 0; i < node->signature.input_count; i++) {
        tensor_list *list = op_role(node->op->input_roles, i) == ROLE_UPDATED ? &op->updates : &op->reads;
        if (node->inputs[i] != NO_TENSOR && !tensor_list_has(*list, node->inputs[i]) &&
            !tensor_list_has(op->updates, node->inputs[i])) {
            list->ids[list->count++] = node->inputs[i];
        }
    }
    for (int32_t output = 0; output < node->signature.output_count; output++) {
        if (node->outputs[output] == NO_TENSOR || is_changed_in_place(g, node, output)) {
            continue;
        }
        op->writes.ids[op->writes.count++] = node->outputs[output];
        for (int32_t input = 0; input < node->signature.input_count; input++) {
            if (may_replace(g, node, output, input)) {
                op->inplace[op->inplace_count++] = (inplace_pair){node->outputs[output], node->inputs[input]};
            }
        }
    }
}

static trainrt_status trace_node(compiled_program *program, int32_t index, const device_facts *facts,
                                 trainrt_error *error)
{
    static const trace_class CLASSES[] = {[OP_CLASS_LIGHT] = TRACE_CLASS_LIGHT,
                                          [OP_CLASS_MATMUL] = TRACE_CLASS_MATMUL,
                                          [OP_CLASS_CONV] = TRACE_CLASS_CONV,
                                          [OP_CLASS_ATTENTION] = TRACE_CLASS_ATTENTION};
    static const trace_phase PHASES[] = {[PHASE_FORWARD] = TRACE_PHASE_FORWARD,
                                         [PHASE_BACKWARD] = TRACE_PHASE_BACKWARD,
                                         [PHASE_UPDATE] = TRACE_PHASE_UPDATE};
    const graph_node *node = program->graph->nodes[index];
    int64_t input_count = node->signature.input_count;
    int32_t *ids = NEW_ARRAY(int32_t, 2 * input_count + node->signature.output_count);
    inplace_pair *pairs = NEW_ARRAY(inplace_pair, input_count);
    trainrt_status status;
    if (ids == NULL || pairs == NULL) {
        status = FAIL_OUT_OF_MEMORY(error);
    } else {
        const prepared_kernel *kernel = &program->kernels[program->kernel_of[index]];
        trace_op op = {.name = (char *)node->name,
                       .layer = (char *)node->layer,
                       .seconds = kernel->estimated_seconds,
                       .flops = count_flops(node),
                       .workspace_bytes = size_round_up(kernel->workspace_bytes, facts->alignment),
                       .reads = {ids, 0},
                       .updates = {ids + input_count, 0},
                       .writes = {ids + 2 * input_count, 0},
                       .inplace = pairs,
                       .op_class = CLASSES[node->op->op_class],
                       .phase = PHASES[node->phase]};
        list_operands(program->graph, node, &op);
        op.once = op.updates.count > 0;
        status = trace_add_op(program->trace, &op, error);
    }
    memory_free(ids);
    memory_free(pairs);
    return status;
}

static void mark_tensors_in_files(const step_graph *g, trainrt_trace *trace)
{
    for (int32_t i = 0; i < g->named_count; i++) {
        const named_tensor *named = g->named[i];
        for (int32_t j = 0; named->state.in_file != 0 && j < named->slices.count; j++) {
            trace->tensors[named->slices.items[j].tensor].in_file = true;
        }
    }
}

/* Sizes are padded to the alignment, so that a copy moves whole blocks and touches no neighbour. */
static trainrt_status build_trace(compiled_program *program, const char *name, const device_facts *facts,
                                  trainrt_error *error)
{
    const step_graph *g = program->graph;
    TRY(trace_create(name, facts->alignment, &program->trace, error));
    program->trace->link = facts->link;
    for (int32_t id = 0; id < g->tensor_count; id++) {
        const graph_tensor *source = g->tensors[id];
        trace_tensor tensor = {.name = (char *)source->name,
                               .bytes = size_round_up(tensor_bytes(source), facts->alignment),
                               .kind = source->kind,
                               .constant = source->constant};
        TRY(trace_add_tensor(program->trace, &tensor, error));
    }
    if (facts->reads_in_place) {
        mark_tensors_in_files(g, program->trace);
    }
    for (int32_t index = 0; index < g->node_count; index++) {
        TRY(trace_node(program, index, facts, error));
    }
    return trace_validate(program->trace, error);
}

trainrt_status program_compile(const trainrt_graph *model, const program_options *options, device *target,
                               compiled_program *program, trainrt_error *error)
{
    program_options for_device = *options;
    for_device.products_widen = device_widens(&target->facts, options->dtype);
    TRY(program_build(model, &for_device, &program->graph, error));
    TRY(prepare_kernels(program, target, error));
    static const char *const NAMES[] = {[PROGRAM_STEP] = "training step",
                                        [PROGRAM_ACCUMULATE] = "accumulation",
                                        [PROGRAM_FINISH] = "late update",
                                        [PROGRAM_EVALUATE] = "evaluation"};
    return build_trace(program, NAMES[options->kind], &target->facts, error);
}

void program_release(compiled_program *program)
{
    for (int32_t i = 0; i < program->kernel_count; i++) {
        const prepared_kernel *entry = &program->kernels[i];
        if (entry->prepared != NULL && entry->kernel->release != NULL) {
            entry->kernel->release(entry->prepared);
        }
    }
    memory_free(program->kernels);
    memory_free(program->kernel_of);
    trace_destroy(program->trace);
    graph_destroy(program->graph);
}
