/* Spans of bytes, and lists of bytes that grow. */
#ifndef BASE_SPAN_H
#define BASE_SPAN_H

#include <string.h>

#include "base/error.h"
#include "base/memory.h"

/* Bytes that belong to someone else. They need not end in a zero, and may hold some. */
typedef struct {
    const char *start;
    int64_t bytes;
} text_span;

/* It starts as zeros, and its `items` are for memory_free. Appending leaves a zero after the last byte. */
typedef struct {
    char *items;
    int32_t count;
    int32_t capacity;
} byte_list;

static inline text_span span_of_text(const char *text)
{
    return (text_span){text, (int64_t)strlen(text)};
}

static inline text_span span_of_list(const byte_list *list)
{
    return (text_span){list->items ? list->items : "", list->count};
}

static inline text_span span_between(text_span text, int64_t first, int64_t end)
{
    return (text_span){text.start + first, end - first};
}

static inline text_span span_from(text_span text, int64_t first)
{
    return span_between(text, first, text.bytes);
}

static inline bool span_begins_with(text_span text, text_span prefix)
{
    return text.bytes >= prefix.bytes && memcmp(text.start, prefix.start, (size_t)prefix.bytes) == 0;
}

static inline text_span span_without_prefix(text_span text, const char *prefix)
{
    return span_begins_with(text, span_of_text(prefix)) ? span_from(text, (int64_t)strlen(prefix)) : text;
}

/* Where `part` first occurs, or -1. */
static inline int64_t span_find(text_span text, text_span part)
{
    const char *found = memmem(text.start, (size_t)text.bytes, part.start, (size_t)part.bytes);
    return found ? found - text.start : -1;
}

static inline trainrt_status byte_list_append(byte_list *list, text_span text, trainrt_error *error)
{
    if (!RESERVE(list->items, list->capacity, list->count + text.bytes + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    memcpy(list->items + list->count, text.start, (size_t)text.bytes);
    list->count += (int32_t)text.bytes;
    list->items[list->count] = '\0';
    return TRAINRT_OK;
}

#endif
