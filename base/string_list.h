/* A list that owns its strings. It starts as zeros. */
#ifndef BASE_STRING_LIST_H
#define BASE_STRING_LIST_H

#include "base/span.h"

typedef struct {
    char **items;
    int32_t count;
    int32_t capacity;
} string_list;

/* Adds a copy. */
trainrt_status string_list_add(string_list *list, const char *text, trainrt_error *error);
void string_list_clear(string_list *list);

#endif
