/* Tests that a tiny variant of every family trains, and that freezing and LoRA choose what does. */
#include <math.h>

#include "tests/models/support.h"

static const char *const variants[][2] = {
    {"mlp", "layers=1 width=8 image=4"},
    {"alexnet", "width=2 image=64 classes=5 dropout=0"},
    {"vgg16", "width=1 image=8 classes=5 dropout=0"},
    {"resnet20", "blocks=1 width=2 image=8"},
    {"resnet50", "blocks=1 width=2 image=64 classes=5"},
    {"densenet121", "blocks=1 width=4 image=64 classes=5"},
    {"inception-v3", "width=1 image=107 classes=5 dropout=0"},
    {"unet", "layers=2 width=2 image=8 classes=3"},
    {"vit-base", TINY_VIT},
    {"rnn", "width=8 vocab=50 dropout=0"},
    {"lstm", "width=8 vocab=50 dropout=0"},
    {"gru", "width=8 vocab=50 dropout=0"},
    {"bert-base", TINY_LANGUAGE_MODEL " dropout=0"},
    {"gpt2", TINY_LANGUAGE_MODEL},
    {"llama-1b", TINY_LANGUAGE_MODEL},
    {"llama-7b", TINY_LANGUAGE_MODEL},
};

static void assert_export_opens(const model *network, trainrt_trainer *trainer)
{
    test_path folder = export_of(network, trainer, (model_export_options){0});
    model opened = open_model(folder.text, "");
    if (!model_reads_tokens(network)) {
        const model_settings *settings = &network->settings;
        assert_ok(model_fit_images(&opened, settings->image_height, settings->image_width, settings->channels,
                                   settings->classes, &error));
    }
    trainrt_trainer *loaded = trainer_of(&opened);
    assert_same_weights(trainer, loaded);
    assert_true(evaluate(loaded) == evaluate(trainer));
    assert_string_equal(logged(), "");
    trainrt_trainer_destroy(loaded);
    model_close(&opened);
}

static void every_family_learns_and_its_export_opens_again(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        model network = open_model(variants[i][0], variants[i][1]);
        trainrt_trainer *reference = trainer_on(&network, "ref");
        double first_loss = train(reference, 1);
        require(train(reference, 3) < first_loss, "%s does not learn on ref", network.name);
        assert_export_opens(&network, reference);
        trainrt_trainer_destroy(reference);
        if (HAS_CPU_DEVICE) {
            trainrt_trainer *fast = trainer_on(&network, "cpu");
            double loss = train(fast, 1);
            require(fabs(loss - first_loss) < 1e-3 * first_loss, "%s has the loss %g on cpu and %g on ref",
                    network.name, loss, first_loss);
            require(train(fast, 3) < first_loss, "%s does not learn on cpu", network.name);
            trainrt_trainer_destroy(fast);
        }
        model_close(&network);
    }
}

/* Both lists end with NULL. It closes the model. */
static void assert_trained(model network, const char *const *changed, const char *const *unchanged)
{
    trainrt_trainer *before = trainer_of(&network);
    trainrt_trainer *after = trainer_of(&network);
    train(after, 2);
    for (; *changed; changed++) {
        require(!is_same_tensor(before, after, *changed), "%s was not trained", *changed);
    }
    for (; *unchanged; unchanged++) {
        require(is_same_tensor(before, after, *unchanged), "%s was trained", *unchanged);
    }
    trainrt_trainer_destroy(before);
    trainrt_trainer_destroy(after);
    model_close(&network);
}

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void patterns_freeze_parameters_and_modules_under_any_spelling(void **state)
{
    (void)state;
    model network = open_model("gpt2", TINY_LANGUAGE_MODEL " layers=11");
    assert_ok(model_freeze(&network, "h.1", &error));
    assert_ok(model_freeze(&network, "transformer.wte", &error));
    assert_ok(model_freeze(&network, "*.ln_2.bias", &error));
    assert_trained(network, NAMES("h.10.attn.c_attn.weight", "h.0.ln_2.weight", "wpe.weight"),
                   NAMES("h.1.attn.c_attn.weight", "h.1.mlp.c_fc.bias", "wte.weight", "h.0.ln_2.bias"));

    network = open_model("resnet18", "blocks=1 width=2 image=64 classes=5");
    assert_ok(model_freeze(&network, "resnet.embedder", &error));
    assert_ok(model_freeze(&network, "layer[12]", &error));
    assert_trained(network, NAMES("layer3.0.conv1.weight", "fc.bias", "bn1.running_mean"),
                   NAMES("conv1.weight", "bn1.weight", "layer2.0.downsample.0.weight"));
}

static void lora_trains_adapters_and_a_classifier_only(void **state)
{
    (void)state;
    model network = open_model("llama-7b", TINY_LANGUAGE_MODEL);
    assert_ok(model_use_lora(&network, 2, &error));
    assert_ok(model_freeze(&network, "layers.1", &error));
    assert_trained(network,
                   NAMES("layers.0.self_attn.k_proj.lora_A.weight", "layers.0.mlp.up_proj.lora_B.weight"),
                   NAMES("layers.0.mlp.up_proj.weight", "layers.1.mlp.up_proj.lora_B.weight",
                         "lm_head.weight", "norm.weight", "embed_tokens.weight"));

    network = open_model("vit-base", TINY_VIT);
    assert_ok(model_use_lora(&network, 2, &error));
    assert_trained(network, NAMES("classifier.weight", "layers.1.mlp.fc2.lora_B.weight"),
                   NAMES("layers.1.mlp.fc2.bias", "embeddings.cls_token"));
}

static void choices_that_train_nothing_are_refused(void **state)
{
    (void)state;
    trainrt_graph *graph;
    model network = open_model("gpt2", TINY_LANGUAGE_MODEL);
    assert_fails(model_use_lora(&network, 0, &error), TRAINRT_INVALID, "from 1 to");
    assert_ok(model_freeze(&network, "*", &error));
    assert_fails(model_build(&network, BATCH, SEQUENCE, &graph, &error), TRAINRT_INVALID, "nothing to train");
    assert_ok(model_freeze(&network, "h.2", &error));
    assert_fails(model_build(&network, BATCH, SEQUENCE, &graph, &error), TRAINRT_INVALID,
                 "'h.2' matches no parameter");
    model_close(&network);
    network = open_model("resnet18", "");
    assert_fails(model_use_lora(&network, 8, &error), TRAINRT_INVALID, "no transformer");
    model_close(&network);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_family_learns_and_its_export_opens_again),
        cmocka_unit_test(patterns_freeze_parameters_and_modules_under_any_spelling),
        cmocka_unit_test(lora_trains_adapters_and_a_classifier_only),
        cmocka_unit_test(choices_that_train_nothing_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
