/* Tests of the files beside tokenizer.json. The ids are those that AutoTokenizer gives. */
#include <stdio.h>

#include "base/text.h"
#include "tests/tokenizer/support.h"

#define THINK TOKEN_COUNT
#define PUTS_AROUND(items)                                                                                   \
    "`post_processor`: {`type`: `TemplateProcessing`, `single`: [" items                                     \
    "], `special_tokens`: {`<s>`: {`ids`: [34]}, `</s>`: {`ids`: [35]}}},"
#define TEXT "{`Sequence`: {}}"
#define SPECIAL(spelling) "{`SpecialToken`: {`id`: `" spelling "`}}"

static void any_file_can_add_a_token(void **state)
{
    (void)state;
    static const char *const configs[] = {
        "{`added_tokens_decoder`: {`40`: {`content`: `<think>`}}}",
        "{`added_tokens_decoder`: {`77`: {`content`: `<b>`}, `9`: {`content`: `<think>`}}}",
        "{`additional_special_tokens`: [`<s>`, `<think>`]}",
        "{`extra_special_tokens`: [`<think>`]}",
        "{`extra_special_tokens`: {`thought`: `<think>`}}",
        "{`pad_token`: {`__type`: `AddedToken`, `content`: `<think>`}}",
        "{`think_token`: `<think>`}",
    };
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        assert_encodes((tokenizer_sample){.config = configs[i]}, "a<think>b", IDS(0, THINK, 1));
    }
    static const char *const older[][2] = {
        {"words/added_tokens.json", "{`<think>`: 40}"},
        {"words/special_tokens_map.json", "{`sep_token`: `<think>`}"},
        {"words/special_tokens_map.json", "{`additional_special_tokens`: [`<think>`]}"}};
    for (size_t i = 0; i < COUNT_OF(older); i++) {
        test_path file = scratch_json(older[i][0], older[i][1]);
        assert_encodes((tokenizer_sample){0}, "a<think>b", IDS(0, THINK, 1));
        assert_encodes((tokenizer_sample){.config = "{`added_tokens_decoder`: {}}"}, "<think>",
                       IDS(19, 7, 8, 13, 10));
        assert_int_equal(remove(file.text), 0);
    }
}

static void the_config_changes_the_rules_of_a_token(void **state)
{
    (void)state;
    assert_encodes(
        (tokenizer_sample){.config = "{`added_tokens_decoder`: {`35`: {`content`: `</s>`, `rstrip`: true}}}"},
        "</s>\n c", IDS(EOS, 2));
    assert_encodes((tokenizer_sample){.config = "{`added_tokens_decoder`: {`35`: {`content`: `</s>`, "
                                                "`rstrip`: true}, `40`: {`content`: ` x`}}}"},
                   "</s>  x", IDS(EOS, TOKEN_COUNT));
    write_pieces("split", "{`split_special_tokens`: true}");
    assert_folder_encodes("split", "a<s>b", IDS(PIECE_SPACE_A, PIECE_UNKNOWN, PIECE_B));
}

static void special_tokens_have_the_defaults_of_their_class(void **state)
{
    (void)state;
    write_tokenizer(
        "words", (tokenizer_sample){
                     .config = "{`tokenizer_class`: `Qwen2TokenizerFast`, `unk_token`: null, `eos_token`: "
                               "{`content`: `<|im_end|>`}, `image_token`: `<s>`, `add_bos_token`: false}"});
    tokenizer *words = open_tokenizer("words");
    json_t *expected = json_pack("{ss ss ss}", "eos_token", "<|im_end|>", "pad_token", "<|endoftext|>",
                                 "image_token", "<s>");
    assert_true(json_equal(tokenizer_special_tokens(words), expected));
    json_decref(expected);
    assert_int_equal(tokenizer_added_count(words), TOKEN_COUNT - BOS + 1);
    assert_int_equal(tokenizer_added_token(words, 1), EOS);
    for (int32_t token = -1; token < TOKEN_COUNT + 2; token++) {
        assert_int_equal(tokenizer_is_added(words, token), token >= BOS && token <= TOKEN_COUNT);
        assert_int_equal(tokenizer_is_special(words, token),
                         token == BOS || token == TURN_END || token == TOKEN_COUNT);
    }
    tokenizer_destroy(words);
}

static void assert_frame(tokenizer_sample sample, int32_t leading, int32_t end)
{
    write_tokenizer("framed", sample);
    tokenizer *words = open_tokenizer("framed");
    assert_int_equal(tokenizer_leading_token(words), leading);
    assert_int_equal(tokenizer_end_token(words), end);
    tokenizer_destroy(words);
}

static void the_post_processor_alone_decides_on_the_bos(void **state)
{
    (void)state;
    assert_frame((tokenizer_sample){.config = "{`add_bos_token`: true, `bos_token`: `<s>`}"}, NO_TOKEN, EOS);
    tokenizer_sample sample = {.fields = PUTS_AROUND(SPECIAL("<s>") "," TEXT "," SPECIAL("</s>")),
                               .config = "{`add_bos_token`: false}"};
    assert_frame(sample, BOS, EOS);
    sample.config = "{`tokenizer_class`: `GPTNeoXTokenizer`, `eos_token`: `</s>`}";
    assert_frame(sample, NO_TOKEN, EOS);
}

static void the_eos_comes_from_any_file_that_names_it(void **state)
{
    (void)state;
    static const struct {
        const char *config;
        int32_t end;
    } cases[] = {{"{`eos_token_id`: 37}", TURN_END},
                 {"{`eos_token_id`: [39, 35]}", HEADER_END},
                 {"{`eos_token_id`: null}", EOS}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_json("framed/config.json", cases[i].config);
        assert_frame((tokenizer_sample){.config = "{}"}, NO_TOKEN, cases[i].end);
    }
    test_path map = scratch_json("framed/special_tokens_map.json", "{`eos_token`: `<|im_start|>`}");
    assert_frame((tokenizer_sample){0}, NO_TOKEN, TURN_START);
    assert_int_equal(remove(map.text), 0);
}

static void a_class_rebuilds_the_pipeline(void **state)
{
    (void)state;
    assert_encodes(
        (tokenizer_sample){.config = "{`tokenizer_class`: `GPT2Tokenizer`, `add_prefix_space`: true}"}, "ab",
        IDS(SPACE_AB));
    assert_encodes((tokenizer_sample){.config = "{`add_prefix_space`: true}"}, "ab", IDS(AB));
    assert_encodes((tokenizer_sample){.model_fields = "`ignore_merges`: true,",
                                      .config = "{`tokenizer_class`: `Qwen2Tokenizer`}"},
                   "abc e\xcc\x81", IDS(AB, 2, SPACE, E_ACUTE_FIRST, E_ACUTE_SECOND));
    static const struct {
        const char *config;
        int32_t first;
        int32_t after_bos;
    } cases[] = {
        {"{`tokenizer_class`: `LlamaTokenizer`}", PIECE_SPACE_A, PIECE_A},
        {"{`tokenizer_class`: `LlamaTokenizerFast`, `legacy`: true}", PIECE_SPACE_A, PIECE_SPACE_A},
        {"{`tokenizer_class`: `LlamaTokenizer`, `add_prefix_space`: false}", PIECE_A, PIECE_A},
        {"{`tokenizer_class`: `GemmaTokenizer`}", PIECE_A, PIECE_A},
        {"{`tokenizer_class`: `PreTrainedTokenizerFast`, `legacy`: false}", PIECE_SPACE_A, PIECE_SPACE_A},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_pieces("pieces", cases[i].config);
        assert_folder_encodes("pieces", "a<s>a", IDS(cases[i].first, PIECE_BOS, cases[i].after_bos));
    }
}

static void the_model_type_can_choose_the_class(void **state)
{
    (void)state;
    write_pieces("typed", "{`tokenizer_class`: `LlamaTokenizer`}");
    scratch_json("typed/config.json", "{`model_type`: `mistral`}");
    assert_folder_encodes("typed", "<s>a", IDS(PIECE_BOS, PIECE_SPACE_A));
    static const char *const cases[][2] = {
        {"{`model_type`: `gpt2`}", "{`add_prefix_space`: true}"},
        {"{`model_type`: `qwen2`}", "{`add_prefix_space`: true, `tokenizer_class`: `LlamaTokenizer`}"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_tokenizer("typed", (tokenizer_sample){.config = cases[i][1]});
        scratch_json("typed/config.json", cases[i][0]);
        assert_folder_encodes("typed", "ab", IDS(SPACE_AB));
    }
}

static void a_tokenizer_keeps_its_ids_beside_another_model(void **state)
{
    (void)state;
    tokenizer_sample sample = {.config = "{`add_prefix_space`: true}"};
    test_path source = write_tokenizer("source", sample);
    test_path copy = write_tokenizer("copy", sample);
    scratch_json("copy/config.json", "{`model_type`: `gpt2`}");
    assert_folder_encodes("copy", "ab", IDS(SPACE_AB));
    assert_ok(tokenizer_keep_class(source.text, copy.text, &error));
    assert_folder_encodes("copy", "ab", IDS(AB));

    scratch_json("copy/config.json", "{`model_type`: `qwen2`}");
    tokenizer *words;
    assert_ok(tokenizer_create_with(scratch_path("source/tokenizer.json").text,
                                    (tokenizer_options){.model_folder = copy.text}, &words, &error));
    assert_string_equal(json_string_value(json_object_get(tokenizer_special_tokens(words), "pad_token")),
                        "<|endoftext|>");
    tokenizer_destroy(words);
}

static void a_run_of_the_first_release_keeps_its_ids(void **state)
{
    (void)state;
    write_tokenizer(
        "old",
        (tokenizer_sample){
            .config = "{`tokenizer_class`: `GPT2Tokenizer`, `add_prefix_space`: true, `add_bos_token`: true, "
                      "`bos_token`: `<s>`, `pad_token`: `ab`, `added_tokens_decoder`: {}}"});
    tokenizer *words;
    token_list tokens = {0};
    assert_ok(tokenizer_create_with(scratch_path("old/tokenizer.json").text,
                                    (tokenizer_options){.is_of_first_release = true}, &words, &error));
    assert_ok(tokenizer_encode(words, span_of_text("c ab</s>"), TEXT_BEGINS, &tokens, &error));
    assert_int_equal(tokens.count, 3);
    assert_memory_equal(tokens.items, ((const int32_t[]){2, SPACE_AB, EOS}), 3 * sizeof(int32_t));
    assert_int_equal(tokenizer_leading_token(words), BOS);
    memory_free(tokens.items);
    tokenizer_destroy(words);
}

/* transformers makes the fix only above 100,000 tokens. The fixed pattern ends a word at a capital. */
static void fix_mistral_regex_replaces_the_pattern(void **state)
{
    (void)state;
    byte_list json = {0};
    assert_ok(
        byte_list_append(&json,
                         span_of_text("{\"pre_tokenizer\": {\"type\": \"ByteLevel\"}, \"model\": "
                                      "{\"merges\": [\"a B\"], \"vocab\": {\"a\": 0, \"B\": 1, \"aB\": 2"),
                         &error));
    for (int token = 3; token <= 100000; token++) {
        char entry[32];
        snprintf(entry, sizeof entry, ",\"%d\":%d%s", token, token, token == 100000 ? "}}}" : "");
        assert_ok(byte_list_append(&json, span_of_text(entry), &error));
    }
    scratch_json("large/tokenizer_config.json", "{`fix_mistral_regex`: true}");
    scratch_file("large/tokenizer.json", json.items, (size_t)json.count);
    memory_free(json.items);
    scratch_json("large/config.json", "{`model_type`: `mistral`, `transformers_version`: `4.50.0`}");
    assert_folder_encodes("large", "aB", IDS(0, 1));
    scratch_json("large/config.json", "{`model_type`: `mistral`, `transformers_version`: `5.1.0`}");
    assert_folder_encodes("large", "aB", IDS(2));
}

static void settings_that_are_not_implemented_are_refused_by_name(void **state)
{
    (void)state;
    static const struct {
        tokenizer_sample sample;
        const char *words;
    } cases[] = {
        {{.config = "{`tokenizer_class`: `RobertaTokenizer`}"}, "tokenizer_class \"RobertaTokenizer\""},
        {{.config = "{`tokenizer_class`: `LlamaTokenizer`}"}, "would lose every space"},
        {{.config = "{`auto_map`: {`AutoTokenizer`: [`own.Tokenizer`, null]}}"}, "auto_map"},
        {{.config = "{`fast_tokenizer_files`: [`tokenizer.4.0.json`]}"}, "fast_tokenizer_files"},
        {{.config = "{`add_prefix_space`: `false`}"}, "add_prefix_space is neither true nor false"},
        {{.config = "{`eos_token`: 2}"}, "its eos_token is not a token"},
        {{.config = "{`added_tokens_decoder`: {`one`: {`content`: `x`}}}"}, "the added token \"one\""},
        {{.fields = PUTS_AROUND(TEXT "," SPECIAL("<s>"))}, "puts the token 34 after the text"},
        {{.fields = PUTS_AROUND(SPECIAL("<s>") "," SPECIAL("<s>") "," TEXT)}, "several tokens"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_tokenizer("bad", cases[i].sample);
        assert_folder_refused("bad", cases[i].words);
    }
    scratch_json("bad/tokenizer.json", "{`model`: {`type`: `BPE`, `vocab`: {`a`: 0, `aa`: 1}}}");
    assert_folder_refused("bad", "its model has no merges");
    scratch_json("bad/tokenizer.json", "{`model`: {`vocab`: {`a`: 0, `b`: 2}, `merges`: []}}");
    assert_folder_refused("bad", "\"<s>\" would share the id 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_file_can_add_a_token),
        cmocka_unit_test(the_config_changes_the_rules_of_a_token),
        cmocka_unit_test(special_tokens_have_the_defaults_of_their_class),
        cmocka_unit_test(the_post_processor_alone_decides_on_the_bos),
        cmocka_unit_test(the_eos_comes_from_any_file_that_names_it),
        cmocka_unit_test(a_class_rebuilds_the_pipeline),
        cmocka_unit_test(the_model_type_can_choose_the_class),
        cmocka_unit_test(a_tokenizer_keeps_its_ids_beside_another_model),
        cmocka_unit_test(a_run_of_the_first_release_keeps_its_ids),
        cmocka_unit_test(fix_mistral_regex_replaces_the_pattern),
        cmocka_unit_test(settings_that_are_not_implemented_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
