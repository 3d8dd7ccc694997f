/* Text for people: quantities, messages, and making sure that standard output arrived. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include <stdio.h>

#include "base/error.h"
#include "cli/options.h"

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

/* Where a command's result goes as text: standard output, unless that is taken by JSON. */
FILE *output_for_text(const options *given);
/* Fails if anything printed so far did not reach standard output. */
trainrt_status output_flush(trainrt_error *error);
/* Prints on standard error, over a progress bar if there is one. It needs no context. */
trainrt_log output_log;
/* The same without the notes. */
trainrt_log output_log_warnings;
void output_say(trainrt_log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

bool output_shows_bar(void);
void output_erase_bar(void);

#endif
