/* A model's tensors: inputs, state, views and outputs. It checks everything that the author passes. */
#include "ops/graph/model.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/growable.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"
#include "base/text.h"
#include "ops/graph/custom.h"

enum { MOST_VALUES = 1 << 20 };

trainrt_status trainrt_graph_create(trainrt_graph **graph, trainrt_error *error)
{
    REQUIRE_ARGUMENT(graph, error);
    trainrt_graph *model = NEW(trainrt_graph);
    if (model == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    /* The address tells living graphs apart. The time tells a graph from a destroyed one at its address. */
    model->tag = (uint32_t)random_at((uintptr_t)model, (uint64_t)(clock_seconds() * 1e9));
    model->loss = NO_VALUE;
    *graph = model;
    return TRAINRT_OK;
}

void trainrt_graph_destroy(trainrt_graph *graph)
{
    if (graph == NULL) {
        return;
    }
    for (int32_t i = 0; i < graph->value_count; i++) {
        memory_free(graph->values[i].name);
    }
    for (int32_t i = 0; i < graph->layer_count; i++) {
        memory_free(graph->layers[i].name);
        memory_free(graph->layers[i].inputs);
        memory_free(graph->layers[i].settings);
        custom_use_destroy(graph->layers[i].custom);
    }
    for (int32_t i = 0; i < graph->output_count; i++) {
        memory_free(graph->outputs[i].name);
    }
    custom_ops_destroy(graph->custom_ops);
    memory_free(graph->values);
    memory_free(graph->layers);
    memory_free(graph->outputs);
    memory_free(graph);
}

trainrt_status trainrt_graph_status(const trainrt_graph *graph, trainrt_error *error)
{
    REQUIRE_ARGUMENT(graph, error);
    if (graph->error.status != TRAINRT_OK && error != NULL) {
        *error = graph->error;
    }
    return graph->error.status;
}

bool model_is_sound(trainrt_graph *model)
{
    if (model != NULL && model->is_in_callback && model->error.status == TRAINRT_OK) {
        error_set(&model->error, TRAINRT_INVALID,
                  "a rule changed the graph that called it; a gradient rule is given a graph of its own");
    }
    return model != NULL && model->error.status == TRAINRT_OK;
}

trainrt_value model_handle(const trainrt_graph *model, int32_t value)
{
    return (uint64_t)model->tag << 32 | (uint32_t)(value + 1);
}

trainrt_status model_find_value(const trainrt_graph *model, trainrt_value handle, int32_t *value,
                                trainrt_error *error)
{
    uint32_t number = (uint32_t)handle;
    if (handle >> 32 != model->tag || number == 0 || number > (uint32_t)model->value_count) {
        return FAIL(error, TRAINRT_INVALID, "%s",
                    handle == 0 ? "a tensor is missing" : "a tensor belongs to another graph");
    }
    *value = (int32_t)number - 1;
    return TRAINRT_OK;
}

trainrt_value model_conclude(trainrt_graph *model, trainrt_status status, int32_t value, const char *what,
                             const char *name)
{
    if (status == TRAINRT_OK) {
        return model_handle(model, value);
    }
    if (name != NULL && name[0] != '\0') {
        error_add_context(&model->error, "%s \"%s\"", what, name);
    } else {
        error_add_context(&model->error, "%s", what);
    }
    return 0;
}

trainrt_status model_check_type(const tensor_type *type, trainrt_error *error)
{
    int64_t most_elements = dtype_stored_elements(type->dtype, LARGEST_TENSOR_BYTES);
    int64_t elements = 1;
    for (int32_t axis = 0; axis < type->rank; axis++) {
        if (type->dims[axis] < 1) {
            return FAIL(error, TRAINRT_INVALID, "%s has an axis without elements", type_format(type).text);
        }
        if (!size_multiply(elements, type->dims[axis], &elements) || elements > most_elements) {
            return FAIL(error, TRAINRT_INVALID, "%s is larger than the limit of %s", type_format(type).text,
                        size_format(LARGEST_TENSOR_BYTES).text);
        }
    }
    return TRAINRT_OK;
}

trainrt_status model_read_type(trainrt_dtype dtype, const trainrt_shape *shape, tensor_type *type,
                               trainrt_error *error)
{
    REQUIRE_ARGUMENT(shape, error);
    if (shape->rank < 1 || shape->rank > TRAINRT_MAX_RANK) {
        return FAIL(error, TRAINRT_INVALID, "a shape has 1 to %d axes, not %d", TRAINRT_MAX_RANK,
                    shape->rank);
    }
    *type = (tensor_type){.dtype = dtype, .rank = shape->rank};
    memcpy(type->dims, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
    return model_check_type(type, error);
}

trainrt_status model_add_value(trainrt_graph *model, const tensor_type *type, trainrt_kind kind,
                               int32_t layer)
{
    if (model->value_count == MOST_VALUES) {
        return FAIL(&model->error, TRAINRT_INVALID, "a graph holds at most %d tensors", MOST_VALUES);
    }
    if (!RESERVE(model->values, model->value_capacity, model->value_count + 1)) {
        return FAIL_OUT_OF_MEMORY(&model->error);
    }
    int32_t id = model->value_count++;
    model->values[id] = (model_value){.type = *type, .kind = kind, .storage = id, .layer = layer};
    return TRAINRT_OK;
}

trainrt_status model_copy_name(const char *name, char **copy, trainrt_error *error)
{
    if (name == NULL || name[0] == '\0') {
        return FAIL(error, TRAINRT_INVALID, "it needs a name");
    }
    *copy = text_duplicate(name);
    return *copy == NULL ? FAIL_OUT_OF_MEMORY(error) : TRAINRT_OK;
}

static trainrt_status check_state(trainrt_kind kind, const trainrt_state_options *state, trainrt_error *error)
{
    if ((unsigned)state->distribution > TRAINRT_NORMAL || !isfinite(state->scale)) {
        return FAIL(error, TRAINRT_INVALID, "its distribution is unknown or its scale is not finite");
    }
    if (!dtype_exists(state->dtype) || !dtype_of(state->dtype)->stores_weights) {
        return FAIL(error, TRAINRT_INVALID, "it must be stored as f32, bf16, f16 or nf4");
    }
    bool is_frozen_parameter = kind == TRAINRT_PARAMETER && state->frozen != 0;
    if (!is_frozen_parameter && (state->dtype != TRAINRT_F32 || state->in_file != 0)) {
        return FAIL(error, TRAINRT_INVALID, "only a frozen parameter can set dtype or in_file");
    }
    return TRAINRT_OK;
}

static trainrt_status add_named(trainrt_graph *model, const char *name, trainrt_kind kind,
                                trainrt_dtype dtype, const trainrt_shape *shape,
                                const trainrt_state_options *options)
{
    trainrt_error *error = &model->error;
    if (model->parent != NULL) {
        return FAIL(error, TRAINRT_INVALID, "a gradient rule cannot declare inputs or state");
    }
    if (dtype != TRAINRT_F32 && dtype != TRAINRT_I32) {
        return FAIL(error, TRAINRT_INVALID, "it must be f32 or i32");
    }
    trainrt_state_options state;
    TRY(growable_read(options, &state, sizeof state, "trainrt_state_options", error));
    TRY(check_state(kind, &state, error));
    tensor_type type;
    TRY(model_read_type(dtype, shape, &type, error));
    TRY(model_add_value(model, &type, kind, NO_VALUE));
    model_value *value = &model->values[model->value_count - 1];
    value->state = state;
    return model_copy_name(name, &value->name, error);
}

static trainrt_value declare(trainrt_graph *model, const char *name, trainrt_kind kind, trainrt_dtype dtype,
                             const trainrt_shape *shape, const trainrt_state_options *options)
{
    if (!model_is_sound(model)) {
        return 0;
    }
    trainrt_status status = add_named(model, name, kind, dtype, shape, options);
    return model_conclude(model, status, model->value_count - 1, "tensor", name);
}

trainrt_value trainrt_graph_input(trainrt_graph *graph, const char *name, trainrt_dtype dtype,
                                  const trainrt_shape *shape)
{
    return declare(graph, name, TRAINRT_INPUT, dtype, shape, NULL);
}

trainrt_value trainrt_graph_parameter(trainrt_graph *graph, const char *name, const trainrt_shape *shape,
                                      const trainrt_state_options *options)
{
    return declare(graph, name, TRAINRT_PARAMETER, TRAINRT_F32, shape, options);
}

trainrt_value trainrt_graph_buffer(trainrt_graph *graph, const char *name, const trainrt_shape *shape,
                                   const trainrt_state_options *options)
{
    return declare(graph, name, TRAINRT_BUFFER, TRAINRT_F32, shape, options);
}

static trainrt_status add_view(trainrt_graph *model, trainrt_value handle, const trainrt_shape *shape)
{
    int32_t id;
    TRY(model_find_value(model, handle, &id, &model->error));
    model_value source = model->values[id];
    tensor_type type;
    TRY(model_read_type(source.type.dtype, shape, &type, &model->error));
    if (type_elements(&type) != type_elements(&source.type)) {
        return FAIL(&model->error, TRAINRT_INVALID, "%s and %s differ in their number of elements",
                    type_format(&source.type).text, type_format(&type).text);
    }
    TRY(model_add_value(model, &type, source.kind, source.layer));
    model->values[model->value_count - 1].storage = source.storage;
    return TRAINRT_OK;
}

trainrt_value trainrt_graph_reshape(trainrt_graph *graph, trainrt_value value, const trainrt_shape *shape)
{
    if (!model_is_sound(graph)) {
        return 0;
    }
    trainrt_status status = add_view(graph, value, shape);
    return model_conclude(graph, status, graph->value_count - 1, "reshape", NULL);
}

trainrt_shape trainrt_graph_shape(const trainrt_graph *graph, trainrt_value value)
{
    int32_t id;
    if (graph == NULL || model_find_value(graph, value, &id, NULL) != TRAINRT_OK) {
        return (trainrt_shape){0};
    }
    return type_shape(&graph->values[id].type);
}

static trainrt_status add_output(trainrt_graph *model, const char *name, trainrt_value handle)
{
    if (model->parent != NULL) {
        return FAIL(&model->error, TRAINRT_INVALID, "a gradient rule cannot declare outputs");
    }
    if (!RESERVE(model->outputs, model->output_capacity, model->output_count + 1)) {
        return FAIL_OUT_OF_MEMORY(&model->error);
    }
    model_output *output = &model->outputs[model->output_count++];
    TRY(model_find_value(model, handle, &output->value, &model->error));
    if (model->values[output->value].type.dtype == TRAINRT_U8) {
        return FAIL(&model->error, TRAINRT_INVALID, "only custom ops can read u8");
    }
    return model_copy_name(name, &output->name, &model->error);
}

void trainrt_graph_output(trainrt_graph *graph, const char *name, trainrt_value value)
{
    if (model_is_sound(graph)) {
        model_conclude(graph, add_output(graph, name, value), 0, "output", name);
    }
}

static trainrt_status set_loss(trainrt_graph *model, trainrt_value handle)
{
    if (model->loss != NO_VALUE) {
        return FAIL(&model->error, TRAINRT_INVALID, "the graph already has one");
    }
    TRY(model_find_value(model, handle, &model->loss, &model->error));
    TRY(shape_expect(&model->values[model->loss].type, "it", TYPE(TRAINRT_F32, 1), &model->error));
    return add_output(model, "loss", handle);
}

void trainrt_graph_loss(trainrt_graph *graph, trainrt_value value)
{
    if (model_is_sound(graph)) {
        model_conclude(graph, set_loss(graph, value), 0, "loss", NULL);
    }
}
