/* Sizes as people read and write them. */
#include "base/size.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "base/error.h"

static const struct {
    const char *name;
    int64_t bytes;
} units[] = {
    {"", 1},      {"B", 1},           {"bytes", 1},      {"K", KIB},          {"KiB", KIB},
    {"kB", 1000}, {"M", MIB},         {"MiB", MIB},      {"MB", 1000000},     {"G", GIB},
    {"GiB", GIB}, {"GB", 1000000000}, {"T", 1024 * GIB}, {"TiB", 1024 * GIB}, {"TB", 1000000000000},
};

/* Reads digits with an optional fraction as `digits / scale`, whatever the locale. Returns where the number
 * ends, or NULL if there is none. */
static const char *read_decimal(const char *text, long double *digits, long double *scale)
{
    bool in_fraction = false;
    bool any_digit = false;
    *digits = 0;
    *scale = 1;
    for (; isdigit((unsigned char)*text) || (*text == '.' && !in_fraction); text++) {
        if (*text == '.') {
            in_fraction = true;
        } else {
            any_digit = true;
            *digits = *digits * 10 + (*text - '0');
            *scale *= in_fraction ? 10 : 1;
        }
    }
    return any_digit ? text : NULL;
}

trainrt_status size_parse(const char *text, int64_t *bytes, trainrt_error *error)
{
    long double digits;
    long double scale;
    const char *unit = read_decimal(text, &digits, &scale);
    while (unit && *unit == ' ') {
        unit++;
    }
    for (size_t i = 0; unit && i < COUNT_OF(units); i++) {
        if (strcasecmp(unit, units[i].name) != 0) {
            continue;
        }
        long double value = digits * (long double)units[i].bytes / scale;
        if (!(value <= (long double)LARGEST_TOTAL_BYTES)) {
            return FAIL(error, TRAINRT_INVALID, "the size '%s' is too large", text);
        }
        if (units[i].bytes == 1 && value != floorl(value)) {
            return FAIL(error, TRAINRT_INVALID, "the size '%s' needs a unit, as in 1.5GiB", text);
        }
        *bytes = (int64_t)value;
        return TRAINRT_OK;
    }
    return FAIL(error, TRAINRT_INVALID, "'%s' is not a size; write it like 2GiB, 1.5G, 500MB or 4096", text);
}

size_text size_format(int64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    double value = (double)bytes;
    for (; value >= 1024 && unit + 1 < COUNT_OF(names); unit++) {
        value /= 1024;
    }
    int64_t hundredths = (int64_t)ceil(value * 100);
    if (value >= 100) {
        hundredths = size_round_up(hundredths, 10);
    }
    int64_t whole = hundredths / 100;
    int fraction = (int)(hundredths % 100);
    size_text size;
    if (fraction == 0) {
        snprintf(size.text, sizeof size.text, "%" PRId64 " %s", whole, names[unit]);
    } else if (fraction % 10 == 0) {
        snprintf(size.text, sizeof size.text, "%" PRId64 ".%d %s", whole, fraction / 10, names[unit]);
    } else {
        snprintf(size.text, sizeof size.text, "%" PRId64 ".%02d %s", whole, fraction, names[unit]);
    }
    return size;
}
