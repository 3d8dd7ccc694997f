/* Lists of bytes and of tokens that grow. They start as zeros, and their `items` are for memory_free. */
#ifndef DATA_BUFFER_H
#define DATA_BUFFER_H

#include <string.h>

#include "base/error.h"
#include "base/memory.h"

/* Bytes that belong to someone else. They need not end in a zero, and may hold some. */
typedef struct {
    const char *start;
    int64_t bytes;
} text_span;

typedef struct {
    char *items;
    int32_t count;
    int32_t capacity;
} byte_list;

typedef struct {
    int32_t *items;
    int32_t count;
    int32_t capacity;
} token_list;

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

static inline trainrt_status token_list_append(token_list *list, int32_t token, trainrt_error *error)
{
    if (list->count == list->capacity && !RESERVE(list->items, list->capacity, (int64_t)list->count + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    list->items[list->count++] = token;
    return TRAINRT_OK;
}

/* How many of the first tokens of `prefix` the list has too, from `first` on. */
static inline int32_t token_list_shared(const token_list *prefix, const token_list *list, int32_t first)
{
    int32_t count = 0;
    while (count < prefix->count && first + count < list->count &&
           prefix->items[count] == list->items[first + count]) {
        count++;
    }
    return count;
}

#endif
