/* A byte-pair tokenizer, read from a tokenizer.json. It gives the ids that the `tokenizers` package gives,
 * and refuses a file that asks for something which it does not implement. One thread at a time may use it. */
#ifndef DATA_TOKENIZER_TOKENIZER_H
#define DATA_TOKENIZER_TOKENIZER_H

#include "data/buffer.h"

#define NO_TOKEN (-1)

typedef struct tokenizer tokenizer;

typedef enum {
    TEXT_BEGINS,
    TEXT_CONTINUES, /* after a cut, so it gets no space or "▁" put before it */
} text_position;

trainrt_status tokenizer_create(const char *path, tokenizer **created, trainrt_error *error);
void tokenizer_destroy(tokenizer *words);

/* The id of a token as the file spells it, or NO_TOKEN. */
int32_t tokenizer_find(const tokenizer *words, text_span token);
/* The token that the post-processor puts before each text, or NO_TOKEN. */
int32_t tokenizer_leading_token(const tokenizer *words);

/* Appends the tokens of `text`, which must be valid UTF-8, and none of the post-processor's. */
trainrt_status tokenizer_encode(tokenizer *words, text_span text, text_position position, token_list *tokens,
                                trainrt_error *error);

/* For encoding a long text in parts: finds a place, late in `text`, where a cut changes no token. If there is
 * none, as in one endless word, it gives some place between two characters. */
trainrt_status tokenizer_find_cut(tokenizer *words, text_span text, int64_t *cut, trainrt_error *error);

#endif
