/* Tests of data in several files: folders, and several paths. */
#include <unistd.h>

#include "tests/data/shown.h"

#define PAIR(letter) "{`prompt`: `q`, `completion`: `" letter "`}\n"
#define SHOWN(letter) "q«" letter "</s>»|"

static int64_t count_test_samples(dataset_options options)
{
    dataset *data = open_data(options);
    int64_t count = dataset_describe(data)->samples[DATA_TEST];
    dataset_destroy(data);
    return count;
}

static dataset_options followed_by(dataset_options options, const char *const *path)
{
    options.further_paths = path;
    options.further_path_count = 1;
    return options;
}

static void several_paths_are_read_in_their_order(void **state)
{
    (void)state;
    test_path table = scratch_json("b.csv", "prompt,completion\nq,b\n");
    test_path whole = scratch_json("whole.jsonl", PAIR("a") PAIR("b"));
    dataset_options first = spelled(NULL, "a.jsonl", PAIR("a"));
    dataset_options both = followed_by(first, &(const char *){table.text});
    assert_shows(both, SHOWN("a") SHOWN("b"));
    dataset_options one = first;
    one.path = whole.text;
    assert_same_data(one, both);

    test_path prose = scratch_json("prose.txt", "words");
    assert_shows(followed_by(first, &(const char *){prose.text}), SHOWN("a") "w«ords</s>»|");
    assert_refused(followed_by(first, &(const char *){DATASET_SYNTHETIC}), "no other can join it");
}

static void several_sets_of_images_are_joined(void **state)
{
    (void)state;
    test_path first = write_idx_folder("first", (idx_sample){.training_images = 6, .test_images = 3});
    test_path second = write_idx_folder("second", (idx_sample){.training_images = 3});
    dataset *data = open_data(followed_by(options_for_images(first.text), &(const char *){second.text}));
    assert_int_equal(dataset_describe(data)->samples[DATA_TRAINING], 9);
    assert_int_equal(dataset_describe(data)->samples[DATA_TEST], 3);
    int32_t labels[9];
    int counts[SAMPLE_CLASSES] = {0};
    read_batch(data, (data_batch){DATA_TRAINING, 0, 9}, DATA_TARGETS, labels);
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        counts[labels[i]]++;
    }
    assert_true(counts[0] == 3 && counts[1] == 3 && counts[2] == 3);
    dataset_destroy(data);
}

static void a_hub_layout_has_its_splits(void **state)
{
    (void)state;
    scratch_json("hub/README.md", "---\nconfigs: []\n---\nA card that is longer than all of the data.");
    scratch_json("hub/dataset_infos.json", "{`default`: {}}");
    scratch_json("hub/data/train-00001-of-00002.jsonl.gz", PAIR("b"));
    scratch_json("hub/data/train-00000-of-00002.jsonl", PAIR("a"));
    scratch_json("hub/data/test-00000-of-00001.jsonl", PAIR("x") PAIR("x") PAIR("x"));
    dataset_options options = write_speller(NULL, "hub/");
    assert_shows(options, SHOWN("a") SHOWN("b"));
    assert_int_equal(count_test_samples(options), 3);
    scratch_json("hub/data/validation-00000-of-00001.jsonl", PAIR("v"));
    assert_int_equal(count_test_samples(options), 1);
    assert_notice(options, "", 1);
    assert_notice(options, "named for tests, and others for validation", 1);
    scratch_json("hub/data/raw.jsonl", PAIR("r"));
    assert_notice(options, "other files are named for training", 1);
    scratch_json("hub/other/train-00000-of-00001.jsonl", PAIR("o"));
    assert_refused(options, "more than one data set, such as data/train-* and other/train-*");

    scratch_json("saved/train/data-00000-of-00001.jsonl", PAIR("a"));
    scratch_json("saved/train/state.json", "{`_split`: null}");
    scratch_json("saved/test/data-00000-of-00001.jsonl", PAIR("x"));
    assert_shows(write_speller(NULL, "saved"), SHOWN("a"));
    assert_int_equal(count_test_samples(write_speller(NULL, "saved")), 1);
}

static void a_word_in_a_name_does_not_lose_a_file(void **state)
{
    (void)state;
    scratch_json("nested/train/unit_test.jsonl", PAIR("a"));
    scratch_json("nested/train/web_dev.jsonl", PAIR("b"));
    scratch_json("nested/validation/train_times.jsonl", PAIR("v"));
    assert_shows(write_speller(NULL, "nested"), SHOWN("a") SHOWN("b"));
    scratch_json("loose/chat.jsonl", PAIR("a"));
    scratch_json("loose/code_eval.jsonl", PAIR("b"));
    scratch_json("loose/dev_questions.jsonl", PAIR("c"));
    scratch_json(
        "loose/guide.md",
        "A guide that is longer than all of the data, and says how it was made and by whom; and more.");
    scratch_json("loose/test.jsonl", PAIR("x"));
    assert_shows(write_speller(NULL, "loose"), SHOWN("a") SHOWN("b") SHOWN("c"));
    assert_int_equal(count_test_samples(write_speller(NULL, "loose")), 1);
    scratch_json("camel/TrainData.jsonl", PAIR("a"));
    scratch_json("camel/testset.jsonl", PAIR("x"));
    assert_shows(write_speller(NULL, "camel"), SHOWN("a"));

    scratch_json("partial/en/train/0-of-3.jsonl", PAIR("a"));
    assert_notice(write_speller(NULL, "partial"), "is the download complete?", 2);
    scratch_json("partial/de/train/0.jsonl", PAIR("b"));
    assert_refused(write_speller(NULL, "partial"), "such as de/* and en/*");
    scratch_json("packed/train.jsonl.zst", "");
    scratch_json("packed/notes.md", "notes");
    assert_refused(write_speller(NULL, "packed"), "packed data, such as train.jsonl.zst");
}

static void a_run_of_the_first_release_keeps_its_one_file(void **state)
{
    (void)state;
    test_path folder = scratch_path("old");
    scratch_json("old/train.jsonl", PAIR("a"));
    scratch_json("old/train_extra.jsonl", PAIR("b"));
    scratch_json("old/val.jsonl", PAIR("v"));
    dataset_options options =
        followed_by(spelled(NULL, "first.jsonl", PAIR("f")), &(const char *){folder.text});
    options.is_of_first_release = true;
    assert_shows(options, SHOWN("a"));
    assert_int_equal(count_test_samples(options), 1);
}

static void shards_are_read_once_each(void **state)
{
    (void)state;
    scratch_json("shards/part-0.jsonl", PAIR("a"));
    scratch_json("shards/part-0.csv", "prompt,completion\nq,a\n");
    scratch_json("shards/part-1.csv", "prompt,completion\nq,b\n");
    scratch_json("shards/part-2.jsonl", "");
    scratch_json("shards/.hidden.jsonl", PAIR("x"));
    scratch_json("shards/trainrt-runs/gpt2-1/metrics.jsonl", "{}");
    scratch_json("shards/tuned/metrics.jsonl", "{}");
    scratch_json("shards/tuned/checkpoints/trainrt.lock", "");
    scratch_json("shards/notes.txt", "x");
    dataset_options options = write_speller(NULL, "shards");
    assert_shows(options, SHOWN("a") SHOWN("b"));
    assert_notice(options, "of the same name and another format", 1);
    assert_notice(options, "of another kind", 1);
    assert_int_equal(symlink(".", scratch_path("shards/loop").text), 0);
    assert_refused(options, "deeper than the limit of 8 folders");

    scratch_json("papers/a.pdf", "%PDF-");
    assert_refused(write_speller(NULL, "papers"), "but others such as a.pdf");
}

static void documents_are_texts_with_an_eos_each(void **state)
{
    (void)state;
    scratch_json("notes/README.md", "r\r\n");
    scratch_json("notes/a.txt", "\xef\xbb\xbf"
                                "a");
    scratch_json("notes/empty.md", "");
    scratch_json("notes/more/training.md", "{`t`}");
    scratch_json("notes/unit-test.md", "u");
    scratch_json("notes/z.txt", "z");
    dataset_options options = write_speller(NULL, "notes");
    assert_shows(options, "r«\n</s>a</s>{\"t\"}</s>u</s>z</s>»|");
    assert_int_equal(count_test_samples(options), 0);

    scratch_json("corpus/train.txt", "ab");
    scratch_json("corpus/val.txt", "vv");
    scratch_json("corpus/input.txt", "abvv");
    assert_shows(write_speller(NULL, "corpus"), "a«b»|");
}

static void files_of_tokens_are_joined_and_their_width_is_never_guessed(void **state)
{
    (void)state;
    make_folders("tokens/");
    scratch_file("tokens/train_0.bin", (const uint16_t[]){'a', 'b'}, 4);
    scratch_file("tokens/train_1.bin", (const uint16_t[]){'c', SPELLED_EOS}, 4);
    dataset_options options = write_speller(NULL, "tokens");
    assert_shows(options, "a«bc</s>»|");
    options.layout.vocabulary = 65537;
    assert_refused(options, "16 do not hold the model's vocab; say which with --token-bits");
    options.token_bits = 16;
    assert_shows(options, "a«bc</s>»|");

    scratch_file("wide.bin", (const uint32_t[]){'a', 'b', 'c', 'd'}, 16);
    options = write_speller(NULL, "wide.bin");
    assert_refused(options, "every other 16 are zero");
    options.token_bits = 32;
    assert_shows(options, "a«bcd»|");
}

static void masking_never_picks_a_special_token_and_never_pads(void **state)
{
    (void)state;
    uint16_t tokens[410];
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        tokens[i] = i % 2 ? 'a' : SPELLED_END;
    }
    scratch_file("masked.bin", tokens, sizeof tokens);
    dataset_options options = write_speller(NULL, "masked.bin");
    options.layout.target = TARGET_MASKED_TOKENS;
    options.layout.sequence = 400;
    options.is_all_test = true;
    dataset *data = open_data(options);
    assert_int_equal(dataset_describe(data)->samples[DATA_TEST], 1);
    int32_t targets[400];
    int chosen = 0;
    read_batch(data, (data_batch){DATA_TEST, 0, 1}, DATA_TARGETS, targets);
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        assert_true(targets[i] == DATA_NO_TARGET || targets[i] == 'a');
        chosen += targets[i] == 'a';
    }
    assert_in_range(chosen, 15, 45);
    dataset_destroy(data);
    options.layout.sequence = 500;
    assert_refused(options, "needs whole sequences of 500; give more, or --seq 410");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(several_paths_are_read_in_their_order),
        cmocka_unit_test(several_sets_of_images_are_joined),
        cmocka_unit_test(a_hub_layout_has_its_splits),
        cmocka_unit_test(a_word_in_a_name_does_not_lose_a_file),
        cmocka_unit_test(a_run_of_the_first_release_keeps_its_one_file),
        cmocka_unit_test(shards_are_read_once_each),
        cmocka_unit_test(documents_are_texts_with_an_eos_each),
        cmocka_unit_test(files_of_tokens_are_joined_and_their_width_is_never_guessed),
        cmocka_unit_test(masking_never_picks_a_special_token_and_never_pads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
