/* Checks the definitions of custom ops, and asks their rules. */
#include "ops/graph/custom.h"

#include <inttypes.h>
#include <math.h>

#include "base/callback.h"
#include "base/growable.h"
#include "base/memory.h"
#include "base/text.h"

/* ---- Definitions ---- */

const custom_op *custom_op_find(const trainrt_graph *model, const char *name)
{
    for (; model != NULL; model = model->parent) {
        for (const custom_op *op = model->custom_ops; op != NULL; op = op->older) {
            if (text_equal(op->definition.name, name)) {
                return op;
            }
        }
    }
    return NULL;
}

void custom_ops_destroy(custom_op *newest)
{
    while (newest != NULL) {
        custom_op *older = newest->older;
        for (int32_t i = 0; i < TRAINRT_MAX_OP_SETTINGS; i++) {
            memory_free((char *)newest->settings[i].name);
        }
        memory_free((char *)newest->definition.name);
        memory_free(newest);
        newest = older;
    }
}

static trainrt_status check_count(const char *what, int32_t count, int32_t most, trainrt_error *error)
{
    if (count < 0 || count > most) {
        return FAIL(error, TRAINRT_INVALID, "it cannot have %d %s; the most is %d", count, what, most);
    }
    return TRAINRT_OK;
}

static trainrt_status check_definition(const trainrt_graph *model, const trainrt_op_definition *given,
                                       trainrt_error *error)
{
    const op_def *built_in;
    if (given->name == NULL || given->name[0] == '\0') {
        return FAIL(error, TRAINRT_INVALID, "it needs a name");
    }
    if (op_find_layer(given->name, &built_in, NULL) == TRAINRT_OK ||
        custom_op_find(model, given->name) != NULL) {
        return FAIL(error, TRAINRT_INVALID, "there already is an op of that name");
    }
    TRY(check_count("inputs", given->input_count, TRAINRT_MAX_OP_INPUTS, error));
    TRY(check_count("results", given->result_count, TRAINRT_MAX_OP_RESULTS, error));
    TRY(check_count("settings", given->setting_count, TRAINRT_MAX_OP_SETTINGS, error));
    for (int32_t i = 0; i < given->setting_count; i++) {
        if (given->settings == NULL || given->settings[i].name == NULL) {
            return FAIL(error, TRAINRT_INVALID, "setting %d has no name", i);
        }
    }
    if (given->host_kernel == NULL && given->cuda_kernel == NULL) {
        return FAIL(error, TRAINRT_INVALID, "it needs a kernel");
    }
    if ((given->row_inputs | given->replaceable_inputs) >> given->input_count != 0) {
        return FAIL(error, TRAINRT_INVALID,
                    "`row_inputs` or `replaceable_inputs` names an input that it lacks");
    }
    return TRAINRT_OK;
}

static trainrt_status add_definition(trainrt_graph *model, trainrt_op_definition given, trainrt_error *error)
{
    given.input_count = given.input_count != 0 ? given.input_count : 1;
    given.result_count = given.result_count != 0 ? given.result_count : 1;
    TRY(check_definition(model, &given, error));
    custom_op *op = NEW(custom_op);
    if (op == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    op->definition = given;
    op->definition.name = text_duplicate(given.name);
    op->definition.settings = op->settings;
    bool whole = op->definition.name != NULL;
    for (int32_t i = 0; i < given.setting_count; i++) {
        op->settings[i] = (trainrt_setting){text_duplicate(given.settings[i].name), given.settings[i].value};
        whole = whole && op->settings[i].name != NULL;
    }
    op->older = model->custom_ops;
    model->custom_ops = op;
    return whole ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

void trainrt_graph_define(trainrt_graph *graph, const trainrt_op_definition *definition)
{
    if (!model_is_sound(graph)) {
        return;
    }
    trainrt_op_definition given;
    trainrt_error *error = &graph->error;
    if (definition == NULL) {
        error_set(error, TRAINRT_INVALID, "the definition of an op is NULL");
    } else if (growable_read(definition, &given, sizeof given, "trainrt_op_definition", error) ==
                   TRAINRT_OK &&
               add_definition(graph, given, error) != TRAINRT_OK) {
        error_add_context(error, "the definition of \"%s\"", given.name != NULL ? given.name : "");
    }
}

/* ---- Uses ---- */

trainrt_status custom_use_create(const custom_op *op, const trainrt_setting *settings, int32_t setting_count,
                                 model_layer *layer, trainrt_error *error)
{
    TRY(op_check_settings(op->settings, settings, setting_count, error));
    custom_use *use = NEW(custom_use);
    if (use == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    layer->custom = use;
    layer->op = &use->op;
    use->definition = op->definition;
    use->op = (op_def){.name = op->definition.name,
                       .required_inputs = op->definition.input_count,
                       .most_inputs = op->definition.input_count,
                       .expand = custom_expand};
    for (int32_t i = 0; i < op->definition.setting_count; i++) {
        use->settings[i] = op_choose_setting(&op->settings[i], settings, setting_count)->value;
        if (isnan(use->settings[i])) {
            return FAIL(error, TRAINRT_INVALID, "%s must be given, as a number", op->settings[i].name);
        }
    }
    return TRAINRT_OK;
}

void custom_use_destroy(custom_use *use)
{
    if (use != NULL) {
        trainrt_graph_destroy(use->backward);
        memory_free(use);
    }
}

trainrt_op_call custom_call(const custom_use *use, const trainrt_operand *inputs,
                            const trainrt_operand *results)
{
    return (trainrt_op_call){.size = sizeof(trainrt_op_call),
                             .context = use->definition.context,
                             .settings = use->settings,
                             .inputs = inputs,
                             .results = results,
                             .input_count = use->definition.input_count,
                             .result_count = use->definition.result_count,
                             .gpu = -1,
                             .training = use->training};
}

bool custom_needs_host(const trainrt_graph *model)
{
    for (int32_t i = 0; model != NULL && i < model->layer_count; i++) {
        const custom_use *use = model->layers[i].custom;
        if (use != NULL && (use->definition.cuda_kernel == NULL || custom_needs_host(use->backward))) {
            return true;
        }
    }
    return false;
}

/* ---- Rules ---- */

/* The operands of one use, as its rules see them and as we do. */
typedef struct {
    trainrt_operand inputs[TRAINRT_MAX_OP_INPUTS];
    trainrt_operand results[TRAINRT_MAX_OP_RESULTS];
    tensor_type input_types[TRAINRT_MAX_OP_INPUTS];
    tensor_type *result_types;
} use_operands;

static trainrt_status check_rows(const custom_use *use, const use_operands *operands, trainrt_error *error)
{
    for (int32_t i = 0; i < use->definition.input_count; i++) {
        for (int32_t j = 0; (use->definition.row_inputs & INPUT_BIT(i)) && j < use->definition.result_count;
             j++) {
            if (operands->inputs[i].shape.dims[0] != operands->result_types[j].dims[0]) {
                return FAIL(error, TRAINRT_INVALID,
                            "input %d is one of `row_inputs`, but has %" PRId64
                            " rows and result %d has %" PRId64,
                            i, operands->inputs[i].shape.dims[0], j, operands->result_types[j].dims[0]);
            }
        }
    }
    return TRAINRT_OK;
}

static trainrt_status ask_shape_rule(const custom_use *use, use_operands *operands, trainrt_error *error)
{
    if (use->definition.shape != NULL) {
        trainrt_op_call call = custom_call(use, operands->inputs, NULL);
        trainrt_error theirs = {0};
        TRY(callback_conclude(use->definition.shape(&call, operands->results, &theirs), &theirs,
                              "the shape rule", error));
    }
    for (int32_t i = 0; i < use->definition.result_count; i++) {
        trainrt_operand *result = &operands->results[i];
        result->data = NULL;
        result->shape = use->definition.shape != NULL ? result->shape : operands->inputs[0].shape;
        trainrt_status status =
            result->dtype == TRAINRT_F32 || result->dtype == TRAINRT_U8
                ? model_read_type(result->dtype, &result->shape, &operands->result_types[i], error)
                : FAIL(error, TRAINRT_INVALID, "it must be f32 or u8");
        if (status != TRAINRT_OK) {
            error_add_context(error, "result %d of the shape rule", i);
            return status;
        }
    }
    return check_rows(use, operands, error);
}

/* Gives the gradient rule's graph its first values, and puts their handles in order into `handles`. */
static trainrt_status add_given_values(const custom_use *use, const use_operands *operands,
                                       trainrt_value *handles)
{
    int32_t count = 0;
    for (int32_t i = 0; i < use->definition.input_count; i++, count++) {
        TRY(model_add_value(use->backward, &operands->input_types[i], TRAINRT_ACTIVATION, NO_VALUE));
        handles[count] = model_handle(use->backward, count);
    }
    for (int is_gradient = 0; is_gradient < 2; is_gradient++) {
        for (int32_t i = 0; i < use->definition.result_count; i++, count++) {
            const tensor_type *type = &operands->result_types[i];
            TRY(model_add_value(use->backward, type, TRAINRT_ACTIVATION, NO_VALUE));
            handles[count] =
                is_gradient && type->dtype != TRAINRT_F32 ? 0 : model_handle(use->backward, count);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status take_gradient(custom_use *use, int32_t input, const tensor_type *type,
                                    trainrt_value handle, trainrt_error *error)
{
    use->input_gradients[input] = NO_VALUE;
    if (handle == 0) {
        return TRAINRT_OK;
    }
    if (type->dtype != TRAINRT_F32) {
        return FAIL(error, TRAINRT_INVALID, "only an f32 input has one");
    }
    TRY(model_find_value(use->backward, handle, &use->input_gradients[input], error));
    return shape_expect(&use->backward->values[use->input_gradients[input]].type, "it", *type, error);
}

static trainrt_status ask_gradient_rule(const trainrt_graph *model, custom_use *use,
                                        const use_operands *operands, trainrt_error *error)
{
    TRY(trainrt_graph_create(&use->backward, error));
    use->backward->parent = model;
    trainrt_value handles[TRAINRT_MAX_OP_INPUTS + 2 * TRAINRT_MAX_OP_RESULTS];
    trainrt_value answers[TRAINRT_MAX_OP_INPUTS] = {0};
    trainrt_op_call call = custom_call(use, operands->inputs, operands->results);
    trainrt_gradient_values values = {.size = sizeof values,
                                      .inputs = handles,
                                      .results = handles + call.input_count,
                                      .result_gradients = handles + call.input_count + call.result_count,
                                      .input_gradients = answers};
    trainrt_error theirs = {0};
    trainrt_status status = add_given_values(use, operands, handles);
    if (status == TRAINRT_OK) {
        status = use->definition.gradient(&call, use->backward, &values, &theirs);
    }
    if (trainrt_graph_status(use->backward, &theirs) != TRAINRT_OK) {
        status = theirs.status;
    }
    TRY(callback_conclude(status, &theirs, "the gradient rule", error));
    for (int32_t i = 0; i < call.input_count && status == TRAINRT_OK; i++) {
        status = take_gradient(use, i, &operands->input_types[i], answers[i], error);
        if (status != TRAINRT_OK) {
            error_add_context(error, "the gradient of input %d", i);
        }
    }
    return status;
}

trainrt_status custom_ask_rules(trainrt_graph *model, const model_layer *layer, tensor_type *results)
{
    custom_use *use = layer->custom;
    use_operands operands = {.result_types = results};
    for (int32_t i = 0; i < use->definition.input_count; i++) {
        const tensor_type *type = &model->values[layer->inputs[i]].type;
        operands.input_types[i] = *type;
        operands.inputs[i] = (trainrt_operand){.dtype = type->dtype, .shape = type_shape(type)};
    }
    trainrt_error failure = {0};
    model->is_in_callback = true;
    trainrt_status status = ask_shape_rule(use, &operands, &failure);
    /* Nothing differentiates a gradient, so a rule may apply its own op. */
    if (status == TRAINRT_OK && use->definition.gradient != NULL && model->parent == NULL) {
        status = ask_gradient_rule(model, use, &operands, &failure);
    }
    model->is_in_callback = false;
    if (model->error.status == TRAINRT_OK && status != TRAINRT_OK) {
        model->error = failure;
    }
    return model->error.status;
}
