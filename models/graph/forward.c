/* Builds a model's graph, with the inputs and outputs that all models share. */
#include "models/graph/forward.h"

#include <inttypes.h>

#include "base/memory.h"
#include "models/family.h"
#include "models/graph/layers.h"
#include "models/safetensors/pieces.h"

/* The sizes of state do not depend on these. */
#define INVENTORY_BATCH 2
#define INVENTORY_SEQUENCE 1

static void add_forward_pass(module root, int64_t batch, int64_t sequence)
{
    const model *self = root.build->network;
    const model_settings *settings = &self->settings;
    trainrt_shape inputs_shape = matrix(batch, sequence);
    trainrt_shape targets_shape = inputs_shape;
    trainrt_dtype dtype = TRAINRT_I32;
    if (!model_reads_tokens(self)) {
        dtype = TRAINRT_F32;
        inputs_shape =
            (trainrt_shape){4, {batch, settings->image_height, settings->image_width, settings->channels}};
        targets_shape = self->family->task == MODEL_LABEL
                            ? vector(batch)
                            : (trainrt_shape){3, {batch, settings->image_height, settings->image_width}};
    }
    value inputs = trainrt_graph_input(root.graph, MODEL_INPUTS, dtype, &inputs_shape);
    value targets = trainrt_graph_input(root.graph, MODEL_TARGETS, TRAINRT_I32, &targets_shape);

    value loss = self->family->loss(root, inputs, targets, settings);
    value auxiliary = root.build->auxiliary_loss;
    trainrt_graph_loss(root.graph, auxiliary ? add(child(root, "total_loss"), loss, auxiliary) : loss);
    trainrt_graph_output(root.graph, MODEL_CORRECT, trainrt_graph_result(root.graph, loss, 1));
    trainrt_graph_output(root.graph, MODEL_COUNT, trainrt_graph_result(root.graph, loss, 2));
}

static trainrt_status check_sequence(const model *self, int64_t sequence, trainrt_error *error)
{
    model_report report = model_describe(self);
    if (!model_reads_tokens(self) || sequence <= report.longest_sequence) {
        return TRAINRT_OK;
    }
    if (report.has_weights || !(self->family->keys & KEY_CONTEXT)) {
        return FAIL(error, TRAINRT_INVALID,
                    "a sequence of %" PRId64 " is longer than the model's %" PRId64 " positions; shorten it",
                    sequence, report.longest_sequence);
    }
    return FAIL(error, TRAINRT_INVALID,
                "a sequence of %" PRId64 " is longer than the model's %" PRId64
                " positions; shorten it, or set context=%" PRId64,
                sequence, report.longest_sequence, sequence);
}

/* Settings within their own limits can still multiply to a model whose step has millions of ops. */
static trainrt_status check_size(const model *self, const inventory *tensors, trainrt_error *error)
{
    double count = 0;
    for (int32_t i = 0; i < tensors->count; i++) {
        count += (double)shape_elements(&tensors->items[i].form.shape);
    }
    if (count > (double)MOST_PARAMETERS) {
        return FAIL(error, TRAINRT_INVALID, "%s has %.3g parameters, and the limit is %.3g", self->name,
                    count, (double)MOST_PARAMETERS);
    }
    return TRAINRT_OK;
}

static trainrt_status build_into(builder *build, int64_t batch, int64_t sequence, trainrt_graph **graph,
                                 trainrt_error *error)
{
    const model *self = build->network;
    if (self->family->check) {
        TRY(self->family->check(&self->settings, error));
    }
    TRY(check_sequence(self, sequence, error));
    TRY(trainrt_graph_create(graph, error));
    add_forward_pass((module){.graph = *graph, .build = build}, batch, sequence);
    TRY(trainrt_graph_status(*graph, error));
    if (build->is_out_of_memory || build->tensors.count == 0) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    return check_size(self, &build->tensors, error);
}

trainrt_status forward_build(const model *self, int64_t batch, int64_t sequence, trainrt_graph **graph,
                             inventory *tensors, trainrt_error *error)
{
    *graph = NULL;
    builder build = {.network = self};
    trainrt_status status = build_into(&build, batch, sequence, graph, error);
    *tensors = build.tensors;
    if (status != TRAINRT_OK) {
        trainrt_graph_destroy(*graph);
        *graph = NULL;
        memory_free(tensors->items);
        *tensors = (inventory){0};
    }
    return status;
}

trainrt_status model_take_inventory(const model *self, inventory *tensors, trainrt_error *error)
{
    trainrt_graph *graph;
    TRY(forward_build(self, INVENTORY_BATCH, INVENTORY_SEQUENCE, &graph, tensors, error));
    trainrt_graph_destroy(graph);
    return TRAINRT_OK;
}
