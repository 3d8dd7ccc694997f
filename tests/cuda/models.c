/* A few steps of each model family on the emulated GPU: the losses are another device's within rounding, and
 * the same bits in a budget. */
#include <math.h>

#include "base/random.h"
#include "base/text.h"
#include "models/models.h"
#include "tests/cuda/support.h"

#ifdef TRAINRT_WITH_CPU
#define OTHER_DEVICE "cpu"
#else
#define OTHER_DEVICE "ref"
#endif

enum { STEPS = 4, CLASSES = 7 };

typedef struct {
    const char *name;
    const char *settings[8];
    int64_t batch;
    int64_t sequence;
} small_model;

#define SMALL_TRANSFORMER "layers=2", "width=32", "heads=2", "vocab=101", "context=24"

static const small_model small_models[] = {
    {"mlp", {"layers=2", "width=48", "image=8"}, 6, 0},
    {"vgg16", {"width=2", "image=32", "classes=7"}, 2, 0},
    {"resnet20", {"width=4", "blocks=1", "image=12"}, 6, 0},
    {"resnet18", {"width=4", "blocks=1", "image=40", "classes=7"}, 4, 0},
    {"resnet50", {"width=2", "blocks=1", "image=40", "classes=7"}, 4, 0},
    {"alexnet", {"width=2", "image=64", "classes=7"}, 2, 0},
    {"densenet121", {"blocks=1", "width=4", "image=40", "classes=7"}, 4, 0},
    {"inception-v3", {"width=1", "image=107", "classes=7"}, 2, 0},
    {"unet", {"layers=2", "width=2", "image=8", "classes=7"}, 2, 0},
    {"vit-base", {"layers=1", "width=16", "heads=2", "image=12", "patch=4", "classes=7"}, 3, 0},
    {"rnn", {"layers=1", "width=12", "vocab=23"}, 3, 4},
    {"lstm", {"layers=1", "width=12", "vocab=23"}, 3, 4},
    {"gru", {"layers=1", "width=12", "vocab=23"}, 3, 4},
    {"bert-base", {SMALL_TRANSFORMER}, 2, 16},
    {"llama-1b", {SMALL_TRANSFORMER, "kv_heads=1"}, 3, 24},
    {"gpt2", {SMALL_TRANSFORMER, "dropout=0.1"}, 3, 21},
    {"gpt2", {SMALL_TRANSFORMER, "dropout=0"}, 3, 24},
};

static trainrt_graph *build(const small_model *wanted)
{
    model network = *model_find(wanted->name);
    for (const char *const *setting = wanted->settings; *setting != NULL; setting++) {
        assert_ok(model_set(&network, *setting, &error));
    }
    trainrt_graph *graph = NULL;
    assert_ok(model_build(&network, wanted->batch, wanted->sequence, &graph, &error));
    return graph;
}

/* The same batch at every step, so that the loss shows what the updates did. */
static void write_inputs(trainrt_trainer *trainer)
{
    random_stream random = random_start(1);
    for (int32_t index = 0; index < trainrt_trainer_tensor_count(trainer); index++) {
        trainrt_tensor_report tensor = {.size = sizeof tensor};
        assert_ok(trainrt_trainer_tensor(trainer, index, &tensor, &error));
        for (int64_t at = 0; tensor.kind == TRAINRT_INPUT && at < tensor.bytes; at += 4) {
            float pixel = (float)random_unit(&random);
            int32_t id = (int32_t)random_below(&random, CLASSES);
            const void *element = tensor.dtype == TRAINRT_F32 ? (const void *)&pixel : &id;
            assert_ok(trainrt_trainer_write(trainer, tensor.name, at, element, 4, &error));
        }
    }
}

typedef struct {
    double losses[STEPS];
    char hash[TRAINRT_HASH_TEXT_BYTES];
    bool is_constrained;
} outcome;

/* A share of 0 is no budget. One that is too small is raised to the budget that the refusal names. */
static outcome train(const trainrt_graph *graph, trainrt_trainer_options how, const char *device_name,
                     double share)
{
    trainrt_plan_options planning = {
        .size = sizeof planning, .budget_share = share, .budget_bytes = share > 0 ? 0 : TRAINRT_UNLIMITED};
    how.planning = &planning;
    how.device =
        &(trainrt_device_options){.size = sizeof(trainrt_device_options), .name = device_name, .threads = 1};
    trainrt_trainer *trainer = NULL;
    trainrt_error refusal;
    if (trainrt_trainer_create(graph, &how, &trainer, &refusal) != TRAINRT_OK) {
        require(refusal.status == TRAINRT_DOES_NOT_FIT, "%s", refusal.message);
        planning =
            (trainrt_plan_options){.size = sizeof planning, .budget_bytes = refusal.working_budget_bytes};
        assert_ok(trainrt_trainer_create(graph, &how, &trainer, &error));
    }
    write_inputs(trainer);
    outcome result;
    for (int index = 0; index < STEPS; index++) {
        trainrt_step_report step = {.size = sizeof step};
        assert_ok(trainrt_trainer_step(trainer, &step, &error));
        result.losses[index] = step.loss;
    }
    trainrt_plan_report plan = {.size = sizeof plan};
    assert_ok(trainrt_plan_describe(trainrt_trainer_plan(trainer), &plan, &error));
    result.is_constrained = plan.out_bytes > 0 || plan.replays > 0;
    assert_ok(trainrt_trainer_state_hash(trainer, result.hash, &error));
    trainrt_trainer_destroy(trainer);
    assert_emulator_clean();
    return result;
}

/* Relative; NaN if either has one. */
static double largest_difference(const outcome *got, const outcome *expected, int steps)
{
    double largest = 0;
    for (int index = 0; index < steps && !isnan(largest); index++) {
        double difference = fabs(got->losses[index] / expected->losses[index] - 1);
        largest = difference <= largest ? largest : difference;
    }
    return largest;
}

static void check_families(trainrt_dtype dtype, double tolerance)
{
    for (size_t i = 0; i < COUNT_OF(small_models); i++) {
        const small_model *wanted = &small_models[i];
        use_emulator_with_seed(i);
        trainrt_graph *graph = build(wanted);
        trainrt_trainer_options how = {.size = sizeof how,
                                       .dtype = dtype,
                                       .optimizer = wanted->sequence > 0 ? "adamw" : "sgd",
                                       .optimizer_settings = (trainrt_setting[]){{"lr", 0.01}, {"clip", 1}},
                                       .optimizer_setting_count = 2};
        outcome expected = train(graph, how, OTHER_DEVICE, 0);
        outcome unconstrained = train(graph, how, "cuda", 0);
        /* So narrow an Inception is chaotic: after two updates, even "ref" and "cpu" differ from each other
         * by some percent. */
        bool is_chaotic = text_equal(wanted->name, "inception-v3");
        double difference = largest_difference(&unconstrained, &expected, is_chaotic ? 1 : STEPS);
        print_message("%s: the loss goes from %.4f to %.4f, within %.1e of " OTHER_DEVICE "'s\n",
                      wanted->name, unconstrained.losses[0], unconstrained.losses[STEPS - 1], difference);
        assert_true(difference < (is_chaotic ? 5 : 1) * tolerance);

        outcome budgeted = train(graph, how, "cuda", 0.4);
        assert_true(budgeted.is_constrained && !unconstrained.is_constrained);
        require(largest_difference(&budgeted, &unconstrained, STEPS) == 0 &&
                    text_equal(budgeted.hash, unconstrained.hash),
                "%s differs in a budget", wanted->name);
        trainrt_graph_destroy(graph);
    }
}

static void every_family_trains_in_f32(void **state)
{
    (void)state;
    check_families(TRAINRT_F32, 1e-5);
}

static void every_family_trains_in_bf16(void **state)
{
    (void)state;
    check_families(TRAINRT_BF16, 2e-2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_family_trains_in_f32),
        cmocka_unit_test(every_family_trains_in_bf16),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
