/* Small string helpers. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>

#include "base/error.h"

/* Both return a string for memory_free, or NULL if memory is short. */
char *text_duplicate(const char *text);
char *text_format(const char *format, ...) PRINTF_LIKE(1, 2);

/* Appends to the string in `buffer`, and cuts off what does not fit. */
void text_append(char *buffer, size_t capacity, const char *format, ...) PRINTF_LIKE(3, 4);
/* Appends an item to a list that is separated by commas. */
void text_append_item(char *buffer, size_t capacity, const char *item);

bool text_equal(const char *a, const char *b);
bool text_ends_with(const char *text, const char *suffix);

#endif
