/* Tests of finding a model by its name, and of the forms of config.json. */
#include <string.h>
#include <unistd.h>

#include "base/size.h"
#include "base/text.h"
#include "tests/models/support.h"

#define TINY                                                                                                 \
    "'vocab_size': 50, 'hidden_size': 16, 'intermediate_size': 24, 'num_hidden_layers': 3, "                 \
    "'num_attention_heads': 4"
#define LLAMA3                                                                                               \
    "'factor': 8.0, 'original_max_position_embeddings': 64, 'low_freq_factor': 1.0, 'high_freq_factor': 4.0"

static test_path config_of(const char *type, const char *fields)
{
    char text[1024] = "";
    text_append(text, sizeof text, "{'model_type': '%s'%s%s}", type, fields[0] ? ", " : "", fields);
    write_json(scratch_path("config.json"), text);
    return scratch_path("config.json");
}

static model_settings settings_of(const char *type, const char *fields)
{
    test_path path = config_of(type, fields);
    model network = open_model(path.text, "");
    assert_false(model_describe(&network).has_weights);
    model_settings settings = network.settings;
    model_close(&network);
    return settings;
}

static void assert_refused(const char *name, const char *words)
{
    model network;
    assert_fails(model_open(name, NULL, NULL, &network, &error), TRAINRT_INVALID, words);
    assert_null(network.opened);
}

static void rotary_settings_are_read_in_every_spelling(void **state)
{
    (void)state;
    static const char *const spellings[] = {
        "'rope_theta': 500000, 'rope_scaling': {'rope_type': 'llama3', " LLAMA3 "}",
        "'rope_theta': 5e5, 'rope_scaling': {'type': 'llama3', " LLAMA3 "}",
        "'rope_parameters': {'rope_type': 'llama3', 'rope_theta': 500000.0, " LLAMA3 "}",
        "'rope_scaling': null, 'rope_parameters': {'type': 'llama3', 'rope_theta': 5e5, " LLAMA3 "}",
        "'rope_scaling': {}, 'rope_parameters': {'type': 'llama3', 'rope_theta': 5e5, " LLAMA3 "}",
        "'original_max_position_embeddings': 64, 'rope_theta': 5e5, 'rope_scaling': {'type': "
        "'llama3', " LLAMA3 ", 'original_max_position_embeddings': 32}",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        rotary_settings rotary = settings_of("llama", spellings[i]).rotary;
        assert_true(rotary.theta == 500000 && rotary.factor == 8 && rotary.original_context == 64);
        assert_true(rotary.low_factor == 1 && rotary.high_factor == 4);
    }
    rotary_settings rotary = settings_of("llama", "'rope_scaling': {'type': 'linear', 'factor': 2}").rotary;
    assert_true(rotary.theta == 10000 && rotary.factor == 2 && rotary.original_context == 0);
}

static void each_architecture_has_its_own_defaults(void **state)
{
    (void)state;
    assert_int_equal(settings_of("gpt2", "'n_embd': 24, 'n_inner': null").inner_width, 96);
    assert_int_equal(settings_of("gpt2", "'hidden_size': 24.0, 'n_inner': 7").width, 24);
    assert_false(settings_of("gpt2", "").has_own_head);
    assert_true(settings_of("llama", "").has_own_head);
    assert_int_equal(settings_of("llama", TINY).key_heads, 4);
    assert_int_equal(settings_of("llama", TINY ", 'head_dim': 6").head_features, 6);
    assert_int_equal(settings_of("mistral", "").key_heads, 8);
    assert_int_equal(settings_of("mistral", "'num_key_value_heads': null").key_heads, 32);
    assert_true(settings_of("qwen2", "").has_query_bias && !settings_of("qwen2", "").has_output_bias);
    assert_true(settings_of("qwen3", "").has_head_norm && !settings_of("qwen3", "").has_query_bias);
    assert_int_equal(settings_of("qwen3", TINY).head_features, 128);
    assert_int_equal(settings_of("vit", "'image_size': [32, 48], 'patch_size': [8, 8]").image_width, 48);
    assert_int_equal(settings_of("vit", "").classes, 2);
    assert_int_equal(settings_of("resnet", "'id2label': {'0': 'a', '1': 'b', '2': 'c'}").classes, 3);
}

static void sliding_windows_follow_their_architecture(void **state)
{
    (void)state;
    assert_int_equal(settings_of("mistral", "").sliding_window, 4096);
    assert_int_equal(settings_of("mistral", "'sliding_window': null").sliding_window, 0);
    assert_int_equal(settings_of("llama", "'sliding_window': 4").sliding_window, 0);
    assert_int_equal(settings_of("qwen2", "'sliding_window': 4").sliding_window, 0);
    model_settings settings =
        settings_of("qwen2", "'sliding_window': 4, 'use_sliding_window': true, 'max_window_layers': 2");
    assert_true(settings.sliding_window == 4 && settings.first_window_layer == 2);
    settings = settings_of("qwen3", TINY ", 'use_sliding_window': true, 'layer_types': ['full_attention', "
                                         "'sliding_attention', 'sliding_attention']");
    assert_true(settings.sliding_window == 4096 && settings.first_window_layer == 1);
}

static void dropout_is_honoured_and_can_be_set(void **state)
{
    (void)state;
    model_settings settings = settings_of("gpt2", "'attn_pdrop': 0.25, 'embd_pdrop': 0");
    assert_true(settings.dropout == 0.1 && settings.attention_dropout == 0.25 &&
                settings.embedding_dropout == 0);
    test_path folder = saved_model("gpt2", TINY_LANGUAGE_MODEL " dropout=0.5");
    for (int drops = 0; drops < 2; drops++) {
        model network = open_model(folder.text, drops ? "" : "dropout=0");
        assert_fails(model_set(&network, "layers=1", &error), TRAINRT_INVALID, "fix its layers");
        trainrt_trainer *trainer = trainer_of(&network);
        float without_dropout = evaluate(trainer);
        assert_int_equal((float)train(trainer, 1) != without_dropout, drops);
        trainrt_trainer_destroy(trainer);
        model_close(&network);
    }
}

static void what_is_not_implemented_or_is_wrong_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"t5", "", "\"t5\", which trainrt does not implement; it has gpt2, llama"},
        {"llama", "'rope_scaling': {'rope_type': 'yarn', 'factor': 4}",
         "\"rope_scaling\" is of the kind \"yarn\""},
        {"qwen3", "'rope_parameters': {'rope_type': 'dynamic'}", "\"rope_parameters\" is of the kind"},
        {"llama", "'rope_scaling': {'type': 'linear'}", "\"factor\" is missing"},
        {"llama", "'rope_scaling': 2", "\"rope_scaling\" is 2"},
        {"llama", "'partial_rotary_factor': 0.5", "\"partial_rotary_factor\" is 0.5"},
        {"llama", "'quantization_config': {'bits': 4}", "\"quantization_config\""},
        {"llama", "'hidden_act': 'relu2'", "\"hidden_act\" is \"relu2\""},
        {"llama", "'hidden_size': '4096'", "\"hidden_size\" is \"4096\", but must be a whole number"},
        {"llama", "'num_hidden_layers': 1e12", "from 1 to 4096"},
        {"llama", "'num_attention_heads': 0", "\"num_attention_heads\" is 0"},
        {"llama", "'rms_norm_eps': -1", "above 0"},
        {"llama", "'tie_word_embeddings': 'yes'", "true or false"},
        {"qwen2",
         TINY ", 'use_sliding_window': true, 'layer_types': ['sliding_attention', 'full_attention', "
              "'full_attention']",
         "\"layer_types\""},
        {"gpt2", "'scale_attn_by_inverse_layer_idx': true", "\"scale_attn_by_inverse_layer_idx\" is true"},
        {"gpt2", "'scale_attn_weights': false", "\"scale_attn_weights\""},
        {"gpt2", "'pruned_heads': {'0': [1]}", "\"pruned_heads\""},
        {"gpt2", "'resid_pdrop': 1", "below 1"},
        {"bert", "'position_embedding_type': 'relative_key'", "\"position_embedding_type\""},
        {"vit", "'patch_size': [8, 16]", "\"patch_size\""},
        {"vit", "'problem_type': 'regression'", "\"problem_type\""},
        {"resnet", "'layer_type': 'preactivation'", "\"layer_type\""},
        {"resnet", "'depths': [1, 1]", "differ in length"},
        {"resnet", "'depths': [1, 1, 1, 1, 1]", "a list of 1 to 4"},
        {"llama", "'architectures': ['LlamaForSequenceClassification']",
         "names LlamaForSequenceClassification"},
        {"qwen2", "'architectures': ['Qwen2ForRewardModel']", "names Qwen2ForRewardModel"},
        {"gpt2", "'architectures': ['GPT2DoubleHeadsModel']", "names GPT2DoubleHeadsModel"},
        {"bert", "'architectures': ['BertForTokenClassification']", "names BertForTokenClassification"},
        {"bert", "'is_causal': true", "\"is_causal\" is true"},
        {"llama", "'auto_map': {'AutoModelForCausalLM': 'own.Model'}",
         "\"auto_map\" gives AutoModelForCausalLM"},
        {"llama", "'per_layer_config': {'0': {'intermediate_size': 8}}", "\"per_layer_config\""},
        {"llama", "'transformers_weights': 'other.safetensors'", "\"transformers_weights\""},
        {"qwen3", "'rope_parameters': {'full_attention': {'rope_theta': 5}}", "\"rope_parameters\" is {"},
        {"llama", "'pad_token_id': [0]", "\"pad_token_id\" is [0]"},
        {"llama", "'rope_theta': Infinity", "\"rope_theta\" is Infinity, but must be a finite number"},
        {"gpt2", "'n_layer': NaN", "\"n_layer\" is NaN"},
        {"mamba2", "'time_step_limit': [0.0, Infinity]", "\"mamba2\", which trainrt does not implement"},
        {"trainrt", "'model': 'gpt2'", "a built-in model that transformers lacks"},
        {"gpt2", "\n'n_embd' 1", "config.json is not valid JSON: line 2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_path path = config_of(cases[i][0], cases[i][1]);
        assert_refused(path.text, cases[i][2]);
    }
}

static void keys_that_change_nothing_are_kept(void **state)
{
    (void)state;
    test_path path = config_of("llama", TINY ", 'architectures': ['LlamaModel'], 'rope_interleaved': true, "
                                             "'auto_map': {'AutoTokenizer': ['own.Tokenizer', null]}, "
                                             "'limits': [-Infinity, 'a \\' NaN'], 'is_llama_config': true, "
                                             "'model_max_length': 1000000000000000019884624838656");
    json_t *config = read_json(path_in(saved_model(path.text, ""), "config.json"));
    assert_json(config, "limits", "[{'__float__': '-Infinity'}, 'a \\' NaN']");
    assert_json(config, "model_max_length", "1e30");
    json_decref(config);
}

static void encodings_of_a_configuration(void **state)
{
    (void)state;
    test_path path = scratch_text("marked.json", "\xef\xbb\xbf{\"model_type\": \"gpt2\",\r\n\"n_layer\": 3}");
    model network = open_model(path.text, "");
    assert_int_equal(network.settings.layers, 3);
    model_close(&network);
    path = scratch_file("wide.json", "\xff\xfe{\0}\0", 6);
    assert_refused(path.text, "no \"model_type\"");
    path = scratch_file("unmarked.json", "{\0}\0", 4);
    assert_refused(path.text, "save the file as UTF-8");
    path = scratch_text("other.json", "{\"architecture\": \"resnet18\"}");
    assert_refused(path.text, "no \"model_type\"");
}

static void exports_have_both_spellings_and_keep_other_keys(void **state)
{
    (void)state;
    static const char *const ends[] = {"7", "[7, 8]", "null"};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        char fields[512] = TINY
            ", 'torch_dtype': 'bfloat16', 'rope_parameters': {'type': 'llama3', 'rope_theta': 5e5, " LLAMA3
            "}, 'eos_token_id': ";
        text_append(fields, sizeof fields, "%s", ends[i]);
        test_path path = config_of("llama", fields);
        json_t *config = read_json(path_in(saved_model(path.text, ""), "config.json"));
        assert_json(config, "eos_token_id", ends[i]);
        assert_json(config, "architectures", "['LlamaForCausalLM']");
        assert_json(config, "dtype", "'float32'");
        assert_json(config, "torch_dtype", "'float32'");
        assert_json(config, "rope_theta", "5e5");
        assert_json(config, "rope_scaling", "{'rope_type': 'llama3', " LLAMA3 "}");
        assert_json(config, "rope_parameters", "{'rope_type': 'llama3', 'rope_theta': 5e5, " LLAMA3 "}");
        json_decref(config);
    }
}

static void the_mask_comes_from_the_tokenizer(void **state)
{
    (void)state;
    test_path folder = saved_model("bert-base", TINY_LANGUAGE_MODEL);
    write_json(path_in(folder, "tokenizer.json"),
               "{'added_tokens': [{'id': 0, 'content': '[PAD]'}, {'id': 5, 'content': '[MASK]'}]}");
    model network = open_model(folder.text, "");
    assert_int_equal(model_describe(&network).mask_id, 5);
    model_close(&network);

    /* A multilingual vocabulary is larger than any other file of a model may be. */
    assert_int_equal(truncate(path_in(folder, "tokenizer.json").text, 20 * MIB), 0);
    network = open_model(folder.text, "");
    assert_int_equal(model_describe(&network).mask_id, 5);
    model_close(&network);
    write_json(path_in(folder, "tokenizer.json"), "{'added_tokens': [{");
    network = open_model(folder.text, "");
    assert_contains(logged(), "so the mask is token 49");
    model_close(&network);
}

static test_path make_folders(test_path folder, const char *const *names)
{
    for (; *names; names++) {
        folder = make_folder(folder, *names);
    }
    return folder;
}

#define FOLDERS(parent, ...) make_folders(parent, (const char *const[]){__VA_ARGS__, NULL})

static void link_file(test_path from, test_path to, const char *name)
{
    test_path target = path_in(from, name);
    test_path link = path_in(to, name);
    assert_int_equal(symlink(target.text, link.text), 0);
}

static void hub_names_are_found_in_the_cache(void **state)
{
    (void)state;
    test_path home = new_folder();
    test_path root = FOLDERS(home, ".cache", "huggingface", "hub");
    test_path snapshot = FOLDERS(root, "models--owner--tiny", "snapshots", "abc123");
    write_json(path_in(FOLDERS(root, "models--owner--tiny", "refs"), "main"), "abc123\n");
    test_path blobs = saved_model("gpt2", TINY_LANGUAGE_MODEL);
    link_file(blobs, snapshot, "config.json");
    unsetenv("HUGGINGFACE_HUB_CACHE");
    setenv("HF_HUB_CACHE", root.text, 1);
    assert_refused("owner/tiny", "only a part of owner/tiny; fetch it with: hf download owner/tiny");
    link_file(blobs, snapshot, "model.safetensors");

    /* Each variable counts once those before it are unset. */
    static const char *const variables[] = {"HF_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME", "HOME"};
    test_path places[] = {root, FOLDERS(home, ".cache", "huggingface"), FOLDERS(home, ".cache"), home};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        for (size_t later = i; later < COUNT_OF(variables); later++) {
            setenv(variables[later], later == i ? places[i].text : blobs.text, 1);
        }
        model network = open_model("owner/tiny", "");
        assert_string_equal(model_describe(&network).folder, snapshot.text);
        assert_true(model_describe(&network).has_weights);
        model_close(&network);
        assert_refused("owner/other", "fetch it with: hf download owner/other");
        unsetenv(variables[i]);
    }
    assert_refused("./owner/other", "there is no file or folder ./owner/other");
    assert_refused("gpt3", "no built-in model");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rotary_settings_are_read_in_every_spelling),
        cmocka_unit_test(each_architecture_has_its_own_defaults),
        cmocka_unit_test(sliding_windows_follow_their_architecture),
        cmocka_unit_test(dropout_is_honoured_and_can_be_set),
        cmocka_unit_test(what_is_not_implemented_or_is_wrong_is_refused_by_name),
        cmocka_unit_test(keys_that_change_nothing_are_kept),
        cmocka_unit_test(encodings_of_a_configuration),
        cmocka_unit_test(exports_have_both_spellings_and_keep_other_keys),
        cmocka_unit_test(the_mask_comes_from_the_tokenizer),
        cmocka_unit_test(hub_names_are_found_in_the_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
