/* The regular expressions that split text into words. */
#ifndef DATA_TOKENIZER_PATTERN_H
#define DATA_TOKENIZER_PATTERN_H

#include "data/buffer.h"

typedef struct pattern pattern;

trainrt_status pattern_create(text_span source, bool is_literal, pattern **created, trainrt_error *error);
void pattern_destroy(pattern *expression);

/* Finds the first match from `offset` on that is not empty. Without one, both results are the text's length.
 */
trainrt_status pattern_find(pattern *expression, text_span text, int64_t offset, int64_t *first, int64_t *end,
                            trainrt_error *error);

#endif
