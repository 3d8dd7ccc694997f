/* Writes JSON: values one at a time to a stream, and whole trees through Jansson. */
#include "base/json/writer.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "base/unicode.h"

/* So many bring every double back exactly. */
#define FULL_DIGITS 17

/* ---- A value at a time ---- */

static void print_string(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (text_span left = span_of_text(text); left.bytes > 0;) {
        utf8_character next = utf8_first_character(left);
        if (!next.is_valid) {
            fputs("\\ufffd", stream);
        } else if (next.code == '"' || next.code == '\\') {
            fprintf(stream, "\\%c", next.code);
        } else if (unicode_is_control(next.code) || next.code == '<') {
            fprintf(stream, "\\u%04x", (unsigned)next.code);
        } else {
            fwrite(left.start, 1, (size_t)next.bytes, stream);
        }
        left = span_from(left, next.bytes);
    }
    fputc('"', stream);
}

static void begin_value(json_writer *writer, const char *key)
{
    fputs(writer->follows_value ? "," : "", writer->stream);
    fputs(writer->breaks_line ? "\n" : "", writer->stream);
    if (key) {
        print_string(writer->stream, key);
        fputc(':', writer->stream);
    }
    writer->follows_value = true;
    writer->breaks_line = false;
}

void json_write_open(json_writer *writer, const char *key, char bracket)
{
    begin_value(writer, key);
    fputc(bracket, writer->stream);
    writer->follows_value = false;
}

void json_write_close(json_writer *writer, char bracket)
{
    writer->follows_value = false;
    begin_value(writer, NULL);
    fputc(bracket, writer->stream);
}

void json_write_break(json_writer *writer)
{
    writer->breaks_line = true;
}

void json_write_string(json_writer *writer, const char *key, const char *text)
{
    begin_value(writer, key);
    print_string(writer->stream, text ? text : "");
}

void json_write_integer(json_writer *writer, const char *key, int64_t integer)
{
    begin_value(writer, key);
    fprintf(writer->stream, "%" PRId64, integer);
}

void json_write_bool(json_writer *writer, const char *key, bool truth)
{
    begin_value(writer, key);
    fputs(truth ? "true" : "false", writer->stream);
}

static void write_real(json_writer *writer, const char *key, double number, bool is_fixed, int precision)
{
    begin_value(writer, key);
    if (!isfinite(number)) {
        fputs("null", writer->stream);
        return;
    }
    char text[2 * DBL_MAX_10_EXP];
    snprintf(text, sizeof text, is_fixed ? "%.*f" : "%.*g", precision, number);
    /* The program's locale may have another decimal point. */
    size_t whole_bytes = strspn(text, "+-e0123456789");
    const char *fraction = text + whole_bytes + strcspn(text + whole_bytes, "0123456789");
    fprintf(writer->stream, "%.*s%s%s", (int)whole_bytes, text, fraction[0] ? "." : "", fraction);
}

void json_write_number(json_writer *writer, const char *key, double number)
{
    write_real(writer, key, number, false, FULL_DIGITS);
}

void json_write_rounded(json_writer *writer, const char *key, double number, int digits)
{
    write_real(writer, key, number, false, digits);
}

void json_write_fixed(json_writer *writer, const char *key, double number, int decimals)
{
    write_real(writer, key, number, true, decimals);
}

/* ---- Trees ---- */

json_t *json_object_with(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0) {
        json_decref(object);
        return NULL;
    }
    return object;
}

json_t *json_array_with(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) != 0) {
        json_decref(array);
        return NULL;
    }
    return array;
}

json_t *json_of_text(const char *text)
{
    if (utf8_valid_bytes(span_of_text(text)) == (int64_t)strlen(text)) {
        return json_string(text);
    }
    char *ascii = text_duplicate(text);
    for (char *letter = ascii; letter && *letter; letter++) {
        if ((unsigned char)*letter >= 0x80) {
            *letter = '?';
        }
    }
    json_t *value = json_string(ascii);
    memory_free(ascii);
    return value;
}

typedef struct {
    byte_list *text;
    bool is_short_of_memory; /* Jansson goes on after some failed writes */
} tree_output;

static int append_piece(const char *piece, size_t bytes, void *context)
{
    tree_output *output = context;
    output->is_short_of_memory |=
        byte_list_append(output->text, (text_span){piece, (int64_t)bytes}, NULL) != TRAINRT_OK;
    return output->is_short_of_memory ? -1 : 0;
}

trainrt_status json_write_tree(byte_list *text, const json_t *value, size_t jansson_flags,
                               trainrt_error *error)
{
    tree_output output = {text, false};
    bool is_whole = value &&
                    json_dump_callback(value, append_piece, &output, jansson_flags | JSON_ENCODE_ANY) == 0 &&
                    !output.is_short_of_memory;
    return is_whole ? TRAINRT_OK : FAIL_OUT_OF_MEMORY(error);
}

trainrt_status json_write_file(const char *path, const json_t *value, size_t jansson_flags,
                               trainrt_error *error)
{
    byte_list text = {0};
    trainrt_status status = json_write_tree(&text, value, jansson_flags, error);
    status = status == TRAINRT_OK ? byte_list_append(&text, span_of_text("\n"), error) : status;
    status = status == TRAINRT_OK ? file_replace(path, text.items, text.count, error) : status;
    memory_free(text.items);
    return status;
}
