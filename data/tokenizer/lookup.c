/* Answers questions about a tokenizer's tokens. */
#include "data/tokenizer/parts.h"

int32_t tokenizer_find(const tokenizer *words, text_span token)
{
    int32_t added = vocabulary_find(&words->added_spellings, token);
    return added != NO_TOKEN ? added : vocabulary_find(&words->model.tokens, token);
}

int32_t tokenizer_leading_token(const tokenizer *words)
{
    return words->leading_token;
}

int32_t tokenizer_end_token(const tokenizer *words)
{
    return words->end_token;
}

json_t *tokenizer_special_tokens(const tokenizer *words)
{
    return words->special_tokens;
}

static bool holds(const token_list *sorted, int32_t token)
{
    int32_t first = 0;
    for (int32_t end = sorted->count; first < end;) {
        int32_t middle = first + (end - first) / 2;
        if (sorted->items[middle] < token) {
            first = middle + 1;
        } else {
            end = middle;
        }
    }
    return first < sorted->count && sorted->items[first] == token;
}

bool tokenizer_is_added(const tokenizer *words, int32_t token)
{
    return holds(&words->added_ids, token);
}

bool tokenizer_is_special(const tokenizer *words, int32_t token)
{
    return holds(&words->special_ids, token);
}

int32_t tokenizer_added_count(const tokenizer *words)
{
    return words->added_ids.count;
}

int32_t tokenizer_added_token(const tokenizer *words, int32_t index)
{
    return words->added_ids.items[index];
}
