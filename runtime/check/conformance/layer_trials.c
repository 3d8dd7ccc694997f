/* Turns the nodes of a layer into experiments, from nothing but their records and the layer's row. */
#include "base/memory.h"
#include "base/size.h"
#include "ops/program.h"
#include "runtime/check/conformance/layer_rows.h"
#include "runtime/check/conformance/trial.h"

/* A step graph that runs on the host, one node after another. */
typedef struct {
    step_graph *graph;
    void **values; /* the bytes of each tensor */
} host_step;

static trainrt_status build_step(const layer_row *row, layer_sizes sizes, trainrt_dtype dtype,
                                 step_graph **built, trainrt_error *error)
{
    program_options options = {.kind = PROGRAM_STEP, .dtype = dtype, .slice_limit_bytes = TRAINRT_UNLIMITED};
    TRY(optimizer_choose("sgd", NULL, 0, &options.optimizer, error));
    trainrt_graph *model = NULL;
    TRY(trainrt_graph_create(&model, error));
    trainrt_graph_loss(model, layer_row_build(row, sizes, model));
    trainrt_status status = program_build(model, &options, built, error);
    trainrt_graph_destroy(model);
    return status;
}

static experiment_tensor initial_content(const named_tensor *named)
{
    experiment_tensor tensor = {.type = named->type, .content = CONTENT_NORMAL};
    if (named->kind == TRAINRT_INPUT) {
        tensor.content = CONTENT_UNIFORM;
        tensor.mean = tensor.deviation = (double)(size_min(named->id_limit, INT32_MAX) - 1) / 2;
    } else if (named->state.distribution == TRAINRT_CONSTANT) {
        tensor.mean = named->state.scale;
    } else {
        tensor.deviation = named->state.scale;
    }
    return tensor;
}

static trainrt_status allocate_values(host_step *step, trainrt_error *error)
{
    const step_graph *g = step->graph;
    step->values = NEW_ARRAY(void *, g->tensor_count);
    if (step->values == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t id = 0; id < g->tensor_count; id++) {
        step->values[id] = memory_allocate(tensor_bytes(g->tensors[id]), 1);
        if (step->values[id] == NULL) {
            return FAIL_OUT_OF_MEMORY(error);
        }
    }
    random_stream stream = random_start(0);
    experiment_fill(&(experiment_tensor){.content = CONTENT_CONTROLS}, &stream, step->values[g->controls]);
    for (int32_t i = 0; i < g->named_count; i++) {
        experiment_tensor tensor = initial_content(g->named[i]);
        experiment_fill(&tensor, &stream, step->values[g->named[i]->slices.items[0].tensor]);
    }
    return TRAINRT_OK;
}

static judgement judgement_of(const op_def *op, trainrt_dtype dtype)
{
    if (dtype == TRAINRT_I32 || dtype == TRAINRT_U8) {
        return JUDGE_EXACT;
    }
    if (op->op_class == OP_CLASS_LIGHT) {
        return JUDGE_ROUNDED;
    }
    return op->op_class == OP_CLASS_ATTENTION ? JUDGE_CHAINED : JUDGE_PRODUCT;
}

static tensor_id add_operand(experiment *e, experiment_tensor tensor)
{
    e->tensors[e->tensor_count] = tensor;
    return e->tensor_count++;
}

static void add_replacements(experiment *e, const op_def *op)
{
    const experiment_call *call = experiment_subject(e);
    for (int32_t output = 0; output < call->output_count; output++) {
        for (int32_t input = 0; input < call->input_count; input++) {
            replacement pair = {call->outputs[output], call->inputs[input]};
            if (pair.output != ABSENT && op_may_replace(op, output, input) &&
                type_bytes(&e->tensors[pair.output].type) == type_bytes(&e->tensors[pair.input].type)) {
                e->replacements[e->replacement_count++] = pair;
            }
        }
    }
}

static void make_experiment(const host_step *step, const graph_node *node, experiment *e)
{
    static const case_row USUAL_TOLERANCE = {.slack = 1};
    const op_signature *signature = &node->signature;
    *e = (experiment){.row = &USUAL_TOLERANCE, .tensor_count = 1, .call_count = 1};
    experiment_call *call = &e->calls[0];
    *call = (experiment_call){.op = signature->op,
                              .settings = signature->settings,
                              .position = signature->position,
                              .input_count = signature->input_count,
                              .output_count = signature->output_count};
    for (int32_t i = 0; i < signature->input_count; i++) {
        if (node->inputs[i] != NO_TENSOR) {
            experiment_tensor input = {.type = signature->inputs[i],
                                       .content = CONTENT_GIVEN,
                                       .given = step->values[node->inputs[i]],
                                       .updated = op_role(node->op->input_roles, i) == ROLE_UPDATED};
            call->inputs[i] = add_operand(e, input);
        }
    }
    for (int32_t i = 0; i < signature->output_count; i++) {
        if (node->outputs[i] != NO_TENSOR) {
            const tensor_type *type = &signature->outputs[i];
            call->outputs[i] = add_operand(
                e, (experiment_tensor){.type = *type, .judgement = judgement_of(node->op, type->dtype)});
        }
    }
    add_replacements(e, node->op);
}

/* Later nodes get the reference's results. `target` is NULL for a node that is not put to a trial. */
static trainrt_status run_node(host_step *step, const graph_node *node, device *target, double *worst_error,
                               trainrt_error *error)
{
    if (node->signature.input_count > MOST_INPUTS || node->signature.output_count > MOST_OUTPUTS) {
        return FAIL(error, TRAINRT_INTERNAL_ERROR, "an experiment takes at most %d inputs and %d outputs",
                    MOST_INPUTS, MOST_OUTPUTS);
    }
    experiment e;
    make_experiment(step, node, &e);
    experiment_data data = {0};
    trainrt_status status = experiment_compute(&e, 0, &data, error);
    if (status == TRAINRT_OK && target != NULL) {
        status = trial_run(target, &e, &data, worst_error, error);
    }
    for (int32_t i = 0; status == TRAINRT_OK && i < node->signature.output_count; i++) {
        if (node->outputs[i] != NO_TENSOR) {
            memcpy(step->values[node->outputs[i]], data.expected[experiment_subject(&e)->outputs[i]],
                   (size_t)type_bytes(&node->signature.outputs[i]));
        }
    }
    experiment_free(&data);
    return status;
}

/* A recurrent layer adds the step of time to its name. */
static bool is_of_subject(const graph_node *node)
{
    return strncmp(node->layer, SUBJECT_LAYER, strlen(SUBJECT_LAYER)) == 0;
}

/* Of the layer's nodes that have one signature, only the first does. */
static bool needs_trial(const step_graph *g, int32_t index)
{
    const graph_node *node = g->nodes[index];
    bool needs = is_of_subject(node);
    for (int32_t i = 0; needs && i < index; i++) {
        needs =
            !is_of_subject(g->nodes[i]) || signature_compare(&g->nodes[i]->signature, &node->signature) != 0;
    }
    return needs;
}

static trainrt_status run_nodes(host_step *step, device *target, double *worst_error, trainrt_error *error)
{
    const step_graph *g = step->graph;
    TRY(allocate_values(step, error));
    int32_t trials = 0;
    for (int32_t i = 0; i < g->node_count; i++) {
        bool is_tried = needs_trial(g, i);
        trials += is_tried ? 1 : 0;
        trainrt_status status = run_node(step, g->nodes[i], is_tried ? target : NULL, worst_error, error);
        if (status != TRAINRT_OK) {
            error_add_context(error, "%s", g->nodes[i]->op->name);
            return status;
        }
    }
    return trials > 0 ? TRAINRT_OK : FAIL(error, TRAINRT_INTERNAL_ERROR, "the row makes no node to test");
}

trainrt_status layer_row_run(device *target, const layer_row *row, layer_sizes sizes, trainrt_dtype dtype,
                             double *worst_error, trainrt_error *error)
{
    host_step step = {0};
    TRY(build_step(row, sizes, dtype, &step.graph, error));
    trainrt_status status = run_nodes(&step, target, worst_error, error);
    for (int32_t id = 0; step.values != NULL && id < step.graph->tensor_count; id++) {
        memory_free(step.values[id]);
    }
    memory_free(step.values);
    graph_destroy(step.graph);
    return status;
}
