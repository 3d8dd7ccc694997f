/* Text for people: escaping users' text, messages, and making sure that standard output arrived. */
#ifndef CLI_OUTPUT_OUTPUT_H
#define CLI_OUTPUT_OUTPUT_H

#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"

/* Writes a user's text so that a terminal shows it and does not obey it. Control characters become \n, \t,
 * \r, \x1b or \u202e, and a byte that is not UTF-8 becomes \xff. The span may hold zeros. */
void output_write_escaped(FILE *stream, const char *text, size_t bytes);
/* As fprintf, for text that holds names from a file or a flag. Only the line breaks that begin and end
 * `format` stay line breaks; the rest is escaped. It allocates nothing, and cuts the text at 16 KiB. */
void output_print(FILE *stream, const char *format, ...) PRINTF_LIKE(2, 3);

/* Fails if anything printed so far did not reach standard output. */
trainrt_status output_flush(trainrt_error *error);

bool output_shows_bar(void);
void output_erase_bar(void);

#endif
