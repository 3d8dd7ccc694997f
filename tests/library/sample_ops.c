/* The kernels and rules of the sample ops. */
#include "tests/library/sample_ops.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { BATCH = 32, WIDTH = 64, BLOCKS = 4 };

int64_t operand_elements(const trainrt_operand *x)
{
    int64_t elements = 1;
    for (int32_t axis = 0; axis < x->shape.rank; axis++) {
        elements *= x->shape.dims[axis];
    }
    return elements;
}

/* ---- product ---- */

static trainrt_status product_workspace(const trainrt_op_call *call, int64_t *bytes, trainrt_error *error)
{
    (void)error;
    *bytes = operand_elements(&call->inputs[0]) * (int64_t)sizeof(float);
    return TRAINRT_OK;
}

static trainrt_status product_kernel(const trainrt_op_call *call, trainrt_error *error)
{
    (void)error;
    op_counters *counters = call->context;
    counters->product_runs++;
    counters->latest_first_row =
        call->first_row > counters->latest_first_row ? call->first_row : counters->latest_first_row;
    const float *a = call->inputs[0].data;
    const float *b = call->inputs[1].data;
    float *scratch = call->workspace;
    for (int64_t i = 0; i < operand_elements(&call->inputs[0]); i++) {
        scratch[i] = (float)call->settings[0] * a[i] * b[i];
    }
    memcpy(call->results[0].data, scratch, (size_t)call->workspace_bytes);
    return TRAINRT_OK;
}

static trainrt_status product_gradient(const trainrt_op_call *call, trainrt_graph *g,
                                       const trainrt_gradient_values *values, trainrt_error *error)
{
    (void)error;
    for (int32_t i = 0; i < 2; i++) {
        values->input_gradients[i] =
            APPLY(g, "product", VALUES(values->result_gradients[0], values->inputs[1 - i]),
                  SETTINGS({"factor", call->settings[0]}));
    }
    return TRAINRT_OK;
}

/* ---- gate ---- */

static trainrt_status gate_shape(const trainrt_op_call *call, trainrt_operand *results, trainrt_error *error)
{
    (void)error;
    results[0].shape = results[1].shape = call->inputs[0].shape;
    results[1].dtype = TRAINRT_U8;
    return TRAINRT_OK;
}

static trainrt_status gate_kernel(const trainrt_op_call *call, trainrt_error *error)
{
    (void)error;
    const float *x = call->inputs[0].data;
    uint8_t *made_mask = call->result_count == 2 ? call->results[1].data : NULL;
    if (made_mask != NULL) {
        ((op_counters *)call->context)->gate_runs++;
    }
    const uint8_t *mask = made_mask != NULL ? made_mask : call->inputs[1].data;
    for (int64_t i = 0; i < operand_elements(&call->inputs[0]); i++) {
        if (made_mask != NULL) {
            made_mask[i] = x[i] > 0;
        }
        ((float *)call->results[0].data)[i] = mask[i] != 0 ? x[i] : 0;
    }
    return TRAINRT_OK;
}

static trainrt_status gate_gradient(const trainrt_op_call *call, trainrt_graph *g,
                                    const trainrt_gradient_values *values, trainrt_error *error)
{
    (void)call, (void)error;
    trainrt_graph_define(g, &(trainrt_op_definition){.size = sizeof(trainrt_op_definition),
                                                     .name = "masked",
                                                     .input_count = 2,
                                                     .host_kernel = gate_kernel,
                                                     .row_inputs = 3,
                                                     .replaceable_inputs = 1});
    values->input_gradients[0] =
        APPLY(g, "masked", VALUES(values->result_gradients[0], values->results[1]), NO_SETTINGS);
    return TRAINRT_OK;
}

/* ---- project and transpose ---- */

static trainrt_status project_shape(const trainrt_op_call *call, trainrt_operand *results,
                                    trainrt_error *error)
{
    (void)error;
    results[0].shape = *SHAPE(call->inputs[0].shape.dims[0], call->inputs[1].shape.dims[0]);
    return TRAINRT_OK;
}

static trainrt_status project_kernel(const trainrt_op_call *call, trainrt_error *error)
{
    (void)error;
    const float *x = call->inputs[0].data;
    const float *weight = call->inputs[1].data;
    int64_t depth = call->inputs[0].shape.dims[1];
    int64_t columns = call->results[0].shape.dims[1];
    for (int64_t i = 0; i < operand_elements(&call->results[0]); i++) {
        double sum = 0;
        for (int64_t k = 0; k < depth; k++) {
            sum += (double)x[i / columns * depth + k] * weight[i % columns * depth + k];
        }
        ((float *)call->results[0].data)[i] = (float)sum;
    }
    return TRAINRT_OK;
}

static trainrt_value transposed(trainrt_graph *g, trainrt_value x)
{
    return APPLY(g, "transpose", VALUES(x), NO_SETTINGS);
}

static trainrt_status project_gradient(const trainrt_op_call *call, trainrt_graph *g,
                                       const trainrt_gradient_values *values, trainrt_error *error)
{
    (void)call, (void)error;
    trainrt_value dy = values->result_gradients[0];
    values->input_gradients[0] =
        APPLY(g, "linear", VALUES(dy, transposed(g, values->inputs[1])), NO_SETTINGS);
    values->input_gradients[1] =
        APPLY(g, "project", VALUES(transposed(g, dy), transposed(g, values->inputs[0])), NO_SETTINGS);
    return TRAINRT_OK;
}

static trainrt_status transpose_shape(const trainrt_op_call *call, trainrt_operand *results,
                                      trainrt_error *error)
{
    (void)error;
    results[0].shape = *SHAPE(call->inputs[0].shape.dims[1], call->inputs[0].shape.dims[0]);
    return TRAINRT_OK;
}

static trainrt_status transpose_kernel(const trainrt_op_call *call, trainrt_error *error)
{
    (void)error;
    int64_t rows = call->inputs[0].shape.dims[0];
    int64_t columns = call->inputs[0].shape.dims[1];
    for (int64_t i = 0; i < rows * columns; i++) {
        ((float *)call->results[0].data)[i % columns * rows + i / columns] =
            ((float *)call->inputs[0].data)[i];
    }
    return TRAINRT_OK;
}

/* ---- noise, which is its own backward ---- */

static trainrt_status noise_kernel(const trainrt_op_call *call, trainrt_error *error)
{
    if ((call->random_key != NULL) != (call->training != 0)) {
        return FAIL(error, TRAINRT_CALLBACK_ERROR, "only training has a random key");
    }
    int64_t first = call->first_row * call->inputs[0].shape.dims[1];
    for (int64_t i = 0; i < operand_elements(&call->inputs[0]); i++) {
        float factor = 1;
        if (call->random_key != NULL) {
            uint64_t key = random_at(*call->random_key, (uint64_t)call->random_stream);
            factor = 0.5F + (float)(random_at(key, (uint64_t)(first + i)) % 1024) / 1024;
        }
        ((float *)call->results[0].data)[i] = factor * ((const float *)call->inputs[0].data)[i];
    }
    return TRAINRT_OK;
}

static trainrt_status noise_gradient(const trainrt_op_call *call, trainrt_graph *g,
                                     const trainrt_gradient_values *values, trainrt_error *error)
{
    (void)call, (void)error;
    values->input_gradients[0] = APPLY(g, "noise", VALUES(values->result_gradients[0]), NO_SETTINGS);
    return TRAINRT_OK;
}

void define_sample_ops(trainrt_graph *g, op_counters *counters)
{
    trainrt_op_definition definitions[] = {
        {.name = "product",
         .input_count = 2,
         .settings = SETTINGS({"factor", NAN}),
         .workspace = product_workspace,
         .host_kernel = product_kernel,
         .gradient = product_gradient,
         .row_inputs = 3,
         .replaceable_inputs = 3},
        {.name = "gate",
         .result_count = 2,
         .shape = gate_shape,
         .host_kernel = gate_kernel,
         .gradient = gate_gradient,
         .row_inputs = 1},
        {.name = "project",
         .input_count = 2,
         .shape = project_shape,
         .host_kernel = project_kernel,
         .gradient = project_gradient,
         .row_inputs = 1},
        {.name = "transpose", .shape = transpose_shape, .host_kernel = transpose_kernel},
        {.name = "noise",
         .draws_random = 1,
         .host_kernel = noise_kernel,
         .gradient = noise_gradient,
         .row_inputs = 1},
    };
    for (size_t i = 0; i < COUNT_OF(definitions); i++) {
        definitions[i].size = sizeof definitions[i];
        definitions[i].context = counters;
        trainrt_graph_define(g, &definitions[i]);
    }
}

trainrt_graph *gated_network(op_counters *counters, bool noisy)
{
    bool custom = counters != NULL;
    trainrt_graph *g = new_graph();
    if (custom) {
        define_sample_ops(g, counters);
    }
    trainrt_value x = trainrt_graph_input(g, "x", TRAINRT_F32, SHAPE(BATCH, WIDTH));
    trainrt_value targets = trainrt_graph_input(g, "targets", TRAINRT_I32, SHAPE(BATCH));
    trainrt_state_options normal = {.size = sizeof normal, .distribution = TRAINRT_NORMAL, .scale = 0.1};
    for (int block = 0; block < BLOCKS; block++) {
        char name[16];
        snprintf(name, sizeof name, "w%d", block);
        trainrt_value weight = trainrt_graph_parameter(g, name, SHAPE(WIDTH, WIDTH), &normal);
        trainrt_value h = APPLY(g, custom ? "project" : "linear", VALUES(x, weight), NO_SETTINGS);
        h = APPLY(g, custom ? "gate" : "relu", VALUES(h), NO_SETTINGS);
        trainrt_setting factor = {"factor", 0.25 * (block + 1)};
        trainrt_value gate = APPLY(g, "tanh", VALUES(x), NO_SETTINGS);
        h = custom ? APPLY(g, "product", VALUES(h, gate), SETTINGS(factor))
                   : APPLY(g, "scale", VALUES(APPLY(g, "multiply", VALUES(h, gate), NO_SETTINGS)),
                           SETTINGS(factor));
        h = noisy ? APPLY(g, "noise", VALUES(h), NO_SETTINGS) : h;
        x = APPLY(g, "add", VALUES(x, h), NO_SETTINGS);
    }
    trainrt_graph_loss(g, APPLY(g, "cross_entropy", VALUES(x, targets), NO_SETTINGS));
    return g;
}
