/* Adds two ops that trainrt lacks, the activation x + sin²(ax) / a and a squared error, and fits a curve with
 * them. Under a budget they are swapped around and replayed, and the weights come out the same to the bit. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <trainrt.h>

enum { BATCH = 256, WIDTH = 32, LAYERS = 6, STEPS = 150 };

static trainrt_error failure;

static void check(trainrt_status status)
{
    if (status != TRAINRT_OK) {
        fprintf(stderr, "%s\n", failure.message);
        exit(1);
    }
}

static int64_t elements(const trainrt_operand *operand)
{
    int64_t count = 1;
    for (int32_t axis = 0; axis < operand->shape.rank; axis++) {
        count *= operand->shape.dims[axis];
    }
    return count;
}

/* ---- "snake": a kernel, and a gradient rule that applies a second custom op and a built-in one ---- */

static trainrt_status snake(const trainrt_op_call *call, trainrt_error *error)
{
    (void)error;
    const float *x = call->inputs[0].data;
    float *y = call->results[0].data;
    float a = (float)call->settings[0];
    for (int64_t i = 0; i < elements(&call->inputs[0]); i++) {
        y[i] = x[i] + sinf(a * x[i]) * sinf(a * x[i]) / a;
    }
    return TRAINRT_OK;
}

static trainrt_status snake_slope(const trainrt_op_call *call, trainrt_error *error)
{
    (void)error;
    const float *x = call->inputs[0].data;
    float *slope = call->results[0].data;
    for (int64_t i = 0; i < elements(&call->inputs[0]); i++) {
        slope[i] = 1 + sinf(2 * (float)call->settings[0] * x[i]);
    }
    return TRAINRT_OK;
}

static trainrt_status snake_gradient(const trainrt_op_call *call, trainrt_graph *graph,
                                     const trainrt_gradient_values *values, trainrt_error *error)
{
    trainrt_setting a = {"a", call->settings[0]};
    trainrt_value factors[] = {values->result_gradients[0],
                               trainrt_graph_apply(graph, "snake_slope", NULL, values->inputs, 1, &a, 1)};
    values->input_gradients[0] = trainrt_graph_apply(graph, "multiply", NULL, factors, 2, NULL, 0);
    return trainrt_graph_status(graph, error);
}

/* ---- "squared_error": a shape rule too, since its result is one number ---- */

static trainrt_status squared_error_shape(const trainrt_op_call *call, trainrt_operand *results,
                                          trainrt_error *error)
{
    if (elements(&call->inputs[0]) != elements(&call->inputs[1])) {
        snprintf(error->message, sizeof error->message, "the guesses and the targets differ in number");
        return TRAINRT_INVALID;
    }
    results[0].shape = (trainrt_shape){1, {1}};
    return TRAINRT_OK;
}

static trainrt_status squared_error(const trainrt_op_call *call, trainrt_error *error)
{
    (void)error;
    const float *guesses = call->inputs[0].data;
    const float *targets = call->inputs[1].data;
    int64_t count = elements(&call->inputs[0]);
    float sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += (guesses[i] - targets[i]) * (guesses[i] - targets[i]);
    }
    *(float *)call->results[0].data = sum / (float)count;
    return TRAINRT_OK;
}

static trainrt_status squared_error_backward(const trainrt_op_call *call, trainrt_error *error)
{
    (void)error;
    const float *guesses = call->inputs[0].data;
    const float *targets = call->inputs[1].data;
    float *gradient = call->results[0].data;
    int64_t count = elements(&call->inputs[0]);
    float factor = *(const float *)call->inputs[2].data * 2 / (float)count;
    for (int64_t i = 0; i < count; i++) {
        gradient[i] = factor * (guesses[i] - targets[i]);
    }
    return TRAINRT_OK;
}

static trainrt_status squared_error_gradient(const trainrt_op_call *call, trainrt_graph *graph,
                                             const trainrt_gradient_values *values, trainrt_error *error)
{
    (void)call;
    trainrt_value inputs[] = {values->inputs[0], values->inputs[1], values->result_gradients[0]};
    values->input_gradients[0] =
        trainrt_graph_apply(graph, "squared_error_backward", NULL, inputs, 3, NULL, 0);
    return trainrt_graph_status(graph, error);
}

/* ---- The model ---- */

static void define_ops(trainrt_graph *graph)
{
    /* It works on each element alone, so it can be sliced by rows and can write over its input. */
    trainrt_op_definition op = {.size = sizeof op,
                                .name = "snake",
                                .settings = &(trainrt_setting){"a", 1},
                                .setting_count = 1,
                                .host_kernel = snake,
                                .gradient = snake_gradient,
                                .row_inputs = 1 << 0,
                                .replaceable_inputs = 1 << 0};
    trainrt_graph_define(graph, &op);
    op.name = "snake_slope";
    op.host_kernel = snake_slope;
    op.gradient = NULL;
    trainrt_graph_define(graph, &op);

    op = (trainrt_op_definition){.size = sizeof op,
                                 .name = "squared_error",
                                 .input_count = 2,
                                 .shape = squared_error_shape,
                                 .host_kernel = squared_error,
                                 .gradient = squared_error_gradient};
    trainrt_graph_define(graph, &op);
    op = (trainrt_op_definition){.size = sizeof op,
                                 .name = "squared_error_backward",
                                 .input_count = 3,
                                 .host_kernel = squared_error_backward};
    trainrt_graph_define(graph, &op);
}

static trainrt_graph *build_model(void)
{
    trainrt_graph *graph;
    check(trainrt_graph_create(&graph, &failure));
    define_ops(graph);
    trainrt_value x = trainrt_graph_input(graph, "x", TRAINRT_F32, &(trainrt_shape){2, {BATCH, 1}});
    trainrt_value y = trainrt_graph_input(graph, "y", TRAINRT_F32, &(trainrt_shape){2, {BATCH, 1}});
    trainrt_state_options normal = {sizeof normal, TRAINRT_NORMAL, .scale = 0.15};
    for (int layer = 0; layer <= LAYERS; layer++) {
        char name[32];
        snprintf(name, sizeof name, "weight%d", layer);
        trainrt_shape shape = {2, {layer < LAYERS ? WIDTH : 1, layer > 0 ? WIDTH : 1}};
        trainrt_value weight = trainrt_graph_parameter(graph, name, &shape, &normal);
        x = trainrt_graph_apply(graph, "linear", NULL, (trainrt_value[]){x, weight}, 2, NULL, 0);
        if (layer < LAYERS) {
            x = trainrt_graph_apply(graph, "snake", NULL, &x, 1, &(trainrt_setting){"a", 2}, 1);
        }
    }
    trainrt_graph_loss(
        graph, trainrt_graph_apply(graph, "squared_error", NULL, (trainrt_value[]){x, y}, 2, NULL, 0));
    return graph;
}

/* Returns the last loss. A share of 0 leaves the budget at what is free. */
static double train(const trainrt_graph *graph, double share, char *hash)
{
    trainrt_plan_options planning = {sizeof planning, .budget_share = share};
    trainrt_trainer_options options = {sizeof options, .planning = &planning,
                                       .optimizer_settings = &(trainrt_setting){"lr", 5e-3},
                                       .optimizer_setting_count = 1};
    trainrt_trainer *trainer;
    check(trainrt_trainer_create(graph, &options, &trainer, &failure));
    float x[BATCH];
    float y[BATCH];
    for (int i = 0; i < BATCH; i++) {
        x[i] = 4 * (float)i / BATCH - 2;
        y[i] = sinf(3 * x[i]);
    }
    check(trainrt_trainer_write(trainer, "x", 0, x, sizeof x, &failure));
    check(trainrt_trainer_write(trainer, "y", 0, y, sizeof y, &failure));
    trainrt_step_report step = {.size = sizeof step};
    while (step.step < STEPS) {
        check(trainrt_trainer_step(trainer, &step, &failure));
    }
    trainrt_plan_report plan = {.size = sizeof plan};
    check(trainrt_plan_describe(trainrt_trainer_plan(trainer), &plan, &failure));
    check(trainrt_trainer_state_hash(trainer, hash, &failure));
    printf("%7d bytes, %7d swapped out, %2d replays: loss %.5f, state %s\n", (int)plan.device_peak_bytes,
           (int)plan.out_bytes, (int)plan.replays, step.loss, hash);
    trainrt_trainer_destroy(trainer);
    return step.loss;
}

int main(void)
{
    trainrt_graph *graph = build_model();
    char unconstrained[TRAINRT_HASH_TEXT_BYTES];
    char constrained[TRAINRT_HASH_TEXT_BYTES];
    train(graph, 0, unconstrained);
    double loss = train(graph, 0.5, constrained);
    trainrt_graph_destroy(graph);
    return loss < 0.05 && strcmp(constrained, unconstrained) == 0 ? 0 : 1;
}
