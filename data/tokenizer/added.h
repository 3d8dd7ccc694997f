/* Added tokens, which are found in the text as they are spelled and never reach the model. */
#ifndef DATA_TOKENIZER_ADDED_H
#define DATA_TOKENIZER_ADDED_H

#include "data/tokenizer/tokenizer.h"

typedef struct {
    int32_t token;
    bool strips_before; /* takes the white space on that side with it */
    bool strips_after;
    bool is_single_word;
    bool is_left_as_text; /* a special token, under the setting split_special_tokens */
    int32_t offset;       /* in the list's `spellings` */
    int32_t bytes;
} added_token;

/* It starts as zeros. */
typedef struct {
    added_token *items;
    int32_t count;
    int32_t capacity;
    byte_list spellings;
    bool is_first_byte[UINT8_MAX + 1];
} added_list;

typedef struct {
    int32_t token; /* with NO_TOKEN, both bounds are the text's length */
    int64_t first;
    int64_t end;
    int64_t spelling_end; /* before any white space that it takes along */
} added_match;

trainrt_status added_list_add(added_list *list, added_token token, text_span spelling, trainrt_error *error);
/* Comes after the last token is added, and before any search. */
void added_list_finish(added_list *list);
/* The leftmost token after the spelling of `previous`, which starts as zeros, and of those the longest. One
 * that begins with white space may overlap the white space which `previous` took. */
added_match added_list_search(const added_list *list, text_span text, added_match previous);
void added_list_release(added_list *list);

#endif
