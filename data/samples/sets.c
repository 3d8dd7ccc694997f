/* Joins sets of samples into one, which has those of each in turn. */
#include <xxhash.h>

#include "base/size.h"
#include "base/text.h"
#include "data/samples/format.h"

void sample_set_release(sample_set *set)
{
    if (set->state && set->release) {
        set->release(set->state);
    }
    memory_free(set->state);
    *set = (sample_set){0};
}

trainrt_status set_list_add(set_list *list, sample_set **set, trainrt_error *error)
{
    *set = RESERVE(list->items, list->capacity, list->count + 1) ? NEW(sample_set) : NULL;
    if (!*set) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    list->items[list->count++] = *set;
    return TRAINRT_OK;
}

void set_list_release(set_list *list)
{
    for (int32_t i = 0; i < list->count; i++) {
        sample_set_release(list->items[i]);
        memory_free(list->items[i]);
    }
    memory_free(list->items);
    *list = (set_list){0};
}

static trainrt_status read_joined(const void *state, sample_part part, void *elements, trainrt_error *error)
{
    sample_set *const *set = ((const set_list *)state)->items;
    for (; part.sample >= (*set)->count; set++) {
        part.sample -= (*set)->count;
    }
    return (*set)->read((*set)->state, part, elements, error);
}

static void release_joined(void *state)
{
    set_list_release(state);
}

trainrt_status set_list_join(set_list *list, sample_set *joined, trainrt_error *error)
{
    if (list->count == 1) {
        *joined = *list->items[0];
        *list->items[0] = (sample_set){0};
        return TRAINRT_OK;
    }
    *joined = (sample_set){
        .state = memory_duplicate(list, 1, sizeof *list), .read = read_joined, .release = release_joined};
    if (!joined->state) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    for (int32_t i = 0; i < list->count; i++) {
        const sample_set *set = list->items[i];
        joined->count += set->count;
        joined->sequence = size_max(joined->sequence, set->sequence);
        joined->fingerprint =
            XXH3_64bits_withSeed(&set->fingerprint, sizeof set->fingerprint, joined->fingerprint);
        if (i == 0 || !text_equal(set->description, list->items[i - 1]->description)) {
            text_append(joined->description, sizeof joined->description, "%s%s", i > 0 ? ", and " : "",
                        set->description);
        }
    }
    *list = (set_list){0};
    return TRAINRT_OK;
}
