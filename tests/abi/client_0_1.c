/* A program written against release 0.1. Every later release must compile it and pass it as it stands.
 *
 * Each struct's `size` ends at its last field of that release, as it does in a binary from then. Its one
 * argument is a path that it may write. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <trainrt.h>

#define SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(((type *)NULL)->field))
#define EXPECT(condition) expect(condition, __LINE__)

static trainrt_error failure;

static void expect(int holds, int line)
{
    if (!holds) {
        fprintf(stderr, "line %d does not hold; the last error is \"%s\"\n", line, failure.message);
        exit(1);
    }
}

/* ---- A trainer whose loss is the square of its one weight ---- */

static trainrt_status square(const trainrt_op_call *call, trainrt_error *error)
{
    (void)error;
    float x = *(const float *)call->inputs[0].data;
    *(float *)call->results[0].data = x * x;
    return TRAINRT_OK;
}

static trainrt_status square_gradient(const trainrt_op_call *call, trainrt_graph *graph,
                                      const trainrt_gradient_values *values, trainrt_error *error)
{
    (void)call;
    trainrt_value factors[] = {values->inputs[0], values->result_gradients[0]};
    trainrt_value half = trainrt_graph_apply(graph, "multiply", NULL, factors, 2, NULL, 0);
    values->input_gradients[0] =
        trainrt_graph_apply(graph, "scale", NULL, &half, 1, &(trainrt_setting){"factor", 2}, 1);
    return trainrt_graph_status(graph, error);
}

static void count_steps(void *context, const trainrt_progress *progress)
{
    *(int *)context += strcmp(progress->stage, "step") == 0;
}

static trainrt_graph *make_graph(void)
{
    trainrt_graph *graph;
    EXPECT(trainrt_graph_create(&graph, &failure) == TRAINRT_OK);
    trainrt_op_definition op = {.size = SIZE_THROUGH(trainrt_op_definition, replaceable_inputs),
                                .name = "square",
                                .host_kernel = square,
                                .gradient = square_gradient};
    trainrt_graph_define(graph, &op);
    trainrt_state_options four = {.size = SIZE_THROUGH(trainrt_state_options, scale), .scale = 4};
    trainrt_value weight = trainrt_graph_parameter(graph, "weight", &(trainrt_shape){1, {1}}, &four);
    trainrt_graph_loss(graph, trainrt_graph_apply(graph, "square", NULL, &weight, 1, NULL, 0));
    return graph;
}

static void train(const char *path)
{
    int steps = 0;
    trainrt_device_options device = {.size = SIZE_THROUGH(trainrt_device_options, log_context),
                                     .name = "ref"};
    trainrt_plan_options planning = {.size = SIZE_THROUGH(trainrt_plan_options, override_count),
                                     .budget_bytes = 1};
    trainrt_trainer_options options = {.size = SIZE_THROUGH(trainrt_trainer_options, progress_context),
                                       .device = &device,
                                       .planning = &planning,
                                       .optimizer = "sgd",
                                       .optimizer_settings =
                                           (trainrt_setting[]){{"lr", 0.25}, {"momentum", 0}},
                                       .optimizer_setting_count = 2,
                                       .progress = count_steps,
                                       .progress_context = &steps};
    trainrt_graph *graph = make_graph();
    trainrt_trainer *trainer;
    EXPECT(trainrt_trainer_create(graph, &options, &trainer, &failure) == TRAINRT_DOES_NOT_FIT);
    planning.budget_bytes = failure.working_budget_bytes;
    EXPECT(trainrt_trainer_create(graph, &options, &trainer, &failure) == TRAINRT_OK);
    trainrt_graph_destroy(graph);

    float weight = 0;
    trainrt_step_report step = {.size = SIZE_THROUGH(trainrt_step_report, replanned)};
    trainrt_save_options saving = {.size = SIZE_THROUGH(trainrt_save_options, requires_finite),
                                   .note = "one"};
    EXPECT(trainrt_trainer_step(trainer, &step, &failure) == TRAINRT_OK && step.loss == 16);
    EXPECT(trainrt_trainer_save(trainer, path, &saving, &failure) == TRAINRT_OK);
    EXPECT(trainrt_trainer_write(trainer, "weight", 0, &weight, sizeof weight, &failure) == TRAINRT_OK);
    EXPECT(trainrt_trainer_load(trainer, path, &failure) == TRAINRT_OK);
    EXPECT(trainrt_trainer_step(trainer, &step, &failure) == TRAINRT_OK && step.loss == 4 && step.step == 2);
    EXPECT(trainrt_trainer_read(trainer, "weight", 0, &weight, sizeof weight, &failure) == TRAINRT_OK);
    EXPECT(weight == 1 && steps == 2);
    EXPECT(trainrt_trainer_read(trainer, "height", 0, &weight, sizeof weight, &failure) == TRAINRT_INVALID);
    trainrt_trainer_destroy(trainer);
    EXPECT(remove(path) == 0);
}

/* ---- The planner alone, on one op that reads an input ---- */

static trainrt_status note_kind(void *context, const trainrt_task *task, trainrt_error *error)
{
    (void)error;
    EXPECT(task->number < 2);
    ((trainrt_task_kind *)context)[task->number] = task->kind;
    return TRAINRT_OK;
}

static trainrt_trace *make_trace(void)
{
    trainrt_trace_builder *builder;
    trainrt_trace_options options = {.size = SIZE_THROUGH(trainrt_trace_options, half_duplex),
                                     .out_bytes_per_s = 256,
                                     .in_bytes_per_s = 256};
    EXPECT(trainrt_trace_builder_create(&options, &builder, &failure) == TRAINRT_OK);
    trainrt_tensor_entry tensor = {
        .size = SIZE_THROUGH(trainrt_tensor_entry, constant), .bytes = 256, .kind = TRAINRT_INPUT};
    int32_t x = trainrt_trace_builder_tensor(builder, &tensor);
    tensor.kind = TRAINRT_OUTPUT;
    int32_t y = trainrt_trace_builder_tensor(builder, &tensor);
    trainrt_op_entry op = {.size = SIZE_THROUGH(trainrt_op_entry, once),
                           .seconds = 2,
                           .reads = &x,
                           .read_count = 1,
                           .writes = &y,
                           .write_count = 1};
    EXPECT(trainrt_trace_builder_op(builder, &op) == 0);
    trainrt_trace *trace;
    EXPECT(trainrt_trace_builder_finish(builder, &trace, &failure) == TRAINRT_OK);
    trainrt_trace_builder_destroy(builder);
    return trace;
}

static void plan_alone(void)
{
    trainrt_trace *trace = make_trace();
    trainrt_plan *plan;
    trainrt_runner *runner;
    trainrt_plan_report report = {.size = SIZE_THROUGH(trainrt_plan_report, decision_count)};
    EXPECT(trainrt_plan_create(trace, NULL, &plan, &failure) == TRAINRT_OK);
    EXPECT(trainrt_plan_describe(plan, &report, &failure) == TRAINRT_OK);
    EXPECT(report.predicted_seconds == 3 && report.device_peak_bytes == 512);
    EXPECT(trainrt_runner_create(trace, plan, &runner, &failure) == TRAINRT_OK);
    trainrt_task_kind kinds[] = {TRAINRT_COPY_OUT, TRAINRT_COPY_OUT};
    trainrt_execute_options options = {
        .size = SIZE_THROUGH(trainrt_execute_options, overlaps), .handler = note_kind, .context = kinds};
    EXPECT(trainrt_runner_execute(runner, &options, &failure) == TRAINRT_OK);
    EXPECT(kinds[0] == TRAINRT_COPY_IN && kinds[1] == TRAINRT_RUN);
    trainrt_runner_destroy(runner);
    trainrt_plan_destroy(plan);
    trainrt_trace_destroy(trace);
}

int main(int count, char **arguments)
{
    EXPECT(count == 2);
    train(arguments[1]);
    plan_alone();
    return 0;
}
