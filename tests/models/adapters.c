/* Tests of adapters: their settings, the modules that they hold whole, and how they find their base. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "tests/models/support.h"

#define SETTINGS_OF(adapter) path_in(adapter, "adapter_config.json")

static void assert_refused(test_path adapter, const char *words)
{
    model network;
    assert_fails(model_open(adapter.text, NULL, NULL, &network, &error), TRAINRT_INVALID, words);
}

static void assert_setting(test_path adapter, const char *key, const char *expected)
{
    json_t *settings = read_json(SETTINGS_OF(adapter));
    assert_json(settings, key, expected);
    json_decref(settings);
}

static void every_key_is_accepted_or_refused_by_name(void **state)
{
    (void)state;
    static const char *const refused[][2] = {
        {"use_dora", "true"},
        {"use_qalora", "true"},
        {"lora_bias", "true"},
        {"bias", "'all'"},
        {"rank_pattern", "{'q_proj': 4}"},
        {"target_parameters", "['a']"},
        {"arrow_config", "{'top_k': 3}"},
        {"init_lora_weights", "'pissa'"},
        {"task_type", "'SEQ_CLS'"},
        {"task_type", "'TOKEN_CLS'"},
        {"auto_mapping", "{'base_model_class': 'LlamaForQuestionAnswering'}"},
        {"modules_to_save", "'norm'"},
        {"target_modules", "['q_proj']"},
        {"exclude_modules", "['mlp.up_proj']"},
        {"layers_to_transform", "[1]"},
        {"trainable_token_indices", "{'norm': [1]}"},
        {"use_something_new", "true"},
        {"new_scale", "0.5"}};
    static const char *const accepted[][2] = {{"use_something_new", "false"},
                                              {"new_config", "{}"},
                                              {"new_list", "null"},
                                              {"qalora_group_size", "16"},
                                              {"megatron_core", "'megatron.core'"},
                                              {"task_type", "null"},
                                              {"layers_to_transform", "[0, 1]"},
                                              {"target_modules", "'.*_proj'"},
                                              {"auto_mapping", "{'base_model_class': 'LlamaForCausalLM'}"}};
    test_path base = saved_model("llama-1b", TINY_LANGUAGE_MODEL);
    test_path adapter = saved_adapter(base.text);
    float loss = stored_loss(adapter);
    json_t *original = read_json(SETTINGS_OF(adapter));
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        change_json(SETTINGS_OF(adapter), refused[i][0], refused[i][1]);
        assert_refused(adapter, refused[i][0]);
        assert_int_equal(json_dump_file(original, SETTINGS_OF(adapter).text, 0), 0);
    }
    json_decref(original);
    for (size_t i = 0; i < COUNT_OF(accepted); i++) {
        change_json(SETTINGS_OF(adapter), accepted[i][0], accepted[i][1]);
        assert_true(stored_loss(adapter) == loss);
    }
    assert_int_equal(rename(path_in(adapter, "adapter_model.safetensors").text,
                            path_in(adapter, "adapter_model.bin").text),
                     0);
    assert_refused(adapter, "is an adapter as a pickle");
}

/* Trains an adapter with these modules. Its export and its merge must have the loss that it reached. */
static void assert_modules_train(const char *modules, const char *ensures_tying, const char *trained,
                                 const char *frozen)
{
    test_path base = saved_model("llama-1b", TINY_LANGUAGE_MODEL);
    test_path adapter = saved_adapter(base.text);
    change_json(SETTINGS_OF(adapter), "modules_to_save", modules);
    change_json(SETTINGS_OF(adapter), "ensure_weight_tying", ensures_tying);
    model network = open_model(adapter.text, "");
    trainrt_trainer *before = trainer_of(&network);
    trainrt_trainer *trainer = trainer_of(&network);
    train(trainer, 5);
    assert_false(is_same_tensor(before, trainer, trained));
    assert_true(is_same_tensor(before, trainer, frozen));
    float loss = evaluate(trainer);
    assert_true(stored_loss(export_of(&network, trainer, (model_export_options){0})) == loss);
    assert_true(fabsf(stored_loss(export_of(&network, trainer, (model_export_options){.merges_lora = true})) -
                      loss) < 1e-5);
    assert_int_equal(network.settings.has_own_head,
                     text_equal(trained, "lm_head.weight") || text_equal(frozen, "lm_head.weight"));
    trainrt_trainer_destroy(before);
    trainrt_trainer_destroy(trainer);
    model_close(&network);
}

static void saved_modules_go_on_training_and_leave_a_tied_table_behind(void **state)
{
    (void)state;
    assert_modules_train("['embed_tokens']", "false", "embed_tokens.weight", "lm_head.weight");
    assert_modules_train("['lm_head']", "false", "lm_head.weight", "embed_tokens.weight");
    assert_modules_train("['embed_tokens']", "true", "embed_tokens.weight", "norm.weight");
    assert_modules_train("['norm']", "false", "layers.1.input_layernorm.weight", "embed_tokens.weight");
}

static test_path moved(test_path from, test_path folder, const char *name)
{
    test_path to = path_in(folder, name);
    assert_int_equal(rename(from.text, to.text), 0);
    return to;
}

static void enter(const char *folder)
{
    assert_int_equal(chdir(folder), 0);
}

static void a_base_on_disk_is_named_by_a_relative_path(void **state)
{
    (void)state;
    enter("/");
    test_path base = moved(saved_model("gpt2", TINY_LANGUAGE_MODEL), scratch_path(""), "base");
    change_json(path_in(base, "config.json"), "_name_or_path", "'/home/someone/gpt2'");
    json_t *config = read_json(path_in(saved_model(base.text, ""), "config.json"));
    assert_null(json_object_get(config, "_name_or_path"));
    json_decref(config);
    test_path adapter = saved_adapter(base.text);
    assert_setting(adapter, "base_model_name_or_path", "'./base'");
    float loss = stored_loss(adapter);

    /* The two move together. */
    test_path project = new_folder();
    base = moved(base, project, "base");
    adapter = moved(adapter, make_folder(project, "runs"), "adapter");
    assert_true(stored_loss(adapter) == loss);
    enter(project.text);
    assert_true(stored_loss(adapter) == loss);

    /* The working folder has another model of that name. */
    test_path elsewhere = new_folder();
    moved(saved_model("gpt2", TINY_LANGUAGE_MODEL), elsewhere, "base");
    enter(elsewhere.text);
    assert_refused(adapter, "./base may mean");
    enter("/");

    base = moved(base, project, "renamed");
    assert_refused(adapter, "there is no file or folder ./base; or say where it is with --base");
    model network;
    assert_ok(model_open_with_base(adapter.text, base.text, NULL, NULL, &network, &error));
    trainrt_trainer *trainer = trainer_of(&network);
    assert_true(evaluate(trainer) == loss);
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    assert_fails(model_open_with_base(base.text, base.text, NULL, NULL, &network, &error), TRAINRT_INVALID,
                 "is no adapter");

    /* PEFT starts at the working folder. */
    enter(project.text);
    assert_setting(saved_adapter(base.text), "base_model_name_or_path", "'./renamed'");
    assert_setting(saved_adapter("runs/../renamed"), "base_model_name_or_path", "'./runs/../renamed'");
    enter("/");
}

static void a_base_in_the_home_does_not_give_its_name_away(void **state)
{
    (void)state;
    test_path home = make_folder(scratch_path(""), "someone");
    setenv("HOME", home.text, 1);
    test_path base = moved(saved_model("gpt2", TINY_LANGUAGE_MODEL), make_folder(home, "models"), "tiny");
    test_path adapter = saved_adapter(base.text);
    assert_setting(adapter, "base_model_name_or_path", "'./tiny'");
    if (setxattr(home.text, "user.probe", "", 0, 0) != 0) {
        assert_contains(logged(), "add --base");
        return;
    }
    assert_true(stored_loss(adapter) > 0);
    change_json(SETTINGS_OF(adapter), "base_model_name_or_path", "'./other'");
    assert_refused(adapter, "there is no file or folder ./other");
}

static void a_base_in_the_cache_is_named_by_its_hub_name_and_revision(void **state)
{
    (void)state;
    test_path root = new_folder();
    setenv("HF_HUB_CACHE", root.text, 1);
    test_path repository = make_folder(root, "models--owner--tiny");
    test_path snapshots = make_folder(repository, "snapshots");
    test_path references = make_folder(repository, "refs");
    test_path newer = moved(saved_model("gpt2", TINY_LANGUAGE_MODEL), snapshots, "aaa111");
    test_path older = moved(saved_model(newer.text, ""), snapshots, "bbb222");
    write_json(path_in(references, "main"), "aaa111");
    write_json(path_in(references, "v1"), "bbb222");

    test_path adapter = saved_adapter(newer.text);
    assert_setting(adapter, "base_model_name_or_path", "'owner/tiny'");
    assert_setting(adapter, "revision", "null");
    adapter = saved_adapter(older.text);
    assert_setting(adapter, "base_model_name_or_path", "'owner/tiny'");
    assert_setting(adapter, "revision", "'bbb222'");
    float loss = stored_loss(adapter);
    change_json(SETTINGS_OF(adapter), "revision", "'v1'");
    assert_true(stored_loss(adapter) == loss);
    assert_setting(saved_adapter(adapter.text), "revision", "'v1'");
    change_json(SETTINGS_OF(adapter), "revision", "null");
    assert_true(stored_loss(adapter) != loss);
    change_json(SETTINGS_OF(adapter), "revision", "'v2'");
    assert_refused(adapter, "hf download owner/tiny --revision v2");

    /* A configuration alone beside the adapter is no base, and a whole model is. */
    change_json(SETTINGS_OF(adapter), "revision", "null");
    moved(path_in(older, "config.json"), adapter, "config.json");
    assert_true(stored_loss(adapter) != loss);
    moved(path_in(older, "model.safetensors"), adapter, "model.safetensors");
    assert_true(stored_loss(adapter) == loss);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_is_accepted_or_refused_by_name),
        cmocka_unit_test(saved_modules_go_on_training_and_leave_a_tied_table_behind),
        cmocka_unit_test(a_base_on_disk_is_named_by_a_relative_path),
        cmocka_unit_test(a_base_in_the_home_does_not_give_its_name_away),
        cmocka_unit_test(a_base_in_the_cache_is_named_by_its_hub_name_and_revision),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
