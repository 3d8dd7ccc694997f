/* Seeded traces for the planner's tests. */
#include "tests/planner/traces.h"

#include <stdio.h>

#include "base/random.h"
#include "base/size.h"

enum { NO_TENSOR = -1 };

static int32_t add_tensor(trainrt_trace *trace, const char *role, int32_t number, int64_t bytes,
                          trainrt_kind kind)
{
    char name[64];
    (void)snprintf(name, sizeof name, "%s.%d", role, number);
    assert_ok(trace_add_tensor(trace, &(trace_tensor){.name = name, .bytes = bytes, .kind = kind}, &error));
    return trace->tensor_count - 1;
}

static int64_t random_bytes(random_stream *random)
{
    static const int64_t common[] = {0, 64, 64, 64, 128, 128, 256};
    int64_t choice = random_below(random, 2 * COUNT_OF(common));
    return choice < (int64_t)COUNT_OF(common) ? common[choice] : 1 + random_below(random, 300);
}

static void add_random_op(trainrt_trace *trace, random_stream *random)
{
    int32_t reads[3];
    int32_t writes[2];
    int32_t updated = (int32_t)random_below(random, trace->tensor_count);
    trace_op op = {
        .name = "op",
        .seconds = (double)random_below(random, 20) * 1e-3,
        .workspace_bytes = random_below(random, 5) ? 0 : random_bytes(random),
        .reads = {reads, 1 + (int32_t)random_below(random, 3)},
        .writes = {writes, random_below(random, 4) ? 1 : (int32_t)random_below(random, 3)},
        .updates = {&updated, random_below(random, 5) == 0 && !trace->tensors[updated].constant},
        .once = random_below(random, 10) == 0,
    };
    for (int32_t i = 0; i < op.reads.count; i++) {
        int64_t reach = random_below(random, 2) ? size_min(3, trace->tensor_count) : trace->tensor_count;
        reads[i] = trace->tensor_count - 1 - (int32_t)random_below(random, reach);
    }
    inplace_pair pairs[COUNT_OF(writes) * COUNT_OF(reads)];
    op.inplace = pairs;
    for (int32_t i = 0; i < op.writes.count; i++) {
        trainrt_kind kind = random_below(random, 12) ? TRAINRT_ACTIVATION : TRAINRT_OUTPUT;
        writes[i] = add_tensor(trace, "made", trace->tensor_count, random_bytes(random), kind);
        for (int32_t k = 0; k < op.reads.count; k++) {
            if (random_below(random, 5) == 0) {
                pairs[op.inplace_count++] = (inplace_pair){writes[i], reads[k]};
            }
        }
    }
    assert_ok(trace_add_op(trace, &op, &error));
}

trainrt_trace *random_trace(uint64_t seed, int32_t op_count)
{
    random_stream random = random_start(seed);
    trainrt_trace *trace;
    assert_ok(trace_create("random", random_below(&random, 2) ? 1 : 16, &trace, &error));
    double bytes_per_s = 2e3 * (double)(1 + random_below(&random, 20));
    trace->link = (trace_link){.present = true,
                               .duplex = random_below(&random, 4) > 0,
                               .bytes_per_s = {[TASK_OUT] = bytes_per_s, [TASK_IN] = 1.25 * bytes_per_s},
                               .latency_s = 1e-4};
    for (int32_t i = 0; i < 2 + op_count / 5; i++) {
        trainrt_kind kind = (trainrt_kind)random_below(&random, TRAINRT_INPUT + 1);
        add_tensor(trace, "given", i, random_bytes(&random), kind);
        trace->tensors[i].constant = kind_is_state(kind) && random_below(&random, 4) == 0;
    }
    for (int32_t i = 0; i < op_count; i++) {
        add_random_op(trace, &random);
    }
    assert_ok(trace_validate(trace, &error));
    return trace;
}

typedef struct {
    int32_t input, weight, moment, statistics, convolved, normalised, output, weight_gradient;
    double seconds;
} layer_tensors;

typedef struct {
    trainrt_trace *trace;
    trace_phase phase;
    int32_t layer;
} step_builder;

/* An op of up to two reads and one write, which may take the place of the first read if the op is light. */
static int32_t add_op(step_builder *builder, const char *name, double seconds, int32_t first, int32_t second,
                      int64_t bytes, trace_class op_class)
{
    trainrt_kind kind = builder->phase == TRACE_PHASE_FORWARD ? TRAINRT_ACTIVATION : TRAINRT_GRADIENT;
    int32_t reads[] = {first, second};
    int32_t written = add_tensor(builder->trace, name, builder->layer, bytes, kind);
    trace_op op = {
        .name = (char *)name,
        .seconds = seconds,
        .workspace_bytes = op_class == TRACE_CLASS_CONV ? 64 * KIB : 0,
        .reads = {reads, second == NO_TENSOR ? 1 : 2},
        .writes = {&written, 1},
        .inplace = &(inplace_pair){written, first},
        .inplace_count = op_class == TRACE_CLASS_LIGHT,
        .op_class = op_class,
        .phase = builder->phase,
    };
    assert_ok(trace_add_op(builder->trace, &op, &error));
    return written;
}

static void add_update(step_builder *builder, int32_t read, int32_t first, int32_t second)
{
    int32_t updates[] = {first, second};
    trace_op op = {.name = "update",
                   .seconds = 2e-5,
                   .reads = {&read, 1},
                   .updates = {updates, second == NO_TENSOR ? 1 : 2},
                   .once = true,
                   .op_class = TRACE_CLASS_LIGHT,
                   .phase = builder->phase};
    assert_ok(trace_add_op(builder->trace, &op, &error));
}

static void add_forward(step_builder *builder, layer_tensors *layer, int32_t skip, random_stream *random)
{
    trainrt_trace *trace = builder->trace;
    int64_t bytes = MIB / 2 * (1 + random_below(random, 3));
    int64_t weight_bytes = 32 * KIB * (1 + random_below(random, 8));
    layer->seconds = 5e-4 + 1e-3 * random_unit(random);
    layer->weight = add_tensor(trace, "weight", builder->layer, weight_bytes, TRAINRT_PARAMETER);
    layer->moment = add_tensor(trace, "moment", builder->layer, weight_bytes, TRAINRT_OPTIMIZER);
    layer->statistics = add_tensor(trace, "statistics", builder->layer, 100, TRAINRT_BUFFER);
    layer->convolved =
        add_op(builder, "conv", layer->seconds, layer->input, layer->weight, bytes, TRACE_CLASS_CONV);
    add_update(builder, layer->convolved, layer->statistics, NO_TENSOR);
    layer->normalised = add_op(builder, "norm", 2e-4, layer->convolved, NO_TENSOR, bytes, TRACE_CLASS_LIGHT);
    layer->output = add_op(builder, "relu", 1e-4, layer->normalised, skip, bytes, TRACE_CLASS_LIGHT);
}

static int32_t add_backward(step_builder *builder, layer_tensors *layer, int32_t gradient)
{
    const trainrt_trace *trace = builder->trace;
    int64_t bytes = trace->tensors[layer->output].bytes;
    gradient = add_op(builder, "relu_gradient", 1e-4, gradient, layer->output, bytes, TRACE_CLASS_LIGHT);
    gradient = add_op(builder, "norm_gradient", 3e-4, gradient, layer->convolved, bytes, TRACE_CLASS_LIGHT);
    layer->weight_gradient = add_op(builder, "weight_gradient", layer->seconds, gradient, layer->input,
                                    trace->tensors[layer->weight].bytes, TRACE_CLASS_CONV);
    return add_op(builder, "conv_gradient", layer->seconds, gradient, layer->weight,
                  trace->tensors[layer->input].bytes, TRACE_CLASS_CONV);
}

trainrt_trace *training_trace(uint64_t seed, int32_t layer_count)
{
    random_stream random = random_start(seed);
    step_builder builder = {.phase = TRACE_PHASE_FORWARD};
    assert_ok(trace_create("training", 256, &builder.trace, &error));
    builder.trace->link = (trace_link){.present = true,
                                       .duplex = true,
                                       .bytes_per_s = {[TASK_OUT] = 1e9, [TASK_IN] = 1e9},
                                       .latency_s = 1e-5};
    layer_tensors *layers = test_calloc((size_t)layer_count, sizeof *layers);
    int32_t flowing = add_tensor(builder.trace, "images", 0, MIB / 4, TRAINRT_INPUT);
    for (int32_t i = 0; i < layer_count; i++) {
        builder.layer = i;
        layers[i].input = flowing;
        add_forward(&builder, &layers[i], i % 2 ? layers[i - 1].input : NO_TENSOR, &random);
        flowing = layers[i].output;
    }
    flowing = add_op(&builder, "loss", 1e-4, flowing, NO_TENSOR, 4, TRACE_CLASS_MATMUL);
    builder.trace->tensors[flowing].kind = TRAINRT_OUTPUT;
    builder.phase = TRACE_PHASE_BACKWARD;
    for (builder.layer = layer_count - 1; builder.layer >= 0; builder.layer--) {
        flowing = add_backward(&builder, &layers[builder.layer], flowing);
    }
    builder.phase = TRACE_PHASE_UPDATE;
    for (int32_t i = 0; i < layer_count; i++) {
        add_update(&builder, layers[i].weight_gradient, layers[i].weight, layers[i].moment);
    }
    test_free(layers);
    assert_ok(trace_validate(builder.trace, &error));
    return builder.trace;
}

trace_needs needs_of(const trainrt_trace *trace)
{
    trace_needs needs;
    assert_ok(trace_measure(trace, &needs, &error));
    return needs;
}

planner_request request_for(const char *policy, int64_t budget_bytes)
{
    return (planner_request){.budget_bytes = {[TIER_DEVICE] = budget_bytes, [TIER_HOST] = TRAINRT_UNLIMITED},
                             .policy = policy};
}

trainrt_plan *plan_for(const trainrt_trace *trace, planner_request request)
{
    trainrt_plan *plan;
    assert_ok(planner_run(trace, &request, &plan, &error));
    return plan;
}
