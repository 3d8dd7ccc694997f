/* Trains two small networks without a budget and within the smallest ones, and compares every bit. */
#include <stdio.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"
#include "base/text.h"
#include "runtime/check/check.h"

#define LENGTH(type, ...) ((int32_t)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)))
#define SHAPE(...) (&(trainrt_shape){LENGTH(int64_t, __VA_ARGS__), {__VA_ARGS__}})
#define INPUTS(...) (trainrt_value[]){__VA_ARGS__}, LENGTH(trainrt_value, __VA_ARGS__)
#define SETTINGS(...) (trainrt_setting[]){__VA_ARGS__}, LENGTH(trainrt_setting, __VA_ARGS__)
#define PLAINLY NULL, 0
#define APPLY(op, inputs, settings) trainrt_graph_apply(net->graph, op, NULL, inputs, settings)

/* Two steps are profiled, so the third runs under a new plan. */
enum { STEPS = 3, BATCH = 2, CLASSES = 40, SIDE = 16, CHANNELS = 16, SEQUENCE = 128, WIDTH = 32 };

typedef struct {
    trainrt_graph *graph;
    int32_t state_count;
} network;

static trainrt_value new_state(network *net, const trainrt_shape *shape, bool is_parameter, double scale)
{
    char name[24];
    snprintf(name, sizeof name, "state.%d", net->state_count++);
    trainrt_state_options options = {.size = sizeof options,
                                     .distribution = is_parameter ? TRAINRT_NORMAL : TRAINRT_CONSTANT,
                                     .scale = scale};
    return is_parameter ? trainrt_graph_parameter(net->graph, name, shape, &options)
                        : trainrt_graph_buffer(net->graph, name, shape, &options);
}

static trainrt_value weights(network *net, const trainrt_shape *shape)
{
    return new_state(net, shape, true, shape->rank == 1 ? 1 : 0.1);
}

static trainrt_value convolve(network *net, trainrt_value x, trainrt_value residual)
{
    x = APPLY("conv2d", INPUTS(x, weights(net, SHAPE(CHANNELS, 3, 3, CHANNELS))), SETTINGS({"padding", 1}));
    trainrt_value scale = weights(net, SHAPE(CHANNELS));
    trainrt_value bias = weights(net, SHAPE(CHANNELS));
    trainrt_value mean = new_state(net, SHAPE(CHANNELS), false, 0);
    trainrt_value variance = new_state(net, SHAPE(CHANNELS), false, 1);
    return APPLY("batch_norm", INPUTS(x, scale, bias, mean, variance, residual), SETTINGS({"relu", 1}));
}

static trainrt_value convolutional_loss(network *net)
{
    trainrt_value x =
        trainrt_graph_input(net->graph, "images", TRAINRT_F32, SHAPE(BATCH, SIDE, SIDE, CHANNELS));
    x = convolve(net, x, 0);
    x = convolve(net, convolve(net, x, 0), x);
    x = APPLY("max_pool", INPUTS(x), SETTINGS({"window", 3}, {"stride", 2}, {"padding", 1}));
    x = APPLY("global_average_pool", INPUTS(x), PLAINLY);
    x = APPLY("linear", INPUTS(x, weights(net, SHAPE(CLASSES, CHANNELS))), PLAINLY);
    return APPLY("cross_entropy",
                 INPUTS(x, trainrt_graph_input(net->graph, "labels", TRAINRT_I32, SHAPE(BATCH))), PLAINLY);
}

static trainrt_value attend(network *net, trainrt_value x, double dropout)
{
    trainrt_value scale = weights(net, SHAPE(WIDTH));
    trainrt_value y = APPLY("layer_norm", INPUTS(x, scale, weights(net, SHAPE(WIDTH))), PLAINLY);
    y = APPLY("linear", INPUTS(y, weights(net, SHAPE(3 * WIDTH, WIDTH))), PLAINLY);
    y = APPLY("attention", INPUTS(y), SETTINGS({"heads", 1}, {"causal", 1}, {"probability", dropout}));
    y = APPLY("gelu", INPUTS(y), PLAINLY);
    y = APPLY("dropout", INPUTS(y), SETTINGS({"probability", 0.1}));
    return APPLY("linear", INPUTS(y, weights(net, SHAPE(WIDTH, WIDTH)), 0, x), PLAINLY);
}

/* A device may have other kernels for attention with dropout than without, so there is a layer of each. */
static trainrt_value transformer_loss(network *net)
{
    trainrt_value ids = trainrt_graph_input(net->graph, "ids", TRAINRT_I32, SHAPE(BATCH, SEQUENCE));
    trainrt_value targets = trainrt_graph_input(net->graph, "targets", TRAINRT_I32, SHAPE(BATCH, SEQUENCE));
    trainrt_value table = weights(net, SHAPE(CLASSES, WIDTH));
    trainrt_value x = attend(net, attend(net, APPLY("embedding", INPUTS(ids, table), PLAINLY), 0), 0.1);
    return APPLY("linear_cross_entropy", INPUTS(x, table, targets), PLAINLY);
}

static trainrt_status write_input(trainrt_trainer *trainer, const trainrt_tensor_report *input,
                                  trainrt_error *error)
{
    union {
        float real;
        int32_t id;
    } *elements = memory_allocate(input->bytes, 1);
    if (elements == NULL) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    random_stream random = random_start((uint64_t)input->name[0]);
    for (int64_t i = 0; i < input->bytes / (int64_t)sizeof *elements; i++) {
        if (input->dtype == TRAINRT_F32) {
            elements[i].real = (float)random_unit(&random);
        } else {
            elements[i].id = (int32_t)random_below(&random, CLASSES);
        }
    }
    trainrt_status status = trainrt_trainer_write(trainer, input->name, 0, elements, input->bytes, error);
    memory_free(elements);
    return status;
}

typedef struct {
    double losses[STEPS];
    char hash[TRAINRT_HASH_TEXT_BYTES];
    trainrt_plan_report plan;
} run_record;

static trainrt_status take_steps(trainrt_trainer *trainer, run_record *record, trainrt_error *error)
{
    for (int32_t index = 0; index < trainrt_trainer_tensor_count(trainer); index++) {
        trainrt_tensor_report tensor = {.size = sizeof tensor};
        TRY(trainrt_trainer_tensor(trainer, index, &tensor, error));
        TRY(tensor.kind == TRAINRT_INPUT ? write_input(trainer, &tensor, error) : TRAINRT_OK);
    }
    for (int index = 0; index < STEPS; index++) {
        trainrt_step_report step = {.size = sizeof step};
        TRY(trainrt_trainer_step(trainer, &step, error));
        record->losses[index] = step.loss;
    }
    record->plan.size = sizeof record->plan;
    TRY(trainrt_plan_describe(trainrt_trainer_plan(trainer), &record->plan, error));
    return trainrt_trainer_state_hash(trainer, record->hash, error);
}

/* Without a policy there is no budget. With one, the budget is what a refusal names as one that works. */
static trainrt_status train(const trainrt_graph *graph, trainrt_trainer_options options, const char *policy,
                            run_record *record, trainrt_error *error)
{
    trainrt_plan_options planning = {
        .size = sizeof planning, .policy = policy, .budget_bytes = policy != NULL ? 1 : TRAINRT_UNLIMITED};
    options.planning = &planning;
    trainrt_trainer *trainer = NULL;
    trainrt_status status = trainrt_trainer_create(graph, &options, &trainer, error);
    if (status == TRAINRT_DOES_NOT_FIT && error->working_budget_bytes > 0) {
        planning.budget_bytes = error->working_budget_bytes;
        status = trainrt_trainer_create(graph, &options, &trainer, error);
    }
    if (status == TRAINRT_OK) {
        status = take_steps(trainer, record, error);
    }
    trainrt_trainer_destroy(trainer);
    return status;
}

typedef struct {
    int32_t runs;
    int64_t out_bytes;
    int64_t replays;
} totals;

static trainrt_status compare_policies(const trainrt_graph *graph, trainrt_trainer_options options,
                                       totals *sum, trainrt_error *error)
{
    static const char *const policies[] = {"swap", "recompute"};
    run_record expected = {0};
    TRY(train(graph, options, NULL, &expected, error));
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        run_record got = {0};
        TRY(train(graph, options, policies[i], &got, error));
        for (int step = 0; step < STEPS; step++) {
            if (got.losses[step] != expected.losses[step]) {
                return FAIL(error, TRAINRT_DEVICE_ERROR,
                            "under %s the loss of step %d is %.9g, and without a budget %.9g", policies[i],
                            step + 1, got.losses[step], expected.losses[step]);
            }
        }
        if (!text_equal(got.hash, expected.hash)) {
            return FAIL(error, TRAINRT_DEVICE_ERROR, "under %s the state differs from that without a budget",
                        policies[i]);
        }
        sum->runs++;
        sum->out_bytes += got.plan.out_bytes;
        sum->replays += got.plan.replays;
    }
    return TRAINRT_OK;
}

static trainrt_status compare_networks(trainrt_trainer_options options, totals *sum, trainrt_error *error)
{
    static const struct {
        const char *name;
        const char *optimizer;
        trainrt_value (*loss)(network *net);
    } networks[] = {{"convolutions", "sgd", convolutional_loss}, {"transformer", "adamw", transformer_loss}};
    for (size_t i = 0; i < COUNT_OF(networks); i++) {
        network net = {0};
        TRY(trainrt_graph_create(&net.graph, error));
        trainrt_graph_loss(net.graph, networks[i].loss(&net));
        options.optimizer = networks[i].optimizer;
        trainrt_status status = compare_policies(net.graph, options, sum, error);
        trainrt_graph_destroy(net.graph);
        if (status != TRAINRT_OK) {
            error_add_context(error, "%s", networks[i].name);
            return status;
        }
    }
    return TRAINRT_OK;
}

static void check_dtype(const trainrt_device_options *device_options, trainrt_dtype dtype, const char *name,
                        const finding_sink *sink)
{
    const trainrt_setting clipping = {"clip", 1};
    trainrt_trainer_options options = {.size = sizeof options,
                                       .device = device_options,
                                       .optimizer_settings = &clipping,
                                       .optimizer_setting_count = 1,
                                       .dtype = dtype};
    totals sum = {0};
    trainrt_error failure;
    if (compare_networks(options, &sum, &failure) != TRAINRT_OK) {
        report_finding(sink, name, TRAINRT_FAILED, 1, "%s", failure.message);
        return;
    }
    report_finding(sink, name, TRAINRT_PASSED, 0,
                   "%d runs in tight budgets match those without; they swap %s and replay %lld ops", sum.runs,
                   size_format(sum.out_bytes).text, (long long)sum.replays);
}

void check_same_bits(const trainrt_device_options *options, const finding_sink *sink)
{
    /* At the smallest budget a new plan often fails to fit, and a note of that says nothing of the device. */
    trainrt_device_options silent = *options;
    silent.log = NULL;
    check_dtype(&silent, TRAINRT_F32, "same_bits_f32", sink);
    check_dtype(&silent, TRAINRT_BF16, "same_bits_bf16", sink);
}
