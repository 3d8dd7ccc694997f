/* Tests of the way between tokens and bytes: decoding, and finding the tokens of ranges of a text. */
#include "base/text.h"
#include "data/text/encoder.h"
#include "tests/tokenizer/support.h"

#define NONE DATA_NO_TARGET

static void assert_decodes(const char *folder, const char *expected, const int32_t *tokens, size_t bytes)
{
    tokenizer *words = open_tokenizer(folder);
    byte_list text = {0};
    for (size_t i = 0; i < bytes / sizeof *tokens; i++) {
        assert_ok(tokenizer_decode(words, tokens[i], &text, &error));
        assert_ok(byte_list_append(&text, span_of_text("|"), &error));
    }
    assert_string_equal(text.items, expected);
    memory_free(text.items);
    tokenizer_destroy(words);
}

static void tokens_decode_to_their_bytes(void **state)
{
    (void)state;
    write_tokenizer("words", (tokenizer_sample){0});
    assert_decodes("words", " ab|\n|\xc3|\xa9|<|im_end|>|||",
                   IDS(SPACE_AB, NEW_LINE, E_ACUTE_FIRST, E_ACUTE_SECOND, TURN_END, 999, -1));
    write_pieces("pieces", "{}");
    assert_decodes("pieces", "<s>| a|b|\xc3|\xa9|",
                   IDS(PIECE_BOS, PIECE_SPACE_A, PIECE_B, PIECE_C3, PIECE_A9));
}

typedef struct {
    token_list tokens;
    token_list labels;
} marked_tokens;

/* Brackets in the text enclose the ranges. A folder of NULL gives bytes. */
static marked_tokens encode_bracketed(const char *folder, const char *bracketed, int64_t enough)
{
    byte_list text = {0};
    text_range *ranges = NEW_ARRAY(text_range, (int64_t)strlen(bracketed));
    require(ranges, "out of memory");
    int32_t count = 0;
    for (const char *byte = bracketed; *byte; byte++) {
        if (*byte == '[') {
            ranges[count].first = text.count;
        } else if (*byte == ']') {
            ranges[count++].end = text.count;
        } else {
            assert_ok(byte_list_append(&text, (text_span){byte, 1}, &error));
        }
    }
    test_path path = scratch_path(folder ? folder : "");
    dataset_options options = {.layout.vocabulary = 256, .tokenizer_folder = folder ? path.text : NULL};
    text_encoder *encoder;
    assert_ok(text_encoder_of(&(data_context){.options = &options}, &encoder, &error));
    marked_tokens marked = {0};
    assert_ok(text_encoder_append_marked(encoder, span_of_list(&text), ranges, count, enough, &marked.tokens,
                                         &marked.labels, &error));
    assert_int_equal(marked.labels.count, marked.tokens.count);
    text_encoder_destroy(encoder);
    memory_free(text.items);
    memory_free(ranges);
    return marked;
}

static void assert_labels(const char *folder, const char *bracketed, const int32_t *expected, size_t bytes)
{
    marked_tokens marked = encode_bracketed(folder, bracketed, 100);
    assert_int_equal((size_t)marked.labels.count * sizeof(int32_t), bytes);
    assert_memory_equal(marked.labels.items, expected, bytes);
    memory_free(marked.tokens.items);
    memory_free(marked.labels.items);
}

static void a_range_takes_each_token_that_holds_a_byte_of_it(void **state)
{
    (void)state;
    assert_labels(NULL, "a[bc]d[]e[f]", IDS(NONE, 'b', 'c', NONE, NONE, 'f'));
    write_tokenizer("words", (tokenizer_sample){.fields = "`normalizer`: {`type`: `NFC`},"});
    assert_labels("words", "c [abc</s>]\n", IDS(NONE, SPACE_AB, 2, EOS, NONE));
    assert_labels("words", "x[a]b[c]x<[s]>", IDS(NONE, AB, 2, NONE, BOS));
    assert_labels("words", "e\xcc\x81[e\xcc\x81]x[y]",
                  IDS(NONE, NONE, E_ACUTE_FIRST, E_ACUTE_SECOND, NONE, 24));
    write_pieces("pieces", "{}");
    assert_labels("pieces", "[b] a", IDS(PIECE_SPACE, PIECE_B, NONE));
    assert_labels("pieces", "b [a]b<s>a???\xc3\xa9[\xc3\xa9 ]b",
                  IDS(NONE, NONE, PIECE_SPACE_A, NONE, NONE, NONE, NONE, NONE, NONE, PIECE_C3, PIECE_A9,
                      PIECE_SPACE, NONE));
}

static void a_range_of_dropped_text_takes_no_token(void **state)
{
    (void)state;
    write_tokenizer(
        "dropping",
        (tokenizer_sample){
            .fields =
                "`pre_tokenizer`: {`type`: `Split`, `behavior`: `Removed`, `pattern`: {`String`: `-`}},"});
    assert_labels("dropping", "x[-]y[-z-]c[-]", IDS(NONE, NONE, 25, NONE));
}

static void ranges_reach_across_the_parts_of_a_long_text(void **state)
{
    (void)state;
    enum { REPEATS = 20000, PERIOD = 4 };
    static const char unit[] = "x[ ab c]y";
    static char text[REPEATS * (sizeof unit - 1) + 1];
    for (size_t i = 0; i < REPEATS; i++) {
        memcpy(text + i * (sizeof unit - 1), unit, sizeof unit);
    }
    write_tokenizer("words", (tokenizer_sample){0});
    static const int64_t enough[] = {INT32_MAX, 10};
    for (size_t i = 0; i < COUNT_OF(enough); i++) {
        marked_tokens marked = encode_bracketed("words", text, enough[i]);
        assert_true(i == 0 ? marked.labels.count == REPEATS * PERIOD
                           : marked.labels.count > 10 && marked.labels.count < REPEATS * PERIOD / 2);
        for (int32_t place = 0; place < marked.labels.count; place++) {
            assert_int_equal(marked.labels.items[place],
                             ((int32_t[]){NONE, SPACE_AB, SPACE_C, NONE})[place % PERIOD]);
        }
        memory_free(marked.tokens.items);
        memory_free(marked.labels.items);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokens_decode_to_their_bytes),
        cmocka_unit_test(a_range_takes_each_token_that_holds_a_byte_of_it),
        cmocka_unit_test(a_range_of_dropped_text_takes_no_token),
        cmocka_unit_test(ranges_reach_across_the_parts_of_a_long_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
