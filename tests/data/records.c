/* Tests of what the keys of a record mean, and of tables. */
#include <stdio.h>

#include "tests/data/shown.h"

static dataset_options records(const char *content)
{
    return spelled(NULL, "records.jsonl", content);
}

static dataset_options with_columns(dataset_options options, data_columns columns)
{
    options.columns = columns;
    return options;
}

static void a_token_is_learnt_only_if_every_mask_says_so(void **state)
{
    (void)state;
    assert_shows(records("{`input_ids`: [97, 98, 99, 100], `completion_mask`: [0, 0, 1, 1]}\n"
                         "{`input_ids`: [97, 98, 99, 100], `assistant_masks`: [0, 1, 1, 0], `position_ids`: "
                         "[0, 1, 2, 3]}\n"
                         "{`input_ids`: [97, 98, 99, 100], `labels`: [97, -100, 99, 100], `loss_mask`: "
                         "[true, true, true, false]}"),
                 "ab«cd»|a«bc»d|ab«c»d|");
    assert_refused(records("{`input_ids`: [1, 2], `loss_mask`: [0, 2]}"),
                   "item 2 of its loss_mask is neither 0 nor 1");
    assert_refused(records("{`input_ids`: [1, 2, 3], `position_ids`: [0, 1, 0]}"), "several samples packed");
    assert_refused(records("{`input_ids`: [1, 2, 3], `seq_lengths`: [2, 1]}"), "several samples packed");
}

static void an_answer_ends_once(void **state)
{
    (void)state;
    dataset_options options =
        records("{`prompt`: `q`, `completion`: `a</s>\\n`}\n{`prompt`: `q`, `completion`: `a<]>\\n`}\n"
                "{`prompt`: `q`, `completion`: `a\\n`}\n{`prompt`: `1+1=`, `completion`: 2}");
    assert_shows(options, "q«a</s>»|q«a<]>\n</s>»|q«a\n</s>»|1+1=«2</s>»|");
    test_path config = scratch_json("speller/generation_config.json", "{`eos_token_id`: [257, 259]}");
    assert_shows(options, "q«a</s>»|q«a<]>»|q«a\n</s>»|1+1=«2</s>»|");
    assert_shows(records("{`text`: `ab<]>\\n`}\n{`text`: `c`}"), "a«b<]>\nc</s>»|");
    assert_int_equal(remove(config.text), 0);
}

static void without_a_template_an_instruction_gets_headings(void **state)
{
    (void)state;
    assert_shows(
        records("{`instruction`: `q`, `input`: ``, `output`: `a`}\n"
                "{`system`: `S`, `instruction`: `q`, `context`: `c`, `response`: `a`, `category`: `x`}"),
        "### Instruction:\nq\n\n### Response:\n«a</s>»|"
        "S\n\n### Instruction:\nq\n\n### Input:\nc\n\n### Response:\n«a</s>»|");
    assert_refused(records("{`instruction`: `q`, `output`: `a`, `history`: [[`h`, `g`]]}"),
                   "its history needs a chat template");
}

static void bad_and_missing_answers_are_skipped_and_counted(void **state)
{
    (void)state;
    dataset_options options = records("{`prompt`: `q`, `completion`: `x`, `label`: false}\n"
                                      "{`instruction`: `q`, `output`: `x`, `kto_tag`: `FALSE`}\n"
                                      "{`prompt`: `q`, `completion`: `x`, `weight`: 0}\n"
                                      "{`prompt`: `q`, `completion`: null}\n"
                                      "{`prompt`: `q`, `completion`: `a`, `label`: true, `weight`: 1.0}");
    assert_shows(options, "q«a</s>»|");
    assert_notice(options, "their label is false", 2);
    assert_notice(options, "their weight is 0", 1);
    assert_refused(records("{`prompt`: `q`, `completion`: null}"), "their completion is null (first at ");
}

static void what_is_not_clear_is_refused_with_the_flags_that_settle_it(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{`text`: `q`, `response`: `a`}", "it has response beside text"},
        {"{`text`: `q`, `label`: 0}", "it has label beside text"},
        {"{`text`: `passage`, `question`: `q?`, `answer`: `a`}", "it has text beside answer"},
        {"{`question`: `q`, `solution`: `s`, `answer`: `a`}", "it has solution beside answer"},
        {"{`question`: `q`, `choices`: [`a`, `b`], `answer`: 1}", "it has choices beside question"},
        {"{`system`: `S`, `prompt`: `q`, `completion`: `a`}", "it has system beside prompt"},
        {"{`messages`: [{`role`: `user`, `content`: `q`}], `response`: `a`}",
         "it has response beside messages"},
        {"{`prompt`: `q`, `completion`: `a`, `label`: 0}", "its label is 0"},
        {"{`prompt`: `q`, `completion`: `a`, `weight`: 2}", "its weight is neither 0 nor 1"},
        {"{`prompt`: `q`, `completion`: `a`, `images`: [`a.png`]}", "it has images"},
        {"{`prompt`: `q`, `chosen`: `a`, `rejected`: `b`}", "it is preference data"},
        {"{`conversations`: [{`from`: `human`, `value`: `q`}], `chosen`: {`value`: `a`}}",
         "it is preference data"},
        {"{`instruction`: `Translate`, `prompt`: `q`, `completion`: `a`}",
         "it has instruction beside prompt"},
        {"{`question`: `q`, `A`: `x`, `B`: `y`, `answer`: `B`}", "it has A beside question"},
        {"{`question`: `Who?`, `story`: `Once there was a fox, who lived in a far wood.`, `answer`: `a`}",
         "it has story beside question"},
        {"{`messages`: [{`role`: `assistant`, `content`: `a`}], `loss_mask`: [0]}",
         "it has loss_mask beside messages"},
        {"{`messages`: [{`role`: `assistant`, `content`: `a`}], `labels`: [false]}",
         "it has labels beside messages"},
        {"{`prompt`: `q`, `completion`: `a`, `loss_mask`: [0]}", "it has loss_mask beside completion"},
        {"{`prompt`: `q`, `completion`: `a`, `label`: `No`}", "its label is No, which may be a class"},
        {"{`instruction`: `q`, `output`: `a`, `label`: `bad`}", "its label is bad, which may be a class"},
        {"{`input_ids`: [1, 2], `label`: [-100, 2]}", "it has label beside input_ids"},
        {"{`english`: `q`, `french`: `a`}", "this has english, french"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(records(cases[i][0]), cases[i][1]);
        assert_refused(records(cases[i][0]), "--instruction-column and --output-column");
    }
    assert_shows(records("{`text`: `ab`, `url`: `x`, `id`: 3, `label`: null}"), "a«b</s>»|");
    assert_notice(records("{`text`: `ab`, `url`: `x`, `id`: 3, `label`: null}"), "url, id", 2);
    assert_shows(
        records("{`prompt`: `q`, `completion`: 0.1}\n{`prompt`: `q`, `completion`: `x`, `train`: false}"),
        "q«0.1</s>»|");
}

static void flags_name_the_columns(void **state)
{
    (void)state;
    dataset_options options = records("{`text`: `q`, `In Full`: `c`, `label`: 0, `rejected`: `x`}");
    assert_shows(with_columns(options, (data_columns){.prompt = "text", .completion = "label"}), "q«0</s>»|");
    assert_shows(with_columns(options, (data_columns){.text = "in full"}), "c«</s>»|");
    assert_shows(
        with_columns(options, (data_columns){(const char *const[]){"text", "In Full"}, 2, .output = "label"}),
        "### Instruction:\nq\n\n### Input:\nc\n\n### Response:\n«0</s>»|");
    assert_refused(with_columns(options, (data_columns){.text = "body"}),
                   "it has no column body, but text, In Full");
    assert_refused(with_columns(options, (data_columns){.prompt = "text"}), "go together");
    assert_refused(with_columns(options, (data_columns){.text = "text", .messages = "text"}),
                   "give only one of");
    assert_refused(with_columns(spelled(NULL, "prose.txt", "Some words.\n"), (data_columns){.text = "text"}),
                   "is no table");
}

static void every_form_of_table_gives_the_same_samples(void **state)
{
    (void)state;
    static const char *const forms[][2] = {
        {"plain.csv", "prompt,completion\n`a,b;`, é\n`c\nd`,`5`` e`\n"},
        {"windows.csv", "\xef\xbb\xbfprompt,completion\r\n`a,b;`, é\r\n`c\r\nd`,5` e"},
        {"mac.CSV", "prompt,completion\r`a,b;`, é\r`c\rd`,`5`` e`\r"},
        {"german.csv", "sep=;\nPrompt;Completion;;\n`a,b;`; é;;\n;;;\n\n`c\nd`;`5`` e`;;\n"},
        {"titled.csv",
         "Answers, by prompt\nExported today\n\n,completion,prompt,note\n0, é,`a,b;`,\n1,`5`` e`,`c\nd`,x\n"},
        {"typed.csv", "prompt, completion\n`a,b;`, ` é`\n`c\nd`, 5` e\n"},
        {"joined.csv.gz", "prompt,completion\n`a,b;`, é\nprompt,completion\n`c\nd`,`5`` e`\n"},
        {"excel.tsv", "prompt\tcompletion\na,b;\t é\n`c\nd`\t`5`` e`\n"},
        {"excel.txt", "prompt\tcompletion\na,b;\t é\n`c\nd`\t`5`` e`\n"},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        assert_shows(spelled(NULL, forms[i][0], forms[i][1]), "a,b;« é</s>»|c\nd«5\" e</s>»|");
    }
    assert_shows(spelled(NULL, "script.tsv", "prompt\tcompletion\n`a` b\t`c\n"), "\"a\" b«\"c</s>»|");
    assert_shows(spelled(NULL, "script.tsv", "prompt\tcompletion\na\t`b\nc\t5`\n"), "a«\"b</s>»|c«5\"</s>»|");
    assert_shows(spelled(NULL, "one.csv", "text\n`a, b`\ntext\n"), "a«, b</s>text</s>»|");
    assert_shows(spelled(NULL, "ids.csv", "input_ids,labels\n`[97, 98, 99]`,`[-100, -100, 99]`\n"), "ab«c»|");
    assert_shows(spelled(NULL, "prose.txt", "Well, text\n"), "W«ell, text\n»|");
    scratch_file("wide.txt", BYTES_OF("\xff\xfeq\0\t\0a\0\r\0\n\0x\0\t\0y\0"));
    assert_shows(
        with_columns(write_speller(NULL, "wide.txt"), (data_columns){.prompt = "q", .completion = "a"}),
        "x«y</s>»|");
}

static void a_run_of_the_first_release_keeps_its_samples(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"old.jsonl", "{`text`: `ab</s>\\n`, `label`: 1}", "a«b</s>\n</s>»|"},
        {"old.jsonl", "{`prompt`: `q`, `completion`: `a`, `system`: `S`}", "q«a</s>»|"},
        {"old.csv", "text\nab", "t«ext\nab»|"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        dataset_options options = spelled(NULL, cases[i][0], cases[i][1]);
        options.is_of_first_release = true;
        assert_shows(options, cases[i][2]);
    }
}

static void bad_tables_are_refused_with_their_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"prompt,completion\r\n`a\r\nb`,c\r\n\r\nd,e,f\r\n",
         "bad.csv:5: the row has 3 cells, and the header in line 1 has 2"},
        {"prompt,completion\na,b\nc\n", "bad.csv:3: the row has 1 cell"},
        {"prompt,completion\na,`b` c\nd,`e`\n", "bad.csv:2: a quoted cell of this row goes on"},
        {"prompt,completion\na,`b\nc,d\n", "bad.csv:2: a quote in this row is never closed"},
        {"prompt,completion\na,\xe9\n", "bad.csv:2: the byte 0xe9 is not UTF-8"},
        {"prompt,completion,prompt\na,b,c\n", "two columns are named prompt"},
        {"term,synonym\nbig,large\nproblem,solution\nsmall,tiny\n", "this has term, synonym"},
        {"english;french\na,b;c\n", "this has english, french"},
        {"prompt,completion\n", "holds no records"},
        {"", "holds no records"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(spelled(NULL, "bad.csv", cases[i][0]), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_is_learnt_only_if_every_mask_says_so),
        cmocka_unit_test(an_answer_ends_once),
        cmocka_unit_test(without_a_template_an_instruction_gets_headings),
        cmocka_unit_test(bad_and_missing_answers_are_skipped_and_counted),
        cmocka_unit_test(what_is_not_clear_is_refused_with_the_flags_that_settle_it),
        cmocka_unit_test(flags_name_the_columns),
        cmocka_unit_test(every_form_of_table_gives_the_same_samples),
        cmocka_unit_test(a_run_of_the_first_release_keeps_its_samples),
        cmocka_unit_test(bad_tables_are_refused_with_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
