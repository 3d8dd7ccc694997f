/* Rounds times and quantities for people. */
#include "base/words/quantities.h"

#include <math.h>
#include <stdio.h>

#include "base/error.h"

/* From here on, three digits would round up to 1000. */
#define THOUSAND_WHEN_ROUNDED 999.5

short_text format_seconds(double seconds)
{
    short_text result;
    double whole = round(seconds);
    if (seconds * 1e6 < THOUSAND_WHEN_ROUNDED) {
        snprintf(result.text, sizeof result.text, "%.3g us", seconds * 1e6);
    } else if (seconds * 1e3 < THOUSAND_WHEN_ROUNDED) {
        snprintf(result.text, sizeof result.text, "%.3g ms", seconds * 1e3);
    } else if (whole < 100) {
        snprintf(result.text, sizeof result.text, "%.3g s", seconds);
    } else if (whole < 3600) {
        snprintf(result.text, sizeof result.text, "%g min %g s", floor(whole / 60), fmod(whole, 60));
    } else {
        snprintf(result.text, sizeof result.text, "%g h %g min", floor(whole / 3600),
                 floor(fmod(whole, 3600) / 60));
    }
    return result;
}

short_text format_quantity(double quantity)
{
    static const char *const suffixes[] = {"", " k", " M", " G", " T"};
    size_t suffix = 0;
    for (; quantity >= THOUSAND_WHEN_ROUNDED && suffix + 1 < COUNT_OF(suffixes); suffix++) {
        quantity /= 1000;
    }
    short_text result;
    snprintf(result.text, sizeof result.text, "%.3g%s", quantity, suffixes[suffix]);
    return result;
}

short_text format_with_unit(double quantity, const char *unit)
{
    static const char *const prefixes[] = {"u", "m", "", "k", "M", "G", "T", "P"};
    size_t prefix = 0;
    for (quantity *= 1e6; quantity >= THOUSAND_WHEN_ROUNDED && prefix + 1 < COUNT_OF(prefixes); prefix++) {
        quantity /= 1000;
    }
    short_text result;
    snprintf(result.text, sizeof result.text, "%.3g %s%s", quantity, prefixes[prefix], unit);
    return result;
}
