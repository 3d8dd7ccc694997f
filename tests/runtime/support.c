/* The helpers of the runtime's tests. */
#include "tests/runtime/support.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"

const char *const TEST_DEVICES[] = {"ref",
#ifdef TRAINRT_WITH_CPU
                                    "cpu",
#endif
                                    NULL};

trainrt_graph *new_graph(void)
{
    trainrt_graph *g = NULL;
    assert_ok(trainrt_graph_create(&g, &error));
    return g;
}

typedef struct {
    char text[16];
} short_name;

static short_name next_name(const trainrt_graph *g)
{
    short_name name;
    snprintf(name.text, sizeof name.text, "t%d", g->value_count);
    return name;
}

trainrt_value parameter(trainrt_graph *g, const trainrt_shape *shape, double scale)
{
    trainrt_state_options options = {.size = sizeof options, .distribution = TRAINRT_NORMAL, .scale = scale};
    return trainrt_graph_parameter(g, next_name(g).text, shape, &options);
}

trainrt_value input(trainrt_graph *g, trainrt_dtype dtype, const trainrt_shape *shape)
{
    return trainrt_graph_input(g, next_name(g).text, dtype, shape);
}

trainrt_value batch_norm(trainrt_graph *g, trainrt_value x, trainrt_value residual, bool relu)
{
    trainrt_shape shape = trainrt_graph_shape(g, x);
    const trainrt_shape *channels = SHAPE(shape.dims[shape.rank - 1]);
    trainrt_state_options ones = {.size = sizeof ones, .scale = 1};
    trainrt_value scale = parameter(g, channels, 1);
    trainrt_value bias = parameter(g, channels, 0.5);
    trainrt_value mean = trainrt_graph_buffer(g, next_name(g).text, channels, NULL);
    trainrt_value variance = trainrt_graph_buffer(g, next_name(g).text, channels, &ones);
    return APPLY(g, "batch_norm", VALUES(x, scale, bias, mean, variance, residual), SETTINGS({"relu", relu}));
}

trainrt_value classify(trainrt_graph *g, trainrt_value x)
{
    trainrt_shape rows = trainrt_graph_shape(g, x);
    rows.rank--;
    return APPLY(g, "cross_entropy", VALUES(x, input(g, TRAINRT_I32, &rows)), NO_SETTINGS);
}

trainrt_status try_trainer(const trainrt_graph *g, recipe how, trainrt_trainer **trainer,
                           trainrt_error *error)
{
    how.trainer.size = sizeof how.trainer;
    how.device.size = sizeof how.device;
    how.planning.size = sizeof how.planning;
    how.trainer.device = &how.device;
    how.trainer.planning = &how.planning;
    how.planning.effort = how.planning.effort != NULL ? how.planning.effort : "low";
    how.device.name = how.device.name != NULL ? how.device.name : "ref";
    return trainrt_trainer_create(g, &how.trainer, trainer, error);
}

trainrt_trainer *new_trainer(const trainrt_graph *g, recipe how)
{
    trainrt_trainer *trainer = NULL;
    assert_ok(try_trainer(g, how, &trainer, &error));
    return trainer;
}

trainrt_trace_report describe_trace(const trainrt_trainer *trainer)
{
    trainrt_trace_report report = {.size = sizeof report};
    assert_ok(trainrt_trace_describe(trainrt_trainer_trace(trainer), &report, &error));
    return report;
}

int64_t smallest_budget(const trainrt_graph *g, recipe how)
{
    trainrt_trainer *trainer = NULL;
    trainrt_error refusal;
    how.planning.budget_bytes = 1;
    assert_int_equal(try_trainer(g, how, &trainer, &refusal), TRAINRT_DOES_NOT_FIT);
    return refusal.working_budget_bytes;
}

int64_t largest_tensor_bytes(const trainrt_trainer *trainer)
{
    const step_graph *g = trainer->training.compiled.graph;
    int64_t largest = 0;
    for (int32_t id = 0; id < g->tensor_count; id++) {
        largest = size_max(largest, tensor_bytes(g->tensors[id]));
    }
    return largest;
}

void make_up_times(trainrt_trainer *trainer, double op_seconds, double bytes_per_s)
{
    const task_list *list = &trainer->training.executor->resolved.list;
    for (int32_t i = 0; i < PROFILED_STEPS * list->task_count; i++) {
        const device_task *task = &list->tasks[i % list->task_count];
        double seconds = task->kind == TASK_RUN ? op_seconds : (double)task->bytes / bytes_per_s;
        trainer->task_seconds[i] = i == 5 ? 1000 * seconds : seconds; /* one hiccup */
    }
}

bool replan_as_if(trainrt_trainer *trainer, bool copies_are_dear)
{
    make_up_times(trainer, copies_are_dear ? 1e-7 : 1, copies_are_dear ? 1e3 : 1e12);
    bool replanned = false;
    assert_ok(trainer_replan(trainer, &replanned, &error));
    return replanned;
}

static void feed_one(trainrt_trainer *trainer, const named_tensor *tensor, random_stream *random)
{
    int64_t count = type_elements(&tensor->type);
    require(count > 0, "an input is empty");
    union {
        float real;
        int32_t id;
    } *values = calloc((size_t)count, sizeof *values);
    require(values != NULL, "out of memory");
    for (int64_t i = 0; i < count; i++) {
        if (tensor->type.dtype == TRAINRT_F32) {
            values[i].real = (float)(2 * random_unit(random) - 1);
        } else {
            values[i].id =
                !tensor->is_looked_up && i % 5 == 4 ? -1 : (int32_t)random_below(random, tensor->id_limit);
        }
    }
    assert_ok(trainrt_trainer_write(trainer, tensor->name, 0, values, type_bytes(&tensor->type), &error));
    free(values);
}

void feed(trainrt_trainer *trainer, uint64_t seed)
{
    random_stream random = random_start(seed);
    const step_graph *g = trainer->training.compiled.graph;
    for (int32_t i = 0; i < g->named_count; i++) {
        if (g->named[i]->kind == TRAINRT_INPUT) {
            feed_one(trainer, g->named[i], &random);
        }
    }
}

double step(trainrt_trainer *trainer)
{
    trainrt_step_report report = {.size = sizeof report};
    assert_ok(trainrt_trainer_step(trainer, &report, &error));
    return report.loss;
}

trainrt_tensor_report tensor_at(const trainrt_trainer *trainer, int32_t index)
{
    trainrt_tensor_report report = {.size = sizeof report};
    assert_ok(trainrt_trainer_tensor(trainer, index, &report, &error));
    return report;
}

floats read_floats(trainrt_trainer *trainer, const char *name)
{
    int32_t index = 0;
    while (!text_equal(tensor_at(trainer, index).name, name)) {
        index++;
    }
    int64_t bytes = tensor_at(trainer, index).bytes;
    floats result = {malloc((size_t)bytes), bytes / (int64_t)sizeof(float)};
    require(result.values != NULL, "out of memory");
    assert_ok(trainrt_trainer_read(trainer, name, 0, result.values, bytes, &error));
    return result;
}

double relative_distance(floats a, floats b)
{
    require(a.count == b.count, "the sizes differ");
    double difference = 0;
    double length = 0;
    for (int64_t i = 0; i < a.count; i++) {
        difference += pow((double)a.values[i] - b.values[i], 2);
        length += pow(b.values[i], 2);
    }
    return difference == 0 ? 0 : sqrt(difference / length);
}

void assert_tensors_agree(trainrt_trainer *trainer, trainrt_trainer *reference, double tolerance)
{
    for (int32_t i = 0; i < trainrt_trainer_tensor_count(reference); i++) {
        trainrt_tensor_report tensor = tensor_at(reference, i);
        if (kind_is_state(tensor.kind)) {
            floats got = read_floats(trainer, tensor.name);
            floats expected = read_floats(reference, tensor.name);
            double distance = relative_distance(got, expected);
            require(distance <= tolerance, "%s is off by %g after %d steps", tensor.name, distance,
                    (int)trainer->steps);
            free(got.values);
            free(expected.values);
        }
    }
}

outcome train_briefly(trainrt_trainer *trainer)
{
    outcome result = {0};
    for (int i = 0; i < OUTCOME_STEPS; i++) {
        if (trainer->accumulation.plan != NULL) {
            feed(trainer, 100 + (uint64_t)i);
            assert_ok(trainrt_trainer_accumulate(trainer, 0.4, &error));
        }
        feed(trainer, (uint64_t)i);
        result.losses[i] = step(trainer);
        if (i < 2 && trainer->evaluation.plan != NULL) {
            assert_ok(trainrt_trainer_evaluate(trainer, &error));
            assert_ok(
                trainrt_trainer_read(trainer, "loss", 0, &result.evaluated_losses[i], sizeof(float), &error));
        }
    }
    assert_ok(trainrt_trainer_state_hash(trainer, result.hash, &error));
    return result;
}

/* A NaN, which is what poisoned bytes give, equals nothing. */
bool outcomes_equal(const outcome *a, const outcome *b)
{
    bool equal = text_equal(a->hash, b->hash) && a->evaluated_losses[0] == b->evaluated_losses[0] &&
                 a->evaluated_losses[1] == b->evaluated_losses[1];
    for (int i = 0; i < OUTCOME_STEPS; i++) {
        equal = equal && a->losses[i] == b->losses[i];
    }
    return equal;
}
