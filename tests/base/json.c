/* Tests of the JSON reader and writer, and of the text that lies under them. */
#include <math.h>

#include "base/json/reader.h"
#include "base/json/writer.h"
#include "base/text.h"
#include "tests/base/jansson_faults.h"
#include "tests/support/allocations.h"
#include "tests/support/testing.h"

static void assert_tree(json_t *value, const char *expected)
{
    byte_list text = {0};
    assert_ok(json_write_tree(&text, value, JSON_COMPACT, &error));
    assert_string_equal(text.items, expected);
    memory_free(text.items);
    json_decref(value);
}

static void assert_read(const char *text, json_python_numbers numbers, const char *expected)
{
    json_t *value;
    assert_ok(
        json_read_text(span_of_text(text), "t", &(json_rules){.python_numbers = numbers}, &value, &error));
    assert_tree(value, expected);
}

static void numbers_of_python(void **state)
{
    (void)state;
    const char *text = "[NaN, -Infinity, 9223372036854775807, -9223372036854775809, \"\\\" NaN\"]";
    assert_read(text, JSON_NUMBERS_BLANKED, "[{},{},9223372036854775807,{},\"\\\" NaN\"]");
    assert_read(text, JSON_NUMBERS_KEPT,
                "[{\"__float__\":\"NaN\"},{\"__float__\":\"-Infinity\"},9.2233720368547758e18,"
                "-9.2233720368547758e18,\"\\\" NaN\"]");
    assert_read("Infinity", JSON_NUMBERS_BLANKED_FLOATS, "{}");
    const json_rules rules = {.python_numbers = JSON_NUMBERS_BLANKED_FLOATS};
    assert_fails(json_read_text(span_of_text(text), "t", &rules, &(json_t *){NULL}, &error), TRAINRT_INVALID,
                 "too big negative integer");
}

static void faults_name_the_file_and_the_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "t:1: this is not valid JSON: it ends where a value belongs"},
        {"\n[1, tru]", "t:2: this is not valid JSON: invalid token near 'tru'"},
        {"[\"a string that is long\",\n1 2]", "t:1: the JSON that begins here is not valid at line 2"},
        {"[\"a string that is long\"", "']' expected near end of file"},
        {"\"a string that is long", "premature end of input"},
        {"\"a string that is long\" 1", "something follows the end"},
        {"[1, 2, 3, 4, 5]", "within the limits of 40 B, 4 values and 3 lists or objects"},
        {"[[[[]]]]", "within the limits"},
        {"\"a string that is longer than the limit is\"", "within the limits"},
        {"{\"a\" 1, \"b\": 2, \"c\": 3, \"d\": 4, \"e\": 5", "':' expected"},
    };
    const json_rules rules = {.value_bytes = 40, .inner_values = 4, .inner_containers = 3};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *value;
        assert_fails(json_read_text(span_of_text(cases[i][0]), "t", &rules, &value, &error), TRAINRT_INVALID,
                     cases[i][1]);
        assert_null(value);
    }
    assert_fails(json_read_text((text_span){"1\0", 2}, "t", NULL, &(json_t *){NULL}, &error), TRAINRT_INVALID,
                 "a zero byte");
}

static void every_marked_encoding_gives_the_same_value(void **state)
{
    (void)state;
    static const text_span encoded[] = {{"[\"\xf0\x9f\x98\x80\"]", 8},
                                        {"\xef\xbb\xbf[\"\xf0\x9f\x98\x80\"]", 11},
                                        {"\xff\xfe[\0\"\0\x3d\xd8\0\xde\"\0]\0", 14},
                                        {"\xfe\xff\0[\0\"\xd8\x3d\xde\0\0\"\0]", 14}};
    json_t *value;
    for (size_t i = 0; i < 2 * COUNT_OF(encoded); i++) {
        test_path path =
            scratch_file(i % 2 ? "a.json.gz" : "a.json", encoded[i / 2].start, (size_t)encoded[i / 2].bytes);
        assert_ok(json_read_file(path.text, NULL, &value, &error));
        assert_tree(value, encoded[0].start);
    }
    assert_fails(json_read_text(span_from(encoded[2], 2), "t", NULL, &value, &error), TRAINRT_INVALID,
                 "a zero byte");
    assert_fails(json_read_text(span_from(encoded[3], 2), "t", NULL, &value, &error), TRAINRT_INVALID,
                 "a zero byte");
    assert_fails(json_read_text(span_between(encoded[2], 0, 8), "t", NULL, &value, &error), TRAINRT_INVALID,
                 "t: the UTF-16 text is damaged at byte 6");
}

static void printed_values_are_safe_in_a_page(void **state)
{
    (void)state;
    char text[256] = "";
    json_writer writer = {.stream = fmemopen(text, sizeof text, "w")};
    json_write_open(&writer, NULL, '{');
    json_write_string(&writer, "a", "</\xff\n\"\xc3\xa9\xe2\x80\xa8");
    json_write_open(&writer, "b", '[');
    json_write_number(&writer, NULL, 0.1);
    json_write_number(&writer, NULL, NAN);
    json_write_break(&writer);
    json_write_rounded(&writer, NULL, -1.26e-7, 2);
    json_write_fixed(&writer, NULL, 2, 3);
    json_write_number(&writer, NULL, 1e22);
    json_write_close(&writer, ']');
    json_write_integer(&writer, "c", INT64_MIN);
    json_write_bool(&writer, "d", true);
    json_write_close(&writer, '}');
    fclose(writer.stream);
    assert_string_equal(text,
                        "{\"a\":\"\\u003c/\\ufffd\\u000a\\\"\xc3\xa9\\u2028\",\"b\":[0.10000000000000001,"
                        "null,\n-1.3e-07,2.000,1e+22],\"c\":-9223372036854775808,\"d\":true}");
}

/* ---- Allocations that fail ---- */

/* Reads a text and writes it again, which gives the same bytes or else says that memory is short. */
static bool survives(const char *text)
{
    json_t *value;
    byte_list copy = {0};
    trainrt_error error = {0};
    trainrt_status status = json_read_text(span_of_text(text), "t", NULL, &value, &error);
    status = status == TRAINRT_OK ? json_write_tree(&copy, value, JSON_COMPACT, &error) : status;
    require(status == TRAINRT_OK ? text_equal(copy.items, text) : status == TRAINRT_OUT_OF_MEMORY, "%s: %s",
            text, status == TRAINRT_OK ? copy.items : error.message);
    json_decref(value);
    memory_free(copy.items);
    return status == TRAINRT_OK;
}

static void fail_each_allocation(const char *text)
{
    for (int is_lasting = 0; is_lasting < 2; is_lasting++) {
        for (int64_t ordinal = 1, is_refused = true; is_refused; ordinal++) {
            jansson_refuse(ordinal, is_lasting);
            bool is_read = survives(text);
            is_refused = jansson_allow();
            assert_true(is_refused ? !(is_read && is_lasting) : is_read && ordinal > 2);
        }
    }
    int64_t live_blocks = allocations_live();
    for (int64_t ordinal = 1, is_refused = true; is_refused; ordinal++) {
        allocations_refuse(ordinal);
        bool is_read = survives(text);
        is_refused = allocations_allow();
        assert_true(is_read != is_refused);
        assert_int_equal(allocations_live(), live_blocks);
    }
}

/* Tokens of every length end at each place where the buffer of Jansson's lexer grows. */
static void no_failed_allocation_changes_a_value(void **state)
{
    (void)state;
    char digits[140];
    for (size_t i = 0; i < sizeof digits; i++) {
        digits[i] = (char)('1' + i % 9);
    }
    for (int length = 1; length <= (int)sizeof digits; length++) {
        char text[512];
        snprintf(text, sizeof text, "\"%.*s\"", length, digits);
        fail_each_allocation(text);
        snprintf(text, sizeof text, "{\"%.*s\":[\"%.*s\\n\",true,0.5]}", length / 3, digits, length, digits);
        fail_each_allocation(text);
        snprintf(text, sizeof text, "[%.*s,1]", length % JSON_SAFE_DIGITS + 1, digits);
        fail_each_allocation(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_of_python),
        cmocka_unit_test(faults_name_the_file_and_the_line),
        cmocka_unit_test(every_marked_encoding_gives_the_same_value),
        cmocka_unit_test(printed_values_are_safe_in_a_page),
        cmocka_unit_test(no_failed_allocation_changes_a_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
