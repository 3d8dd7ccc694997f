/* Keeps the definitions of custom ops, and asks their shape and gradient rules. */
#include "ops/graph/custom.h"

#include <inttypes.h>

#include "base/callback.h"
#include "base/memory.h"
#include "base/text.h"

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
