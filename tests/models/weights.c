/* Tests of reading safetensors, on files of a tiny GPT-2 that are written here byte by byte. */
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "tests/models/support.h"

#define CONFIG                                                                                               \
    "{'model_type': 'gpt2', 'vocab_size': 5, 'n_positions': 8, 'n_embd': 2, 'n_head': 1, 'n_layer': 1"

typedef struct {
    const char *name;
    const char *shape;
    int count;
} entry;

static const entry gpt2[] = {
    {"wte.weight", "5,2", 10},
    {"wpe.weight", "8,2", 16},
    {"h.0.ln_1.weight", "2", 2},
    {"h.0.ln_1.bias", "2", 2},
    {"h.0.attn.c_attn.weight", "2,6", 12},
    {"h.0.attn.c_attn.bias", "6", 6},
    {"h.0.attn.c_proj.weight", "2,2", 4},
    {"h.0.attn.c_proj.bias", "2", 2},
    {"h.0.ln_2.weight", "2", 2},
    {"h.0.ln_2.bias", "2", 2},
    {"h.0.mlp.c_fc.weight", "2,8", 16},
    {"h.0.mlp.c_fc.bias", "8", 8},
    {"h.0.mlp.c_proj.weight", "8,2", 16},
    {"h.0.mlp.c_proj.bias", "2", 2},
    {"ln_f.weight", "2", 2},
    {"ln_f.bias", "2", 2},
};

typedef struct {
    char header[4096];
    unsigned char data[1024];
    size_t data_bytes;
} draft;

/* Element i is `first` + i / 16, with `first` 1 or -1 and the sign of that. */
static void add(draft *file, const char *prefix, entry tensor, const char *dtype, int first)
{
    size_t begin = file->data_bytes;
    for (uint32_t i = 0; i < (uint32_t)tensor.count; i++) {
        uint32_t sign = first < 0;
        uint32_t f32 = sign << 31 | 0x3f800000U | i << 19;
        uint32_t bits = text_equal(dtype, "F16")    ? sign << 15 | 0x3c00U | i << 6
                        : text_equal(dtype, "BF16") ? f32 >> 16
                                                    : f32;
        size_t bytes = text_ends_with(dtype, "32") ? 4 : text_ends_with(dtype, "16") ? 2 : 1;
        memcpy(file->data + file->data_bytes, &bits, bytes);
        file->data_bytes += bytes;
    }
    text_append(file->header, sizeof file->header,
                ",\"%s%s\":{\"dtype\":\"%s\",\"shape\":[%s],\"data_offsets\":[%zu,%zu]}", prefix, tensor.name,
                dtype, tensor.shape, begin, file->data_bytes);
}

static draft part_of_gpt2(size_t first, size_t end, const char *prefix, const char *dtype)
{
    draft file = {.data_bytes = 0};
    /* One byte, so that nothing after it is aligned. */
    add(&file, prefix, (entry){"h.0.attn.bias", "1,1,1,1", 1}, "BOOL", 1);
    for (size_t i = first; i < end; i++) {
        add(&file, prefix, gpt2[i], dtype, 1);
    }
    return file;
}

static draft whole_gpt2(void)
{
    return part_of_gpt2(0, COUNT_OF(gpt2), "", "F32");
}

static void write_draft(test_path path, const draft *file)
{
    char bytes[8192] = {0};
    uint64_t length;
    text_append(bytes + sizeof length, sizeof bytes - sizeof length,
                "{\"__metadata__\":{\"format\":\"pt\"}%s}", file->header);
    length = strlen(bytes + sizeof length);
    memcpy(bytes, &length, sizeof length);
    memcpy(bytes + sizeof length + length, file->data, file->data_bytes);
    write_file(path, bytes, sizeof length + length + file->data_bytes);
}

static test_path folder_with(const char *config, const draft *file)
{
    test_path folder = new_folder();
    write_json(path_in(folder, "config.json"), config);
    if (file) {
        write_draft(path_in(folder, "model.safetensors"), file);
    }
    return folder;
}

static void assert_loads(test_path folder, const char *name, int64_t index, float expected)
{
    model network = open_model(folder.text, "");
    trainrt_trainer *trainer = trainer_of(&network);
    assert_true(element_of(trainer, name, index) == expected);
    assert_true(element_of(trainer, "h.0.attn.c_attn.bias", 5) == 1 + 5 / 16.0F);
    for (int output = 0; output < 6; output++) {
        for (int input = 0; input < 2; input++) {
            assert_true(element_of(trainer, "h.0.attn.c_attn.weight", output * 2 + input) ==
                        1 + (float)(input * 6 + output) / 16);
        }
    }
    trainrt_trainer_destroy(trainer);
    model_close(&network);
}

static void assert_refused(test_path folder, const char *words)
{
    model network;
    trainrt_graph *graph;
    trainrt_error error = {0};
    if (model_open(folder.text, NULL, NULL, &network, &error) == TRAINRT_OK) {
        model_build(&network, BATCH, SEQUENCE, &graph, &error);
    }
    assert_int_equal(error.status, TRAINRT_INVALID);
    assert_contains(error.message, words);
    model_close(&network);
}

static void every_float_loads_unaligned_with_or_without_a_prefix(void **state)
{
    (void)state;
    static const char *const dtypes[] = {"F32", "F16", "BF16"};
    for (size_t i = 0; i < 2 * COUNT_OF(dtypes); i++) {
        const char *prefix = i % 2 ? "transformer." : "";
        draft file = part_of_gpt2(0, COUNT_OF(gpt2), prefix, dtypes[i / 2]);
        add(&file, prefix, (entry){"h.0.attn.masked_bias", "", 1}, "F32", 1);
        assert_loads(folder_with(CONFIG "}", &file), "wte.weight", 9, 1 + 9 / 16.0F);
        assert_string_equal(logged(), "");
    }
}

static void half_floats_keep_their_special_values(void **state)
{
    (void)state;
    const uint16_t halves[] = {0x0001, 0x83ff, 0x7bff, 0xfc00, 0x7e00};
    float values[COUNT_OF(halves)];
    memcpy(values, halves, sizeof halves);
    dtype_find_safetensors("F16")->to_f32(values, values, COUNT_OF(halves));
    assert_true(values[0] == 0x1p-24F && values[1] == -0x3ffp-24F && values[2] == 65504);
    assert_true(values[3] == -INFINITY && isnan(values[4]));

    float ties[] = {1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1p-8F + 0x1p-20F, NAN};
    dtype_of(TRAINRT_BF16)->from_f32(ties, ties, COUNT_OF(ties));
    dtype_find_safetensors("BF16")->to_f32(ties, ties, COUNT_OF(ties));
    assert_true(ties[0] == 1 && ties[1] == 1 + 0x4p-8F && ties[2] == 1 + 0x2p-8F && isnan(ties[3]));
}

static void a_head_is_tied_unless_the_configuration_or_its_values_differ(void **state)
{
    (void)state;
    const entry head = {"lm_head.weight", "5,2", 10};
    draft file = whole_gpt2();
    assert_refused(folder_with(CONFIG ", 'tie_word_embeddings': false}", &file), "lack lm_head.weight");
    add(&file, "", head, "BF16", 1);
    model network = open_model(folder_with(CONFIG "}", &file).text, "");
    assert_false(network.settings.has_own_head);
    model_close(&network);

    file = whole_gpt2();
    add(&file, "", head, "F32", -1);
    test_path folder = folder_with(CONFIG "}", &file);
    assert_loads(folder, "wte.weight", 0, 1);
    assert_loads(folder, "lm_head.weight", 0, -1);
    assert_contains(logged(), "the stored lm_head.weight differs");
    json_t *config = read_json(path_in(saved_model(folder.text, ""), "config.json"));
    assert_json(config, "tie_word_embeddings", "false");
    json_decref(config);
    assert_loads(folder_with(CONFIG ", 'tie_word_embeddings': false}", &file), "lm_head.weight", 0, -1);
    file = part_of_gpt2(1, COUNT_OF(gpt2), "", "F32");
    add(&file, "", head, "F32", -1);
    assert_loads(folder_with(CONFIG "}", &file), "wte.weight", 0, -1);
}

static void tensors_without_a_place_are_reported(void **state)
{
    (void)state;
    draft file = whole_gpt2();
    add(&file, "", (entry){"h.1.ln_1.weight", "2", 2}, "F32", 1);
    add(&file, "", (entry){"nothing", "0,3", 0}, "F32", 1);
    assert_loads(folder_with(CONFIG "}", &file), "wte.weight", 0, 1);
    assert_contains(logged(), "no place for 2 of its tensors, such as h.1.ln_1.weight");
}

static void write_index(test_path folder, const char *first_shard)
{
    char index[2048] = "";
    for (size_t i = 0; i < COUNT_OF(gpt2); i++) {
        text_append(index, sizeof index, "%s'%s': '%s'", i == 0 ? "{'weight_map': {" : ", ", gpt2[i].name,
                    i < 4 ? first_shard : "b.safetensors");
    }
    text_append(index, sizeof index, "}}");
    write_json(path_in(folder, "model.safetensors.index.json"), index);
}

static void only_the_shards_of_the_index_count(void **state)
{
    (void)state;
    test_path folder = folder_with(CONFIG "}", NULL);
    draft first = part_of_gpt2(0, 4, "", "F32");
    draft second = part_of_gpt2(4, COUNT_OF(gpt2), "", "BF16");
    add(&second, "", gpt2[1], "F32", -1);
    write_draft(path_in(folder, "a.safetensors"), &first);
    write_draft(path_in(folder, "b.safetensors"), &second);
    write_json(path_in(folder, "consolidated.safetensors"), "not read");
    write_index(folder, "a.safetensors");
    assert_loads(folder, "wpe.weight", 0, 1);

    /* In the hub's cache, each shard is a link that leads out of the folder. */
    assert_int_equal(rename(path_in(folder, "a.safetensors").text, scratch_path("blob").text), 0);
    assert_int_equal(symlink("../blob", path_in(folder, "a.safetensors").text), 0);
    assert_loads(folder, "wpe.weight", 0, 1);

    static const char *const cases[][2] = {
        {"../a.safetensors", "must be a file in the same folder"},
        {"/a.safetensors", "must be a file in the same folder"},
        {"..", "is not a regular file"},
        {"c.safetensors", "c.safetensors: No such file"},
        {"b.safetensors", "puts wte.weight in b.safetensors, which lacks it"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_index(folder, cases[i][0]);
        assert_refused(folder, cases[i][1]);
    }
}

/* Nearly all of the file is a hole, with one tensor after it. */
static void a_shard_of_fifty_gibibytes_is_read_only_where_it_is_needed(void **state)
{
    (void)state;
    const int64_t begin = 50 * GIB;
    const float table[10] = {[9] = 7};
    draft file = part_of_gpt2(1, COUNT_OF(gpt2), "", "F32");
    text_append(file.header, sizeof file.header,
                ",\"wte.weight\":{\"dtype\":\"F32\",\"shape\":[5,2],\"data_offsets\":[%" PRId64 ",%" PRId64
                "]}",
                begin, begin + (int64_t)sizeof table);
    test_path folder = folder_with(CONFIG "}", &file);
    int descriptor = open(path_in(folder, "model.safetensors").text, O_WRONLY | O_CLOEXEC);
    int64_t data_offset = lseek(descriptor, 0, SEEK_END) - (int64_t)file.data_bytes;
    assert_int_equal(file_write_at(descriptor, table, sizeof table, data_offset + begin), 0);
    close(descriptor);
    assert_loads(folder, "wte.weight", 9, 7);
}

static void bad_entries_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\"F32\",\"shape\":[2,5],\"data_offsets\":[0,40]",
         "wte.weight is 2 x 5, but the configuration calls for 5 x 2"},
        {"\"I32\",\"shape\":[5,2],\"data_offsets\":[0,40]", "wte.weight is I32; weights must be"},
        {"\"F4\",\"shape\":[5,2],\"data_offsets\":[0,5]", "\"dtype\" is F4"},
        {"\"F32\",\"shape\":[5,2],\"data_offsets\":[0,39]", "do not span the 40 bytes"},
        {"\"F32\",\"shape\":[5,2],\"data_offsets\":[-4,36]", "do not span"},
        {"\"F32\",\"shape\":[5,-2],\"data_offsets\":[0,40]", "negative"},
        {"\"F32\",\"shape\":[4611686018427387904,4],\"data_offsets\":[0,0]", "too large"},
        {"\"F32\",\"shape\":[1000000000000],\"data_offsets\":[0,4000000000000]", "which is cut off"},
        {"\"F32\",\"shape\":[5,2],\"data_offsets\":[0,40]},\"wte.weight\":{", "duplicate object key"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        draft file = part_of_gpt2(1, COUNT_OF(gpt2), "", "F32");
        text_append(file.header, sizeof file.header, ",\"wte.weight\":{\"dtype\":%s}", cases[i][0]);
        assert_refused(folder_with(CONFIG "}", &file), cases[i][1]);
    }
}

static void other_files_in_place_of_weights_get_their_cure(void **state)
{
    (void)state;
    assert_refused(new_folder(), "has no config.json");
    test_path folder = folder_with(CONFIG "}", NULL);
    assert_refused(folder, "to start without weights, name its config.json");
    write_json(path_in(folder, "pytorch_model.bin"), "");
    assert_refused(folder, "call save_pretrained");
    static const char *const cases[][2] = {
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
        {"PK\x03\x04 and so on", "zip archive"},
        {"<!DOCTYPE html>", "the limit is 8 MiB"},
        {"", "cut off"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_json(path_in(folder, "model.safetensors"), cases[i][0]);
        assert_refused(folder, cases[i][1]);
    }
    assert_refused(path_in(folder, "model.safetensors"), "name its folder");
}

static void other_formats_are_named(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"tiny-q4.gguf", "GGUF\x03", "is a GGUF file"},
        {"step-5.ckpt", "TRTCKPT\n", "is a checkpoint"},
        {"weights.pt", "PK\x03\x04", "as torch.save writes"},
        {"model.onnx", "\x08\x07", "is an ONNX file"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_path folder = new_folder();
        write_json(path_in(folder, cases[i][0]), cases[i][1]);
        assert_refused(path_in(folder, cases[i][0]), cases[i][2]);
        assert_refused(folder, cases[i][2]);
    }
    assert_refused(scratch_text("sha256-1234", "GGUF\x03"), "is a GGUF file");
    test_path run = new_folder();
    write_json(path_in(make_folder(run, "checkpoints"), "step-5.ckpt"), "");
    assert_refused(run, "has a run's checkpoints but no exported model");
}

/* Gives every tensor of the head another name of the same length. */
static void remove_head(test_path weights)
{
    char header[8192];
    int descriptor = open(weights.text, O_RDWR | O_CLOEXEC);
    assert_int_equal(file_read_at(descriptor, header, sizeof header, 0), 0);
    for (char *name; (name = memmem(header, sizeof header, "\"cls.", strlen("\"cls.")));) {
        name[1] = 'x';
    }
    assert_int_equal(file_write_at(descriptor, header, sizeof header, 0), 0);
    close(descriptor);
}

static void a_bare_encoder_is_named(void **state)
{
    (void)state;
    test_path folder = saved_model("bert-base", TINY_LANGUAGE_MODEL);
    change_json(path_in(folder, "config.json"), "architectures", "['BertModel']");
    remove_head(path_in(folder, "model.safetensors"));
    assert_refused(folder, "those of a bare encoder, with no head that predicts tokens");
}

static void a_file_that_shrinks_after_it_was_opened_is_an_error(void **state)
{
    (void)state;
    draft file = whole_gpt2();
    test_path folder = folder_with(CONFIG "}", &file);
    test_path weights = path_in(folder, "model.safetensors");
    model network = open_model(folder.text, "");
    trainrt_trainer *trainer = trainer_on(&network, "ref");
    assert_int_equal(truncate(weights.text, 100), 0);
    assert_fails(model_load(&network, trainer, &error), TRAINRT_IO_ERROR, "has become shorter");
    trainrt_trainer_destroy(trainer);
    model_close(&network);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_float_loads_unaligned_with_or_without_a_prefix),
        cmocka_unit_test(half_floats_keep_their_special_values),
        cmocka_unit_test(a_head_is_tied_unless_the_configuration_or_its_values_differ),
        cmocka_unit_test(tensors_without_a_place_are_reported),
        cmocka_unit_test(only_the_shards_of_the_index_count),
        cmocka_unit_test(a_shard_of_fifty_gibibytes_is_read_only_where_it_is_needed),
        cmocka_unit_test(bad_entries_are_refused),
        cmocka_unit_test(other_files_in_place_of_weights_get_their_cure),
        cmocka_unit_test(other_formats_are_named),
        cmocka_unit_test(a_bare_encoder_is_named),
        cmocka_unit_test(a_file_that_shrinks_after_it_was_opened_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
