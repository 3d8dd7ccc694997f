/* Text for people: quantities, users' text, messages, and making sure that standard output arrived. */
#ifndef CLI_OUTPUT_OUTPUT_H
#define CLI_OUTPUT_OUTPUT_H

#include <stdio.h>

#include "base/error.h"
#include "job/options.h"

typedef struct {
    char text[32];
} short_text;

/* "12.3 ms", "4.56 s", "7 min 8 s" or "9 h 10 min". */
short_text format_seconds(double seconds);
/* "950", "12.3 k" or "124 M". */
short_text format_quantity(double quantity);
/* "82.6 TFLOP/s" or "12 mJ". */
short_text format_with_unit(double quantity, const char *unit);
/* At full precision. A number that is not finite becomes null. */
short_text format_json_number(double number);

typedef struct {
    uint32_t code; /* the code point, or the byte itself if it is not UTF-8 */
    size_t bytes;
    bool is_utf8;
    bool is_control; /* C0, DEL, C1, a line or paragraph separator, or a control of text direction */
} output_character;

/* The first character of a span that is not empty. */
output_character output_read_character(const char *text, size_t bytes);
/* Writes a user's text so that a terminal shows it and does not obey it. Control characters become \n, \t,
 * \r, \x1b or \u202e, and a byte that is not UTF-8 becomes \xff. The span may hold zeros. */
void output_write_escaped(FILE *stream, const char *text, size_t bytes);
/* As fprintf, for text that holds names from a file or a flag. Only the line breaks that begin and end
 * `format` stay line breaks; the rest is escaped. It allocates nothing, and cuts the text at 16 KiB. */
void output_print(FILE *stream, const char *format, ...) PRINTF_LIKE(2, 3);

/* Where a command's result goes as text: standard output, unless that is taken by JSON. */
FILE *output_for_text(const options *given);
/* Fails if anything printed so far did not reach standard output. */
trainrt_status output_flush(trainrt_error *error);
/* Prints one escaped line on standard error, over a progress bar if there is one. It needs no context. */
trainrt_log output_log;
/* The same without the notes. */
trainrt_log output_log_warnings;
void output_say(trainrt_log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

bool output_shows_bar(void);
void output_erase_bar(void);

#endif
