/* Trains a deep network to tell two spirals apart, in a third of the memory that it needs. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <trainrt.h>

enum { BATCH = 512, WIDTH = 64, LAYERS = 8, STEPS = 100 };

static trainrt_error error;

static void check(trainrt_status status)
{
    if (status != TRAINRT_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static trainrt_value linear(trainrt_graph *graph, trainrt_value x, int layer, int64_t outputs)
{
    int64_t inputs = trainrt_graph_shape(graph, x).dims[1];
    trainrt_state_options normal = {sizeof normal, TRAINRT_NORMAL, .scale = sqrt(2.0 / (double)inputs)};
    char name[32];
    snprintf(name, sizeof name, "layer%d.weight", layer);
    trainrt_value weight =
        trainrt_graph_parameter(graph, name, &(trainrt_shape){2, {outputs, inputs}}, &normal);
    snprintf(name, sizeof name, "layer%d.bias", layer);
    trainrt_value bias = trainrt_graph_parameter(graph, name, &(trainrt_shape){1, {outputs}}, NULL);
    return trainrt_graph_apply(graph, "linear", NULL, (trainrt_value[]){x, weight, bias}, 3, NULL, 0);
}

int main(void)
{
    /* The graph remembers its first error, which trainrt_trainer_create then reports. */
    trainrt_graph *graph;
    check(trainrt_graph_create(&graph, &error));
    trainrt_value x = trainrt_graph_input(graph, "points", TRAINRT_F32, &(trainrt_shape){2, {BATCH, 2}});
    trainrt_value y = trainrt_graph_input(graph, "arms", TRAINRT_I32, &(trainrt_shape){1, {BATCH}});
    for (int layer = 0; layer < LAYERS; layer++) {
        x = trainrt_graph_apply(graph, "gelu", NULL, (trainrt_value[]){linear(graph, x, layer, WIDTH)}, 1,
                                NULL, 0);
    }
    x = linear(graph, x, LAYERS, 2);
    trainrt_graph_loss(
        graph, trainrt_graph_apply(graph, "cross_entropy", NULL, (trainrt_value[]){x, y}, 2, NULL, 0));

    trainrt_plan_options planning = {sizeof planning, .budget_share = 1.0 / 3};
    trainrt_trainer_options options = {sizeof options, .planning = &planning, .optimizer = "adamw"};
    trainrt_trainer *trainer;
    check(trainrt_trainer_create(graph, &options, &trainer, &error));
    trainrt_graph_destroy(graph);

    float points[BATCH][2];
    int32_t arms[BATCH];
    trainrt_step_report step = {.size = sizeof step};
    while (step.step < STEPS) {
        for (int i = 0; i < BATCH; i++) {
            float radius = 0.5F + 2.0F * (float)rand() / (float)RAND_MAX;
            arms[i] = i % 2;
            points[i][0] = radius * cosf(4 * radius + 3.14159F * (float)arms[i]);
            points[i][1] = radius * sinf(4 * radius + 3.14159F * (float)arms[i]);
        }
        check(trainrt_trainer_write(trainer, "points", 0, points, sizeof points, &error));
        check(trainrt_trainer_write(trainer, "arms", 0, arms, sizeof arms, &error));
        check(trainrt_trainer_step(trainer, &step, &error));
        if (step.step % 20 == 0) {
            printf("step %3d  loss %.4f\n", (int)step.step, step.loss);
        }
    }
    trainrt_trainer_destroy(trainer);
    return step.loss < 0.1 ? 0 : 1;
}
