/* Escapes text for a terminal. */
#include "cli/output/output.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/unicode.h"

static void write_escape(FILE *stream, utf8_character character)
{
    uint32_t code = (uint32_t)character.code;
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
        utf8_character next = utf8_first_character((text_span){text + place, (int64_t)(bytes - place)});
        if (!next.is_valid || unicode_is_control(next.code)) {
            fwrite(text + written, 1, place - written, stream);
            write_escape(stream, next);
            written = place + (size_t)next.bytes;
        }
        place += (size_t)next.bytes;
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

trainrt_status output_flush(trainrt_error *error)
{
    if (fflush(stdout) != 0) {
        return FAIL(error, TRAINRT_IO_ERROR, "cannot write to standard output: %s", strerror(errno));
    }
    return ferror(stdout) ? FAIL(error, TRAINRT_IO_ERROR, "cannot write to standard output") : TRAINRT_OK;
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
