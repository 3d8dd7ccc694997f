/* Prints events. It allocates nothing, so it can also report that memory ran out. */
#include "cli/output/event.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/output/output.h"

void event_write_string(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (const char *end = text + strlen(text); text < end;) {
        output_character next = output_read_character(text, (size_t)(end - text));
        if (!next.is_utf8) {
            fputs("\\ufffd", stream);
        } else if (next.code == '"' || next.code == '\\') {
            fprintf(stream, "\\%c", *text);
        } else if (next.is_control || next.code == '<') {
            fprintf(stream, "\\u%04" PRIx32, next.code);
        } else {
            fwrite(text, 1, next.bytes, stream);
        }
        text += next.bytes;
    }
    fputc('"', stream);
}

void event_begin(const char *event)
{
    output_erase_bar();
    printf("{\"event\":\"%s\"", event);
}

void event_text(const char *key, const char *text)
{
    printf(",\"%s\":", key);
    event_write_string(stdout, text ? text : "");
}

void event_integer(const char *key, int64_t integer)
{
    printf(",\"%s\":%" PRId64, key, integer);
}

void event_integers(const char *key, const int32_t *integers, int64_t count)
{
    printf(",\"%s\":[", key);
    for (int64_t i = 0; i < count; i++) {
        printf("%s%" PRId32, i > 0 ? "," : "", integers[i]);
    }
    putchar(']');
}

void event_number(const char *key, double number)
{
    printf(",\"%s\":%s", key, format_json_number(number).text);
}

void event_truth(const char *key, bool truth)
{
    printf(",\"%s\":%s", key, truth ? "true" : "false");
}

trainrt_status event_end(trainrt_error *error)
{
    fputs("}\n", stdout);
    return output_flush(error);
}
