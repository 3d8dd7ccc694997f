/* Gathers a tokenizer's added tokens from all the files that can declare one. */
#ifndef DATA_TOKENIZER_ADDED_READ_H
#define DATA_TOKENIZER_ADDED_READ_H

#include "data/tokenizer/settings.h"
#include "data/tokenizer/tokenizer.h"

/* The vocabulary must be indexed, and the normalizer read. `listed` is the list "added_tokens" of
 * tokenizer.json, or NULL where the class ignores it. */
trainrt_status added_tokens_read(tokenizer *words, const json_t *listed, const tokenizer_settings *settings,
                                 trainrt_error *error);

#endif
