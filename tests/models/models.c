/* Tests of the built-in models: their sizes, names, first values and settings. */
#include "models/models.h"

#include <math.h>

#include "base/memory.h"
#include "base/text.h"
#include "tests/support/testing.h"

#define SEQUENCE 8

/* `assignments` ends with NULL. */
static model changed_model(const char *name, const char *const *assignments)
{
    const model *found = model_find(name);
    require(found, "there is no model %s", name);
    model changed = *found;
    for (; *assignments; assignments++) {
        assert_ok(model_set(&changed, *assignments, &error));
    }
    return changed;
}

#define MODEL(name, ...) changed_model(name, (const char *const[]){__VA_ARGS__, NULL})

static trainrt_trainer *trainer_of(model network)
{
    trainrt_graph *graph;
    assert_ok(model_build(&network, 2, SEQUENCE, &graph, &error));
    trainrt_device_options device = {.size = sizeof device, .name = "ref"};
    trainrt_plan_options planning = {
        .size = sizeof planning, .budget_bytes = TRAINRT_UNLIMITED, .host_budget_bytes = TRAINRT_UNLIMITED};
    trainrt_trainer_options options = {
        .size = sizeof options, .device = &device, .planning = &planning, .optimizer = "sgd", .evaluates = 1};
    trainrt_trainer *trainer;
    assert_ok(trainrt_trainer_create(graph, &options, &trainer, &error));
    trainrt_graph_destroy(graph);
    return trainer;
}

static trainrt_tensor_report find_tensor(const trainrt_trainer *trainer, const char *name)
{
    trainrt_tensor_report report = {.size = sizeof report, .name = ""};
    for (int32_t index = 0; !text_equal(report.name, name); index++) {
        require(index < trainrt_trainer_tensor_count(trainer), "there is no tensor %s", name);
        assert_ok(trainrt_trainer_tensor(trainer, index, &report, &error));
    }
    return report;
}

static void models_have_their_published_parameter_counts(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int64_t parameters;
    } published[] = {
        {"mlp", 785 * 1024 + 3 * 1025 * 1024 + 1025 * 10},
        {"vgg16", 138357544},
        {"resnet20", 272474},
        {"resnet18", 11689512},
        {"resnet34", 21797672},
        {"resnet50", 25557032},
        {"resnet101", 44549160},
        {"resnet152", 60192808},
        {"gpt2", 124439808},
        {"gpt2-medium", 354823168},
        {"gpt2-large", 774030080},
        {"gpt2-xl", 1557611200},
    };
    assert_null(model_at(COUNT_OF(published)));
    for (size_t i = 0; i < COUNT_OF(published); i++) {
        trainrt_trainer *trainer = trainer_of(MODEL(published[i].name, "dropout=0"));
        trainrt_trainer_report report = {.size = sizeof report};
        assert_ok(trainrt_trainer_describe(trainer, &report, &error));
        assert_int_equal(report.parameter_count, published[i].parameters);
        trainrt_trainer_destroy(trainer);
    }
}

typedef struct {
    const char *name;
    trainrt_shape shape;
    double mean;
    double deviation;
} expected_tensor;

static void assert_tensor(trainrt_trainer *trainer, const expected_tensor *expected)
{
    trainrt_tensor_report report = find_tensor(trainer, expected->name);
    assert_int_equal(report.shape.rank, expected->shape.rank);
    assert_memory_equal(report.shape.dims, expected->shape.dims, (size_t)report.shape.rank * sizeof(int64_t));
    int64_t count = report.bytes / (int64_t)sizeof(float);
    float *values = NEW_ARRAY(float, count);
    require(values, "out of memory");
    assert_ok(trainrt_trainer_read(trainer, expected->name, 0, values, report.bytes, &error));
    double sum = 0;
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += values[i] - expected->mean;
        squares += (values[i] - expected->mean) * (values[i] - expected->mean);
    }
    memory_free(values);
    double deviation = sqrt(squares / (double)count);
    double tolerance = 4 * expected->deviation / sqrt((double)count);
    require(fabs(sum / (double)count) <= tolerance && fabs(deviation - expected->deviation) <= tolerance,
            "%s has the deviation %g and not %g", expected->name, deviation, expected->deviation);
}

static void assert_tensors(model network, const expected_tensor *expected, size_t count)
{
    trainrt_trainer *trainer = trainer_of(network);
    for (size_t i = 0; i < count; i++) {
        assert_tensor(trainer, &expected[i]);
    }
    trainrt_trainer_destroy(trainer);
}

static void gpt2_starts_as_in_transformers(void **state)
{
    (void)state;
    const expected_tensor expected[] = {
        {"wte.weight", {2, {100, 64}}, 0, 0.02},
        {"wpe.weight", {2, {1024, 64}}, 0, 0.02},
        {"h.0.ln_1.weight", {1, {64}}, 1, 0},
        {"h.0.attn.c_attn.weight", {2, {192, 64}}, 0, 0.02},
        {"h.0.attn.c_attn.bias", {1, {192}}, 0, 0},
        {"h.1.attn.c_proj.weight", {2, {64, 64}}, 0, 0.01},
        {"h.1.mlp.c_fc.weight", {2, {256, 64}}, 0, 0.02},
        {"h.1.mlp.c_proj.weight", {2, {64, 256}}, 0, 0.01},
        {"ln_f.bias", {1, {64}}, 0, 0},
    };
    assert_tensors(MODEL("gpt2", "layers=2", "width=64", "heads=4", "vocab=100"), expected,
                   COUNT_OF(expected));
}

static void resnet_starts_as_in_torchvision(void **state)
{
    (void)state;
    const expected_tensor expected[] = {
        {"conv1.weight", {4, {8, 7, 7, 3}}, 0, sqrt(2.0 / (8 * 49))},
        {"bn1.running_var", {1, {8}}, 1, 0},
        {"layer1.0.downsample.1.running_mean", {1, {32}}, 0, 0},
        {"layer2.0.downsample.0.weight", {4, {64, 1, 1, 32}}, 0, sqrt(2.0 / 64)},
        {"layer3.5.conv2.weight", {4, {32, 3, 3, 32}}, 0, sqrt(2.0 / (32 * 9))},
        {"layer4.2.bn3.weight", {1, {256}}, 1, 0},
        {"fc.weight", {2, {1000, 256}}, 0, 1 / sqrt(3 * 256)},
        {"fc.bias", {1, {1000}}, 0, 1 / sqrt(3 * 256)},
    };
    assert_tensors(MODEL("resnet50", "width=8", "image=32"), expected, COUNT_OF(expected));
}

static void vgg16_starts_as_in_torchvision(void **state)
{
    (void)state;
    const expected_tensor expected[] = {
        {"features.0.bias", {1, {4}}, 0, 0},
        {"features.28.weight", {4, {32, 3, 3, 32}}, 0, sqrt(2.0 / (32 * 9))},
        {"classifier.0.weight", {2, {256, 2 * 2 * 32}}, 0, 0.01},
        {"classifier.3.bias", {1, {256}}, 0, 0},
        {"classifier.6.weight", {2, {10, 256}}, 0, 0.01},
    };
    assert_tensors(MODEL("vgg16", "width=4", "image=64", "classes=10"), expected, COUNT_OF(expected));
}

static float evaluate(trainrt_trainer *trainer, const int32_t ids[2][SEQUENCE], const char *output)
{
    const int32_t targets[2][SEQUENCE] = {{1, 2, 3, -1, -1, -1, -1, -1}, {4, 5, -1, -1, -1, -1, -1, -1}};
    float result;
    assert_ok(trainrt_trainer_write(trainer, MODEL_INPUTS, 0, ids, sizeof targets, &error));
    assert_ok(trainrt_trainer_write(trainer, MODEL_TARGETS, 0, targets, sizeof targets, &error));
    assert_ok(trainrt_trainer_evaluate(trainer, &error));
    assert_ok(trainrt_trainer_read(trainer, output, 0, &result, sizeof result, &error));
    return result;
}

static void gpt2_sees_the_past_and_not_the_future(void **state)
{
    (void)state;
    const int32_t ids[2][SEQUENCE] = {{7, 8, 9, 1, 1, 1, 1, 1}, {7, 8, 1, 1, 1, 1, 1, 1}};
    const int32_t other_future[2][SEQUENCE] = {{7, 8, 9, 2, 3, 4, 5, 6}, {7, 8, 2, 3, 4, 5, 6, 7}};
    const int32_t other_past[2][SEQUENCE] = {{6, 8, 9, 1, 1, 1, 1, 1}, {7, 8, 1, 1, 1, 1, 1, 1}};
    trainrt_trainer *trainer =
        trainer_of(MODEL("gpt2", "layers=2", "width=16", "heads=2", "vocab=50", "dropout=0.5"));
    float loss = evaluate(trainer, ids, MODEL_LOSS);
    assert_true(fabs(loss - log(50)) < 0.2);
    assert_true(evaluate(trainer, other_future, MODEL_LOSS) == loss);
    assert_true(evaluate(trainer, other_past, MODEL_LOSS) != loss);
    assert_true(evaluate(trainer, ids, MODEL_COUNT) == 5);
    trainrt_trainer_destroy(trainer);
}

static void bad_settings_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"layers", "KEY=VALUE"},      {"depth=3", "it has layers, width"}, {"image=32", "no setting 'image'"},
        {"layers=0", "whole number"}, {"layers=2.5", "whole number"},      {"layers=", "whole number"},
        {"width=1e30", "from 1 to"},  {"width=nan", "whole number"},       {"heads=two", "not 'two'"},
        {"dropout=1", "below 1"},     {"dropout=-0.1", "at least 0"},      {"dropout=0,1", "not '0,1'"},
    };
    model network = MODEL("gpt2", "heads=5");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(model_set(&network, cases[i][0], &error), TRAINRT_INVALID, cases[i][1]);
    }
    trainrt_graph *graph;
    assert_fails(model_build(&network, 1, 8, &graph, &error), TRAINRT_INVALID, "not a multiple of heads=5");
    assert_fails(model_build(model_find("gpt2"), 1, 1025, &graph, &error), TRAINRT_INVALID, "context=1025");
    network = MODEL("vgg16", "image=65536", "width=1048576");
    assert_int_equal(model_build(&network, INT32_MAX, 0, &graph, NULL), TRAINRT_INVALID);
    assert_null(graph);
}

static void data_sets_the_images_unless_a_choice_conflicts(void **state)
{
    (void)state;
    model network = MODEL("resnet20", "classes=20");
    assert_ok(model_fit_images(&network, 6, 8, 1, 10, &error));
    assert_int_equal(network.settings.image_width, 8);
    assert_int_equal(network.settings.channels, 1);
    assert_int_equal(network.settings.classes, 20);
    assert_fails(model_fit_images(&network, 6, 8, 1, 21, &error), TRAINRT_INVALID, "classes=20 is too few");
    network = MODEL("resnet20", "image=6", "channels=3");
    assert_fails(model_fit_images(&network, 6, 8, 3, 10, &error), TRAINRT_INVALID, "are 6 x 8");
    assert_fails(model_fit_images(&network, 6, 6, 1, 10, &error), TRAINRT_INVALID, "channels=3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_have_their_published_parameter_counts),
        cmocka_unit_test(gpt2_starts_as_in_transformers),
        cmocka_unit_test(resnet_starts_as_in_torchvision),
        cmocka_unit_test(vgg16_starts_as_in_torchvision),
        cmocka_unit_test(gpt2_sees_the_past_and_not_the_future),
        cmocka_unit_test(bad_settings_are_refused),
        cmocka_unit_test(data_sets_the_images_unless_a_choice_conflicts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
