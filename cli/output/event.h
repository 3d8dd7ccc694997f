/* JSON Lines on standard output: one object a line, which begins with its "event". Keys are plain ASCII. */
#ifndef CLI_OUTPUT_EVENT_H
#define CLI_OUTPUT_EVENT_H

#include <stdbool.h>
#include <stdio.h>

#include "trainrt.h"

void event_begin(const char *event);
/* Bytes that are not UTF-8 become U+FFFD. */
void event_text(const char *key, const char *text);
void event_integer(const char *key, int64_t integer);
/* At full precision. A number that is not finite becomes null. */
/* A JSON list. */
void event_integers(const char *key, const int32_t *integers, int64_t count);
void event_number(const char *key, double number);
void event_truth(const char *key, bool truth);
/* Ends the line and flushes it. */
trainrt_status event_end(trainrt_error *error);

/* A JSON string as event_text writes it. It holds no "<", so it cannot end a page's script. */
void event_write_string(FILE *stream, const char *text);

#endif
