/* Tests of the steps that a tokenizer.json describes. tests/parity/tokenizer.py compares far more ids with
 * those of transformers. */
#include <stdio.h>

#include "tests/tokenizer/support.h"

static void the_file_says_how_text_is_encoded(void **state)
{
    (void)state;
    assert_encodes((tokenizer_sample){0}, "abc ab c</s>\n", IDS(AB, 2, SPACE_AB, SPACE_C, EOS, NEW_LINE));
    assert_encodes((tokenizer_sample){.merges = "[`a`, `b`], [`\\u0120`, `ab`]"}, "abc ab",
                   IDS(AB, 2, SPACE_AB));
    assert_encodes((tokenizer_sample){.model_fields = "`ignore_merges`: true,"}, "abc ab",
                   IDS(ABC, SPACE_AB));
    assert_encodes((tokenizer_sample){.fields = "`normalizer`: {`type`: `NFC`},"}, "e\xcc\x81",
                   IDS(E_ACUTE_FIRST, E_ACUTE_SECOND));
    assert_encodes(
        (tokenizer_sample){.fields =
                               "`pre_tokenizer`: {`type`: `Sequence`, `pretokenizers`: [{`type`: `Split`, "
                               "`pattern`: {`Regex`: `a\\\\s*`}, `behavior`: `Isolated`}, "
                               "{`type`: `ByteLevel`, `use_regex`: false}]},"},
        "aba c", IDS(0, 1, 0, SPACE, 2));
}

static void the_longest_added_token_wins(void **state)
{
    (void)state;
    tokenizer_sample sample = {
        .fields = "`added_tokens`: [{`id`: 34, `content`: `xyz`}, {`id`: 23, `content`: `x`}, "
                  "{`id`: 35, `content`: `x\\u00e9`}, {`id`: 36, `content`: `xyzzy`}, "
                  "{`id`: 22, `content`: `w`}, {`id`: 23, `content`: `x`}],"};
    assert_encodes(sample, "xyzzxyxyzzywx\xc3\xa9x", IDS(34, LETTER('z'), 23, LETTER('y'), 36, 22, 35, 23));
}

/* Llama 3's pattern goes back over all the spaces in search of a new line, which takes its savings. */
static void a_long_run_of_spaces_is_not_taken_for_a_runaway_pattern(void **state)
{
    (void)state;
    enum { SPACES = 60000 };
    static char text[SPACES + 2];
    static int32_t expected[SPACES];
    for (int i = 0; i < SPACES; i++) {
        text[i] = ' ';
        expected[i] = i + 1 < SPACES ? SPACE : SPACE_C;
    }
    text[SPACES] = 'c';
    tokenizer_sample sample = {
        .fields = "`pre_tokenizer`: {`type`: `Sequence`, `pretokenizers`: [{`type`: `Split`, `behavior`: "
                  "`Isolated`, `pattern`: {`Regex`: ` ?c|\\\\s*[\\\\r\\\\n]+|\\\\s+(?!\\\\S)|\\\\s+`}}, "
                  "{`type`: `ByteLevel`, `use_regex`: false}]},"};
    assert_encodes(sample, text, expected, sizeof expected);
}

static void a_normaliser_and_metaspace_differ_on_leading_spaces(void **state)
{
    (void)state;
    tokenizer_sample legacy = {
        .fields = "`added_tokens`: [{`id`: 34, `content`: `<s>`, `special`: true}], "
                  "`pre_tokenizer`: null, `normalizer`: {`type`: `Sequence`, `normalizers`: [{`type`: "
                  "`Prepend`, `prepend`: `\\u0120`}, {`type`: `Replace`, `pattern`: {`String`: ` `}, "
                  "`content`: `\\u0120`}]},"};
    tokenizer_sample newer = {.fields = "`pre_tokenizer`: {`type`: `Metaspace`, `replacement`: `\\u0120`, "
                                        "`prepend_scheme`: `first`, `split`: false},",
                              .model_fields = "`unk_token`: `z`, `fuse_unk`: true,"};
    assert_encodes(legacy, " ab<s>c", IDS(SPACE, SPACE_AB, BOS, SPACE_C));
    assert_encodes(newer, " ab<s>c??", IDS(SPACE_AB, BOS, 2, LETTER('z')));
}

/* Where a split comes between "a" and "b", they are not merged. */
static void assert_splits(const char *behaviour, const char *regex, const char *text, const int32_t *expected,
                          size_t bytes)
{
    char fields[256];
    snprintf(fields, sizeof fields,
             "`pre_tokenizer`: {`type`: `Split`, `behavior`: %s, `pattern`: {`Regex`: `%s`}},", behaviour,
             regex);
    assert_encodes((tokenizer_sample){.fields = fields}, text, expected, bytes);
}

static void a_delimiter_goes_where_the_behavior_says(void **state)
{
    (void)state;
    assert_splits("`MergedWithPrevious`", "b", "abab", IDS(AB, AB));
    assert_splits("`MergedWithPrevious`", "a", "abab", IDS(0, 1, 0, 1));
    assert_splits("`MergedWithNext`", "a", "aab", IDS(0, AB));
    assert_splits("`MergedWithNext`, `invert`: true", "a", "aab", IDS(0, 0, 1));
    assert_splits("`Contiguous`", "[ab]", "abc", IDS(AB, 2));
    assert_splits("`Removed`, `invert`: true", "ab", "cabc", IDS(AB));
}

static void a_pattern_means_what_it_does_in_oniguruma(void **state)
{
    (void)state;
    assert_splits("`Isolated`", "[a-c]{1,3}+", "ccab", IDS(2, 2, AB));
    assert_splits("`Isolated`", "[a-c]{,3}", "ccab", IDS(2, 2, 0, 1));
    assert_splits("`Isolated`", "x*", "ab", IDS(0, 1));
    assert_splits("`Removed`", "cx{2}?", "cacxx", IDS(0));
    assert_splits("`Removed`", "[a-c&&[^b]]", "abcd", IDS(1, 3));
    assert_splits("`Removed`", "[^a[bc]]", "xabcd", IDS(AB, 2));
    assert_splits("`Removed`", "[\\u0000-\\\\u0061]", "abc", IDS(1, 2));
    assert_splits("`Removed`", "\\\\w\\\\b", "ab-cd", IDS(0, 2));
    static const char *const refused[] = {"\\\\h",       "(a*)+",  "(?m:.)",       "a(?i)b|c", "(?i:ss)",
                                          "[[:alpha:]]", "\\\\pL", "\\\\p{Alpha}", "a{3,1}"};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        char fields[256];
        snprintf(fields, sizeof fields,
                 "`pre_tokenizer`: {`type`: `Split`, `behavior`: `Isolated`, `pattern`: {`Regex`: `%s`}},",
                 refused[i]);
        write_tokenizer("bad", (tokenizer_sample){.fields = fields});
        assert_folder_refused("bad", "cannot be compiled");
    }
}

static void what_is_not_implemented_is_refused_by_name(void **state)
{
    (void)state;
    static const struct {
        tokenizer_sample sample;
        const char *words;
    } cases[] = {
        {{.model_fields = "`type`: `WordPiece`,"}, "the model \"WordPiece\" is not implemented"},
        {{.model_fields = "`dropout`: 0.1,"}, "dropout is not implemented"},
        {{.model_fields = "`end_of_word_suffix`: `</w>`,"}, "end_of_word_suffix"},
        {{.fields = "`normalizer`: {`type`: `Precompiled`},"}, "the normalizer \"Precompiled\""},
        {{.fields = "`pre_tokenizer`: {`type`: `Whitespace`},"}, "the pre-tokenizer \"Whitespace\""},
        {{.fields =
              "`pre_tokenizer`: {`type`: `Split`, `behavior`: `Shuffled`, `pattern`: {`String`: `a`}},"},
         "\"Shuffled\""},
        {{.fields = "`pre_tokenizer`: {`type`: `Split`, `behavior`: `Isolated`, `pattern`: {`Regex`: `(`}},"},
         "cannot be compiled"},
        {{.fields = "`post_processor`: {`type`: `BertProcessing`},"}, "\"BertProcessing\""},
        {{.merges = "`a z`"}, "tokenizer.json:3: a merge needs the token \"az\""},
        {{.merges = "`a b` `b c`"}, "tokenizer.json:3: something else stands where the JSON needs ','"},
        {{.config = "{`eos_token`: }"}, "tokenizer_config.json:1: this is not valid JSON"},
    };
    test_path text = scratch_text("text.txt", "ab ab");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(options_for_tokenizer(text.text, write_tokenizer("bad", cases[i].sample).text, 4),
                       cases[i].words);
    }
    assert_refused(options_for_tokenizer(text.text, scratch_path("").text, 4), "has no tokenizer.json");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_file_says_how_text_is_encoded),
        cmocka_unit_test(the_longest_added_token_wins),
        cmocka_unit_test(a_long_run_of_spaces_is_not_taken_for_a_runaway_pattern),
        cmocka_unit_test(a_normaliser_and_metaspace_differ_on_leading_spaces),
        cmocka_unit_test(a_delimiter_goes_where_the_behavior_says),
        cmocka_unit_test(a_pattern_means_what_it_does_in_oniguruma),
        cmocka_unit_test(what_is_not_implemented_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
