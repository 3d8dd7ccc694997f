/* The regular expressions that split text into words. */
#ifndef DATA_TOKENIZER_PATTERN_H
#define DATA_TOKENIZER_PATTERN_H

#include "base/token_list.h"

typedef struct pattern pattern;

trainrt_status pattern_create(text_span source, bool is_literal, pattern **created, trainrt_error *error);
void pattern_destroy(pattern *expression);

/* It starts as zeros. */
typedef struct {
    bool is_found; /* if not, both bounds are the text's length */
    int64_t first;
    int64_t end;
} pattern_match;

/* Moves on to the next match in the text. That may be empty, but not right at the end of the one before. */
trainrt_status pattern_find_next(pattern *expression, text_span text, pattern_match *match,
                                 trainrt_error *error);

#endif
