/* Tests of special tokens: where an export stops, rows that were never trained, and padding. */
#include <math.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/path.h"
#include "tests/models/support.h"

enum { WIDTH = 16, VOCABULARY = 50, START = 41, STOP = 45 };

#define TOKENS(...) (const int32_t[]){__VA_ARGS__}, (int32_t)COUNT_OF(((const int32_t[]){__VA_ARGS__}))
#define TIED "llama-1b"
#define UNTIED "llama-7b"
#define ROWS ".token_adapter.trainable_tokens_delta"

static void write_row(trainrt_trainer *trainer, const char *table, int64_t token, const float *row)
{
    int64_t bytes = WIDTH * sizeof(float);
    assert_ok(trainrt_trainer_write(trainer, table, token * bytes, row, bytes, &error));
}

/* The rows of 44 to 46 are alike, but for rounding. That of START is zero, and that of 42 is the mean. */
static void spoil_rows(trainrt_trainer *trainer, const char *table)
{
    tensor_copy rows = read_tensor(trainer, table);
    float mean[WIDTH] = {0};
    for (int64_t i = 0; i < rows.count; i++) {
        rows.values[i] = rows.values[i] * 25 + 0.25F;
    }
    for (int64_t column = 0; column < WIDTH; column++) {
        float *values = rows.values + column;
        values[STOP * WIDTH] = values[44 * WIDTH] * 1.001F;
        values[46 * WIDTH] = values[44 * WIDTH];
        values[START * WIDTH] = values[42 * WIDTH] = 0;
        for (int64_t token = 0; token < VOCABULARY; token++) {
            mean[column] += values[token * WIDTH] / (VOCABULARY - 1);
        }
    }
    for (int64_t token = 0; token < VOCABULARY; token++) {
        write_row(trainer, table, token, token == 42 ? mean : rows.values + token * WIDTH);
    }
    memory_free(rows.values);
}

static test_path base_with_untrained_rows(const char *name, const char *table)
{
    model network = open_model(name, TINY_LANGUAGE_MODEL);
    trainrt_trainer *trainer = trainer_of(&network);
    spoil_rows(trainer, table);
    test_path folder = export_of(&network, trainer, (model_export_options){0});
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    return folder;
}

static model adapted(test_path folder, model_taught_tokens taught)
{
    model network = open_model(folder.text, "");
    assert_ok(model_use_lora(&network, 2, &error));
    assert_ok(model_fit_tokens(&network, &taught, &error));
    return network;
}

static void write_tokens(trainrt_trainer *trainer, const char *name, int32_t even, int32_t odd)
{
    int32_t tokens[BATCH * SEQUENCE];
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        tokens[i] = i % 2 ? odd : even;
    }
    assert_ok(trainrt_trainer_write(trainer, name, 0, tokens, sizeof tokens, &error));
}

static trainrt_trainer *taught_to_stop(const model *network)
{
    trainrt_trainer *trainer = trainer_of(network);
    write_tokens(trainer, MODEL_INPUTS, START, 7);
    write_tokens(trainer, MODEL_TARGETS, STOP, STOP);
    return trainer;
}

static float stop_loss_of(test_path folder)
{
    model network = open_model(folder.text, "");
    trainrt_trainer *trainer = taught_to_stop(&network);
    float loss = evaluate(trainer);
    assert_string_equal(logged(), "");
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    return loss;
}

static void assert_key(test_path folder, const char *file, const char *key, const char *expected)
{
    json_t *settings = read_json(path_in(folder, file));
    assert_json(settings, key, expected);
    json_decref(settings);
}

static void untrained_rows_are_trained_beside_an_adapter(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {TIED, "embed_tokens.weight", "[41, 42, 45]"},
        {"gpt2", "wte.weight", "[41, 42, 45]"},
        {UNTIED, "lm_head.weight", "{'lm_head': [41, 42, 45]}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_path base = base_with_untrained_rows(cases[i][0], cases[i][1]);
        float first_loss = stop_loss_of(base);
        model network =
            adapted(base, (model_taught_tokens){TOKENS(STOP), TOKENS(STOP, 3, 42, START, 3), false});
        trainrt_trainer *trainer = taught_to_stop(&network);
        assert_true(fabsf(evaluate(trainer) - first_loss) < 1e-5);
        train(trainer, 150);
        /* Among three equal rows, the loss could not fall below log 3. */
        float loss = evaluate(trainer);
        require(loss < 0.5, "%s has the loss %g", cases[i][0], loss);
        assert_true(element_of(trainer, MODEL_CORRECT, 0) == BATCH * SEQUENCE);

        test_path adapter = export_of(&network, trainer, (model_export_options){0});
        assert_key(adapter, "adapter_config.json", "trainable_token_indices", cases[i][2]);
        assert_true(stop_loss_of(adapter) == loss);
        test_path merged = export_of(&network, trainer, (model_export_options){.merges_lora = true});
        assert_true(fabsf(stop_loss_of(merged) - loss) < 1e-5);
        trainrt_trainer_destroy(trainer);
        model_close(&network);
    }
}

static void an_adapter_keeps_its_rows_and_gains_others(void **state)
{
    (void)state;
    test_path base = base_with_untrained_rows(TIED, "embed_tokens.weight");
    model network = adapted(base, (model_taught_tokens){TOKENS(STOP), NULL, 0, false});
    trainrt_trainer *trainer = taught_to_stop(&network);
    train(trainer, 3);
    test_path adapter = export_of(&network, trainer, (model_export_options){0});

    model further = adapted(adapter, (model_taught_tokens){TOKENS(STOP), TOKENS(44), false});
    trainrt_trainer *next = taught_to_stop(&further);
    assert_true(element_of(next, "embed_tokens" ROWS, 3) == element_of(trainer, "embed_tokens" ROWS, 3));
    assert_true(element_of(next, "embed_tokens" ROWS, WIDTH + 3) ==
                element_of(trainer, "embed_tokens.weight", 44 * WIDTH + 3));
    assert_key(export_of(&further, next, (model_export_options){0}), "adapter_config.json",
               "trainable_token_indices", "[45, 44]");
    trainrt_trainer_destroy(next);
    trainrt_trainer_destroy(trainer);
    model_close(&further);
    model_close(&network);

    change_json(path_in(adapter, "adapter_config.json"), "trainable_token_indices", "[50]");
    assert_fails(model_open(adapter.text, NULL, NULL, &network, &error), TRAINRT_INVALID,
                 "\"trainable_token_indices\" must have");
}

static int32_t tensor_count_of(model network)
{
    trainrt_trainer *trainer = trainer_of(&network);
    int32_t count = trainrt_trainer_tensor_count(trainer);
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    return count;
}

static void trained_tokens_and_older_runs_get_no_rows(void **state)
{
    (void)state;
    test_path base = base_with_untrained_rows(TIED, "embed_tokens.weight");
    int32_t plain = tensor_count_of(adapted(base, (model_taught_tokens){0}));
    assert_int_equal(tensor_count_of(adapted(base, (model_taught_tokens){TOKENS(2), TOKENS(3, 49), false})),
                     plain);
    assert_int_equal(tensor_count_of(adapted(base, (model_taught_tokens){TOKENS(STOP), NULL, 0, true})),
                     plain);
    assert_true(tensor_count_of(adapted(base, (model_taught_tokens){TOKENS(STOP), NULL, 0, false})) > plain);
}

static void an_older_run_keeps_saved_modules_frozen(void **state)
{
    (void)state;
    test_path adapter = saved_adapter(saved_model(UNTIED, TINY_LANGUAGE_MODEL).text);
    const model_taught_tokens older = {.trains_no_token_rows = true};
    int32_t plain = tensor_count_of(adapted(adapter, older));
    change_json(path_in(adapter, "adapter_config.json"), "modules_to_save", "['lm_head']");
    assert_int_equal(tensor_count_of(adapted(adapter, older)), plain);
    assert_true(tensor_count_of(adapted(adapter, (model_taught_tokens){0})) > plain);
}

static void freezing_the_row_of_an_untrained_stop_is_refused(void **state)
{
    (void)state;
    test_path base = base_with_untrained_rows(UNTIED, "lm_head.weight");
    const model_taught_tokens taught = {TOKENS(STOP), NULL, 0, false};
    model network = open_model(base.text, "");
    assert_ok(model_freeze(&network, "embed_tokens", &error));
    assert_ok(model_fit_tokens(&network, &taught, &error));
    assert_ok(model_freeze(&network, "lm_head", &error));
    assert_ok(model_fit_tokens(&network, &(model_taught_tokens){TOKENS(2), TOKENS(STOP), false}, &error));
    assert_fails(model_fit_tokens(&network, &taught, &error), TRAINRT_INVALID,
                 "the token 45, whose row in lm_head.weight");
    model_close(&network);
}

static test_path export_taught(test_path base, bool uses_lora)
{
    model network = open_model(base.text, "");
    if (uses_lora) {
        assert_ok(model_use_lora(&network, 2, &error));
    }
    assert_ok(model_fit_tokens(&network, &(model_taught_tokens){TOKENS(9, 8, 9), NULL, 0, false}, &error));
    trainrt_trainer *trainer = trainer_of(&network);
    test_path folder = export_of(&network, trainer, (model_export_options){0});
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    return folder;
}

static void an_export_stops_at_the_taught_tokens(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"2", "[2, 8, 9]"}, {"[9, 2]", "[9, 2, 8]"}, {"null", "[8, 9]"}, {"[9, 8]", "[9, 8]"}};
    test_path base = saved_model(TIED, TINY_LANGUAGE_MODEL);
    test_path generation = path_in(base, "generation_config.json");
    change_json(path_in(base, "config.json"), "bos_token_id", "1");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        change_json(path_in(base, "config.json"), "eos_token_id", cases[i][0]);
        unlink(generation.text);
        test_path folder = export_taught(base, false);
        assert_key(folder, "config.json", "eos_token_id", cases[i][1]);
        assert_key(folder, "generation_config.json", "eos_token_id", cases[i][1]);
        assert_key(folder, "generation_config.json", "bos_token_id", "1");

        write_json(generation, "{'temperature': 0.6}");
        change_json(generation, "eos_token_id", cases[i][0]);
        folder = export_taught(base, true);
        assert_key(folder, "generation_config.json", "eos_token_id", cases[i][1]);
        assert_key(folder, "generation_config.json", "temperature", "0.6");
        assert_int_equal(test_contains(logged(), "does not stop at the token 8"), i < 3);
    }
}

/* Whether a step changes the token's row by more than the weight decay. The head has a table of its own. */
static bool lookup_teaches(test_path folder, const char *device, int32_t token)
{
    model network = open_model(folder.text, "dropout=0");
    trainrt_trainer *trainer = trainer_on(&network, device);
    assert_ok(model_load(&network, trainer, &error));
    write_tokens(trainer, MODEL_INPUTS, token, 7);
    train(trainer, 1);
    const char *moment = model_describe(&network).task == MODEL_MASKED_TOKEN
                             ? "embeddings.word_embeddings.weight.exp_avg"
                             : "embed_tokens.weight.exp_avg";
    assert_true(element_of(trainer, moment, 7 * WIDTH) != 0);
    bool teaches = element_of(trainer, moment, token * WIDTH) != 0;
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    return teaches;
}

static void looking_up_the_padding_token_teaches_nothing(void **state)
{
    (void)state;
    const char *device = HAS_CPU_DEVICE ? "cpu" : "ref";
    test_path llama = saved_model(UNTIED, TINY_LANGUAGE_MODEL);
    assert_true(lookup_teaches(llama, device, 0));
    change_json(path_in(llama, "config.json"), "pad_token_id", "3");
    assert_false(lookup_teaches(llama, "ref", 3) || lookup_teaches(llama, device, 3));
    assert_true(lookup_teaches(llama, device, 4));
    change_json(path_in(llama, "config.json"), "pad_token_id", "-1");
    assert_false(lookup_teaches(llama, device, VOCABULARY - 1));

    write_json(scratch_path("bert.json"), "{'model_type': 'bert', 'vocab_size': 50, 'hidden_size': 16, "
                                          "'num_hidden_layers': 1, 'num_attention_heads': 2, "
                                          "'intermediate_size': 8, 'tie_word_embeddings': false}");
    assert_false(lookup_teaches(scratch_path("bert.json"), device, 0));
    change_json(scratch_path("bert.json"), "pad_token_id", "null");
    assert_true(lookup_teaches(scratch_path("bert.json"), device, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(untrained_rows_are_trained_beside_an_adapter),
        cmocka_unit_test(an_adapter_keeps_its_rows_and_gains_others),
        cmocka_unit_test(trained_tokens_and_older_runs_get_no_rows),
        cmocka_unit_test(an_older_run_keeps_saved_modules_frozen),
        cmocka_unit_test(freezing_the_row_of_an_untrained_stop_is_refused),
        cmocka_unit_test(an_export_stops_at_the_taught_tokens),
        cmocka_unit_test(looking_up_the_padding_token_teaches_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
