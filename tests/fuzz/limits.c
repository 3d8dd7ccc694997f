/* Files past each limit of docs/formats.md are refused by its name, and without much memory. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/size.h"
#include "base/text.h"
#include "models/models.h"
#include "tests/data/files.h"
#include "trainrt_study.h"

/* Beyond what the process has. A sanitizer needs terabytes of addresses, so it gets no cap. */
#define CAP_BYTES (160 * MIB)
#define PIECE_BYTES MIB

typedef trainrt_status reader(const char *path, trainrt_error *error);

static trainrt_status read_trace(const char *path, trainrt_error *error)
{
    return trainrt_trace_load(path, &(trainrt_trace *){NULL}, error);
}

static trainrt_status read_plan(const char *path, trainrt_error *error)
{
    trainrt_trace *trace;
    TRY(trainrt_trace_load(scratch_path("empty.json").text, &trace, error));
    return trainrt_plan_load(trace, path, &(trainrt_plan *){NULL}, error);
}

static trainrt_status read_machine(const char *path, trainrt_error *error)
{
    return trainrt_machine_load(path, &(trainrt_machine *){NULL}, error);
}

/* These take the folder that the file lies in. */
static test_path folder_of(const char *path)
{
    test_path folder = {""};
    text_append(folder.text, sizeof folder.text, "%.*s", (int)(strrchr(path, '/') - path), path);
    return folder;
}

static trainrt_status read_model(const char *path, trainrt_error *error)
{
    test_path folder = folder_of(path);
    model network;
    TRY(model_open(strstr(path, "alone") ? path : folder.text, NULL, NULL, &network, error));
    return model_build(&network, 1, 1, &(trainrt_graph *){NULL}, error);
}

static trainrt_status read_data(dataset_options options, trainrt_error *error)
{
    return dataset_create(&options, &(dataset *){NULL}, error);
}

static trainrt_status read_images(const char *path, trainrt_error *error)
{
    test_path folder = folder_of(path);
    dataset_options options = options_for_images(folder.text);
    options.preprocessor_folder = folder.text;
    return read_data(options, error);
}

static trainrt_status read_tokenizer(const char *path, trainrt_error *error)
{
    test_path folder = folder_of(path);
    test_path data = scratch_path("chat.jsonl");
    return read_data(options_for_tokenizer(data.text, folder.text, 4), error);
}

static trainrt_status read_text(const char *path, trainrt_error *error)
{
    return read_data(options_for_text(path, 4), error);
}

static void cap_memory(void)
{
#ifndef IS_SANITIZED
    byte_list sizes = read_whole_file("/proc/self/statm");
    rlim_t bytes = (rlim_t)(strtol(sizes.items, NULL, 10) * sysconf(_SC_PAGESIZE) + CAP_BYTES);
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}), 0);
    memory_free(sizes.items);
#endif
}

static void assert_limit(reader *read, test_path path, const char *words)
{
    trainrt_error *error =
        mmap(NULL, sizeof *error, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(error != MAP_FAILED, "out of memory");
    pid_t child = fork();
    if (child == 0) {
        cap_memory();
        _exit((int)read(path.text, error));
    }
    int ending;
    assert_int_equal(waitpid(child, &ending, 0), child);
    require(WIFEXITED(ending) && WEXITSTATUS(ending) == TRAINRT_INVALID, "%s ends with %#x: %s", path.text,
            (unsigned)ending, error->message);
    assert_contains(error->message, words);
    munmap(error, sizeof *error);
}

/* A file is its head and `count` items, in which # is the item's number. ` is a double quote. */
typedef struct {
    reader *read;
    const char *name;
    const char *head;
    const char *item;
    int64_t count;
    const char *tail;
    const char *words;
} long_file;

static void append(byte_list *text, const char *pattern, int64_t number)
{
    enum { LONGEST_NUMBER = 24 };
    for (const char *letter = pattern; *letter; letter++) {
        require(text->count + LONGEST_NUMBER < text->capacity ||
                    RESERVE(text->items, text->capacity, text->count + 2 * LONGEST_NUMBER),
                "out of memory");
        if (*letter == '#') {
            text->count += snprintf(text->items + text->count, LONGEST_NUMBER, "%" PRId64, number);
        } else {
            text->items[text->count++] = (char)(*letter == '`' ? '"' : *letter);
        }
    }
}

/* Gzip files may be joined, so a piece is packed only once. */
static void write_packed(FILE *file, text_span text, int64_t repeats)
{
    byte_list packed = read_whole_file(scratch_file("piece.gz", text.start, (size_t)text.bytes).text);
    for (int64_t i = 0; i < repeats; i++) {
        assert_int_equal(fwrite(packed.items, 1, (size_t)packed.count, file), packed.count);
    }
    memory_free(packed.items);
}

/* It is gzipped, whatever its name. Items without a number come in whole pieces, so there may be more. */
static test_path write_long(const long_file *sample)
{
    test_path path = make_folders(sample->name);
    FILE *file = fopen(path.text, "wbe");
    require(file, "cannot write %s", path.text);
    int64_t piece_count = strchr(sample->item, '#')
                              ? sample->count
                              : size_min(sample->count, PIECE_BYTES / (int64_t)strlen(sample->item));
    const char *const parts[] = {sample->head, sample->item, sample->tail};
    for (size_t part = 0; part < COUNT_OF(parts); part++) {
        byte_list text = {0};
        for (int64_t i = 0; i < (part == 1 ? piece_count : 1); i++) {
            append(&text, parts[part], i);
        }
        write_packed(file, span_of_list(&text), part == 1 ? size_divide_up(sample->count, piece_count) : 1);
        memory_free(text.items);
    }
    fclose(file);
    return path;
}

static void assert_limits(const long_file *samples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        test_path path = write_long(&samples[i]);
        assert_limit(samples[i].read, path, samples[i].words);
        assert_int_equal(remove(path.text), 0);
    }
}

/* The rest is a hole. */
static test_path write_sparse(const char *name, const void *head, size_t head_bytes, int64_t bytes)
{
    make_folders(name);
    test_path path = scratch_file(name, head, head_bytes);
    assert_int_equal(truncate(path.text, bytes), 0);
    return path;
}

#define TRACE "{`format`: `trainrt-trace`, `version`: 1, "
#define PLAN "{`format`: `trainrt-plan`, `version`: 1, `budget`: 0, "

static void traces_plans_and_machines(void **state)
{
    (void)state;
    static const long_file samples[] = {
        {read_trace, "t", TRACE, " ", 257 * MIB, "", "the limit of 256 MiB of JSON"},
        {read_trace, "t", TRACE "`ops`: [{`reads`: [", "{},", GIB, "", "longer than the limit of 1 MiB"},
        {read_trace, "t", TRACE "`name`: `", "\xc3\xa9", GIB, "", "longer than the limit of 1 MiB"},
        {read_trace, "t", TRACE "`link`: ", "[", GIB, "", "deeper than the limit of 2048 levels"},
        {read_trace, "t", TRACE, "`#`: {},", 100000, "", "outside the lists are longer than the limit"},
        {read_plan, "p", PLAN "`decisions`: [", "0,", GIB, "", "the limit of 8388608 records"},
        {read_plan, "p", PLAN "`steps`: [{`at`: [", "0,", GIB, "", "longer than the limit of 1 MiB"},
        {read_machine, "m", "{`timings`: [", "{`flops`: 1, `bytes`: 1, `seconds`: 1},", GIB, "",
         "at most 65536 timings"},
    };
    scratch_json("empty.json", TRACE "`tensors`: [], `ops`: []}");
    assert_limits(samples, COUNT_OF(samples));
}

#define LLAMA "{`model_type`: `llama`, "
#define INDEX "model/model.safetensors.index.json"

static void models(void **state)
{
    (void)state;
    static const long_file samples[] = {
        {read_model, "alone", LLAMA, " ", GIB, "", "the limit for a model's JSON files is 8 MiB"},
        {read_model, "alone", LLAMA "`a`: [", "{},", 2 * MIB, "0]}", "300000 lists or objects"},
        {read_model, "alone", LLAMA "`a`: [", "``,", 2 * MIB, "0]}", "600000 values"},
        {read_model, "alone", LLAMA "`a`: ", "[", 3000, "", "deeper than the limit of 2048 levels"},
        {read_model, "alone", LLAMA "`num_hidden_layers`: 1", "0", 9, "}", "from 1 to 4096"},
        {read_model, "alone", LLAMA "`hidden_size`: 1", "0", 9, "}", "from 1 to 1048576"},
        {read_model, "alone", LLAMA "`vocab_size`: 1", "0", 12, "}", "from 1 to 1073741824"},
        {read_model, "alone", LLAMA "`max_position_embeddings`: 1", "0", 9, "}", "from 1 to 16777216"},
        {read_model, "alone", LLAMA "`hidden_size`: 1048576", " ", 1, "}", "the limit is 4.4e+12"},
        {read_model, "model/adapter_config.json", "{`r`: 1", "0", 9, "}", "from 1 to 1024"},
        {read_model, INDEX, "{`weight_map`: {", "`#`: `#`, ", 4097, "``: ``}}", "more than 4096 shards"},
    };
    scratch_json("model/config.json", LLAMA "`num_hidden_layers`: 1}");
    test_path shard = scratch_file("model/shard", BYTES_OF("\2\0\0\0\0\0\0\0{}"));
    for (int i = 0; i < 4096; i++) {
        char name[32];
        snprintf(name, sizeof name, "model/%d", i);
        assert_int_equal(link(shard.text, scratch_path(name).text), 0);
    }
    assert_limits(samples, COUNT_OF(samples));
    const int64_t header_bytes = 4096 * GIB;
    assert_limit(read_model, write_sparse("model/model.safetensors", &header_bytes, sizeof header_bytes, GIB),
                 "claims a header of 4398046511104 bytes, and the limit is 8 MiB");
}

/* A header cannot list so many, so each of two shards has half of them. */
static void a_model_of_too_many_tensors(void **state)
{
    (void)state;
    byte_list index = {0};
    append(&index, "{`weight_map`: {", 0);
    for (int shard = 0; shard < 2; shard++) {
        byte_list file = {0};
        append(&file, "12345678{", 0);
        for (int64_t i = shard; i <= 100000; i += 2) {
            append(&file, "`#`:{`dtype`:`U8`,`shape`:[0],`data_offsets`:[0,0]},", i);
            append(&index, shard ? "`#`:`odd`," : "`#`:`even`,", i);
        }
        append(&file, "`__metadata__`:{}}", 0);
        const int64_t header_bytes = file.count - (int64_t)sizeof header_bytes;
        memcpy(file.items, &header_bytes, sizeof header_bytes);
        make_folders("many/");
        scratch_file(shard ? "many/odd" : "many/even", file.items, (size_t)file.count);
        memory_free(file.items);
    }
    append(&index, "``:``}}", 0);
    scratch_text("many/model.safetensors.index.json", index.items);
    memory_free(index.items);
    assert_limit(read_model, scratch_json("many/config.json", LLAMA "`a`: 1}"), "at most 100000 tensors");
}

static void text_and_records(void **state)
{
    (void)state;
    static const long_file samples[] = {
        {read_text, "bomb.txt", "", "x", 100 * MIB, "", "more than 300 times its size"},
        {read_text, "long.jsonl", "{`text`: `", "x", 9 * MIB, "`}", "long.jsonl:1: the JSON value"},
        {read_text, "wide.jsonl", "{`input_ids`: [", "1,", MIB, "1]}", "400000 values"},
        {read_text, "many.jsonl", "{`a`: [", "{},", 50000, "1]}", "50000 lists or objects"},
        {read_text, "long.csv", "text\n`", "x", 9 * MIB, "`",
         "long.csv:2: the row is longer than the limit of 8 MiB"},
        {read_text, "wide.csv", "text\n", "x,", MIB, "", "the limit of 16,384 cells"},
        {read_text, "deep.jsonl", "{`a`: ", "[", 3000, "", "deeper than the limit of 2048 levels"},
    };
    assert_limits(samples, COUNT_OF(samples));
}

#define TOKENIZER "words/tokenizer.json"
#define MODEL "`model`: {`type`: `BPE`, `vocab`: {`a`: 0, `aa`: 1, `<|im_end|>`: 2}, `merges`: []}}"
#define SPLIT(regex)                                                                                         \
    "{`pre_tokenizer`: {`type`: `Split`, `behavior`: `Isolated`, `pattern`: {`Regex`: `" regex
#define GROW "{`type`: `Replace`, `pattern`: {`String`: `a`}, `content`: `aaaaaaaaaaaaaaa`},"
#define NORMALIZERS "{`normalizer`: {`type`: `Sequence`, `normalizers`: ["

static void tokenizers(void **state)
{
    (void)state;
    static const long_file samples[] = {
        {read_tokenizer, TOKENIZER, "{`model`: {`vocab`: {", "`#`:0,", 600001, "", "the limit of 600000"},
        {read_tokenizer, TOKENIZER, "{`model`: {`vocab`: {`a`: 0, `aa`: 1}, `merges`: [", "`a a`,", MIB, "",
         "more merges than the limit of 600000"},
        {read_tokenizer, TOKENIZER, "{`added_tokens`: [{`id`: 3, `content`: `", "b", 1025, "`}]," MODEL,
         "the limit of 1024 bytes"},
        {read_tokenizer, TOKENIZER, NORMALIZERS, GROW, 15, "{`type`: `NFC`}]}," MODEL,
         "the limit of 16 times"},
        {read_tokenizer, TOKENIZER, NORMALIZERS, GROW, 16, "{`type`: `NFC`}]}," MODEL, "more than 16 steps"},
        /* The second stays under PCRE2's own limit, but at each place in the text. */
        {read_tokenizer, TOKENIZER, SPLIT(""), "(a|aa)+", 1, "[bc]`}}," MODEL, "1024 steps for each byte"},
        {read_tokenizer, TOKENIZER, SPLIT(""), "(a|a)", 16, "[bc]`}}," MODEL, "1024 steps for each byte"},
        {read_tokenizer, TOKENIZER, SPLIT(""), "(a|a)?", 40, "[bc]`}}," MODEL, "1024 steps for each byte"},
        {read_tokenizer, TOKENIZER, SPLIT(""), "a?", 40, "[bc]`}}," MODEL, "1024 steps for each byte"},
        {read_tokenizer, TOKENIZER, SPLIT(""), "\\\\C", 1, "`}}," MODEL, "cannot be compiled"},
    };
    write_long(&(long_file){.name = "chat.jsonl", "{`text`: `", "a", 20000, "`}"});
    assert_limits(samples, COUNT_OF(samples));
    assert_limit(read_tokenizer, write_sparse(TOKENIZER, "{", 1, GIB), "larger than the limit of 64 MiB");
    scratch_json(TOKENIZER, "{" MODEL);
    scratch_json("chat.jsonl", "{`messages`: [{}]}");
    const long_file template = {
        read_tokenizer,   "words/chat_template.jinja", "", "<|im_start|>system{", MIB, "<|im_end|>",
        "of 256 KiB each"};
    assert_limits(&template, 1);
}

static void write_array(const char *name, const char *shape, int64_t bytes)
{
    char fields[100] = "";
    text_append(fields, sizeof fields, "'descr': '|u1', 'fortran_order': False, 'shape': (%s)", shape);
    test_path path = write_npy(name, 1, fields, "", 0);
    assert_int_equal(truncate(path.text, 128 + bytes), 0);
}

static void arrays(void **state)
{
    (void)state;
    write_idx_folder("idx", (idx_sample){.training_images = 1});
    const long_file bomb = {read_images, "idx/train-images-idx3-ubyte", "", "x", 100 * MIB, "", "300 times"};
    assert_limits(&bomb, 1);
    test_path images = scratch_path("npy/x.npy");
    write_array("npy/y.npy", "1,", 1);
    write_array("npy/x.npy", "1, 32768, 32768", GIB);
    assert_limit(read_images, images, "has samples of 1 GiB, and the limit is 16 MiB");
    write_sparse("npy/x.npy", BYTES_OF("\x93NUMPY\2\0\xff\xff\xff\x0f"), GIB);
    assert_limit(read_images, images, "longer than 10000 bytes");
    write_array("npy/x.npy", "1, 65501, 1", 65501);
    assert_limit(read_images, scratch_json("npy/preprocessor_config.json", "{`size`: 8}"),
                 "for a side is 65500");
    assert_limit(read_images, scratch_json("npy/preprocessor_config.json", "{`size`: 1e9}"),
                 "4194304 pixels");
    write_npy("npy/y.npy", 1, "'descr': '<i4', 'fortran_order': False, 'shape': (1,)", &(int32_t){1000000},
              4);
    assert_limit(read_images, images, "below 1000000");
}

/* Headers alone: of 61,440 pixels a side, and of 8,192 in a progressive file. */
static void image_files(void **state)
{
    (void)state;
    test_path within = make_folders("photos/a/");
    within.text[strlen(within.text) - 1] = '\0';
    scratch_file(
        "photos/a/image",
        BYTES_OF("\xff\xd8\xff\xc0\0\x0b\x08\xf0\0\xf0\0\1\1\x11\0\xff\xda\0\x08\1\1\0\0\x3f\0\xff\xd9"));
    assert_limit(read_images, within, "were skipped: they are beyond the limits of 134 million pixels");
    scratch_file(
        "photos/a/image",
        BYTES_OF("\xff\xd8\xff\xc2\0\x0b\x08\x20\0\x20\0\1\1\x11\0\xff\xda\0\x08\1\1\0\0\0\0\xff\xd9"));
    assert_limit(read_images, within, "40 MiB if progressive");
    static const unsigned char column[65501];
    write_image("photos/a/image", (image_sample){sizeof column, 1, 1, .levels = column});
    assert_limit(read_images, within, "65,500 a side");
    assert_int_equal(symlink(".", scratch_path("photos/a/circle").text), 0);
    assert_limit(read_images, within, "more than 8 folders deep");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(traces_plans_and_machines),
        cmocka_unit_test(models),
        cmocka_unit_test(a_model_of_too_many_tensors),
        cmocka_unit_test(text_and_records),
        cmocka_unit_test(tokenizers),
        cmocka_unit_test(arrays),
        cmocka_unit_test(image_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
