/* Searches text for added tokens. Few bytes can begin one, so most of the text costs one look-up a byte. */
#include "data/tokenizer/added.h"

#include "data/unicode.h"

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

static const added_token *longest_at(const added_list *list, text_span text)
{
    const added_token *longest = NULL;
    for (const added_token *token = list->items; token < list->items + list->count; token++) {
        const char *spelling = list->spellings.items + token->offset;
        int32_t last = token->bytes - 1;
        if (last < text.bytes && text.start[last] == spelling[last] && (!longest || last >= longest->bytes) &&
            span_begins_with(text, (text_span){spelling, token->bytes})) {
            longest = token;
        }
    }
    return longest;
}

static bool touches_word(text_span text, int64_t first, int64_t end)
{
    return (first > 0 && unicode_is_word_character(utf8_character_at(text, first - 1))) ||
           (end < text.bytes && unicode_is_word_character(utf8_character_at(text, end)));
}

added_match added_list_search(const added_list *list, text_span text, int64_t offset)
{
    for (int64_t first = offset; first < text.bytes && list->count > 0; first++) {
        bool may_begin = list->is_first_byte[(unsigned char)text.start[first]];
        const added_token *token = may_begin ? longest_at(list, span_from(text, first)) : NULL;
        if (!token) {
            continue;
        }
        int64_t end = first + token->bytes;
        if (token->is_single_word && touches_word(text, first, end)) {
            first = end - 1;
            continue;
        }
        if (token->strips_before) {
            first = offset + span_trim_end(span_between(text, offset, first), unicode_is_space).bytes;
        }
        if (token->strips_after) {
            end = text.bytes - span_trim_start(span_from(text, end), unicode_is_space).bytes;
        }
        return (added_match){token->token, first, end};
    }
    return (added_match){NO_TOKEN, text.bytes, text.bytes};
}

void added_list_release(added_list *list)
{
    memory_free(list->items);
    memory_free(list->spellings.items);
}
