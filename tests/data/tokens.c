/* Tests of JSON records and of token files. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "tests/data/files.h"

#define NONE DATA_NO_TARGET
#define IDS(...) (const int32_t[]){__VA_ARGS__}, sizeof((const int32_t[]){__VA_ARGS__})
#define ADDS_BOS                                                                                             \
    "`post_processor`: {`type`: `TemplateProcessing`, `single`: [{`SpecialToken`: {`id`: `<s>`}}, "          \
    "{`Sequence`: {}}], `special_tokens`: {`<s>`: {`ids`: [34]}}},"

/* Of the first sample, with the sequence left to the data. */
static void assert_field(tokenizer_sample sample, const char *records, data_field field,
                         const int32_t *expected, size_t bytes)
{
    int32_t tokens[100];
    dataset *data = open_data(
        options_for_tokenizer(scratch_json("data", records).text, write_tokenizer("words", sample).text, 0));
    assert_int_equal(dataset_element_count(data, field) * DATA_ELEMENT_BYTES, bytes);
    read_batch(data, (data_batch){DATA_TEST, 0, 1}, field, tokens);
    assert_memory_equal(tokens, expected, bytes);
    dataset_destroy(data);
}

static void texts_are_joined_with_one_bos_and_one_eos(void **state)
{
    (void)state;
    tokenizer_sample sample = {.fields = ADDS_BOS};
    const char *records = "{`text`: `ab`}\n{`text`: ``}\n{`text`: null}\n{`text`: `<s>c</s>`}";
    assert_field(sample, records, DATA_INPUTS, IDS(BOS, AB, EOS, BOS, 2));
    assert_field(sample, records, DATA_TARGETS, IDS(AB, EOS, BOS, 2, EOS));
    assert_field(sample, "ab\r\nc\r", DATA_TARGETS, IDS(AB, NEW_LINE, 2, NEW_LINE));
}

static void the_loss_is_on_labels_and_completions(void **state)
{
    (void)state;
    tokenizer_sample plain = {0};
    assert_field(plain, "{`input_ids`: [5, 6, 7]}", DATA_TARGETS, IDS(6, 7));
    assert_field(plain, "{`input_ids`: [5, 6, 7], `labels`: [5, -100, 9]}", DATA_TARGETS, IDS(NONE, 9));
    assert_field(plain, "{`input_ids`: [0, 6, 7], `attention_mask`: [0, 1, 1]}", DATA_INPUTS, IDS(6));
    assert_field(plain, "{`input_ids`: [5, 6]}\n{`input_ids`: [1, 2, 3, 4]}", DATA_TARGETS,
                 IDS(6, NONE, NONE));
    assert_field(plain, "{`prompt`: `xy `, `completion`: `ab`}", DATA_TARGETS, IDS(NONE, SPACE_AB, EOS));
}

static void every_form_of_json_gives_the_same_samples(void **state)
{
    (void)state;
#define FIRST "{`prompt`: `a`, `completion`: `\xf0\x9f\x98\x80`}"
#define SECOND "{`prompt`: `b\\n`, `completion`: `\\`}`}"
    static const char *const forms[][2] = {
        {"marked.jsonl", "\xef\xbb\xbf" FIRST "\n" SECOND "\n"},
        {"windows.jsonl", FIRST "\r\n" SECOND "\r\n"},
        {"blank.jsonl", "\n" FIRST "\n \n\n" SECOND "\n\n"},
        {"unended", FIRST "\n" SECOND},
        {"escaped.jsonl", "{`prompt`: `\\u0061`, `completion`: `\\ud83d\\ude00`}\n" SECOND},
        {"extra.jsonl", "{`id`: 123456789012345678901234567890, `text`: null, `tags`: [{}], `score`: NaN, "
                        "`prompt`: `a`, `completion`: `\xf0\x9f\x98\x80`}\n" SECOND},
        {"packed.jsonl.gz", FIRST "\n" SECOND "\n"},
        {"array.txt", "[\n  " FIRST ",\n  " SECOND "\n]\n"},
    };
    test_path clean = scratch_json("clean.jsonl", FIRST "\n" SECOND "\n");
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        assert_same_data(options_for_text(clean.text, 8),
                         options_for_text(scratch_json(forms[i][0], forms[i][1]).text, 8));
    }
    test_path wide =
        scratch_file("wide.jsonl", BYTES_OF("\xff\xfe{\0\"\0t\0e\0x\0t\0\"\0:\0\"\0x\0y\0\"\0}\0"));
    assert_same_data(options_for_text(scratch_text("xy.txt", "xy\n").text, 2),
                     options_for_text(wide.text, 2));
}

static void bad_records_are_refused_with_their_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{`text`: `a`}\n\n{`text`: `b}\n{`text`: `c`}", "bad.jsonl:3: this is not valid JSON"},
        {"{`text`: `a`\n{`text`: `b`}", "bad.jsonl:1: the JSON that begins here is not valid at line 2"},
        {"[{`text`: `a`},\n{`text`: `b`}", "bad.jsonl:2: the file ends where"},
        {"{`text`: `\\ud83d`}", "bad.jsonl:1: this is not valid JSON: invalid Unicode"},
        {"{`text`: `\xe9`}", "bad.jsonl:1: this is not valid JSON: unable to decode byte 0xe9"},
        {"[3]", "a record must be an object"},
        {"[{`text`: `a`},\n]", "bad.jsonl:2: a value is missing before ']'"},
        {"{`text`: 5}", "bad.jsonl:1: its text is not a string"},
        {"{`text`: `a`}\n{`input_ids`: [1, 2]}", "bad.jsonl:2: records with only text"},
        {"{`input_ids`: [1, 256]}", "bad.jsonl:1: the id 256 is beyond the model's vocab"},
        {"{`input_ids`: [1, 2.5]}", "item 2 of its input_ids"},
        {"{`input_ids`: [1, 2], `labels`: [1]}", "2 input_ids but 1 labels"},
        {"{`input_ids`: [1]}", "were skipped: nothing in them counts"},
        {"\n", "holds no records"},
    };
    test_path words = write_tokenizer("words", (tokenizer_sample){0});
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(options_for_tokenizer(scratch_json("bad.jsonl", cases[i][0]).text, words.text, 4),
                       cases[i][1]);
    }
    assert_refused(options_for_tokenizer(scratch_text("latin.txt", "a\nb\xe9 c").text, words.text, 4),
                   "latin.txt:2: the byte 0xe9 is not UTF-8");
}

static void cut_and_skipped_samples_are_counted(void **state)
{
    (void)state;
    test_path path =
        scratch_json("rows.jsonl", "{`input_ids`: [1, 2, 3]}\n{`input_ids`: [1, 2, 3, 4]}\n"
                                   "{`prompt`: `long`, `completion`: `x`}\n{`input_ids`: [4, 3, 2, 1]}\n"
                                   "{`input_ids`: [1, 2]}");
    dataset *data = open_data(options_for_text(path.text, 2));
    const dataset_report *report = dataset_describe(data);
    assert_int_equal(report->samples[DATA_TRAINING], 4);
    assert_int_equal(report->notice_count, 2);
    assert_true(report->notices[0].count == 2 && !report->notices[0].is_skipped);
    assert_contains(report->notices[0].first_place, "rows.jsonl:2");
    assert_true(report->notices[1].count == 1 && report->notices[1].is_skipped);
    assert_contains(report->notices[1].reason, "beyond the sequence");
    int64_t targets[2];
    data_batch batch = {DATA_TRAINING, 0, 4};
    assert_ok(dataset_count_targets(data, batch, 0, 1, &targets[0], &error));
    assert_ok(dataset_count_targets(data, batch, 1, 3, &targets[1], &error));
    assert_int_equal(targets[0] + targets[1], 7);
    dataset_destroy(data);
}

static void a_long_text_is_encoded_as_if_whole(void **state)
{
    (void)state;
    enum { REPEATS = 30000, PERIOD = 5 };
    static char text[REPEATS * 9 + 1];
    for (int i = 0; i < REPEATS; i++) {
        memcpy(text + i * 9, " ab c\xc3\xa9\r\n", 10);
    }
    const int32_t period[PERIOD] = {SPACE_AB, SPACE_C, E_ACUTE_FIRST, E_ACUTE_SECOND, NEW_LINE};
    dataset *data = open_data(options_for_tokenizer(
        scratch_text("long.txt", text).text, write_tokenizer("long", (tokenizer_sample){0}).text, PERIOD));
    assert_int_equal(dataset_describe(data)->samples[DATA_TEST], REPEATS);
    int32_t tokens[PERIOD];
    read_batch(data, (data_batch){DATA_TEST, REPEATS - 1, 1}, DATA_INPUTS, tokens);
    assert_memory_equal(tokens, period, sizeof period);
    dataset_destroy(data);
}

static void token_files_give_the_same_stream(void **state)
{
    (void)state;
    test_path clean = scratch_text("clean.txt", "\1\2\3\4");
    const uint16_t narrow[] = {1, 2, 3, 4};
    int32_t llmc[256 + 4] = {20240801, 7, 4, [256] = 1, 2, 3, 4};
    dataset_options options = options_for_text(clean.text, 3);
    assert_same_data(options, options_for_text(scratch_file("wide.bin", llmc, sizeof llmc).text, 3));
    assert_refused(options_for_text(scratch_file("cut.bin", llmc, sizeof llmc - 4).text, 3),
                   "cut.bin is cut off");
    llmc[0] = 20240520;
    memcpy(llmc + 256, narrow, sizeof narrow);
    assert_refused(options_for_text(scratch_file("new.bin", llmc, sizeof llmc - 8).text, 3), "version 7");
    llmc[1] = 1;
    assert_same_data(options, options_for_text(scratch_file("narrow.bin", llmc, sizeof llmc - 8).text, 3));
    assert_same_data(options, options_for_text(scratch_file("nano.bin", narrow, sizeof narrow).text, 3));
    test_path array = write_npy("ids.npy", 1, "'descr': '<u2', 'fortran_order': False, 'shape': (4,)", narrow,
                                sizeof narrow);
    assert_same_data(options, options_for_text(array.text, 3));
    array = write_npy("rows.npy", 1, "'descr': '<u2', 'fortran_order': True, 'shape': (2, 2)", narrow,
                      sizeof narrow);
    assert_same_data(
        options_for_text(scratch_json("rows", "{`input_ids`: [1, 3]}{`input_ids`: [2, 4]}").text, 3),
        options_for_text(array.text, 3));
    assert_refused(options_for_text(scratch_file("large.bin", BYTES_OF("\1\0\1\1")).text, 3),
                   "token 2 is 257");
    assert_refused(options_for_text(scratch_file("unmarked", BYTES_OF("h\0i\0 \0")).text, 3),
                   "save it as UTF-8");
    test_path unnamed = scratch_file("tokens", narrow, sizeof narrow);
    dataset_options declared = options_for_text(unnamed.text, 3);
    assert_refused(declared, "name it .bin or give --token-bits");
    declared.token_bits = 16;
    assert_same_data(options, declared);
    declared.token_bits = 0;
    declared.is_of_first_release = true;
    assert_same_data(options, declared);
    test_path joined =
        scratch_json("joined", "\xef\xbb\xbf{`input_ids`: [1, 3]}\n\xef\xbb\xbf{`input_ids`: [2, 4]}");
    assert_same_data(options_for_text(joined.text, 3), options_for_text(array.text, 3));
    assert_refused(options_for_text(scratch_file("sheet", BYTES_OF("PK\3\4\0\0")).text, 3), ".xlsx");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(texts_are_joined_with_one_bos_and_one_eos),
        cmocka_unit_test(the_loss_is_on_labels_and_completions),
        cmocka_unit_test(every_form_of_json_gives_the_same_samples),
        cmocka_unit_test(bad_records_are_refused_with_their_line),
        cmocka_unit_test(cut_and_skipped_samples_are_counted),
        cmocka_unit_test(a_long_text_is_encoded_as_if_whole),
        cmocka_unit_test(token_files_give_the_same_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
