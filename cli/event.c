/* Prints events. It allocates nothing, so it can also report that memory ran out. */
#include "cli/event.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/output.h"

/* The length of the well-formed UTF-8 character that begins here, or 0. */
static int character_bytes(const unsigned char *text)
{
    static const uint32_t smallest_code[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80) {
        return 1;
    }
    if (text[0] < 0xc0 || text[0] >= 0xf8) {
        return 0;
    }
    int length = 2 + (text[0] >= 0xe0) + (text[0] >= 0xf0);
    uint32_t code = text[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest_code[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

void event_write_string(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (const unsigned char *place = (const unsigned char *)text; *place;) {
        int length = character_bytes(place);
        if (length == 0) {
            fputs("\\ufffd", stream);
        } else if (*place == '"' || *place == '\\') {
            fprintf(stream, "\\%c", *place);
        } else if (*place < ' ' || *place == '<') {
            fprintf(stream, "\\u%04x", *place);
        } else {
            fwrite(place, 1, (size_t)length, stream);
        }
        place += length > 0 ? length : 1;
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
