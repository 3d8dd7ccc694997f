/* Tests of what a model was opened from: the list of its files, and the hash of their content. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "tests/models/support.h"

static uint64_t hash_of(test_path folder, bool loads_first)
{
    model network = open_model(folder.text, "");
    if (loads_first) {
        trainrt_trainer_destroy(trainer_of(&network));
    }
    uint64_t hash;
    assert_ok(model_weights_hash(&network, &hash, &error));
    model_close(&network);
    return hash;
}

static void flip_bit(test_path path, int64_t bytes_from_end)
{
    int descriptor = open(path.text, O_RDWR | O_CLOEXEC);
    int64_t offset = lseek(descriptor, 0, SEEK_END) - bytes_from_end;
    unsigned char byte;
    assert_int_equal(file_read_at(descriptor, &byte, 1, offset), 0);
    byte ^= 1;
    assert_int_equal(file_write_at(descriptor, &byte, 1, offset), 0);
    close(descriptor);
}

static void the_hash_follows_content_and_not_paths(void **state)
{
    (void)state;
    test_path base = saved_model("gpt2", TINY_LANGUAGE_MODEL);
    test_path adapter = saved_adapter(base.text);
    uint64_t first = hash_of(adapter, false);
    assert_true(hash_of(adapter, true) == first);

    const test_path files[] = {path_in(base, "model.safetensors"),
                               path_in(adapter, "adapter_model.safetensors")};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        flip_bit(files[i], 1000);
        assert_true(hash_of(adapter, false) != first);
        flip_bit(files[i], 1000);
    }
    change_json(path_in(base, "config.json"), "activation_function", "'relu'");
    assert_true(hash_of(adapter, false) != first);
    change_json(path_in(base, "config.json"), "activation_function", "'gelu_new'");
    change_json(path_in(adapter, "adapter_config.json"), "lora_alpha", "4");
    assert_true(hash_of(adapter, false) != first);
    change_json(path_in(adapter, "adapter_config.json"), "lora_alpha", "2");

    test_path moved = scratch_path("moved");
    char quoted[sizeof moved.text + 2];
    snprintf(quoted, sizeof quoted, "'%s'", moved.text);
    assert_int_equal(rename(base.text, moved.text), 0);
    change_json(path_in(adapter, "adapter_config.json"), "base_model_name_or_path", quoted);
    assert_true(hash_of(adapter, false) == first);
}

static trainrt_status refuse_same(const char *path, void *wanted, trainrt_error *failure)
{
    (void)failure;
    return path_is_same(path, wanted) ? TRAINRT_INVALID : TRAINRT_OK;
}

static bool visits(const model *network, test_path path)
{
    return model_visit_files(network, refuse_same, path.text, NULL) != TRAINRT_OK;
}

static void an_adapter_lists_the_files_of_its_base_too(void **state)
{
    (void)state;
    test_path base = saved_model("gpt2", TINY_LANGUAGE_MODEL);
    write_json(path_in(base, "tokenizer.json"), "{}");
    write_json(path_in(base, "notes.txt"), "");
    test_path adapter = saved_adapter(base.text);
    model network = open_model(adapter.text, "");
    static const char *const base_files[] = {".", "config.json", "model.safetensors", "tokenizer.json"};
    static const char *const own_files[] = {".", "adapter_config.json", "adapter_model.safetensors",
                                            "tokenizer.json"};
    for (size_t i = 0; i < COUNT_OF(base_files); i++) {
        assert_true(visits(&network, path_in(base, base_files[i])));
        assert_true(visits(&network, path_in(adapter, own_files[i])));
    }
    assert_false(visits(&network, path_in(base, "notes.txt")));
    model_close(&network);

    network = open_model(path_in(base, "config.json").text, "");
    assert_true(visits(&network, path_in(base, "config.json")));
    assert_true(visits(&network, path_in(base, "tokenizer.json")));
    assert_false(visits(&network, base));
    model_close(&network);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_hash_follows_content_and_not_paths),
        cmocka_unit_test(an_adapter_lists_the_files_of_its_base_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
