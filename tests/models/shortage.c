/* Fails each allocation of models/ in turn. */
#include "tests/base/jansson_faults.h"
#include "tests/models/support.h"
#include "tests/support/allocations.h"

static trainrt_status adapt(model *network, const char *folder, trainrt_error *error)
{
    static const int32_t tokens[] = {1, 2};
    static const char *const classes[] = {"b", "a", "c"};
    TRY(model_open(folder, NULL, NULL, network, error));
    TRY(model_use_lora(network, 2, error));
    if (model_reads_tokens(network)) {
        return model_fit_tokens(network, &(model_taught_tokens){tokens, 1, tokens, 2, false}, error);
    }
    TRY(model_freeze(network, "embeddings", error));
    return model_fit_classes(network, classes, COUNT_OF(classes), error);
}

static trainrt_status load_and_export(model *network, const char *folder, trainrt_trainer *trainer,
                                      trainrt_error *error)
{
    test_path adapter = new_folder();
    test_path merged = new_folder();
    TRY(adapt(network, folder, error));
    TRY(model_load(network, trainer, error));
    TRY(model_export(network, trainer, adapter.text, (model_export_options){0}, error));
    return model_export(network, trainer, merged.text,
                        (model_export_options){.merges_lora = true, .shard_bytes = 1000}, error);
}

/* The reader tries twice, so one refusal may do no harm. It must never change what is read. */
static void fail_janssons_allocations(test_path folder)
{
    uint64_t expected = 0;
    for (int64_t ordinal = 0, is_refused = true; is_refused; ordinal++) {
        model network;
        uint64_t hash = 0;
        trainrt_error error = {0};
        jansson_refuse(ordinal, false);
        trainrt_status status = adapt(&network, folder.text, &error);
        status = status == TRAINRT_OK ? model_weights_hash(&network, &hash, &error) : status;
        is_refused = jansson_allow();
        model_close(&network);
        expected = ordinal == 0 ? hash : expected;
        require(status == TRAINRT_OK ? hash == expected : ordinal > 0 && status == TRAINRT_OUT_OF_MEMORY,
                "allocation %d: \"%s\"", (int)ordinal, error.message);
    }
}

static void fail_each_allocation(test_path folder)
{
    model network;
    assert_ok(adapt(&network, folder.text, &error));
    trainrt_trainer *trainer = trainer_of(&network);
    model_close(&network);
    int64_t failures = 0;
    for (bool has_failed = true; has_failed; failures += has_failed) {
        allocations_refuse(failures + 1);
        trainrt_error error = {0};
        trainrt_status status = load_and_export(&network, folder.text, trainer, &error);
        has_failed = allocations_allow();
        model_close(&network);
        require(status == (has_failed ? TRAINRT_OUT_OF_MEMORY : TRAINRT_OK), "allocation %d: \"%s\"",
                (int)failures, error.message);
    }
    assert_true(failures > 50);
    trainrt_trainer_destroy(trainer);
}

static void every_failed_allocation_is_an_error(void **state)
{
    (void)state;
    test_path folder = saved_model("vit-base", "layers=1 width=4 heads=1 image=2 patch=2 classes=3");
    write_json(path_in(folder, "preprocessor_config.json"), "{}");
    fail_each_allocation(folder);

    /* With one feature, every row is close to another, and so counts as untrained. */
    folder = saved_model("gpt2", "layers=1 width=1 heads=1 vocab=200 context=8");
    write_json(path_in(folder, "generation_config.json"), "{'top_p': NaN}");
    folder = saved_adapter(folder.text);
    fail_each_allocation(folder);
    fail_janssons_allocations(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_failed_allocation_is_an_error)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
