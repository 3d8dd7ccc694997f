/* Formats quantities, escapes text and writes messages. */
#include "cli/output/output.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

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

static bool is_control(uint32_t code)
{
    bool directs_text = code == 0x61c || code == 0x200e || code == 0x200f ||
                        (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x2028 || code == 0x2029 || directs_text;
}

output_character output_read_character(const char *text, size_t bytes)
{
    utf8proc_int32_t code;
    utf8proc_ssize_t length =
        utf8proc_iterate((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)bytes, &code);
    if (length <= 0) {
        return (output_character){.code = (unsigned char)text[0], .bytes = 1};
    }
    return (output_character){.code = (uint32_t)code,
                              .bytes = (size_t)length,
                              .is_utf8 = true,
                              .is_control = is_control((uint32_t)code)};
}

static void write_escape(FILE *stream, output_character character)
{
    uint32_t code = character.code;
    if (code == '\n' || code == '\t' || code == '\r') {
        fputs(code == '\n' ? "\\n" : code == '\t' ? "\\t" : "\\r", stream);
    } else if (character.bytes == 1) {
        fprintf(stream, "\\x%02" PRIx32, code);
    } else {
        fprintf(stream, "\\u%04" PRIx32, code);
    }
}

void output_write_escaped(FILE *stream, const char *text, size_t bytes)
{
    size_t written = 0; /* plain text goes out in runs, since standard error has no buffer */
    for (size_t place = 0; place < bytes;) {
        output_character next = output_read_character(text + place, bytes - place);
        if (next.is_control || !next.is_utf8) {
            fwrite(text + written, 1, place - written, stream);
            write_escape(stream, next);
            written = place + next.bytes;
        }
        place += next.bytes;
    }
    if (written < bytes) {
        fwrite(text + written, 1, bytes - written, stream);
    }
}

void output_print(FILE *stream, const char *format, ...)
{
    char text[16384];
    va_list values;
    va_start(values, format);
    int whole_bytes = vsnprintf(text, sizeof text, format, values);
    va_end(values);
    if (whole_bytes < 0) {
        return;
    }
    size_t opening = strspn(format, "\n");
    size_t format_bytes = strlen(format);
    size_t closing = 0;
    while (opening + closing < format_bytes && format[format_bytes - 1 - closing] == '\n') {
        closing++;
    }
    size_t end = (size_t)whole_bytes - closing;
    fwrite(format, 1, opening, stream);
    output_write_escaped(stream, text + opening, (end < sizeof text ? end : sizeof text - 1) - opening);
    fputs(format + format_bytes - closing, stream);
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
    output_print(stderr, "%-8s %s\n", level == TRAINRT_WARNING ? "warning" : "note", message);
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
