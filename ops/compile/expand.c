/* Maps a model's values to a graph's tensors, and asks each layer for its nodes. */
#include "ops/compile/expand.h"

#include <inttypes.h>

#include "base/size.h"
#include "ops/compile/emit.h"
#include "ops/graph/controls.h"

static trainrt_dtype stored_dtype(const expansion *e, const model_value *value)
{
    if (value->kind != TRAINRT_PARAMETER) {
        return value->type.dtype;
    }
    return value->state.frozen != 0 ? value->state.dtype : e->options->state_dtype;
}

/* The fewest rows that end where a block ends: one of the dtype, or of the optimizer's moments. */
static int64_t rows_in_whole_blocks(const expansion *e, const model_value *value, trainrt_dtype dtype)
{
    bool is_trained = value->kind == TRAINRT_PARAMETER && value->state.frozen == 0;
    int64_t block_elements = is_trained ? optimizer_block_elements(&e->options->optimizer, &value->type)
                                        : dtype_of(dtype)->block_elements;
    int64_t row_elements = type_elements(&value->type) / value->type.dims[0];
    int64_t rows = 1;
    while (rows * row_elements % block_elements != 0) {
        rows++;
    }
    return rows;
}

/* The dtype in which a product reads a weight of this stored type. An f32 weight is always cast for bf16
 * products, which halves what they read. Convolutions widen nothing themselves. */
static trainrt_dtype product_operand_dtype(const program_options *options, const tensor_type *stored)
{
    bool is_widened = options->products_widen && stored->rank == 2 && stored->dtype != TRAINRT_F32;
    return is_widened ? stored->dtype : options->dtype;
}

/* Slices are about equal, and where there is room a multiple of 64 rows, which suits the product kernels.
 * The limit holds for a slice both as it is stored and as a product reads it. Cutting a product's weight
 * costs a copy of its result, so an f32 master stays whole if its bf16 cast is within the limit. A vector is
 * never sliced. */
static int64_t rows_per_slice(const expansion *e, int32_t id, const tensor_type *type)
{
    int64_t rows = type->dims[0];
    int64_t operand_bytes = dtype_storage_bytes(product_operand_dtype(e->options, type), type_elements(type));
    int64_t bytes = size_max(type_bytes(type), operand_bytes);
    if (type->rank == 1 || (e->is_multiplied[id] ? operand_bytes : bytes) <= e->options->slice_limit_bytes) {
        return rows;
    }
    int64_t least_rows = rows_in_whole_blocks(e, &e->model->values[id], type->dtype);
    int64_t most_rows = size_max(e->options->slice_limit_bytes / size_divide_up(bytes, rows), least_rows);
    int64_t multiple = most_rows >= 64 ? 64 : least_rows;
    int64_t count = size_divide_up(rows, most_rows / multiple * multiple);
    return size_round_up(size_divide_up(rows, count), multiple);
}

static void declare_named(expansion *e, int32_t id)
{
    step_graph *g = e->graph;
    const model_value *value = &e->model->values[id];
    tensor_type stored = value->type;
    stored.dtype = stored_dtype(e, value);
    int64_t rows = stored.dims[0];
    int64_t step = value->kind == TRAINRT_INPUT ? rows : rows_per_slice(e, id, &stored);
    int64_t count = size_divide_up(rows, step);
    tensor_view *parts = GRAPH_ARRAY(g, tensor_view, count);
    named_tensor named = {.name = graph_text(g, "%s", value->name),
                          .kind = value->kind,
                          .type = stored,
                          .slices = {GRAPH_ARRAY(g, tensor_slice, count), (int32_t)count},
                          .state = value->state,
                          .id_limit = INT64_MAX};
    int64_t first = 0;
    for (int32_t i = 0; i < count; i++) {
        tensor_type type = stored;
        type.dims[0] = size_min(step, rows - i * step);
        const char *name = count == 1 ? named.name : graph_text(g, "%s#%d", named.name, i);
        parts[i] = graph_add_tensor(g, name, value->kind, type);
        graph_tensor *tensor = g->tensors[parts[i].tensor];
        tensor->constant =
            value->kind != TRAINRT_INPUT &&
            (e->options->frozen || (value->kind == TRAINRT_PARAMETER && value->state.frozen != 0));
        tensor->needs_gradient =
            value->kind == TRAINRT_PARAMETER && !tensor->constant && program_trains(e->options);
        named.slices.items[i] = (tensor_slice){parts[i].tensor, first, tensor->elements};
        first += tensor->elements;
    }
    e->values[id] = (view_list){parts, (int32_t)count};
    e->named[id] = graph_add_named(g, &named);
}

/* The layers whose op has a weight take it as their second input. */
static bool *find_multiplied_values(step_graph *g, const trainrt_graph *model)
{
    bool *is_multiplied = GRAPH_ARRAY(g, bool, model->value_count);
    for (int32_t i = 0; i < model->layer_count; i++) {
        if (model->layers[i].op->weight != NULL) {
            is_multiplied[model->layers[i].inputs[1]] = true;
        }
    }
    return is_multiplied;
}

expansion *expansion_begin(step_graph *g, const trainrt_graph *model, const program_options *options)
{
    expansion *e = GRAPH_ARRAY(g, expansion, 1);
    *e = (expansion){.graph = g, .model = model, .options = options};
    e->values = GRAPH_ARRAY(g, view_list, model->value_count);
    e->named = GRAPH_ARRAY(g, named_tensor *, model->value_count);
    e->is_multiplied = find_multiplied_values(g, model);
    g->controls =
        graph_add_tensor(g, "controls", TRAINRT_INPUT, TYPE(TRAINRT_U8, sizeof(step_controls))).tensor;
    g->loss_share = options->accumulates
                        ? graph_add_tensor(g, "loss_share", TRAINRT_INPUT, TYPE(TRAINRT_F32, 1)).tensor
                        : NO_TENSOR;
    for (int32_t id = 0; id < model->value_count; id++) {
        if (model->values[id].name != NULL) {
            declare_named(e, id);
        }
    }
    return e;
}

/* A weight is cast once a step. Its gradient is made in f32, and goes straight to the master. */
static tensor_view cast_weight(step_graph *g, tensor_view weight, trainrt_dtype dtype)
{
    graph_tensor *master = g->tensors[weight.tensor];
    if (master->dtype == dtype || tensor_gradient_dtype(master) != TRAINRT_F32) {
        return emit_convert(g, weight, dtype);
    }
    /* Only a frozen weight can be cast to two dtypes in turn. */
    if (master->cast == NO_TENSOR || g->tensors[master->cast]->dtype != dtype) {
        bool is_parameter = master->kind == TRAINRT_PARAMETER;
        master->cast = (is_parameter ? emit_cast(g, weight, dtype) : emit_convert(g, weight, dtype)).tensor;
        g->tensors[master->cast]->master = master->master;
        g->tensors[master->cast]->name = graph_text(g, "%s.cast", master->name);
    }
    weight.type.dtype = dtype;
    return (tensor_view){master->cast, weight.type};
}

static view_list cast_slices(step_graph *g, view_list stored, trainrt_dtype dtype)
{
    view_list slices = {GRAPH_ARRAY(g, tensor_view, stored.count), stored.count};
    for (int32_t i = 0; i < stored.count; i++) {
        slices.items[i] = cast_weight(g, stored.items[i], dtype);
    }
    return slices;
}

/* A parameter is f32 here, whatever stores it. */
static tensor_view whole_value(expansion *e, int32_t id)
{
    if (id == NO_VALUE) {
        return NO_VIEW;
    }
    const model_value *value = &e->model->values[id];
    view_list slices = e->values[value->storage];
    if (value->kind == TRAINRT_PARAMETER) {
        slices = cast_slices(e->graph, slices, TRAINRT_F32);
    }
    return viewed_as(emit_join(e->graph, slices), value->type);
}

/* An output is a copy, so that nothing else decides how long it lives or where. */
static void declare_output(expansion *e, const model_output *output)
{
    step_graph *g = e->graph;
    g->layer = graph_text(g, "%s", output->name);
    const tensor_type *type = &e->model->values[output->value].type;
    tensor_view x = as_rows(whole_value(e, output->value));
    tensor_view copy =
        x.type.dtype == type->dtype ? emit_window(g, INPUTS(x), 0, x.type) : emit_convert(g, x, type->dtype);
    g->tensors[copy.tensor]->kind = TRAINRT_OUTPUT;
    g->tensors[copy.tensor]->name = g->layer;
    tensor_slice *slice = GRAPH_ARRAY(g, tensor_slice, 1);
    *slice = (tensor_slice){copy.tensor, 0, type_elements(type)};
    graph_add_named(
        g, &(named_tensor){.name = g->layer, .kind = TRAINRT_OUTPUT, .type = *type, .slices = {slice, 1}});
}

void expansion_run_layer(expansion *e, const model_layer *layer)
{
    e->layer = layer;
    e->settings = (op_settings){layer->settings, layer->op->settings.bytes};
    layer->op->expand(e);
}

tensor_view expansion_run(expansion *e)
{
    step_graph *g = e->graph;
    for (int32_t i = 0; i < e->model->layer_count; i++) {
        g->layer = graph_text(g, "%s", e->model->layers[i].name);
        g->stream = i;
        expansion_run_layer(e, &e->model->layers[i]);
    }
    for (int32_t i = 0; i < e->model->output_count; i++) {
        declare_output(e, &e->model->outputs[i]);
    }
    return whole_value(e, e->model->loss);
}

tensor_view layer_input(expansion *e, int32_t index)
{
    return whole_value(e, e->layer->inputs[index]);
}

tensor_view layer_activation(expansion *e, int32_t index)
{
    return emit_convert(e->graph, layer_input(e, index), e->options->dtype);
}

view_list layer_stored_slices(expansion *e, int32_t index)
{
    int32_t id = e->layer->inputs[index];
    return e->named[id] != NULL ? e->values[id] : graph_list_of(e->graph, whole_value(e, id));
}

view_list layer_slices(expansion *e, int32_t index, trainrt_dtype dtype)
{
    return cast_slices(e->graph, layer_stored_slices(e, index), dtype);
}

view_list layer_product_slices(expansion *e, int32_t index)
{
    view_list stored = layer_stored_slices(e, index);
    return cast_slices(e->graph, stored, product_operand_dtype(e->options, &stored.items[0].type));
}

void layer_limit_ids(expansion *e, int32_t index, int64_t limit, bool is_looked_up)
{
    int32_t storage = e->model->values[e->layer->inputs[index]].storage;
    named_tensor *input = e->named[storage];
    if (input != NULL) {
        input->id_limit = size_min(input->id_limit, limit);
        input->is_looked_up = input->is_looked_up || is_looked_up;
        return;
    }
    /* Positions are the only ids that a layer makes. */
    int64_t count = type_last_dim(&e->model->values[storage].type);
    if (count > limit) {
        graph_fail(e->graph, TRAINRT_INVALID,
                   "%s has %" PRId64 " entries, too few for a sequence of %" PRId64, e->layer->name, limit,
                   count);
    }
}

bool layer_is_trained_loss(const expansion *e)
{
    return program_trains(e->options) && e->model->values[e->model->loss].storage == e->layer->first_result;
}

tensor_type layer_result_type(const expansion *e)
{
    tensor_type type = e->model->values[e->layer->first_result].type;
    type.dtype = e->options->dtype;
    return type;
}

void layer_set_result(expansion *e, int32_t index, tensor_view result)
{
    e->values[e->layer->first_result + index] = graph_list_of(e->graph, result);
}
