/* The patterns of a tokenizer.json are written for Oniguruma. Much of its syntax means something else to
 * PCRE2, which runs them here. */
#ifndef DATA_TOKENIZER_TRANSLATE_H
#define DATA_TOKENIZER_TRANSLATE_H

#include "base/token_list.h"

/* Appends a pattern that matches the same in PCRE2, with its options for UTF, UCP and multiple lines. Refuses
 * any syntax that it does not know to do so. */
trainrt_status pattern_translate(text_span source, byte_list *translated, trainrt_error *error);

#endif
