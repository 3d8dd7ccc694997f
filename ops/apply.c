/* trainrt_graph_apply: checks an op's inputs and settings, and asks the op for its results. */
#include "base/memory.h"
#include "ops/catalog.h"
#include "ops/compile/custom_nodes.h"
#include "ops/graph/custom.h"

static trainrt_status use_built_in(const char *op, const trainrt_setting *settings, int32_t setting_count,
                                   model_layer *layer, trainrt_error *error)
{
    TRY(catalog_find(op, &layer->op, error));
    if (layer->op->settings.bytes > 0) {
        layer->settings = memory_allocate(1, layer->op->settings.bytes);
        if (layer->settings == NULL) {
            return FAIL_OUT_OF_MEMORY(error);
        }
    }
    return settings_read(&layer->op->settings, settings, setting_count, layer->settings, error);
}

static trainrt_status use_custom(const custom_op *op, const trainrt_setting *settings, int32_t setting_count,
                                 model_layer *layer, trainrt_error *error)
{
    TRY(settings_check_names(&(settings_def){.items = op->settings}, settings, setting_count, error));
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
        const trainrt_setting *given = settings_find(settings, setting_count, op->settings[i].name);
        use->settings[i] = given != NULL ? given->value : op->settings[i].fallback;
        if (isnan(use->settings[i])) {
            return FAIL(error, TRAINRT_INVALID, "%s must be given, as a number", op->settings[i].name);
        }
    }
    return TRAINRT_OK;
}

static trainrt_status read_inputs(trainrt_graph *model, model_layer *layer, const trainrt_value *inputs,
                                  int32_t count)
{
    const op_def *op = layer->op;
    if (count < op->required_inputs || count > op->most_inputs) {
        return FAIL(&model->error, TRAINRT_INVALID, "it takes %d to %d inputs, not %d", op->required_inputs,
                    op->most_inputs, count);
    }
    REQUIRE_ARGUMENT(inputs, &model->error);
    bool variadic = op->most_inputs == MOST_LAYER_INPUTS;
    layer->input_count = variadic ? count : op->most_inputs;
    layer->inputs = NEW_ARRAY(int32_t, layer->input_count);
    if (layer->inputs == NULL) {
        return FAIL_OUT_OF_MEMORY(&model->error);
    }
    for (int32_t i = 0; i < layer->input_count; i++) {
        layer->inputs[i] = NO_VALUE;
        if (variadic || i < op->required_inputs || (i < count && inputs[i] != 0)) {
            TRY(model_find_value(model, inputs[i], &layer->inputs[i], &model->error));
        }
    }
    return TRAINRT_OK;
}

static trainrt_status ask_shape_rule(trainrt_graph *model, model_layer *layer, shape_query *query)
{
    tensor_type *types = NEW_ARRAY(tensor_type, layer->input_count);
    trainrt_kind *kinds = NEW_ARRAY(trainrt_kind, layer->input_count);
    trainrt_status status;
    if (types == NULL || kinds == NULL) {
        status = FAIL_OUT_OF_MEMORY(&model->error);
    } else {
        for (int32_t i = 0; i < layer->input_count; i++) {
            if (layer->inputs[i] != NO_VALUE) {
                types[i] = model->values[layer->inputs[i]].type;
                kinds[i] = model->values[layer->inputs[i]].kind;
            }
        }
        *query = (shape_query){
            .inputs = types, .kinds = kinds, .input_count = layer->input_count, .settings = layer->settings};
        status = layer->op->shape(query, &model->error);
    }
    memory_free(types);
    memory_free(kinds);
    return status;
}

/* In a gradient rule, nothing could check ids against the table that they index. */
static trainrt_status refuse_ids(trainrt_graph *model, const model_layer *layer)
{
    for (int32_t i = 0; i < layer->input_count; i++) {
        if (layer->inputs[i] != NO_VALUE && model->values[layer->inputs[i]].type.dtype == TRAINRT_I32) {
            return FAIL(&model->error, TRAINRT_INVALID, "in a gradient rule, only custom ops take i32");
        }
    }
    return TRAINRT_OK;
}

static trainrt_status add_layer(trainrt_graph *model, const char *op, const char *name,
                                const trainrt_value *inputs, int32_t input_count,
                                const trainrt_setting *settings, int32_t setting_count)
{
    trainrt_error *error = &model->error;
    REQUIRE_ARGUMENT(op, error);
    if (!RESERVE(model->layers, model->layer_capacity, model->layer_count + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    int32_t index = model->layer_count++;
    model_layer *layer = &model->layers[index];
    const custom_op *custom = custom_op_find(model, op);
    if (custom != NULL) {
        TRY(use_custom(custom, settings, setting_count, layer, error));
    } else {
        TRY(use_built_in(op, settings, setting_count, layer, error));
    }
    TRY(model_copy_name(name != NULL && name[0] != '\0' ? name : op, &layer->name, error));
    TRY(read_inputs(model, layer, inputs, input_count));
    if (model->parent != NULL && custom == NULL) {
        TRY(refuse_ids(model, layer));
    }
    shape_query query = {0};
    TRY(custom != NULL ? custom_ask_rules(model, layer, query.results)
                       : ask_shape_rule(model, layer, &query));
    layer->first_result = model->value_count;
    for (int32_t i = 0; i < MOST_LAYER_RESULTS && type_is_present(&query.results[i]); i++) {
        TRY(model_check_type(&query.results[i], error));
        TRY(model_add_value(model, &query.results[i], TRAINRT_ACTIVATION, index));
        layer->result_count++;
    }
    return TRAINRT_OK;
}

trainrt_value trainrt_graph_apply(trainrt_graph *graph, const char *op, const char *name,
                                  const trainrt_value *inputs, int32_t input_count,
                                  const trainrt_setting *settings, int32_t setting_count)
{
    if (!model_is_sound(graph)) {
        return 0;
    }
    int32_t first_result = graph->value_count;
    trainrt_status status = add_layer(graph, op, name, inputs, input_count, settings, setting_count);
    return model_conclude(graph, status, first_result, op != NULL ? op : "op", name);
}

static trainrt_status find_result(trainrt_graph *model, trainrt_value handle, int32_t index, int32_t *result)
{
    int32_t value;
    TRY(model_find_value(model, handle, &value, &model->error));
    int32_t layer = model->values[value].layer;
    if (layer == NO_VALUE || index < 0 || index >= model->layers[layer].result_count) {
        return FAIL(&model->error, TRAINRT_INVALID, "the tensor's op has no result %d", index);
    }
    *result = model->layers[layer].first_result + index;
    return TRAINRT_OK;
}

trainrt_value trainrt_graph_result(trainrt_graph *graph, trainrt_value value, int32_t index)
{
    if (!model_is_sound(graph)) {
        return 0;
    }
    int32_t result = NO_VALUE;
    trainrt_status status = find_result(graph, value, index, &result);
    return model_conclude(graph, status, result, "result", NULL);
}
