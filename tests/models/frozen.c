/* Tests of frozen weights: that they keep their dtype, stay in their files, and are exported as they came. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "models/safetensors/weight_files.h"
#include "planner/format/trace.h"
#include "tests/models/support.h"

#define QUERY "layers.0.self_attn.q_proj.weight"

static test_path converted(test_path source, model_export_options options)
{
    model network = open_model(source.text, "");
    trainrt_trainer *trainer = trainer_of(&network);
    options.converts_all = true;
    test_path folder = export_of(&network, trainer, options);
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    return folder;
}

static test_path saved_as(const char *name, const char *assignments, trainrt_dtype dtype)
{
    return converted(saved_model(name, assignments),
                     (model_export_options){.dtype = dtype, .shard_bytes = 4000});
}

static void narrow_weights_train_an_adapter_as_their_wide_copies_do(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        const char *assignments;
        const char *weight;
        trainrt_dtype dtype;
        bool is_in_file;
    } cases[] = {
        {"llama-1b", TINY_LANGUAGE_MODEL, QUERY, TRAINRT_BF16, true},
        {"llama-7b", TINY_LANGUAGE_MODEL, "lm_head.weight", TRAINRT_F16, true},
        {"gpt2", TINY_LANGUAGE_MODEL, "h.0.attn.c_attn.weight", TRAINRT_F16, false},
        {"bert-base", TINY_LANGUAGE_MODEL, "embeddings.token_type_embeddings.weight", TRAINRT_BF16, true},
        {"vit-base", TINY_VIT, "embeddings.patch_embeddings.projection.weight", TRAINRT_BF16, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_path folder = saved_as(cases[i].name, cases[i].assignments, cases[i].dtype);
        model narrow = with_lora(folder);
        model wide = with_lora(converted(folder, (model_export_options){.dtype = TRAINRT_F32}));
        trainrt_trainer *trainers[] = {trainer_of(&narrow), trainer_of(&wide)};
        assert_int_equal(find_tensor(trainers[0], cases[i].weight).dtype, cases[i].dtype);
        assert_int_equal(lies_in_file(trainers[0], cases[i].weight), cases[i].is_in_file);
        assert_int_equal(lies_in_file(trainers[1], cases[i].weight), cases[i].is_in_file);
        assert_true(train(trainers[0], 3) == train(trainers[1], 3));
        assert_same_weights(trainers[0], trainers[1]);
        trainrt_trainer_destroy(trainers[0]);
        trainrt_trainer_destroy(trainers[1]);
        model_close(&narrow);
        model_close(&wide);
    }
}

static void an_evaluation_reads_every_matrix_in_place(void **state)
{
    (void)state;
    test_path folder = saved_as("llama-7b", TINY_LANGUAGE_MODEL, TRAINRT_BF16);
    model network = open_model(folder.text, "");
    model_evaluate_only(&network);
    trainrt_trainer *trainer = trainer_with(&network, (trainrt_trainer_options){.evaluates_only = 1}, "ref");
    assert_ok(model_load(&network, trainer, &error));
    assert_true(lies_in_file(trainer, QUERY) && lies_in_file(trainer, "embed_tokens.weight"));
    assert_true(evaluate(trainer) == stored_loss(folder));
    trainrt_trainer_destroy(trainer);
    model_close(&network);
}

static void assert_same_tensors(const trainrt_trace *a, const trainrt_trace *b)
{
    assert_int_equal(a->tensor_count, b->tensor_count);
    for (int32_t i = 0; i < a->tensor_count; i++) {
        assert_int_equal(a->tensors[i].bytes, b->tensors[i].bytes);
        assert_int_equal(a->tensors[i].in_file, b->tensors[i].in_file);
    }
}

static void a_configuration_is_planned_as_its_folder_and_still_trains(void **state)
{
    (void)state;
    test_path folder = saved_as("llama-7b", TINY_LANGUAGE_MODEL, TRAINRT_BF16);
    for (int quantizes = 0; quantizes < 2; quantizes++) {
        enum { STORED, PLANNED, TRAINED, COUNT };
        model networks[COUNT];
        trainrt_trainer *trainers[COUNT];
        for (int i = 0; i < COUNT; i++) {
            networks[i] = with_lora(i == STORED ? folder : path_in(folder, "config.json"));
            assert_ok(quantizes ? model_quantize(&networks[i], "nf4", &error) : TRAINRT_OK);
            if (i != TRAINED) {
                model_plan_as_folder(&networks[i]);
            }
            trainers[i] = trainer_without_inputs(&networks[i], (trainrt_trainer_options){0}, "ref");
        }
        assert_same_tensors(trainrt_trainer_trace(trainers[STORED]),
                            trainrt_trainer_trace(trainers[PLANNED]));
        trainrt_trainer *trainer = trainer_of(&networks[TRAINED]);
        assert_int_equal(find_tensor(trainer, QUERY).dtype, quantizes ? TRAINRT_NF4 : TRAINRT_BF16);
        double first_loss = train(trainer, 1);
        assert_true(train(trainer, 3) < first_loss);
        trainrt_trainer_destroy(trainer);
        for (int i = 0; i < COUNT; i++) {
            trainrt_trainer_destroy(trainers[i]);
            model_close(&networks[i]);
        }
    }
}

/* For memory_free. */
static char *bytes_of(const stored_tensor *stored)
{
    char *bytes = memory_allocate(stored_bytes(stored), 1);
    int descriptor = open(stored->path, O_RDONLY | O_CLOEXEC);
    assert_int_equal(file_read_at(descriptor, bytes, stored_bytes(stored), stored->offset_bytes), 0);
    close(descriptor);
    return bytes;
}

/* Tensors with `changed` in their names must have the dtype `trained`, and the others their source's bytes.
 */
static void assert_export(test_path source, test_path folder, const char *changed, trainrt_dtype trained)
{
    weight_files *before;
    weight_files *after;
    assert_ok(weight_files_create(source.text, &before, &error));
    assert_ok(weight_files_create(folder.text, &after, &error));
    assert_int_equal(before->tensor_count, after->tensor_count);
    for (int32_t i = 0; i < after->tensor_count; i++) {
        const stored_tensor *exported = &after->tensors[i];
        assert_int_equal(exported->offset_bytes % exported->type->block_bytes, 0);
        if (strstr(exported->name, changed)) {
            assert_int_equal(stored_dtype(exported), trained);
            continue;
        }
        char *bytes[] = {bytes_of(&before->tensors[i]), bytes_of(exported)};
        assert_ptr_equal(exported->type, before->tensors[i].type);
        assert_memory_equal(bytes[0], bytes[1], (size_t)stored_bytes(exported));
        memory_free(bytes[0]);
        memory_free(bytes[1]);
    }
    weight_files_destroy(before);
    weight_files_destroy(after);
}

static void assert_configured_dtype(test_path folder, const char *expected)
{
    json_t *config = read_json(path_in(folder, "config.json"));
    assert_json(config, "dtype", expected);
    json_decref(config);
}

static void an_export_copies_what_was_not_trained(void **state)
{
    (void)state;
    /* Odd sizes would leave an f32 tensor unaligned after a narrow one. */
    test_path source = saved_as("gpt2", "layers=2 width=15 heads=3 vocab=51 context=17", TRAINRT_F16);
    model network = open_model(source.text, "");
    static const char *const patterns[] = {"w?e", "h.0", "ln_f"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        assert_ok(model_freeze(&network, patterns[i], &error));
    }
    trainrt_trainer *trainer = trainer_of(&network);
    train(trainer, 1);
    test_path folder = export_of(&network, trainer, (model_export_options){0});
    assert_export(source, folder, "h.1.", TRAINRT_F32);
    assert_configured_dtype(folder, "'float32'");
    assert_true(stored_loss(folder) == evaluate(trainer));

    folder =
        export_of(&network, trainer, (model_export_options){.dtype = TRAINRT_BF16, .converts_all = true});
    assert_export(source, folder, "", TRAINRT_BF16);
    assert_configured_dtype(folder, "'bfloat16'");
    trainrt_trainer_destroy(trainer);
    model_close(&network);
}

static void narrow_state_is_imported_and_exported(void **state)
{
    (void)state;
    test_path source = saved_as("llama-7b", TINY_LANGUAGE_MODEL, TRAINRT_BF16);
    model network = with_lora(source);
    trainrt_trainer *trainer = trainer_of(&network);
    train(trainer, 2);
    assert_export(source, export_of(&network, trainer, (model_export_options){.merges_lora = true}), "_proj",
                  TRAINRT_F32);
    trainrt_trainer_destroy(trainer);
    model_close(&network);

    network = open_model(source.text, "");
    trainer =
        trainer_with(&network, (trainrt_trainer_options){.state_dtype = TRAINRT_BF16, .evaluates = 1}, "ref");
    assert_ok(model_load(&network, trainer, &error));
    assert_int_equal(find_tensor(trainer, QUERY).dtype, TRAINRT_BF16);
    model_export_options narrow = {.dtype = TRAINRT_BF16};
    assert_export(source, export_of(&network, trainer, narrow), "nothing", TRAINRT_BF16);
    train(trainer, 2);
    test_path folder = export_of(&network, trainer, narrow);
    assert_configured_dtype(folder, "'bfloat16'");
    assert_true(stored_loss(folder) == evaluate(trainer));
    trainrt_trainer_destroy(trainer);
    model_close(&network);
}

/* Preparing the data may take long, and comes between the two. */
static void a_file_that_is_replaced_between_opening_and_loading_is_an_error(void **state)
{
    (void)state;
    test_path folder = saved_model("llama-7b", TINY_LANGUAGE_MODEL);
    test_path other = saved_model("llama-7b", TINY_LANGUAGE_MODEL " inner=100");
    model network = with_lora(folder);
    trainrt_trainer *trainer = trainer_on(&network, "ref");
    assert_int_equal(
        rename(path_in(other, SINGLE_WEIGHT_FILE).text, path_in(folder, SINGLE_WEIGHT_FILE).text), 0);
    assert_fails(model_load(&network, trainer, &error), TRAINRT_IO_ERROR,
                 "has changed since the model was opened");
    trainrt_trainer_destroy(trainer);
    model_close(&network);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(narrow_weights_train_an_adapter_as_their_wide_copies_do),
        cmocka_unit_test(an_evaluation_reads_every_matrix_in_place),
        cmocka_unit_test(a_configuration_is_planned_as_its_folder_and_still_trains),
        cmocka_unit_test(an_export_copies_what_was_not_trained),
        cmocka_unit_test(narrow_state_is_imported_and_exported),
        cmocka_unit_test(a_file_that_is_replaced_between_opening_and_loading_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
