/* Tests that users' text stays text: events are valid JSON, and a terminal gets no control characters. */
#include "cli/output/event.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "cli/output/output.h"
#include "job/events/fields.h"
#include "tests/cli/program.h"

static json_t *print_and_parse(const char *text, double number)
{
    FILE *file = tmpfile();
    require(file, "cannot make a file");
    fflush(stdout);
    int terminal = dup(STDOUT_FILENO);
    dup2(fileno(file), STDOUT_FILENO);
    trainrt_fields fields = {.count = 0};
    fields_add_text(&fields, "text", text);
    fields_add_number(&fields, "number", number);
    int32_t list[] = {7, -1};
    fields_add_integers(&fields, "list", list, 2);
    fields_add_integers(&fields, "empty", NULL, 0);
    trainrt_status status = event_print("sample", &fields, NULL);
    dup2(terminal, STDOUT_FILENO);
    close(terminal);
    assert_int_equal(status, TRAINRT_OK);
    rewind(file);
    json_t *event = json_loadf(file, 0, NULL);
    fclose(file);
    require(event, "the event is not JSON");
    return event;
}

#define REPLACED "\xef\xbf\xbd"

static void text_survives_or_is_replaced(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\"\\\t\x01/", "\"\\\t\x01/"},
        {"\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80", "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80"},
        {"latin \xe9!", "latin " REPLACED "!"},
        {"cut \xe2\x82", "cut " REPLACED REPLACED},
        {"overlong \xc0\x80", "overlong " REPLACED REPLACED},
        {"surrogate \xed\xa0\x80", "surrogate " REPLACED REPLACED REPLACED},
        {"beyond \xf4\x90\x80\x80", "beyond " REPLACED REPLACED REPLACED REPLACED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *event = print_and_parse(cases[i][0], 0);
        assert_string_equal(text_in(event, "text"), cases[i][1]);
        json_decref(event);
    }
}

static void numbers_are_exact_or_null(void **state)
{
    (void)state;
    const double numbers[] = {0.1 + 0.2, -1e-300, 1e300, NAN, INFINITY, -INFINITY};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        json_t *event = print_and_parse("", numbers[i]);
        if (isfinite(numbers[i])) {
            assert_true(number_in(event, "number") == numbers[i]);
        } else {
            assert_true(json_is_null(json_object_get(event, "number")));
        }
        json_decref(event);
    }
}

static void integers_make_a_list(void **state)
{
    (void)state;
    json_t *event = print_and_parse("", 0);
    int first = 0;
    int second = 0;
    assert_int_equal(json_unpack(event, "{s:[ii!], s:[!]}", "list", &first, &second, "empty"), 0);
    assert_true(first == 7 && second == -1);
    json_decref(event);
}

/* U+202E and U+2066, spelt so that the compiler does not take them for an attack on this file. */
static const char overrides[] = {'\xe2', '\x80', '\xae', '\xe2', '\x81', '\xa6', 0};

static void control_characters_are_escaped(void **state)
{
    (void)state;
    static const char odd[] = "\0\x1b[2J\r\t\x7f\xc2\x9b\x9b \xc3\xa9\xf0\x9f\x98\x80\\ \xe2\x82\xac";
    char text[256];
    FILE *stream = fmemopen(text, sizeof text, "w");
    require(stream, "cannot make a stream");
    output_write_escaped(stream, odd, sizeof odd - 2); /* the span ends inside the last character */
    output_print(stream, "\n%s %s\n\n", overrides, "a\nb\n");
    json_write_string(&(json_writer){.stream = stream}, NULL, "\x7f\xc2\x9b");
    json_write_string(&(json_writer){.stream = stream}, NULL, overrides);
    fclose(stream);
    assert_string_equal(text, "\\x00\\x1b[2J\\r\\t\\x7f\\u009b\\x9b \xc3\xa9\xf0\x9f\x98\x80\\ \\xe2\\x82"
                              "\n\\u202e\\u2066 a\\nb\\n\n\n\"\\u007f\\u009b\"\"\\u202e\\u2066\"");
}

static void a_long_line_is_cut_and_still_ends(void **state)
{
    (void)state;
    static char text[20000];
    FILE *stream = fmemopen(text, sizeof text, "w");
    require(stream, "cannot make a stream");
    output_print(stream, "%19000s\n", "end");
    fclose(stream);
    assert_int_equal(strspn(text, " "), 16383);
    assert_string_equal(text + 16383, "\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_survives_or_is_replaced),   cmocka_unit_test(integers_make_a_list),
        cmocka_unit_test(control_characters_are_escaped), cmocka_unit_test(a_long_line_is_cut_and_still_ends),
        cmocka_unit_test(numbers_are_exact_or_null),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
