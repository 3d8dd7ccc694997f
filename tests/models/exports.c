/* Tests of exports: shards, tensors larger than a piece, adapters and merging. */
#include <fcntl.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "models/hub/document.h"
#include "models/safetensors/pieces.h"
#include "tests/models/support.h"

static void assert_reloads(test_path folder, trainrt_trainer *trainer)
{
    model opened = open_model(folder.text, "");
    trainrt_trainer *loaded = trainer_of(&opened);
    assert_same_weights(trainer, loaded);
    assert_string_equal(logged(), "");
    trainrt_trainer_destroy(loaded);
    model_close(&opened);
}

static void assert_pieces_transpose(int64_t matrices, int64_t rows, int64_t columns)
{
    stored_form form = {{3, {matrices, columns, rows}}, rows, columns};
    float *buffer = NEW_ARRAY(float, 2 * PIECE_ELEMENTS);
    require(buffer, "out of memory");
    int64_t covered = 0;
    for (piece part = piece_at(&form, 0); part.count > 0; part = piece_at(&form, covered)) {
        require(part.count <= PIECE_ELEMENTS && part.count == part.run_count * part.run_elements,
                "a bad piece");
        for (int64_t i = 0; i < part.count; i++) {
            buffer[i] = (float)covered++;
        }
        const float *stored = piece_to_stored_order(part, buffer, buffer + PIECE_ELEMENTS);
        for (int64_t i = 0; i < part.count; i++) {
            int64_t place =
                part.stored_first + i / part.run_elements * part.run_stride + i % part.run_elements;
            int64_t within = place % (rows * columns);
            int64_t expected = place - within + within % rows * columns + within / rows;
            require(stored[i] == (float)expected, "element %ld is out of place", (long)expected);
        }
    }
    assert_int_equal(covered, matrices * rows * columns);
    memory_free(buffer);
}

static void pieces_cover_and_transpose_every_form(void **state)
{
    (void)state;
    assert_pieces_transpose(40000, 9, 3);
    assert_pieces_transpose(2, 1100, 1000);
    assert_pieces_transpose(1, 2, PIECE_ELEMENTS + 5);
    assert_pieces_transpose(1, 1, PIECE_ELEMENTS + 5);
}

static void large_exports_are_sharded_with_their_companions(void **state)
{
    (void)state;
    test_path source = saved_model("llama-7b", TINY_LANGUAGE_MODEL);
    write_json(path_in(source, "tokenizer.json"), "{'model': 1}");
    write_json(path_in(source, "chat_template.jinja"), "{{ messages }}");
    write_json(path_in(source, "training_args.bin"), "");
    model network = open_model(source.text, "");
    trainrt_trainer *trainer = trainer_of(&network);
    test_path folder = export_of(&network, trainer, (model_export_options){.shard_bytes = 12000});
    assert_true(folder_has(folder.text, "model-00003-of-00003.safetensors"));
    assert_true(folder_has(folder.text, "chat_template.jinja"));
    assert_false(folder_has(folder.text, "model.safetensors") ||
                 folder_has(folder.text, "training_args.bin"));
    json_t *tokenizer = read_json(path_in(folder, "tokenizer.json"));
    assert_json(tokenizer, "model", "1");
    json_decref(tokenizer);
    assert_reloads(folder, trainer);
    test_path absent = path_in(folder, "absent");
    assert_fails(model_export(&network, trainer, absent.text, (model_export_options){0}, &error),
                 TRAINRT_IO_ERROR, "absent/model.safetensors");
    trainrt_trainer_destroy(trainer);
    model_close(&network);
}

/* Its feed-forward weights are larger than a piece, and so is one factor of their adapters. */
#define WIDE_GPT2 "layers=1 width=4 heads=1 vocab=8 context=8 inner=270000"
#define WIDE_RANK 5

static void fill(trainrt_trainer *trainer, const char *name)
{
    tensor_copy copy = read_tensor(trainer, name);
    for (int64_t i = 0; i < copy.count; i++) {
        copy.values[i] = (float)(i % 7 - 3) / 8;
    }
    assert_ok(
        trainrt_trainer_write(trainer, name, 0, copy.values, copy.count * (int64_t)sizeof(float), &error));
    memory_free(copy.values);
}

/* `names` are those of the weight, A and B. */
static void assert_merged(trainrt_trainer *adapted, trainrt_trainer *merged, const char *const names[3],
                          double tolerance)
{
    tensor_copy weight = read_tensor(adapted, names[0]);
    tensor_copy down = read_tensor(adapted, names[1]);
    tensor_copy up = read_tensor(adapted, names[2]);
    tensor_copy result = read_tensor(merged, names[0]);
    int64_t inputs = weight.shape.dims[1];
    for (int64_t i = 0; i < weight.count; i++) {
        double expected = weight.values[i];
        for (int64_t k = 0; k < WIDE_RANK; k++) {
            expected += up.values[i / inputs * WIDE_RANK + k] * down.values[k * inputs + i % inputs];
        }
        require(fabs(result.values[i] - expected) <= 1e-6 + tolerance * fabs(expected), "%s is not merged",
                names[0]);
    }
    memory_free(weight.values);
    memory_free(down.values);
    memory_free(up.values);
    memory_free(result.values);
}

static void wide_weights_are_merged_and_transposed_by_blocks(void **state)
{
    (void)state;
    static const char *const names[][3] = {
        {"h.0.mlp.c_fc.weight", "h.0.mlp.c_fc.lora_A.weight", "h.0.mlp.c_fc.lora_B.weight"},
        {"h.0.mlp.c_proj.weight", "h.0.mlp.c_proj.lora_A.weight", "h.0.mlp.c_proj.lora_B.weight"}};
    model network = open_model("gpt2", WIDE_GPT2);
    assert_ok(model_use_lora(&network, WIDE_RANK, &error));
    trainrt_trainer *trainer = trainer_of(&network);
    fill(trainer, names[0][2]);
    fill(trainer, names[1][2]);
    test_path folder = export_of(&network, trainer, (model_export_options){.dtype = TRAINRT_BF16});
    assert_contains(logged(), "so LoRA is merged");
    model opened = open_model(folder.text, "");
    trainrt_trainer *merged = trainer_of(&opened);
    assert_merged(trainer, merged, names[0], 0x1p-8);
    assert_merged(trainer, merged, names[1], 0x1p-8);
    trainrt_trainer_destroy(merged);
    trainrt_trainer_destroy(trainer);
    model_close(&opened);
    model_close(&network);
}

static test_path trained_adapter(test_path base, const char *assignments)
{
    model network = open_model(base.text, assignments);
    assert_ok(model_use_lora(&network, 2, &error));
    trainrt_trainer *trainer = trainer_of(&network);
    float first_loss = evaluate(trainer);
    train(trainer, 20);
    float loss = evaluate(trainer);
    assert_true(loss < first_loss - 1e-3);
    test_path adapter = export_of(&network, trainer, (model_export_options){0});
    assert_false(folder_has(adapter.text, "config.json") || folder_has(adapter.text, "model.safetensors"));
    assert_reloads(adapter, trainer);
    assert_true(fabsf(stored_loss(export_of(&network, trainer, (model_export_options){.merges_lora = true})) -
                      loss) < 1e-5);
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    return adapter;
}

static void adapters_open_again_and_equal_their_merge(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"gpt2", TINY_LANGUAGE_MODEL, "", "['c_attn', 'c_proj', 'c_fc']"},
        {"llama-1b", TINY_LANGUAGE_MODEL, "",
         "['q_proj', 'k_proj', 'v_proj', 'o_proj', 'gate_proj', 'up_proj', 'down_proj']"},
        {"bert-base", TINY_LANGUAGE_MODEL, "dropout=0",
         "['query', 'key', 'value', 'output.dense', 'intermediate.dense']"},
        {"vit-base", TINY_VIT, "classes=7", "['q_proj', 'k_proj', 'v_proj', 'o_proj', 'fc1', 'fc2']"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_path adapter = trained_adapter(saved_model(cases[i][0], cases[i][1]), cases[i][2]);
        json_t *config = read_json(path_in(adapter, "adapter_config.json"));
        assert_json(config, "target_modules", cases[i][3]);
        assert_json(config, "lora_alpha", "2");
        json_decref(config);
    }
}

static void an_adapter_has_its_own_scale_and_dropout(void **state)
{
    (void)state;
    test_path adapter = trained_adapter(saved_model("gpt2", TINY_LANGUAGE_MODEL), "");
    float unscaled_loss = stored_loss(adapter);
    change_json(path_in(adapter, "adapter_config.json"), "lora_alpha", "8");
    change_json(path_in(adapter, "adapter_config.json"), "lora_dropout", "0.5");
    model network = open_model(adapter.text, "dropout=0");
    assert_fails(model_use_lora(&network, 4, &error), TRAINRT_INVALID, "an adapter of rank 2");
    trainrt_trainer *trainer = trainer_of(&network);
    float loss = evaluate(trainer);
    assert_true(fabsf(loss - unscaled_loss) > 1e-3);
    assert_true(fabsf(stored_loss(export_of(&network, trainer, (model_export_options){.merges_lora = true})) -
                      loss) < 1e-5);
    assert_true((float)train(trainer, 1) == loss);
    trainrt_trainer_destroy(trainer);
    model_close(&network);
}

static void every_file_of_a_tokenizer_or_a_processor_is_carried_along(void **state)
{
    (void)state;
    static const char *const names[] = {"tokenizer.json",
                                        "tokenizer.4.0.0.json",
                                        "tokenizer.model.v3",
                                        "tekken.json",
                                        "added_tokens.json",
                                        "chat_template.json",
                                        "additional_chat_templates/tool_use.jinja",
                                        "processor_config.json",
                                        "generation_config.json"};
    enum { OF_TOKENIZER = 7 };
    test_path source = saved_model("gpt2", TINY_LANGUAGE_MODEL);
    make_folder(source, "additional_chat_templates");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        write_json(path_in(source, names[i]), "{}");
    }
    test_path other = new_folder();
    write_json(path_in(other, "vocab.txt"), "");
    model network = open_model(source.text, "");
    trainrt_trainer *trainer = trainer_of(&network);
    test_path own = export_of(&network, trainer, (model_export_options){0});
    test_path mixed = export_of(&network, trainer, (model_export_options){.tokenizer_folder = other.text});
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        require(folder_has(own.text, names[i]), "%s is missing", names[i]);
        assert_int_equal(folder_has(mixed.text, names[i]), i >= OF_TOKENIZER);
    }
    assert_true(folder_has(mixed.text, "vocab.txt"));
    trainrt_trainer_destroy(trainer);
    model_close(&network);
}

static int64_t cached_bytes(test_path path)
{
    int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    size_t bytes = (size_t)lseek(descriptor, 0, SEEK_END);
    int64_t page_bytes = sysconf(_SC_PAGESIZE);
    int64_t pages = size_divide_up((int64_t)bytes, page_bytes);
    unsigned char *is_cached = NEW_ARRAY(unsigned char, pages);
    void *mapped = mmap(NULL, bytes, PROT_READ, MAP_SHARED, descriptor, 0);
    require(is_cached && mapped != MAP_FAILED && mincore(mapped, bytes, is_cached) == 0, "cannot map %s",
            path.text);
    int64_t cached = 0;
    for (int64_t i = 0; i < pages; i++) {
        cached += (is_cached[i] & 1) * page_bytes;
    }
    munmap(mapped, bytes);
    memory_free(is_cached);
    close(descriptor);
    return cached;
}

static void weights_leave_the_page_cache(void **state)
{
    (void)state;
    test_path probe = scratch_text("probe", "some file systems never give a page up");
    int descriptor = open(probe.text, O_RDONLY | O_CLOEXEC);
    assert_int_equal(fsync(descriptor) + posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED), 0);
    close(descriptor);
    if (cached_bytes(probe) > 0) {
        skip();
    }
    model network = open_model("llama-7b", "layers=1 width=64 heads=1 vocab=20000 context=8");
    assert_ok(model_use_lora(&network, 1, &error));
    trainrt_trainer *trainer = trainer_of(&network);
    test_path folder = export_of(&network, trainer, (model_export_options){0});
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    test_path weights = path_in(folder, "model.safetensors"); /* 10 MB */
    assert_true(cached_bytes(weights) < MIB);
    network = open_model(folder.text, "");
    uint64_t hash;
    assert_ok(model_weights_hash(&network, &hash, &error));
    assert_true(cached_bytes(weights) < MIB);
    model_close(&network);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_cover_and_transpose_every_form),
        cmocka_unit_test(large_exports_are_sharded_with_their_companions),
        cmocka_unit_test(wide_weights_are_merged_and_transposed_by_blocks),
        cmocka_unit_test(adapters_open_again_and_equal_their_merge),
        cmocka_unit_test(an_adapter_has_its_own_scale_and_dropout),
        cmocka_unit_test(every_file_of_a_tokenizer_or_a_processor_is_carried_along),
        cmocka_unit_test(weights_leave_the_page_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
