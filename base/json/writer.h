/* The writer of JSON. Events, pages and tables are printed a value at a time, and files that are built as
 * Jansson's trees are written whole. No number depends on the locale. */
#ifndef BASE_JSON_WRITER_H
#define BASE_JSON_WRITER_H

#include <jansson.h>
#include <stdio.h>

#include "base/span.h"

/* ---- A value at a time ---- */

/* Prints compact JSON and places its commas. It allocates nothing, so it can also report that memory ran out.
 * Start one as {.stream = ...}, and check that stream afterwards. In every call, `key` is NULL for a value
 * outside an object. */
typedef struct {
    FILE *stream;
    bool follows_value;
    bool breaks_line;
} json_writer;

/* `bracket` is '{' or '[', and then '}' or ']'. */
void json_write_open(json_writer *writer, const char *key, char bracket);
void json_write_close(json_writer *writer, char bracket);
/* Puts the next value, or the next closing bracket, on a new line. */
void json_write_break(json_writer *writer);

/* NULL is "". Bytes that are not UTF-8 become U+FFFD. Control characters and "<" are escaped, so the text can
 * neither steer a terminal nor end a page's script. */
void json_write_string(json_writer *writer, const char *key, const char *text);
void json_write_integer(json_writer *writer, const char *key, int64_t integer);
void json_write_bool(json_writer *writer, const char *key, bool truth);
/* At full precision, with so many significant digits, and with so many decimals. In all three a number that
 * is not finite becomes null. */
void json_write_number(json_writer *writer, const char *key, double number);
void json_write_rounded(json_writer *writer, const char *key, double number, int digits);
void json_write_fixed(json_writer *writer, const char *key, double number, int decimals);

/* ---- Trees ---- */

/* Both take the references that they are given, and give NULL if either is NULL or memory is short. So a tree
 * is built without checks, and checked once. */
json_t *json_object_with(json_t *object, const char *key, json_t *value);
json_t *json_array_with(json_t *array, json_t *value);
/* Text that is not UTF-8 has its bytes above ASCII replaced by '?'. */
json_t *json_of_text(const char *text);

/* Appends a tree. With no `jansson_flags`, such as JSON_COMPACT, it is one line at full precision. A NULL
 * `value` is a tree for which memory was short. */
trainrt_status json_write_tree(byte_list *text, const json_t *value, size_t jansson_flags,
                               trainrt_error *error);
/* Replaces a file atomically with a tree and a newline. */
trainrt_status json_write_file(const char *path, const json_t *value, size_t jansson_flags,
                               trainrt_error *error);

#endif
