/* Formats quantities and writes messages. */
#include "cli/output.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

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

short_text format_json_number(double number)
{
    short_text result = {"null"};
    if (isfinite(number)) {
        snprintf(result.text, sizeof result.text, "%.17g", number);
    }
    return result;
}

FILE *output_for_text(const options *given)
{
    return given->prints_json ? stderr : stdout;
}

trainrt_status output_flush(trainrt_error *error)
{
    if (fflush(stdout) != 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot write to standard output: %s", strerror(errno));
    }
    return ferror(stdout) ? FAIL(error, TRAINRT_IO_ERROR, "cannot write to standard output") : TRAINRT_OK;
}

void output_log(void *context, trainrt_log_level level, const char *message)
{
    (void)context;
    output_erase_bar();
    fprintf(stderr, "%-8s %s\n", level == TRAINRT_WARNING ? "warning" : "note", message);
}

void output_log_warnings(void *context, trainrt_log_level level, const char *message)
{
    if (level == TRAINRT_WARNING) {
        output_log(context, level, message);
    }
}

void output_say(trainrt_log_level level, const char *format, ...)
{
    char message[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    output_log(NULL, level, message);
}

bool output_shows_bar(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && text_equal(terminal, "dumb"));
}

void output_erase_bar(void)
{
    if (output_shows_bar()) {
        fputs("\r\033[K", stderr);
    }
}
