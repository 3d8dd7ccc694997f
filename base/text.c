/* Small string helpers. */
#include "base/text.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

char *text_duplicate(const char *text)
{
    return memory_duplicate(text, (int64_t)strlen(text) + 1, 1);
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : memory_allocate((int64_t)length + 1, 1);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
    return text;
}

void text_append(char *buffer, size_t capacity, const char *format, ...)
{
    size_t length = strlen(buffer);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(buffer + length, capacity - length, format, arguments);
    va_end(arguments);
}

void text_append_item(char *buffer, size_t capacity, const char *item)
{
    text_append(buffer, capacity, "%s%s", buffer[0] ? ", " : "", item);
}

bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}
