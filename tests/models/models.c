/* Tests of the built-in models: their sizes, names, initializers and settings. */
#include <math.h>

#include "base/memory.h"
#include "models/graph/forward.h"
#include "models/safetensors/pieces.h"
#include "tests/models/support.h"

static int64_t parameter_count(const model *network)
{
    inventory tensors;
    assert_ok(model_take_inventory(network, &tensors, &error));
    int64_t count = 0;
    for (int32_t i = 0; i < tensors.count; i++) {
        count += tensors.items[i].role == ROLE_STATISTIC ? 0 : shape_elements(&tensors.items[i].form.shape);
    }
    memory_free(tensors.items);
    return count;
}

static void models_have_their_published_parameter_counts(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int64_t parameters;
    } published[] = {
        {"mlp", 785 * 1024 + 3 * 1025 * 1024 + 1025 * 10},
        {"alexnet", 61100840},
        {"vgg16", 138357544},
        {"resnet20", 272474},
        {"resnet18", 11689512},
        {"resnet34", 21797672},
        {"resnet50", 25557032},
        {"resnet101", 44549160},
        {"resnet152", 60192808},
        {"densenet121", 7978856},
        {"inception-v3", 27161264},
        {"unet", 31037698},
        {"vit-base", 86567656},
        {"rnn", 39016000},
        {"lstm", 66034000},
        {"gru", 57028000},
        {"bert-base", 109514298},
        {"bert-large", 335174458},
        {"gpt2", 124439808},
        {"gpt2-medium", 354823168},
        {"gpt2-large", 774030080},
        {"gpt2-xl", 1557611200},
        {"llama-1b", 1235814400},
        {"llama-7b", 6738415616},
        {"llama-70b", 68976648192},
    };
    assert_null(model_at(COUNT_OF(published)));
    for (size_t i = 0; i < COUNT_OF(published); i++) {
        assert_int_equal(parameter_count(model_find(published[i].name)), published[i].parameters);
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
    tensor_copy copy = read_tensor(trainer, expected->name);
    assert_int_equal(copy.shape.rank, expected->shape.rank);
    assert_memory_equal(copy.shape.dims, expected->shape.dims, (size_t)copy.shape.rank * sizeof(int64_t));
    int64_t count = copy.count;
    float *values = copy.values;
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
    trainrt_trainer *trainer = trainer_of(&network);
    for (size_t i = 0; i < count; i++) {
        assert_tensor(trainer, &expected[i]);
    }
    trainrt_trainer_destroy(trainer);
    model_close(&network);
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
    assert_tensors(open_model("gpt2", "layers=2 width=64 heads=4 vocab=100"), expected, COUNT_OF(expected));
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
    assert_tensors(open_model("resnet50", "width=8 image=32"), expected, COUNT_OF(expected));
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
    assert_tensors(open_model("vgg16", "width=4 image=64 classes=10"), expected, COUNT_OF(expected));
}

static float loss_of(trainrt_trainer *trainer, const int32_t ids[BATCH][SEQUENCE])
{
    const int32_t targets[BATCH][SEQUENCE] = {{1, 2, 3, -1, -1, -1, -1, -1}, {4, 5, -1, -1, -1, -1, -1, -1}};
    assert_ok(trainrt_trainer_write(trainer, MODEL_INPUTS, 0, ids, sizeof targets, &error));
    assert_ok(trainrt_trainer_write(trainer, MODEL_TARGETS, 0, targets, sizeof targets, &error));
    return evaluate(trainer);
}

static void only_bert_sees_the_future(void **state)
{
    (void)state;
    static const char *const names[] = {"gpt2", "llama-7b", "lstm", "bert-base"};
    const int32_t ids[BATCH][SEQUENCE] = {{7, 8, 9, 1, 1, 1, 1, 1}, {7, 8, 1, 1, 1, 1, 1, 1}};
    const int32_t other_future[BATCH][SEQUENCE] = {{7, 8, 9, 2, 3, 4, 5, 6}, {7, 8, 2, 3, 4, 5, 6, 7}};
    const int32_t other_past[BATCH][SEQUENCE] = {{6, 8, 9, 1, 1, 1, 1, 1}, {7, 8, 1, 1, 1, 1, 1, 1}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        model network = open_model(names[i], "layers=2 width=64 vocab=50 dropout=0.5");
        if (network.settings.heads > 0) {
            assert_ok(model_set(&network, "heads=2", &error));
        }
        trainrt_trainer *trainer = trainer_of(&network);
        float loss = loss_of(trainer, ids);
        assert_true(fabs(loss - log(50)) < 0.3);
        assert_true(element_of(trainer, MODEL_COUNT, 0) == 5);
        assert_int_equal(loss_of(trainer, other_future) != loss,
                         model_describe(&network).task == MODEL_MASKED_TOKEN);
        assert_true(loss_of(trainer, other_past) != loss);
        trainrt_trainer_destroy(trainer);
        model_close(&network);
    }
}

static void settings_keep_the_proportions_that_were_not_chosen(void **state)
{
    (void)state;
    model network = open_model("llama-70b", "width=64 heads=16");
    assert_int_equal(network.settings.inner_width, 224);
    assert_int_equal(network.settings.key_heads, 2);
    model_close(&network);
    network = open_model("llama-70b", "inner=10 kv_heads=4 width=64 heads=16");
    assert_int_equal(network.settings.inner_width, 10);
    assert_int_equal(network.settings.key_heads, 4);
    assert_int_equal(model_describe(&network).default_sequence, 1024);
    assert_int_equal(model_describe(&network).longest_sequence, 4096);
    model_close(&network);
    assert_int_equal(model_describe(model_find("bert-base")).mask_id, 103);
    network = open_model("bert-base", "vocab=50");
    assert_int_equal(model_describe(&network).mask_id, 49);
    model_close(&network);
}

static void settings_that_do_not_go_together_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"gpt2", "heads=5", "not a multiple of heads=5"},
        {"gpt2", "context=7", "set context=8"},
        {"llama-7b", "kv_heads=5", "not a multiple of kv_heads=5"},
        {"llama-7b", "width=96", "an even number"},
        {"vit-base", "image=8", "patch=16 is larger"},
        {"inception-v3", "image=74", "at least 75"},
        {"unet", "image=24", "cannot be halved evenly 4 times"},
        {"unet", "layers=4096", "cannot be halved"},
        {"vgg16", "image=65536 width=1048576", "larger than the limit"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        model network = open_model(cases[i][0], cases[i][1]);
        trainrt_graph *graph;
        assert_fails(model_build(&network, BATCH, SEQUENCE, &graph, &error), TRAINRT_INVALID, cases[i][2]);
        assert_null(graph);
        model_close(&network);
    }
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
    model network = *model_find("gpt2");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(model_set(&network, cases[i][0], &error), TRAINRT_INVALID, cases[i][1]);
    }
}

static void data_sets_the_images_unless_a_choice_conflicts(void **state)
{
    (void)state;
    model network = open_model("resnet20", "classes=20");
    assert_ok(model_fit_images(&network, 6, 8, 1, 10, &error));
    assert_int_equal(network.settings.image_width, 8);
    assert_int_equal(network.settings.channels, 1);
    assert_int_equal(network.settings.classes, 20);
    assert_fails(model_fit_images(&network, 6, 8, 1, 21, &error), TRAINRT_INVALID, "classes=20 is too few");
    model_close(&network);
    network = open_model("resnet20", "image=6 channels=3");
    assert_fails(model_fit_images(&network, 6, 8, 3, 10, &error), TRAINRT_INVALID, "are 6 x 8");
    assert_fails(model_fit_images(&network, 6, 6, 1, 10, &error), TRAINRT_INVALID, "channels=3");
    model_close(&network);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_have_their_published_parameter_counts),
        cmocka_unit_test(gpt2_starts_as_in_transformers),
        cmocka_unit_test(resnet_starts_as_in_torchvision),
        cmocka_unit_test(vgg16_starts_as_in_torchvision),
        cmocka_unit_test(only_bert_sees_the_future),
        cmocka_unit_test(settings_keep_the_proportions_that_were_not_chosen),
        cmocka_unit_test(settings_that_do_not_go_together_are_refused),
        cmocka_unit_test(bad_settings_are_refused),
        cmocka_unit_test(data_sets_the_images_unless_a_choice_conflicts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
