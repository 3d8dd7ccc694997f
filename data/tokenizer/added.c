/* Searches text for added tokens. Few bytes can begin one, so most of the text costs one look-up a byte. */
#include "data/tokenizer/added.h"

#include <stdlib.h>

#include "base/size.h"
#include "base/unicode.h"

trainrt_status added_list_add(added_list *list, added_token token, text_span spelling, trainrt_error *error)
{
    if (!RESERVE(list->items, list->capacity, list->count + 1)) {
        return FAIL_OUT_OF_MEMORY(error);
    }
    token.offset = list->spellings.count;
    token.bytes = (int32_t)spelling.bytes;
    TRY(byte_list_append(&list->spellings, spelling, error));
    list->items[list->count++] = token;
    list->is_first_byte[(unsigned char)spelling.start[0]] = true;
    return TRAINRT_OK;
}

/* Of tokens that are spelled alike, the first that was added comes first. */
static int compare_tokens(const void *left, const void *right, void *spellings)
{
    const added_token *a = left;
    const added_token *b = right;
    int order = memcmp((char *)spellings + a->offset, (char *)spellings + b->offset,
                       (size_t)size_min(a->bytes, b->bytes));
    return order != 0 ? order : a->bytes != b->bytes ? a->bytes - b->bytes : a->offset - b->offset;
}

void added_list_finish(added_list *list)
{
    if (list->count > 0) {
        qsort_r(list->items, (size_t)list->count, sizeof *list->items, compare_tokens, list->spellings.items);
    }
}

/* Of tokens that agree before `depth`, the first that has at least `byte` there. */
static int32_t first_from(const added_list *list, int32_t first, int32_t end, int32_t depth, int byte)
{
    while (first < end) {
        int32_t middle = first + (end - first) / 2;
        const added_token *token = &list->items[middle];
        if (token->bytes <= depth || (unsigned char)list->spellings.items[token->offset + depth] < byte) {
            first = middle + 1;
        } else {
            end = middle;
        }
    }
    return first;
}

/* Narrows the sorted tokens down, a byte of the text at a time. */
static const added_token *longest_at(const added_list *list, text_span text)
{
    const added_token *longest = NULL;
    for (int32_t first = 0, end = list->count, depth = 0; first < end && depth < text.bytes; depth++) {
        int byte = (unsigned char)text.start[depth];
        first = first_from(list, first, end, depth, byte);
        end = first_from(list, first, end, depth, byte + 1);
        longest = first < end && list->items[first].bytes == depth + 1 ? &list->items[first] : longest;
    }
    return longest;
}

static bool touches_word(text_span text, int64_t first, int64_t end)
{
    return (first > 0 && unicode_is_word_character(utf8_character_at(text, first - 1))) ||
           (end < text.bytes && unicode_is_word_character(utf8_character_at(text, end)));
}

added_match added_list_search(const added_list *list, text_span text, added_match previous)
{
    for (int64_t first = previous.spelling_end; first < text.bytes && list->count > 0; first++) {
        bool may_begin = list->is_first_byte[(unsigned char)text.start[first]];
        const added_token *token = may_begin ? longest_at(list, span_from(text, first)) : NULL;
        if (!token) {
            continue;
        }
        int64_t end = first + token->bytes;
        if (token->is_left_as_text || (token->is_single_word && touches_word(text, first, end))) {
            first = end - 1;
            continue;
        }
        added_match match = {token->token, first, end, end};
        if (token->strips_before && first > previous.end) {
            match.first =
                previous.end + span_trim_end(span_between(text, previous.end, first), unicode_is_space).bytes;
        }
        if (token->strips_after) {
            match.end = text.bytes -
                        span_trim_start(span_from(text, size_max(end, previous.end)), unicode_is_space).bytes;
        }
        return match;
    }
    return (added_match){NO_TOKEN, text.bytes, text.bytes, text.bytes};
}

void added_list_release(added_list *list)
{
    memory_free(list->items);
    memory_free(list->spellings.items);
}
