/* A list that owns its strings. */
#include "base/string_list.h"

#include "base/text.h"

trainrt_status string_list_add(string_list *list, const char *text, trainrt_error *error)
{
    char *copy = RESERVE(list->items, list->capacity, list->count + 1) ? text_duplicate(text) : NULL;
    if (!copy) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    list->items[list->count++] = copy;
    return TRAINRT_OK;
}

void string_list_clear(string_list *list)
{
    for (int32_t i = 0; i < list->count; i++) {
        memory_free(list->items[i]);
    }
    memory_free(list->items);
    *list = (string_list){0};
}
