/* A list of tokens that grows. It starts as zeros, and its `items` are for memory_free. */
#ifndef BASE_TOKEN_LIST_H
#define BASE_TOKEN_LIST_H

#include "base/span.h"

typedef struct {
    int32_t *items;
    int32_t count;
    int32_t capacity;
} token_list;

static inline trainrt_status token_list_append(token_list *list, int32_t token, trainrt_error *error)
{
    if (list->count == list->capacity && !RESERVE(list->items, list->capacity, (int64_t)list->count + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    list->items[list->count++] = token;
    return TRAINRT_OK;
}

/* Its last place in the list, or -1. */
static inline int32_t token_list_find(const token_list *list, int64_t token)
{
    int32_t place = list->count - 1;
    while (place >= 0 && list->items[place] != token) {
        place--;
    }
    return place;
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
