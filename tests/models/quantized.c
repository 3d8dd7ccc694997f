/* Tests of 4-bit bases: folders in the forms that bitsandbytes saves, and quantising while loading. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/nf4.h"
#include "tests/models/nf4_folders.h"

#define QUERY "layers.0.self_attn.q_proj.weight"

static const folder_recipe plain_llama = {"llama-7b", TINY_LANGUAGE_MODEL, "_proj", 64,
                                          .storage = TRAINRT_U8};

static void folders_in_nf4_are_the_models_that_they_stand_for(void **state)
{
    (void)state;
    static const char odd[] = "layers=1 width=15 heads=3 vocab=50 context=16";
    const struct {
        folder_recipe recipe;
        const char *weight;
        trainrt_dtype dtype;
        bool is_in_file;
    } cases[] = {
        {plain_llama, QUERY, TRAINRT_NF4, true},
        {{"llama-7b", TINY_LANGUAGE_MODEL, "_proj", 64, true, .storage = TRAINRT_U8},
         QUERY,
         TRAINRT_NF4,
         false},
        {{"llama-7b", TINY_LANGUAGE_MODEL, "mlp", 128, true, .storage = TRAINRT_BF16},
         QUERY,
         TRAINRT_F32,
         true},
        {{"llama-7b", TINY_LANGUAGE_MODEL, "lm_head", 128, .storage = TRAINRT_U8},
         "lm_head.weight",
         TRAINRT_NF4,
         false},
        {{"gpt2", TINY_LANGUAGE_MODEL, ".c_", 64, .is_transposed = true, .storage = TRAINRT_F32},
         "h.0.mlp.c_fc.weight",
         TRAINRT_NF4,
         true},
        {{"gpt2", odd, ".c_", 64, true, true, .storage = TRAINRT_F32},
         "h.0.attn.c_proj.weight",
         TRAINRT_NF4,
         false},
        {{"vit-base", TINY_VIT, "er.", 64, true, .storage = TRAINRT_U8},
         "classifier.weight",
         TRAINRT_F32,
         false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        twin_folders twins = make_twins(cases[i].recipe);
        model floats = with_lora(twins.floats);
        model quantized = with_lora(twins.quantized);
        trainrt_trainer *trainers[] = {trainer_of(&quantized), trainer_of(&floats)};
        assert_string_equal(logged(), "");
        assert_int_equal(find_tensor(trainers[0], cases[i].weight).dtype, cases[i].dtype);
        assert_int_equal(lies_in_file(trainers[0], cases[i].weight), cases[i].is_in_file);
        assert_true(train(trainers[0], 3) == train(trainers[1], 3));
        assert_same_weights(trainers[0], trainers[1]);

        float loss = evaluate(trainers[0]);
        assert_true(stored_loss(export_of(&quantized, trainers[0], (model_export_options){0})) == loss);
        test_path merged = export_of(&quantized, trainers[0], (model_export_options){.merges_lora = true});
        assert_true(fabsf(stored_loss(merged) - loss) < 1e-5F);
        trainrt_trainer_destroy(trainers[0]);
        trainrt_trainer_destroy(trainers[1]);
        model_close(&quantized);
        model_close(&floats);
    }
}

static test_path untrained_folder(const char *name, const char *assignments)
{
    model network = open_model(name, assignments);
    trainrt_trainer *trainer = trainer_of(&network);
    test_path folder = export_of(&network, trainer, (model_export_options){.dtype = TRAINRT_BF16});
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    return folder;
}

static void assert_quantized_whole(trainrt_trainer *quantized, trainrt_trainer *floats, const char *name)
{
    tensor_copy weight = read_tensor(floats, name);
    int64_t bytes = find_tensor(quantized, name).bytes;
    uint8_t *expected = memory_allocate(bytes, 1);
    uint8_t *found = memory_allocate(bytes, 1);
    nf4_quantize(weight.values, weight.count, expected, (float *)nf4_scales(expected, weight.count));
    assert_ok(trainrt_trainer_read(quantized, name, 0, found, bytes, &error));
    assert_memory_equal(found, expected, (size_t)bytes);

    float *dequantized = weight.values;
    nf4_dequantize(expected, nf4_scales(expected, weight.count), weight.count, dequantized);
    for (int64_t index = 1; index < weight.count; index += weight.count / 7) {
        assert_true(element_of(quantized, name, index) == dequantized[index]);
    }
    memory_free(found);
    memory_free(expected);
    memory_free(weight.values);
}

/* The feed-forward weights take two pieces each, which end within a block. */
static void quantizing_in_pieces_gives_the_bytes_of_quantizing_whole(void **state)
{
    (void)state;
    test_path folder = untrained_folder("gpt2", "layers=1 width=15 heads=3 inner=70001 vocab=50 context=16");
    model floats = with_lora(folder);
    model quantized = with_lora(folder);
    assert_ok(model_quantize(&quantized, "nf4", &error));
    trainrt_trainer *trainers[] = {trainer_of(&quantized), trainer_of(&floats)};
    static const char *const names[] = {"h.0.mlp.c_fc.weight", "h.0.mlp.c_proj.weight",
                                        "h.0.attn.c_proj.weight"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_quantized_whole(trainers[0], trainers[1], names[i]);
    }
    assert_int_equal(find_tensor(trainers[0], "wte.weight").dtype, TRAINRT_BF16);
    trainrt_trainer_destroy(trainers[0]);
    trainrt_trainer_destroy(trainers[1]);
    model_close(&quantized);
    model_close(&floats);
}

static void an_adapter_remembers_that_its_base_was_quantized(void **state)
{
    (void)state;
    test_path base = saved_model("llama-7b", TINY_LANGUAGE_MODEL);
    model network = with_lora(base);
    assert_ok(model_quantize(&network, "nf4", &error));
    trainrt_trainer *trainer = trainer_of(&network);
    assert_int_equal(find_tensor(trainer, "lm_head.weight").dtype, TRAINRT_F32);
    assert_true(evaluate(trainer) != stored_loss(base));
    train(trainer, 2);
    test_path adapter = export_of(&network, trainer, (model_export_options){0});
    assert_true(stored_loss(adapter) == evaluate(trainer));
    assert_non_null(strstr(logged(), "was trained on a base in NF4"));

    model again = open_model(adapter.text, "");
    trainrt_trainer *second = trainer_of(&again);
    assert_true(stored_loss(export_of(&again, second, (model_export_options){0})) == evaluate(trainer));
    model merged =
        open_model(export_of(&again, second, (model_export_options){.merges_lora = true}).text, "");
    trainrt_trainer *merged_trainer = trainer_of(&merged);
    assert_true(fabsf(evaluate(merged_trainer) - evaluate(trainer)) < 1e-6F);
    trainrt_trainer_destroy(merged_trainer);
    trainrt_trainer_destroy(second);
    trainrt_trainer_destroy(trainer);
    model_close(&merged);
    model_close(&again);
    model_close(&network);
}

static void assert_not_built(model network, const char *words)
{
    trainrt_graph *graph;
    assert_fails(model_build(&network, BATCH, SEQUENCE, &graph, &error), TRAINRT_INVALID, words);
    model_close(&network);
}

static void only_frozen_weights_are_in_four_bits(void **state)
{
    (void)state;
    twin_folders twins = make_twins(plain_llama);
    assert_not_built(open_model(twins.quantized.text, ""), "add --lora RANK, or name the 16-bit model");
    assert_not_built(open_model(path_in(twins.quantized, "config.json").text, ""), "cannot be trained");

    model network = open_model(twins.floats.text, "");
    assert_fails(model_quantize(&network, "fp4", &error), TRAINRT_INVALID, "only nf4");
    assert_ok(model_quantize(&network, "nf4", &error));
    assert_ok(model_freeze(&network, "lm_head", &error));
    assert_not_built(network, "is for frozen linear weights");

    network = open_model("mlp", "layers=1 width=4 image=2");
    assert_ok(model_quantize(&network, "nf4", &error));
    assert_not_built(network, "is no transformer");
}

static void a_configuration_skips_the_layers_that_it_names(void **state)
{
    (void)state;
    test_path config = path_in(saved_model("llama-7b", TINY_LANGUAGE_MODEL), "config.json");
    change_json(config, "quantization_config",
                "{'load_in_4bit': true, 'bnb_4bit_quant_type': 'nf4', 'llm_int8_skip_modules': "
                "['model.layers.1.mlp', 'k_proj']}");
    model network = with_lora(config);
    trainrt_trainer *trainer = trainer_of(&network);
    assert_int_equal(find_tensor(trainer, QUERY).dtype, TRAINRT_NF4);
    assert_int_equal(find_tensor(trainer, "lm_head.weight").dtype, TRAINRT_NF4);
    assert_int_equal(find_tensor(trainer, "layers.0.self_attn.k_proj.weight").dtype, TRAINRT_F32);
    assert_int_equal(find_tensor(trainer, "layers.1.mlp.up_proj.weight").dtype, TRAINRT_F32);
    trainrt_trainer_destroy(trainer);
    model_close(&network);
}

static void assert_not_opened(test_path folder, const char *words)
{
    model network;
    assert_fails(model_open(folder.text, NULL, NULL, &network, &error), TRAINRT_INVALID, words);
}

static void other_and_damaged_quantizations_are_refused_by_name(void **state)
{
    (void)state;
    static const char *const configurations[][2] = {
        {"{'quant_method': 'gptq', 'bits': 4}", "is for gptq"},
        {"{'quant_method': 'bitsandbytes', 'load_in_8bit': true}", "is for int8"},
        {"{'quant_method': 'bitsandbytes', '_load_in_4bit': true}", "is for fp4"},
        {"{'load_in_4bit': true, 'bnb_4bit_quant_type': 'nf4', 'llm_int8_skip_modules': [1]}",
         "list of names"},
        {NULL, "has no \"quantization_config\""},
    };
    twin_folders twins = make_twins(plain_llama);
    for (size_t i = 0; i < COUNT_OF(configurations); i++) {
        change_json(path_in(twins.quantized, "config.json"), "quantization_config", configurations[i][0]);
        assert_not_opened(twins.quantized, configurations[i][1]);
    }
    change_json(path_in(twins.floats, "config.json"), "quantization_config", NF4_CONFIG);
    assert_not_opened(twins.floats, "no weight beside it is stored in NF4");

    static const char *const damages[][2] = {
        {"{\"quant_type\": \"fp4\"}", "\"quant_type\" is fp4"},
        {"{\"blocksize\": 32}", "a multiple of 64"},
        {"{\"blocksize\": 128}", "\"absmax\" must hold"},
        {"{\"shape\": [16]}", "not that of a matrix"},
        {"{\"shape\": [1000, 1000]}", "its codes are not the 500000 bytes"},
        {"{\"nested_blocksize\": 1}", "\"nested_absmax\" must hold"},
        {"{\"nested_offset\": null}", "\"nested_offset\""},
    };
    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        folder_recipe recipe = plain_llama;
        recipe.is_nested = true;
        recipe.damage = damages[i][0];
        assert_not_opened(make_twins(recipe).quantized, damages[i][1]);
    }
}

static void a_weight_that_is_not_finite_is_not_quantized(void **state)
{
    (void)state;
    model network = open_model("llama-7b", TINY_LANGUAGE_MODEL);
    trainrt_trainer *trainer = trainer_of(&network);
    assert_ok(trainrt_trainer_write(trainer, QUERY, 400, &(float){INFINITY}, sizeof(float), &error));
    test_path folder = export_of(&network, trainer, (model_export_options){0});
    trainrt_trainer_destroy(trainer);
    model_close(&network);

    network = with_lora(folder);
    assert_ok(model_quantize(&network, "nf4", &error));
    trainer = trainer_on(&network, "ref");
    assert_fails(model_load(&network, trainer, &error), TRAINRT_INVALID, QUERY " has an infinity or a NaN");
    trainrt_trainer_destroy(trainer);
    model_close(&network);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folders_in_nf4_are_the_models_that_they_stand_for),
        cmocka_unit_test(quantizing_in_pieces_gives_the_bytes_of_quantizing_whole),
        cmocka_unit_test(an_adapter_remembers_that_its_base_was_quantized),
        cmocka_unit_test(only_frozen_weights_are_in_four_bits),
        cmocka_unit_test(a_configuration_skips_the_layers_that_it_names),
        cmocka_unit_test(other_and_damaged_quantizations_are_refused_by_name),
        cmocka_unit_test(a_weight_that_is_not_finite_is_not_quantized),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
