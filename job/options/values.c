/* Reads the values of options from text, and writes back those that a resume compares. */
#include "job/options/values.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/dtype.h"
#include "base/size.h"
#include "base/text.h"
#include "job/options/options.h"

/* Whether `text` is a finite number and then exactly `suffix`. */
static bool read_number(const char *text, const char *suffix, double *number)
{
    char *end;
    *number = strtod(text, &end);
    return end != text && text_equal(end, suffix) && isfinite(*number);
}

static trainrt_status read_integer(const char *text, int64_t smallest, int64_t largest, int64_t *integer,
                                   trainrt_error *error)
{
    char *end;
    errno = 0;
    *integer = strtoll(text, &end, 10);
    if (*end != '\0' || *integer < smallest) {
        return FAIL(error, TRAINRT_INVALID, "'%s' is not a whole number of %" PRId64 " or more", text,
                    smallest);
    }
    if (errno == ERANGE || *integer > largest) {
        return FAIL(error, TRAINRT_INVALID, "%s is too large; the most is %" PRId64, text, largest);
    }
    return TRAINRT_OK;
}

static trainrt_status check_room(int32_t count, trainrt_error *error)
{
    if (count == LARGEST_REPEAT_COUNT) {
        return FAIL(error, TRAINRT_INVALID, "it is given more than %d times", LARGEST_REPEAT_COUNT);
    }
    return TRAINRT_OK;
}

static trainrt_status parse_switch(const char *text, void *field, trainrt_error *error)
{
    *(bool *)field = true;
    return text ? FAIL(error, TRAINRT_INVALID, "it takes no value, but was given '%s'", text) : TRAINRT_OK;
}

static trainrt_status parse_text(const char *text, void *field, trainrt_error *error)
{
    (void)error;
    *(const char **)field = text;
    return TRAINRT_OK;
}

static trainrt_status parse_text_item(const char *text, void *field, trainrt_error *error)
{
    text_list *list = field;
    TRY(check_room(list->count, error));
    list->items[list->count++] = text;
    return TRAINRT_OK;
}

static trainrt_status parse_count(const char *text, void *field, trainrt_error *error)
{
    return read_integer(text, 1, INT32_MAX, field, error);
}

static trainrt_status parse_whole_number(const char *text, void *field, trainrt_error *error)
{
    return read_integer(text, 0, INT64_MAX, field, error);
}

static trainrt_status parse_number(const char *text, void *field, trainrt_error *error)
{
    double *number = field;
    if (!read_number(text, "", number) || *number < 0) {
        return FAIL(error, TRAINRT_INVALID, "'%s' is not a number of 0 or more, such as 0.1 or 3e-4", text);
    }

    return TRAINRT_OK;
}

static trainrt_status parse_dtype(const char *text, void *field, trainrt_error *error)
{
    trainrt_dtype *dtype = field;
    return dtype_find(text, dtype) && dtype_of(*dtype)->is_computed_in
               ? TRAINRT_OK
               : FAIL(error, TRAINRT_INVALID, "'%s' is neither f32 nor bf16", text);
}

static trainrt_status read_limit(const char *text, int64_t *bytes, trainrt_error *error)
{
    *bytes = TRAINRT_UNLIMITED;
    return strcasecmp(text, "none") == 0 ? TRAINRT_OK : size_parse(text, bytes, error);
}

static trainrt_status parse_limit(const char *text, void *field, trainrt_error *error)
{
    int64_t *bytes = field;
    TRY(read_limit(text, bytes, error));
    if (*bytes == 0) {
        return FAIL(error, TRAINRT_INVALID, "'%s' is less than a byte; for no limit, write none", text);
    }
    return TRAINRT_OK;
}

static trainrt_status parse_host_limit(const char *text, void *field, trainrt_error *error)
{
    int64_t *bytes = field;
    TRY(read_limit(text, bytes, error));
    /* To the planner 0 means the default, and one byte holds no tensor either. */
    *bytes = size_max(*bytes, 1);
    return TRAINRT_OK;
}

static trainrt_status parse_budget(const char *text, void *field, trainrt_error *error)
{
    budget_choice *budget = field;
    *budget = (budget_choice){0};
    if (!text_ends_with(text, "%")) {
        return parse_limit(text, &budget->bytes, error);
    }
    double percent;
    if (!read_number(text, "%", &percent) || percent / 100 <= 0) {
        return FAIL(error, TRAINRT_INVALID, "'%s' is not a share above 0, such as 25%%", text);
    }
    budget->share = percent / 100;
    return TRAINRT_OK;
}

static trainrt_status parse_validation(const char *text, void *field, trainrt_error *error)
{
    validation_choice *validation = field;
    double percent;
    if (!text_ends_with(text, "%")) {
        *validation = (validation_choice){.path = text};
        bool is_bare_number = read_number(text, "", &percent) && access(text, F_OK) != 0;
        return is_bare_number
                   ? FAIL(error, TRAINRT_INVALID, "there is no file %s; a share is written like 5%%", text)
                   : TRAINRT_OK;
    }
    if (!read_number(text, "%", &percent) || percent / 100 <= 0 || percent >= 100) {
        return FAIL(error, TRAINRT_INVALID, "'%s' is not a share between 0 and 100%%, such as 5%%", text);
    }
    *validation = (validation_choice){.share = percent / 100};
    return TRAINRT_OK;
}

static trainrt_status parse_speed(const char *text, void *field, trainrt_error *error)
{
    double *bytes_per_s = field;
    char amount[64];
    size_t length = strlen(text) - (text_ends_with(text, "/s") ? strlen("/s") : 0);
    snprintf(amount, sizeof amount, "%.*s", (int)length, text);
    if (!read_number(amount, "", bytes_per_s)) {
        int64_t bytes;
        *bytes_per_s = size_parse(amount, &bytes, NULL) == TRAINRT_OK ? (double)bytes : 0;
    }
    if (length >= sizeof amount || *bytes_per_s < 1) {
        return FAIL(error, TRAINRT_INVALID, "'%s' is not a speed; write it like 12GB/s, 500MiB or 3e9", text);
    }
    return TRAINRT_OK;
}

static trainrt_status parse_clock(const char *text, void *field, trainrt_error *error)
{
    clock_choice *clock = field;
    double number;
    *clock = (clock_choice){0};
    if (read_number(text, "%", &number)) {
        clock->share = number / 100;
    } else if (read_number(text, "MHz", &number)) {
        clock->hz = 1e6 * number;
    } else if (read_number(text, "GHz", &number)) {
        clock->hz = 1e9 * number;
    }
    if (clock->share <= 0 && clock->hz <= 0) {
        return FAIL(error, TRAINRT_INVALID, "'%s' is not a clock; write it like 80%%, 1200MHz or 1.2GHz",
                    text);
    }
    return TRAINRT_OK;
}

static trainrt_status parse_slowdown(const char *text, void *field, trainrt_error *error)
{
    double *factor = field;
    if (read_number(text, "%", factor)) {
        *factor = 1 + *factor / 100;
    } else if (!read_number(text, "", factor) && !read_number(text, "x", factor)) {
        *factor = 0;
    }
    if (*factor < 1) {
        return FAIL(error, TRAINRT_INVALID, "'%s' is not a slowdown; write it like 1.25 or 25%%", text);
    }
    return TRAINRT_OK;
}

static trainrt_status parse_policies(const char *text, void *field, trainrt_error *error)
{
    policy_set *set = field;
    *set = text_equal(text, "all") ? UINT64_MAX : 0;
    if (text_equal(text, "all") || text_equal(text, "none")) {
        return TRAINRT_OK;
    }
    do {
        size_t length = strcspn(text, ",");
        char names[512] = "";
        const char *name;
        int32_t index = 0;
        for (; (name = trainrt_policy_name(index)) &&
               (strlen(name) != length || strncmp(name, text, length) != 0);
             index++) {
            text_append_item(names, sizeof names, name);
        }
        if (!name) {
            return FAIL(error, TRAINRT_INVALID, "there is no policy \"%.*s\"; the policies are %s",
                        (int)length, text, names);
        }
        *set |= UINT64_C(1) << index;
        text += length;
    } while (*text++ == ',');
    return TRAINRT_OK;
}

static trainrt_status add_override(override_list *list, const char *pattern, trainrt_action action,
                                   trainrt_error *error)
{
    TRY(check_room(list->count, error));
    list->items[list->count++] = (trainrt_override){pattern, action};
    return TRAINRT_OK;
}

static trainrt_status parse_keep(const char *text, void *field, trainrt_error *error)
{
    return add_override(field, text, TRAINRT_KEEP, error);
}

static trainrt_status parse_swap(const char *text, void *field, trainrt_error *error)
{
    return add_override(field, text, TRAINRT_SWAP, error);
}

static trainrt_status parse_recompute(const char *text, void *field, trainrt_error *error)
{
    return add_override(field, text, TRAINRT_RECOMPUTE, error);
}

/* ---- For a run's record ---- */

static value_text text_of(const char *format, ...) PRINTF_LIKE(1, 2);

static value_text text_of(const char *format, ...)
{
    value_text result;
    va_list values;
    va_start(values, format);
    vsnprintf(result.text, sizeof result.text, format, values);
    va_end(values);
    return result;
}

static value_text format_switch(const void *field)
{
    return text_of("%s", *(const bool *)field ? "given" : "");
}

static value_text format_text(const void *field)
{
    const char *text = *(const char *const *)field;
    return text_of("%s", text ? text : "");
}

/* By their hash, since a pattern need not be UTF-8, as the record's JSON must. */
static value_text format_pattern_set(const void *field)
{
    const text_list *patterns = field;
    uint64_t hash = 0;
    for (int32_t i = 0; i < patterns->count; i++) {
        bool is_repeated = false;
        for (int32_t earlier = 0; earlier < i; earlier++) {
            is_repeated |= text_equal(patterns->items[earlier], patterns->items[i]);
        }
        hash += is_repeated ? 0 : XXH3_64bits(patterns->items[i], strlen(patterns->items[i]));
    }
    return patterns->count > 0 ? text_of("patterns with the fingerprint %016" PRIx64, hash)
                               : (value_text){""};
}

static value_text format_integer(const void *field)
{
    return text_of("%" PRId64, *(const int64_t *)field);
}

static value_text format_number(const void *field)
{
    return text_of("%.15g", *(const double *)field);
}

static value_text format_dtype(const void *field)
{
    return text_of("%s", dtype_name(*(const trainrt_dtype *)field));
}

static value_text format_limit(const void *field)
{
    int64_t bytes = *(const int64_t *)field;
    if (bytes == 0 || bytes == TRAINRT_UNLIMITED) {
        return text_of("%s", bytes == 0 ? "default" : "none");
    }
    return format_integer(field);
}

/* ---- The types ---- */

const value_type switch_type = {TRAINRT_OPTION_SWITCH, .parse = parse_switch, .format = format_switch};
const value_type text_type = {TRAINRT_OPTION_TEXT, .parse = parse_text, .format = format_text};
const value_type output_file_type = {TRAINRT_OPTION_TEXT, .parse = parse_text};
const value_type text_list_type = {TRAINRT_OPTION_TEXT, .parse = parse_text_item, .repeats = true};
const value_type pattern_set_type = {TRAINRT_OPTION_TEXT, .parse = parse_text_item,
                                     .format = format_pattern_set, .repeats = true};
const value_type count_type = {TRAINRT_OPTION_INTEGER, .parse = parse_count, .format = format_integer};
const value_type whole_number_type = {TRAINRT_OPTION_INTEGER, .parse = parse_whole_number,
                                      .format = format_integer};
const value_type number_type = {TRAINRT_OPTION_NUMBER, .parse = parse_number, .format = format_number};
const value_type dtype_type = {TRAINRT_OPTION_TEXT, .parse = parse_dtype, .format = format_dtype};
const value_type limit_type = {TRAINRT_OPTION_TEXT, .parse = parse_limit, .format = format_limit};
const value_type host_limit_type = {TRAINRT_OPTION_TEXT, .parse = parse_host_limit};
const value_type budget_type = {TRAINRT_OPTION_TEXT, .parse = parse_budget};
const value_type validation_type = {TRAINRT_OPTION_TEXT, .parse = parse_validation};
const value_type speed_type = {TRAINRT_OPTION_TEXT, .parse = parse_speed};
const value_type clock_type = {TRAINRT_OPTION_TEXT, .parse = parse_clock};
const value_type slowdown_type = {TRAINRT_OPTION_TEXT, .parse = parse_slowdown};
const value_type policy_set_type = {TRAINRT_OPTION_TEXT, .parse = parse_policies};
const value_type keep_type = {TRAINRT_OPTION_TEXT, .parse = parse_keep, .repeats = true};
const value_type swap_type = {TRAINRT_OPTION_TEXT, .parse = parse_swap, .repeats = true};
const value_type recompute_type = {TRAINRT_OPTION_TEXT, .parse = parse_recompute, .repeats = true};
